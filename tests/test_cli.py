import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from detcheck.cli import app

HIT = {"image_id": 0, "category_id": 3, "bbox": [2, 10, 20, 20], "score": 0.9}


def evaluate(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)])


def saved(folder, detections):
    (folder / "found.json").write_text(json.dumps(detections))
    return folder / "found.json"


@pytest.mark.parametrize(
    ("folder", "truth", "detections"),
    [
        ("coco130", ".", "detections/detr_fp32.json"),
        ("coco130", "annotations/instances_val2017.json", "detections/detr_bf16.json"),
        ("coco130", ".", "detections/detr_bgr.json"),
        ("cocoapi", "truth.json", "bbox_results.json"),
    ],
)
def test_real_files_score_as_in_pycocotools(real_data, folder, truth, detections):
    expected = json.loads((real_data / folder / "expected.json").read_text())[detections]
    scores = json.loads(evaluate(real_data / folder / truth, real_data / folder / detections, "--json").stdout)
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


def test_scoring_imports_no_torch(squares):
    command = [sys.executable, "-X", "importtime", "-c", "from detcheck.cli import app; app()"]
    done = subprocess.run(
        [*command, "eval", squares, saved(squares, [HIT])], capture_output=True, text=True, check=True
    )
    assert "pycocotools" in done.stderr
    assert "torch" not in done.stderr
