"""A variant is held to its parent, whatever its own baselines say."""

import json
import re
import shutil

import pytest

from detcheck.data.dataset import SAMPLE, open_dataset
from detcheck.errors import DetcheckError
from detcheck.measure.conversion import calibration_images
from detcheck.suite import Model, Settings

TINY = "python:detcheck.models.tiny:TinyDetector"


def with_variant(project, lines, parent_lines="", **parent):
    project.suite(f'{parent_lines}\n[models.variant]\nparent = "squares"\n{lines}', **parent)


def variant_row(run):
    return re.search(r"From parent to variant\n(?:.*\n){2}(.*)", run.output)[1]


@pytest.mark.parametrize(
    ("budget", "stated"),
    [
        ("", "a drop of 1"),
        ("max_map_drop_from_parent = 20", "a drop of 20"),
        ("min_map_share_of_parent = 0.99", "99% kept"),
    ],
)
def test_a_variant_past_its_budget_fails_and_is_not_saved(project, budget, stated):
    with_variant(project, f'options.fault = "no green"\n{budget}')
    run = project.run("--detcheck-save=all", "-k", "variant", only="accuracy")
    run.assert_red("regressed", "from 100.00 to 50.00", "50.0% kept", f"the budget is {stated}", "green 100.00 -> 0.00")
    assert not project.stored()


@pytest.mark.parametrize("budget", ["max_map_drop_from_parent = 50", "min_map_share_of_parent = 0.5"])
def test_a_variant_at_its_budget_is_recorded_beside_its_parent(project, budget):
    with_variant(project, f'options.fault = "no green"\n{budget}')
    run = project.run("--detcheck-save=new", only="accuracy")
    run.assert_green("recorded")
    assert re.match(r"variant-b2-cpu +squares +5 +100.00 -> 50.00 +-50.00 +50.0%", variant_row(run))


@pytest.mark.parametrize(("budget", "verdict"), [(1, "regressed"), (50, "recorded")])
def test_a_class_that_a_variant_loses_fails_inside_the_budget_for_map(project, budget, verdict):
    def add_classes(coco):
        coco["images"] += [each | {"id": each["id"] + 5} for each in coco["images"]]
        coco["annotations"] += [each | {"image_id": each["image_id"] + 5} for each in coco["annotations"]]
        coco["categories"] += [{"id": number, "name": f"other {number}"} for number in range(10, 70)]
        coco["annotations"] += [coco["annotations"][0] | {"category_id": number} for number in range(10, 70)]
        for number, each in enumerate(coco["annotations"]):
            each["id"] = number

    project.edit_annotations(add_classes)
    with_variant(project, f'options.fault = "no green"\nmax_map_drop_from_parent = {budget + 1}')
    run = project.run("--detcheck-save=new", "-k", "variant", only="accuracy")
    assert list(run.verdicts.values()) == [verdict]
    assert ("Against its parent squares, 1 class collapsed" in run.output) == (verdict == "regressed")


def test_a_precision_that_the_factory_ignores_is_an_error(project):
    with_variant(project, 'precision = "bf16"')
    project.run("--detcheck-save=new", "-k", "variant", only="accuracy").assert_red("error", "had no effect")


def test_a_parent_that_finds_nothing_gates_nothing(project):
    with_variant(project, 'options.fault = ""', 'options.fault = "nothing"')
    project.run("-k", "variant", only="accuracy").assert_red("error", "parent squares", "the parent's mAP is 0.00")


@pytest.mark.parametrize(("least", "verdict"), [(1.5, "no-baseline"), (6, "regressed")])
def test_the_speed_up_is_measured_side_by_side_and_held_to_its_budget(project, least, verdict):
    with_variant(project, f"options.ms = 3\nmin_speedup_over_parent = {least}", "options.ms = 9")
    run = project.run("-k", "variant", only="speed")
    run.assert_red(verdict, *["the budget is at least 6x"] * (verdict == "regressed"))
    assert 1.5 < float(re.search(r"([\d.]+)x", variant_row(run))[1]) < 3.3


def test_a_variant_that_is_too_large_fails(project):
    with_variant(project, "options.size_mib = 6\nmax_size_share_of_parent = 0.5", "options.size_mib = 10")
    project.run("-k", "variant", only="speed").assert_red("regressed", "6.00 MiB, 60.0% of its parent")


def test_exporting_a_model_without_a_torch_network_says_what_it_needs(project):
    project.suite("compile = true")
    project.run(only="accuracy").assert_red("error", "`module` attribute")


def test_the_bundled_detector_keeps_its_score_as_onnx_and_shrinks_as_int8(project):
    kinds = {"onnx": 'export = "onnx"', "bf16": 'precision = "bf16"', "max": 'precision = "int8"'}
    kinds |= {"clipped": 'precision = "int8"\ncalibration = "percentile"\ncalibration_percentile = 90'}
    variants = "".join(f'[models.{name}]\nparent = "tiny"\n{lines}\n' for name, lines in kinds.items())
    project.suite(f'data = "sample"\nbatch_sizes = [3]\n{variants}', name="tiny", source=TINY)
    run = project.run("--detcheck-save=new", only="accuracy")
    assert [name for name, verdict in run.verdicts.items() if verdict != "recorded"] == [
        "test_accuracy[clipped-b3-cpu]"
    ]
    assert "Against its parent tiny, mAP fell" in run.tests["test_accuracy[clipped-b3-cpu]"].failure
    saved = {path.parent.name: json.loads(path.read_text()) for path in project.baselines.glob("*/*.json")}
    assert saved["onnx"]["scores"] == pytest.approx(saved["tiny"]["scores"], abs=1e-6)
    assert saved["bf16"]["detections"] != saved["tiny"]["detections"] != saved["onnx"]["detections"]
    assert saved["max"]["under_test"]["calibration"].startswith("max on 12 images")
    assert re.search(r"max-b3-cpu +tiny +36 .* 1.39 -> 0.3\d", run.output)


@pytest.mark.slow
def test_a_compiled_variant_is_timed_after_compiling_and_scores_as_its_parent(project, monkeypatch):
    project.suite('data = "sample"\n[models.variant]\nparent = "tiny"\ncompile = true', name="tiny", source=TINY)
    run = project.run("-k", "variant")
    run.assert_red("no-baseline")
    assert re.search(r"\+0.00 +100.0% .*x \(", variant_row(run))
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    project.run("-k", "variant", only="accuracy").assert_red("error", "built no graph")


def test_no_calibration_image_is_a_scored_one_under_any_name(tmp_path, squares):
    def chosen(**keys):
        return calibration_images(Model("m", Settings(source=TINY, **keys), tmp_path), open_dataset(squares))

    shutil.copytree(squares / "val", tmp_path / "train")
    with pytest.raises(DetcheckError, match="holds only images that are scored"):
        chosen(calibration_data="train")
    other = shutil.copy(next(SAMPLE.rglob("*.jpg")), tmp_path / "train")
    assert [each.path for each in chosen(calibration_data="train")] == [other]
    assert len(chosen()) == 1  # a quarter of five
    with pytest.raises(DetcheckError, match="is no folder of images"):
        chosen(calibration_data="absent")
