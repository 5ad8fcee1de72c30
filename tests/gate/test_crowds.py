"""A change can hold mAP and still lose the people who stand behind one another."""

import contextlib
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import plotly.io  # noqa: F401  (pytester would forget it)
import pytest
from PIL import Image

from detcheck.data.columns import Detections, ImageRecord, Truth
from detcheck.data.images import ImageFile
from detcheck.measure.candidates import repulsion
from detcheck.measure.processes import Servers
from detcheck.metrics.crowds.scores import Scenes
from detcheck.metrics.crowds.sweep import survivors
from detcheck.report.crowd_pictures import crowd_pictures

FAKES = Path(__file__).parents[1] / "fakes"


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """50 scenes of 10 people. In 14 one stands behind another: 4 closely, at IoU 0.46, and 10 at IoU 0.2."""
    survivors(np.ones((1, 4)), np.zeros(1, np.int64), [0.5], 1)  # compiled before pytester looks
    folder, rng = tmp_path_factory.mktemp("street"), np.random.default_rng(0)
    truth, candidates = {"categories": [{"id": 1, "name": "pedestrian"}], "images": [], "annotations": []}, []
    for image in range(50):
        Image.new("RGB", (640, 120), (image,) * 3).save(folder / f"{image}.png")
        truth["images"].append({"id": image, "im_name": f"{image}.png", "width": 640, "height": 120})
        people = [(60 * at, 1.0) for at in range(9)] + [
            (11, 0.33) if image < 4 else (20, 0.66) if image < 14 else (560, 1.0)
        ]
        candidates.append([])
        for left, visible in people:
            truth["annotations"].append(
                {"image_id": image, "category_id": 1, "bbox": [left, 20, 30, 80], "vis_ratio": visible}
            )
            if (image, left) != (13, 20):  # never found
                candidates[-1] += [
                    [left, 20, left + 30, 100, rng.uniform(0.5, 0.7) + 0.3 * visible],
                    [left + 1, 20, left + 31, 100, 0.1],
                ]
    (folder / "val_gt.json").write_text(json.dumps(truth))
    (folder / "candidates.txt").write_text(json.dumps(candidates))
    return folder


@pytest.fixture(scope="module", autouse=True)
def _import_torch_once():
    """Every run would start a server of its own for the repulsion terms."""
    with contextlib.closing(Servers()) as servers, pytest.MonkeyPatch.context() as patch:
        patch.setattr("detcheck.gate.scoring.repulsion", lambda found, truth, _: repulsion(found, truth, servers))
        yield


@pytest.fixture
def suite(street, project):
    shutil.copy(FAKES / "pedestrians.py", project.root)
    shutil.copy(street / "candidates.txt", project.root / "candidates.json")
    shutil.copytree(street, project.root / "street")

    def suite(lines='protocol = "citypersons"', **options):
        project.suite(f'data = "../street"\n{lines}', name="people", source="python:pedestrians:Pedestrians", **options)

    return suite


def test_a_stricter_nms_holds_map_but_fails_the_crowd_gate_for_its_missed_occluded_objects(project, suite):
    suite("")
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    suite("nms_threshold = 0.4")
    project.run(only="accuracy").assert_green("pass")

    suite()
    project.run(only="accuracy").assert_red("not-comparable", "holds no miss rates")
    project.run("--detcheck-save=all", only="accuracy").assert_green("recorded")
    suite('protocol = "citypersons"\nnms_threshold = 0.4')
    run = project.run("--detcheck-pictures=pictures", "--detcheck-json=run.json", only="accuracy")
    run.assert_red(
        "regressed",
        "The miss rate of `crowd` rose from 7.14 to 35.71",
        "More occluded objects are missed: 4 more than before.",
        "Missed objects: bare 0 -> 0 of 486, partial 1 -> 1 of 10, heavy 0 -> 4 of 4, crowd 1 -> 5 of 14",
        "the same candidates give `crowd` 7.14",
        "nms_threshold: none -> 0.4",
    )
    checks = json.loads(Path("run.json").read_text())["results"][0]["checks"]
    assert project.regressed_in() == [
        check["name"] for check in checks if (check["rule"], check["verdict"]) == ("miss_rate", "regressed")
    ]
    assert "crowd" in project.regressed_in()
    assert re.search(r"MR-2 crowd( +35.71){3}( +7.14){8} +0.65 +28.57", run.output)
    pictures = {path.name: path for path in (project.root / "pictures" / "people-b2-cpu").iterdir()}
    drawn = {f"{kind}-{rank + 1}-{rank}.jpg" for kind in ("changed", "lost", "crowded", "worst") for rank in range(3)}
    assert pictures.keys() == {*drawn, "miss-rate.html", ".gitignore"}
    assert Image.open(pictures["worst-1-0.jpg"]).width > 1000  # before and after NMS

    suite("")
    project.run(only="accuracy").assert_red("not-comparable", "the suite no longer does")


