"""Each family gives the framework's own detections, and goes through the gate. `-m slow` runs all but one a source."""

import csv
import json
import os
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from families import HuggingFace, Mmdet, Torchvision, annotate, photographs
from torchvision.models import detection, list_models
from torchvision.ops import batched_nms

import detcheck.models.hf
import detcheck.models.mmdet.detector
import detcheck.models.torchvision  # noqa: F401  (pytester would forget them)
from detcheck.measure.worker.fingerprint import size_mib
from detcheck.models.outputs import check, to_host
from detcheck.models.spec import import_factory
from detcheck.suite import load_suite

SUITES = Path(__file__).parents[2] / "benchmarks" / "suites"
QUICK = ("ssdlite320_mobilenet_v3_large", "rtmdet_tiny_8xb32-300e_coco", "Yolos")
VITDET = "projects/ViTDet/configs/vitdet_mask-rcnn_vit-b-mae_lsj-100e.py"
YOLOV7 = "yolov7_tiny_syncbn_fast_8x16b-300e_coco"
# With an input size that keeps each quick. None leaves the config's own.
MMDET = {
    "rtmdet_tiny_8xb32-300e_coco": 96,
    "rtmdet-ins_tiny_8xb32-300e_coco": 96,
    "yolox_tiny_8xb8-300e_coco": 96,
    "yolov3_mobilenetv2_8xb24-320-300e_coco": 128,
    "yolof_r50-c5_8xb8-1x_coco": 96,
    "faster-rcnn_r50_fpn_1x_coco": 96,
    "mask-rcnn_swin-t-p4-w7_fpn_1x_coco": 96,
    "cascade-mask-rcnn_r50_fpn_1x_coco": 96,
    "cascade-rpn_faster-rcnn_r50-caffe_fpn_1x_coco": 96,
    "retinanet_r18_fpn_1x_coco": 96,
    "ssd300_coco": None,
    "fcos_r50-caffe_fpn_gn-head_1x_coco": 96,
    "centernet-update_r50-caffe_fpn_ms-1x_coco": 96,
    "centernet_r18-dcnv2_8xb16-crop512-140e_coco": None,
    "cornernet_hourglass104_8xb6-210e-mstest_coco": None,
    "detr_r50_8xb2-150e_coco": 96,
    "conditional-detr_r50_8xb2-50e_coco": 96,
    "dab-detr_r50_8xb2-50e_coco": 96,
    "deformable-detr_r50_16xb2-50e_coco": 96,
    "dino-4scale_r50_improved_8xb2-12e_coco": 224,
    YOLOV7: 96,
    VITDET: 224,
}
ABSENT = {YOLOV7: find_spec("mmyolo") is None, VITDET: "DETCHECK_TEST_MMDET_CHECKOUT" not in os.environ}
FAMILIES = [
    *((Mmdet, name, size) for name, size in MMDET.items()),
    *((Torchvision, name, 96) for name in list_models(detection)),
    *((HuggingFace, name, 96) for name in ("Yolos", "RTDetr", "Detr", "ConditionalDetr", "DeformableDetr")),
]


def case(kind, name, size):
    marks = [pytest.mark.skipif(ABSENT.get(name, False), reason="optional, and not installed")]
    return pytest.param(kind, name, size, id=Path(name).stem, marks=marks + [pytest.mark.slow] * (name not in QUICK))


@pytest.fixture
def images():
    return photographs()


def as_toml(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f'"{key}" = {as_toml(each)}' for key, each in value.items()) + "}"


def assert_candidates_lead_to_the_results(detector, images, threshold):
    for image, result, plain in zip(images, detector.with_candidates(images), detector(images), strict=True):
        assert torch.equal(result["boxes"], plain["boxes"])
        assert ("candidates" in result) == (threshold is not None)
        if before := result.get("candidates"):
            kept = batched_nms(before["boxes"], before["scores"], before["labels"], threshold)[: before["top_k"]]
            assert len(kept) == pytest.approx(len(plain["scores"]), rel=0.02)  # an IoU at the threshold may round
            best = (before["scores"] == plain["scores"][0]) & (before["labels"] == plain["labels"][0])
            far = torch.tensor(image.shape[1::-1] * 2)  # mmyolo clips only after NMS
            boxes, own = (each.clamp(min=0).minimum(far) for each in (before["boxes"][best], plain["boxes"][0]))
            assert (boxes - own).abs().amax(dim=1).min() < 1e-3


