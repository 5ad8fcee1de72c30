import json
import subprocess
import sys

import coco_scenes
import pytest
from typer.testing import CliRunner

from detcheck.cli import app

HIT = {"image_id": 0, "category_id": 3, "bbox": [2, 10, 20, 20], "score": 0.9}


def evaluate(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)])


def saved(folder, detections):
    return coco_scenes.saved(folder, "found.json", detections)


def diff(folder, change, *options):
    truth, before = coco_scenes.plain_scenes(class_ids=[1, 2, 3])
    files = {"truth.json": truth, "before.json": before, "after.json": change(before)}
    return CliRunner().invoke(
        app, ["diff", *(str(coco_scenes.saved(folder, *each)) for each in files.items()), *options]
    )


@pytest.mark.parametrize(
    ("folder", "truth", "detections"),
    [
        ("coco130", ".", "detections/detr_fp32.json"),
        ("coco130", "annotations/instances_val2017.json", "detections/detr_bf16.json"),
        ("coco130", ".", "detections/detr_bgr.json"),
        ("cocoapi", "truth.json", "bbox_results.json"),
        ("cocoapi", "truth.json", "segm_results.json"),
        ("exports/voc100", "coco_format_v1", "coco_dets.json"),
        ("exports/voc100", "pascalvoc_format", "coco_dets.json"),
    ],
)
def test_real_files_score_as_in_pycocotools(real_data, folder, truth, detections):
    expected = json.loads((real_data / folder / "expected.json").read_text())[detections]
    options = ["--json", f"--iou-type={'segm' if 'segm' in detections else 'bbox'}"]
    scores = json.loads(evaluate(real_data / folder / truth, real_data / folder / detections, *options).stdout)
    by_class = [ap for ap in scores.pop("ap_by_class").values() if ap is not None]
    assert scores == pytest.approx(expected, abs=1e-9)
    assert sum(by_class) / len(by_class) == pytest.approx(expected["mAP"], abs=1e-9)


def test_people_see_points_and_names_stay_text(squares):
    annotations = squares / "annotations" / "instances_val.json"
    annotations.write_text(annotations.read_text().replace("red", "[/red]"))
    result = evaluate(squares, saved(squares, [HIT]))
    assert result.exit_code == 0
    assert ["[/red]", "20.79"] in [line.split() for line in result.stdout.splitlines()]  # 21 of 101 recall points


def test_detections_of_other_categories_are_counted(squares):
    result = evaluate(squares, saved(squares, [HIT, HIT | {"category_id": 99}]), "--json")
    assert "Left out 1 detection " in result.stderr
    assert json.loads(result.stdout)["APl"] is None


@pytest.mark.parametrize(
    ("detections", "cause"),
    [
        ([HIT | {"bbox": [float("nan")] * 4}], "(0.png) holds NaN"),
        ([HIT | {"score": float("inf")}], "(0.png) holds NaN or infinity"),
        ([HIT, HIT | {"image_id": 77}], "detection [1] is on image 77"),
        ([HIT | {"category_id": 99}], "no category in common"),
        ([HIT | {"bbox": [1, 2, 3]}], "$[0].bbox"),
        ({"boxes": []}, "not a list of COCO results"),
    ],
)
def test_bad_input_exits_2_with_its_cause(squares, detections, cause):
    result = evaluate(squares, saved(squares, detections))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_eval_takes_a_protocol_and_says_why_a_score_is_near_zero(squares):
    result = evaluate(squares, saved(squares, [HIT]), "--protocol=voc", "--iou=0.9", "--json")
    assert json.loads(result.stdout)["mAP"] == pytest.approx(0.1)
    assert "AR300" in evaluate(squares, saved(squares, [HIT]), "--max-detections=300").stdout
    assert "xyxy, but are read as xywh" in evaluate(squares, saved(squares, [HIT | {"bbox": [2, 10, 22, 30]}])).stderr


@pytest.mark.parametrize("option", ["--iou=0.7", "--iou=nan", "--max-detections=0", "--iou-type=segm"])
def test_an_option_that_cannot_apply_exits_2(squares, option):
    assert evaluate(squares, saved(squares, [HIT]), option).exit_code == 2


def test_diff_exits_1_past_the_budget_and_explains(tmp_path):
    def cut(results):
        return [each for each in results if each["score"] > 0.2]

    result = diff(tmp_path, cut)
    assert result.exit_code == 1
    for part in ("regressed: mAP fell", "threshold was raised", "Classes that fell", "missed 0.00 -> 1", ".jpg: "):
        assert part in result.stdout
    assert diff(tmp_path, cut, "--max-map-drop=30").exit_code == 0
    assert diff(tmp_path, cut, "--max-map-drop=nan").exit_code == 2


def test_diff_as_json_has_five_figures_under_each_key(tmp_path):
    result = diff(tmp_path, lambda results: [each for each in results if each["category_id"] != 2], "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["collapsed"]) == (1, "regressed", ["c2"])
    assert report["mAP"]["low"] < report["mAP"]["delta"] < report["mAP"]["high"] < 0
    assert report["mAP"]["delta"] == report["mAP"]["after"] - report["mAP"]["before"]
    assert report["APs"] == dict.fromkeys(("before", "after", "delta", "low", "high"))
    assert report["errors"]["missed"]["after"] == {"count": 80, "ap_lost": pytest.approx(1 / 3)}


@pytest.mark.parametrize(("change", "status"), [(list, 0), (lambda results: [], 1), (lambda results: "text", 2)])
def test_diff_exit_status(tmp_path, change, status):
    result = diff(tmp_path, change)
    assert result.exit_code == status
    assert isinstance(result.exception, SystemExit | None)


def test_diff_of_two_broken_runs_is_not_green(squares):
    broken = str(saved(squares, [HIT | {"bbox": [0.03, 0.2, 0.3, 0.4]}]))
    result = CliRunner().invoke(app, ["diff", str(squares), broken, broken])
    assert result.exit_code == 2
    assert "normalised" in result.stderr


@pytest.mark.parametrize(("command", "runs"), [("eval", 1), ("diff", 2)])
def test_scoring_imports_no_torch(squares, command, runs):
    python = [sys.executable, "-X", "importtime", "-c", "from detcheck.cli import app; app()"]
    arguments = [command, squares, *[saved(squares, [HIT])] * runs]
    done = subprocess.run([*python, *arguments], capture_output=True, text=True, check=True)
    assert "numba" in done.stderr
    assert "torch" not in done.stderr