def test_boxes_that_stray_before_nms_fail_their_own_budget_though_the_detections_are_the_same(project, suite):
    budget = "max_crowd_rise.rep_gt = 0.05"
    suite(budget, candidates=False)
    project.run("--detcheck-save=new", only="accuracy").assert_red("error", "gives no `candidates`")
    suite(budget)
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    suite(budget, stray=7)
    project.run("--detcheck-json=run.json", only="accuracy").assert_red("regressed", "`rep_gt` rose")
    assert project.regressed_in() == ["rep_gt"]
    suite(candidates="halved")
    project.run(only="accuracy").assert_red("error", "`candidates` score at most 0.00")


def test_a_variant_that_holds_its_parents_map_is_held_to_its_miss_rates_too(project, suite):
    variant = 'protocol = "citypersons"\n[models.variant]\nparent = "people"\nnms_threshold = 0.4'
    suite(variant)
    run = project.run("--detcheck-save=new", "-k", "variant", only="accuracy")
    run.assert_red("regressed", "parent people, the miss rate of `crowd` rose from 7.14 to 35.71", "the budget is 3.")
    suite(f"{variant}\nmax_miss_rate_rise_from_parent = 30")
    project.run("--detcheck-save=new", "-k", "variant", only="accuracy").assert_green("recorded")


def test_a_picture_is_cut_to_the_faults_of_a_large_image_and_a_faint_detection_finds_no_one_in_it(tmp_path):
    Image.new("RGB", (2048, 1024)).save(tmp_path / "a.png")
    xywh, none = np.array([[1900.0, 500, 32, 80], [100, 0, 32, 80]]), np.zeros(1, bool)
    at = np.zeros(1, np.int64)
    truth = Truth((ImageRecord(1, "a.png", None),), ("person",), (1,), at, at, xywh[:1], np.ones(1), none, none)
    run = Scenes(truth, 0).score(Detections(at.repeat(2), at.repeat(2), xywh, np.array([0.1, 0.9])))
    (worst,) = crowd_pictures(run, [ImageFile(str(tmp_path / "a.png"), None)], None)
    red, green, _ = np.moveaxis(np.array(Image.open(io.BytesIO(worst.jpeg)), int), 2, 0)
    assert np.ptp(np.nonzero(red > green + 60)[0]) == pytest.approx(80 / 1.6, abs=3)


def test_other_visible_boxes_are_judged_on_the_stored_detections_and_an_unknown_budget_is_refused(project, suite):
    suite(candidates=False)
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    path = project.root / "street" / "val_gt.json"
    path.write_text(path.read_text().replace("0.33", "0.95"))
    project.run(only="accuracy").assert_green("pass")
    suite('protocol = "citypersons"\nnms_threshold = 0.4', candidates=False)
    project.run(only="accuracy").assert_red("regressed", "The miss rate of `overlapping` rose")
    next(project.baselines.glob("*/*.npz")).unlink()
    project.run(only="accuracy").assert_red("not-comparable", "other visible or ignored boxes")
    suite("max_crowd_rise.havy = 1")
    project.run(only="accuracy").assert_red("error", "names 'havy'")


def test_the_bundled_detectors_sweep_meets_its_own_score_at_its_own_threshold(street, project):
    project.suite('data = "sample"\ncrowd_class = "person"', source="python:detcheck.models.tiny:TinyDetector")
    run = project.run("--detcheck-save=new", only="accuracy")
    swept = re.search(r"\nmAP +(.*)", run.output[run.output.index("by NMS threshold") :])[1].split()
    assert float(swept[4]) == round(100 * json.loads(project.stored()["accuracy-b2.json"])["scores"]["mAP"], 2)
    assert len(set(swept[:11])) > 3
