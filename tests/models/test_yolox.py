"""A real trained detector, as a `python:` model, through the whole gate."""

import json
import shutil
from pathlib import Path

import pytest
from repositories import AGAINST, commit

pytest.importorskip("cv2")


def test_yolox_is_gated_on_coco130_against_its_baseline_and_against_a_revision(real_data, project):
    adapter = Path(shutil.copy(Path(__file__).parents[1] / "fakes" / "yolox.py", project.root))
    shutil.copy(real_data / "detectors" / "yolox_nano.onnx", project.root)
    lines = f'data = "{real_data / "coco130"}"\nclasses = "coco80"\nweights = "../yolox_nano.onnx"'
    project.suite(lines, name="yolox", source="python:yolox:Yolox")
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    assert json.loads(project.stored()["accuracy-b2.json"])["scores"]["mAP"] == pytest.approx(0.2507, abs=5e-4)
    commit(project.root)
    adapter.write_text(adapter.read_text().replace("image[..., ::-1]", "image"))  # RGB for BGR
    for options in ([], [AGAINST]):
        project.run(*options, only="accuracy").assert_red("regressed", "mAP fell from 25.0", "code yolox.py")
