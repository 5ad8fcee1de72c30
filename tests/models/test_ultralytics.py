"""The docs' recipe, where Ultralytics is installed."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from families import annotate, photographs, settle_statistics

from detcheck.models.onnx import factory
from detcheck.models.outputs import to_host

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ultralytics"), reason="Ultralytics is not installed")]

DOCS = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
RECIPE = re.search(r"```python\n(# yolo_model.py.*?)```", DOCS, re.DOTALL)[1]
SIZE = 128


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Files with lively random weights, and Ultralytics' own call on one."""
    folder = tmp_path_factory.mktemp("yolo")
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    from ultralytics import YOLO

    torch.manual_seed(0)
    batch = torch.stack([torch.from_numpy(each[:80, :80].repeat(2, 0).repeat(2, 1)) for each in photographs()])
    for name in ("yolo11n", "yolo11n-seg"):
        model = YOLO(f"{name}.yaml")
        for head in model.model.model[-1].cv3:
            torch.nn.init.zeros_(head[-1].bias)
        settle_statistics(model.model.eval(), lambda model=model: model.model(batch.permute(0, 3, 1, 2) / 255))
        torch.save({"model": model.model, "train_args": {}}, folder / f"{name}.pt")
    Path(YOLO(folder / "yolo11n.pt").export(format="onnx", dynamic=True, simplify=False)).rename(folder / "any.onnx")
    YOLO(folder / "yolo11n.pt").export(format="onnx", imgsz=SIZE, simplify=False)
    YOLO(folder / "yolo11n-seg.pt")(photographs()[0], verbose=False)  # so that pytester sees no first import

    def predict(name, images, **options):
        results = YOLO(folder / name)([each[..., ::-1].copy() for each in images], imgsz=SIZE, conf=0.001, **options)
        return [[each.boxes.xyxy, each.boxes.conf, each.boxes.cls] for each in results]

    return folder, predict


@pytest.mark.parametrize("name", ["yolo11n.pt", "yolo11n-seg.pt", "yolo11n.onnx"])
def test_the_recipe_equals_ultralytics_own_call_and_goes_through_the_gate(saved, project, name):
    (folder, predict), images = saved, photographs()
    exec(RECIPE, recipe := {})
    detector = recipe["Detector"]("cpu", str(folder / name), SIZE)
    (project.root / "yolo_model.py").write_text(RECIPE)
    for size in (1,) if name.endswith("onnx") else (1, 2):  # the export's batch is fixed, as an engine's is
        batches = [images[start : start + size] for start in range(0, len(images), size)]
        expected = [each for batch in batches for each in predict(name, batch, retina_masks=True)]
        found = [each for batch in batches for each in to_host(detector(batch))]
        for own, theirs in zip(found, expected, strict=True):
            assert len(own.scores)
            assert all(map(np.array_equal, own[:3], theirs))
        if "seg" in name:
            assert found[0].masks.shape == (len(found[0].scores), *images[0].shape[:2])
        annotate(project.root / f"b{size}", images, expected, list(detector.classes.values()))
        keys = f'data = "../b{size}"\nbatch_sizes = [{size}]\ninput_size = {SIZE}\n'
        keys += f"weights = {json.dumps(str(folder / name))}"
        project.suite(keys, source="python:yolo_model:Detector")
        project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
        project.run(only="speed").assert_red("no-baseline")


def test_the_onnx_source_reads_an_export_as_ultralytics_does(saved):
    folder, predict = saved
    detector = factory(str(folder / "yolo11n.onnx"))("cpu", outputs="yolo", resize="letterbox", resizer="opencv")
    assert len(detector.classes) == 80
    for image in photographs():
        (found,), ((boxes, scores, labels),) = detector([image]), predict("yolo11n.onnx", [image])
        assert len(scores)
        # Tied scores may come in any order.
        own, theirs = np.column_stack([found["labels"], found["scores"]]), np.column_stack([labels, scores])
        # Ultralytics undoes the resize by its ratio before rounding to whole pixels.
        alike = np.isclose(found["boxes"][:, None], boxes, atol=0.5).all(axis=2)
        alike &= np.isclose(own[:, None], theirs, atol=1e-4).all(axis=2)
        assert len(own) == len(theirs) == alike.any(axis=0).sum() == alike.any(axis=1).sum()


def test_the_onnx_source_goes_through_the_gate_at_both_batch_sizes(saved, project):
    (folder, predict), images = saved, photographs()
    annotate(
        project.root / "own", images, [predict("yolo11n.onnx", [each])[0] for each in images], list(map(str, range(80)))
    )
    keys = f'data = "../own"\nbatch_sizes = [1, 2]\ninput_size = {SIZE}'
    project.suite(
        keys, source=f"onnx:{folder.as_posix()}/any.onnx", outputs="yolo", resize="letterbox", resizer="opencv"
    )
    project.run("--detcheck-save=new").assert_green("recorded")
