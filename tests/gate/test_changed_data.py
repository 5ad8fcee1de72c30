"""A stored baseline keeps gating when its data is edited, renumbered or dense, and when suites share its name."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from repositories import detcheck, write

JSON = "--detcheck-json=run.json"
DENSE = """
import numpy as np

def detector(device, top_k=300):
    corners = np.indices((20, 10)).reshape(2, -1).T * 10.0
    boxes = np.hstack([corners, corners + 8])
    found = {"boxes": boxes, "scores": np.linspace(1, 0.5, 200), "labels": np.zeros(200, int)}
    return lambda images: [{key: values[:top_k] for key, values in found.items()} for _ in images]
"""


def edit_one_box(coco):
    coco["annotations"][4]["bbox"][2] = 14


def renumber(coco):
    for record in coco["images"] + coco["annotations"]:
        key = "image_id" if "bbox" in record else "id"
        record[key] = (3 * record[key] + 2) % 5


def test_a_class_that_starts_to_work_hides_no_loss_from_a_stored_baseline(project):
    project.suite(fault="no green")
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    project.suite(shift=2)
    project.run(JSON, only="accuracy").assert_red("regressed", "mAP of the other classes fell from 100.00 to 70.00")
    assert project.regressed_in() == ["mAP of the other classes"]


def test_after_an_edited_annotation_the_stored_detections_are_judged_on_the_new_labels(recorded):
    recorded.edit_annotations(edit_one_box)
    (run := recorded.run(JSON, only="accuracy")).assert_green("pass")
    assert "Changed annotations: 2.png." in run.output
    shutil.copytree(recorded.baselines, "kept")
    assert detcheck("accept", "run.json", "--baselines=kept")[0] == 0
    assert json.loads(Path("kept/squares/accuracy-b2.json").read_text())["anchors"]["mAP"] == {"value": 1, "drift": 0}

    recorded.suite(fault="shifted")
    recorded.run(JSON, only="accuracy").assert_red("regressed", "mAP fell from 9")
    assert "mAP" in recorded.regressed_in()
    before, (status, output) = recorded.stored(), detcheck("accept", "run.json")
    assert (status, "Since its anchor of 100.00" in output, recorded.stored()) == (2, True, before)


@pytest.mark.parametrize("change", ["no detections kept", "another metric", "renamed class"])
def test_where_nothing_can_be_compared_a_loss_still_needs_a_new_anchor(recorded, change):
    lines = {"another metric": 'protocol = "voc"', "renamed class": 'class_map.red = "rouge"'}.get(change, "")
    if change == "no detections kept":
        next(recorded.baselines.glob("*/*.npz")).unlink()
        recorded.edit_annotations(edit_one_box)
    if change == "renamed class":
        recorded.edit_annotations(lambda coco: coco["categories"][0].update(name="rouge"))
    recorded.suite(lines, fault="shifted")
    run, before = recorded.run(JSON, only="accuracy"), recorded.stored()
    run.assert_red("regressed" if "voc" in lines else "not-comparable", "Its mAP was 100.00", "--detcheck-reset-anchor")
    assert (detcheck("accept", "run.json")[0], recorded.run("--detcheck-save=all", only="accuracy").status) == (2, 1)
    assert recorded.stored() == before
    assert "100.00 mAP" in detcheck("accept", "run.json", "--reset-anchor")[1]


def test_new_images_leave_both_baselines_in_force(recorded):
    def add_image(coco):
        Image.open(recorded.data / "val/0.png").rotate(180).save(recorded.data / "val/new.png")
        coco["images"].append(coco["images"][0] | {"id": -1, "file_name": "new.png"})

    recorded.edit_annotations(add_image)
    recorded.suite("max_slowdown = 0.3")
    (run := recorded.run()).assert_green("pass")
    assert "New images: new.png." in run.output
    recorded.suite(fault="shifted")
    recorded.run(JSON, only="accuracy").assert_red(
        "regressed", "mAP fell from 100.00", "on the 5 images that both have"
    )


@pytest.mark.parametrize("kept", [True, False])
def test_renumbered_images_are_the_same_data(recorded, kept):
    for path in [] if kept else recorded.baselines.glob("*/*.npz"):
        path.unlink()
    recorded.edit_annotations(renumber)
    recorded.suite("max_slowdown = 0.3")
    (run := recorded.run(JSON, only=None if kept else "accuracy")).assert_green("pass")
    assert "has changed" not in run.output
    recorded.suite(fault="shifted")
    recorded.run(JSON, only="accuracy").assert_red("regressed", "mAP fell from 100.00")
    assert recorded.regressed_in() == ["mAP"]


@pytest.fixture
def dense(project):
    Image.new("RGB", (200, 100)).save(project.data / "val/0.png")
    boxes = [{"image_id": 0, "category_id": 3, "bbox": [10 * x, 10 * y, 8, 8]} for x in range(20) for y in range(10)]
    project.edit_annotations(lambda coco: coco.update(images=[{"id": 0, "file_name": "0.png"}], annotations=boxes))
    write(project.root / "dense.py", DENSE)
    return lambda lines="": project.suite(f'classes = ["red"]\n{lines}', source="python:dense:detector")


@pytest.mark.parametrize(("saved_with", "score"), [("", 1), ("max_detections = 100", 51 / 101)])
def test_the_detection_limit_hides_no_objects_even_from_a_baseline_that_it_did(project, dense, saved_with, score):
    dense(saved_with)
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    assert json.loads(project.stored()["accuracy-b2.json"])["scores"]["mAP"] == pytest.approx(score)
    dense()
    project.run(only="accuracy").assert_green("pass")
    dense("top_k = 100")
    project.run(only="accuracy").assert_red("regressed", "mAP fell from 100.00 to 50.50")


def test_the_commands_raise_the_limit_too_and_say_so(project, dense):
    found = [box | {"score": 1} for box in json.loads(project.annotations.read_text())["annotations"]]
    write(Path("all.json"), json.dumps(found))
    write(Path("some.json"), json.dumps(found[:100]))
    status, output = detcheck("diff", project.data, "all.json", "some.json")
    assert (status, "from 100.00 to 50.50" in output, "--max-detections 100 gives" in output) == (1, True, True)


@pytest.mark.parametrize("how", ["save", "accept"])
def test_two_suites_that_share_a_models_name_keep_their_own_baselines(recorded, how):
    before, other = recorded.stored(), "--detcheck-suite=benchmarks/nightly.toml"
    write(Path("benchmarks/nightly.toml"), Path("benchmarks/suite.toml").read_text() + "options.shift = 2")
    recorded.run(other, JSON, only="accuracy").assert_red("no-baseline")
    if how == "save":
        recorded.run(other, "--detcheck-save=all", only="accuracy").assert_green("recorded")
    else:
        assert detcheck("accept", "run.json")[0] == 0
    assert {path.name: path.read_bytes() for path in (recorded.baselines / "squares").iterdir()} == before
    for options in ([], [other]):
        (run := recorded.run(*options, JSON, only="accuracy")).assert_green("pass")
        assert "left the suite" not in run.output
    assert detcheck("compare", "baselines", "run.json")[0] == 0


def test_a_suite_with_the_very_same_model_reads_the_others_baseline_and_a_moved_suite_keeps_its_own(recorded):
    before, other = recorded.stored()["accuracy-b2.json"], "--detcheck-suite=benchmarks/nightly.toml"
    shutil.copy("benchmarks/suite.toml", "benchmarks/nightly.toml")
    recorded.run(other, only="accuracy").assert_green("pass")
    recorded.run(other, "--detcheck-save=all", only="accuracy").assert_green("recorded")
    assert (recorded.baselines / "squares/accuracy-b2.json").read_bytes() == before
    recorded.suite(fault="shifted")
    Path("benchmarks/suite.toml").rename("benchmarks/moved.toml")
    recorded.run("--detcheck-suite=benchmarks/moved.toml", "--detcheck-save=new", only="accuracy").assert_red(
        "regressed"
    )


def test_a_label_edit_that_lowers_the_detection_limit_still_gets_a_verdict(project, dense):
    dense()
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    project.edit_annotations(lambda coco: coco.update(annotations=coco["annotations"][:100]))
    project.run(only="accuracy").assert_green("pass")


def test_compare_agrees_with_the_gate_when_new_ids_break_ties_differently(project):
    project.edit_annotations(lambda coco: coco["annotations"][0].update(bbox=[0, 0, 1, 1]))
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    project.edit_annotations(renumber)
    project.run(JSON, only="accuracy").assert_green("pass")
    assert json.loads(detcheck("compare", "baselines", "run.json", "--json")[1])["verdict"] == "pass"


def test_a_run_of_the_first_release_cannot_restart_the_anchor(recorded):
    next(recorded.baselines.glob("*/*.npz")).unlink()
    recorded.edit_annotations(edit_one_box)
    recorded.suite(fault="shifted")
    recorded.run(JSON, only="accuracy")
    (result,) = (run := json.loads(Path("run.json").read_text()))["results"]
    del result["checks"]
    result["measured"]["anchors"] = {"mAP": {"value": result["scores"]["mAP"], "drift": 0}}
    Path("run.json").write_text(json.dumps(run))
    status, output = detcheck("accept", "run.json")
    assert (status, "--reset-anchor" in output) == (2, True)