@pytest.mark.parametrize(("kind", "name", "size"), [case(*each) for each in FAMILIES])
def test_a_family_equals_its_framework_and_goes_through_the_gate(images, project, kind, name, size):
    torch.manual_seed(0)
    own = kind(name, project.root, images, size)
    keys = own.keys | {"score_threshold": 0.0}
    detector = import_factory(own.source)("cpu", **keys, **own.options)
    for batch in (images[:1], images[1:2], images[:2], images[2:]):
        for found, expected in zip(to_host(detector(batch)), own.detect(batch), strict=True):
            assert len(found.scores)
            for column, expected_column in zip(found, expected, strict=False):
                np.testing.assert_array_equal(column, expected_column)
    flipped = to_host(detector([images[0][..., ::-1].copy()]))[0]
    assert not np.array_equal(flipped.scores, own.detect(images[:1])[0][1]), "the comparison could not fail"

    if hasattr(detector, "with_candidates"):
        assert_candidates_lead_to_the_results(detector, images[:2], own.nms_threshold)

    # An untrained model finds nothing, so its own best boxes, at both batch sizes, are made the truth.
    both = [[*own.detect([image]), own.detect(images[at & 2 :][:2])[at & 1]] for at, image in enumerate(images)]
    lines = {**keys, "classes": own.classes, "options": own.options, "source": own.source}
    table = "".join(f"{key} = {as_toml(value)}\n" for key, value in lines.items())
    suite = ""
    for size in (1, 2):
        annotate(project.root / f"b{size}", images, [each[size - 1] for each in both], own.classes)
        suite += f'[models.b{size}]\ndata = "../b{size}"\nbatch_sizes = [{size}]\n{table}'
    (project.root / "benchmarks" / "suite.toml").write_text(suite)
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    for size in (1, 2):
        assert json.loads(project.stored()[f"accuracy-b{size}.json"])["scores"]["AR100"] == 1
    if name not in QUICK:
        project.run(f"--benchmark-json={project.root / 'timed.json'}", only="speed").assert_red("no-baseline")
        timed = [each["extra_info"] for each in json.loads((project.root / "timed.json").read_text())["benchmarks"]]
        assert len(timed) == 2
        assert all(min(each["preprocess_ms"], each["forward_ms"], each["postprocess_ms"]) > 0 for each in timed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (Torchvision, "ssdlite320_mobilenet_v3_large"),
        (Torchvision, "fasterrcnn_mobilenet_v3_large_fpn"),
        (Mmdet, "yolox_tiny_8xb8-300e_coco"),
        (HuggingFace, "RTDetr"),
    ],
)
def test_a_frameworks_model_keeps_its_detections_as_onnx_and_runs_in_bf16_and_int8(images, project, kind, name):
    torch.manual_seed(0)
    own = kind(name, project.root, images, 96)
    annotate(project.root / "own", images, [own.detect([image])[0] for image in images], own.classes)
    keys = own.keys | {"score_threshold": 0.0, "classes": own.classes, "options": own.options, "data": "../own"}
    table = "".join(f"{key} = {as_toml(value)}\n" for key, value in keys.items())
    # Random weights leave scores so close together that any rounding reorders them.
    rounded = "max_map_drop_from_parent = 100\nprecision ="
    kinds = {
        "onnx": 'export = "onnx"\nmax_map_drop_from_parent = 0',
        "bf16": f'{rounded} "bf16"',
        "int8": f'{rounded} "int8"',
    }
    variants = "".join(f'[models.{each}]\nparent = "plain"\n{lines}\n' for each, lines in kinds.items())
    project.suite(f"batch_sizes = [1]\n{table}{variants}", name="plain", source=own.source)
    run = project.run(only="accuracy")
    run.assert_red("no-baseline")
    plain, quantised = re.search(r"int8-b1-cpu +plain .* ([\d.]+) -> ([\d.]+)\n", run.output).groups()
    assert float(quantised) < float(plain)


def test_the_study_suite_holds_the_studys_models(real_data):
    study = [row["config"] for row in csv.DictReader((real_data / "study_models.csv").open())]
    models = load_suite(SUITES / "study.toml").values()
    assert [model.settings.source for model in models] == [f"mmdet:{each.removesuffix('.py')}" for each in study]
    assert {model.settings.batch_sizes for model in models} == {(1, 16, 32)}


def test_the_torchvision_suite_holds_all_of_its_detectors():
    sources = {model.settings.source for model in load_suite(SUITES / "torchvision.toml").values()}
    assert sources == {f"torchvision:{name}" for name in list_models(detection)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [each["source"] for each in tomllib.loads((SUITES / "study.toml").read_text())["models"].values()]
)
def test_a_model_has_the_size_that_the_study_measured(real_data, images, source):
    rows = csv.DictReader((real_data / "study_models.csv").open())
    (row,) = (each for each in rows if f"mmdet:{each['config']}" == f"{source}.py")
    factory = import_factory(source)
    torch.manual_seed(0)  # as a worker does
    detector = factory("cpu", weights="none", input_size=224)
    assert size_mib(detector.module, ()) == pytest.approx(float(row["size_mib"]), abs=1e-4)
    check(to_host(detector(images[:2])), ["first", "second"], None, untrained=True)
    listed = factory.args[0]
    assert listed.weights_url.startswith("https://")
    assert listed.published["boxes"] == pytest.approx(100 * float(row["mAP"]), abs=0.31)
