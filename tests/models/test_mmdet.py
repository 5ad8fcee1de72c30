import os
import subprocess
import sys
from pathlib import Path

import families  # noqa: F401  (it makes mmcv's operations importable)
import mmcv.ops
import numpy as np
import pytest
import torch

from detcheck.errors import DetcheckError
from detcheck.models import checkpoints
from detcheck.models.mmdet import factory
from detcheck.models.mmdet.configs import read_config

YOLOX = "yolox_nano_8xb8-300e_coco"
IMAGE = np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8)
COMPILED = os.environ.get("DETCHECK_TEST_MMCV_PYTHON")
needs_compiled_mmcv = pytest.mark.skipif(not COMPILED, reason="DETCHECK_TEST_MMCV_PYTHON is not set")
OPERATIONS = """
import sys, numpy, torch, mmcv.ops as ops
def drawn(*shape, rng=numpy.random.RandomState(0)):
    return torch.from_numpy(rng.rand(*shape).astype("f4"))
corners, features, weight = drawn(200, 2) * 30, drawn(2, 4, 20, 24), drawn(6, 2, 3, 3)
boxes, scores = torch.cat([corners, corners + drawn(200, 2) * 20], dim=1), drawn(200)
offset, mask, rois = drawn(2, 36, 10, 12) * 4 - 2, drawn(2, 18, 10, 12), torch.cat([scores.round()[:, None], boxes], 1)
results = [ops.nms(boxes, scores, 0.4, offset)[0] for offset in (0, 1)]
results += [ops.soft_nms(boxes, scores, 0.4, method=each, offset=1)[0] for each in ("naive", "linear", "gaussian")]
results += [ops.roi_align(features, rois, (3, 5), 0.5, ratio, "avg", ratio == 0) for ratio in (0, 2)]
results += [ops.deform_conv2d(features, offset, weight, 2, 1, 1, 2, 2)]
results += [ops.modulated_deform_conv2d(features, offset, mask, weight, drawn(6), 2, 1, 1, 2, 2)]
results = [each.numpy() for each in results]
"""


@pytest.mark.parametrize(
    "name", ["yolox_s_8xb8-300e_coco", "yolox/yolox_s_8xb8-300e_coco.py", "configs\\yolox\\yolox_s_8xb8-300e_coco.py"]
)
def test_a_packaged_config_is_found_with_what_is_published(name):
    listed = read_config(name)
    assert (listed.published, Path(listed.weights_url).name[:15]) == ({"boxes": 40.5}, "yolox_s_8x8_300")


@pytest.mark.parametrize("name", ["dino-4scale_r50_8xb2-24e_coco", "retinanet_r50_fpn_1x_objects365v1"])
def test_an_irregular_metafile_publishes_no_coco_score(name):
    assert read_config(name).published == {}


def test_masks_that_end_short_of_the_image_are_padded():
    detector = factory("rtmdet-ins_tiny_8xb32-300e_coco")(
        "cpu", weights="none", input_size=64, score_threshold=0, top_k=2
    )
    assert detector([np.zeros((120, 500, 3), np.uint8)])[0]["masks"].shape == (2, 120, 500)


def test_a_misspelt_config_gets_a_suggestion():
    with pytest.raises(DetcheckError, match="Did you mean yolox_s_8xb8-300e_coco"):
        read_config("yolox_s_8x8_300e_coco")


def test_your_own_config_may_inherit_a_packaged_one_and_needs_its_weights(tmp_path):
    (config := tmp_path / "mine.py").write_text(
        f"_base_ = 'mmdet::yolox/{YOLOX}.py'\nmodel = dict(bbox_head=dict(num_classes=1))\n"
        "test_dataloader = dict(dataset=dict(metainfo=dict(classes=('balloon'))))"
    )
    build = factory(str(config))
    with pytest.raises(DetcheckError, match="No weights are published"):
        build("cpu")
    untrained = build("cpu", weights="none", input_size=64, score_threshold=0, nms_threshold=1, top_k=7)
    assert untrained.classes == ["balloon"]
    assert len(untrained([IMAGE])[0]["scores"]) == 7
    torch.save(untrained.module.state_dict(), tmp_path / "mine.pth")
    with pytest.raises(DetcheckError, match="size mismatch for bbox_head"):
        factory(YOLOX)("cpu", weights=str(tmp_path / "mine.pth"))


def test_published_weights_are_fetched_by_default(monkeypatch):
    build, asked = factory("yolox_tiny_8xb8-300e_coco"), []
    state = build("cpu", weights="none").module.state_dict() | {"data_preprocessor.mean": torch.ones(3)}
    monkeypatch.setattr(
        checkpoints, "download", lambda url: asked.append(url) or {"state_dict": state, "meta": {"CLASSES": "cat"}}
    )
    detector = build("cpu")
    assert (asked, detector.published, detector.classes) == ([build.args[0].weights_url], {"boxes": 32.0}, ["cat"])
    assert torch.equal(
        *(each["bbox_head.multi_level_conv_reg.0.weight"] for each in (state, detector.module.state_dict()))
    )


@pytest.mark.parametrize(
    ("config", "key", "cause"),
    [
        ("detr_r18_8xb2-500e_coco", "nms_threshold", "no NMS"),
        ("centernet_r18_8xb16-crop512-140e_coco", "input_size", "does not resize"),
    ],
)
def test_a_key_that_would_have_no_effect_is_refused(config, key, cause):
    with pytest.raises(DetcheckError, match=cause):
        factory(config)("cpu", weights="none", **{key: 1})


def test_an_operation_that_is_not_served_is_named():
    with pytest.raises(DetcheckError, match="compiled operation box_iou_rotated"):
        mmcv.ops.box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


def test_the_gpus_path_of_deformable_attention_equals_the_cpus():
    attention = sys.modules["mmcv.ops.multi_scale_deform_attn"]
    values, shapes = torch.rand(1, 30, 2, 4), torch.tensor([[4, 6], [2, 3]])
    places, weights = torch.rand(1, 5, 2, 2, 3, 2), torch.rand(1, 5, 2, 2, 3)
    found = attention.MultiScaleDeformableAttnFunction.apply(values, shapes, torch.tensor([0, 24]), places, weights, 64)
    assert torch.equal(found, attention.multi_scale_deformable_attn_pytorch(values, shapes, places, weights))


@needs_compiled_mmcv
def test_the_served_operations_equal_the_compiled_ones(tmp_path):
    subprocess.run([COMPILED, "-c", f"{OPERATIONS}numpy.savez(sys.argv[1], *results)", tmp_path / "a.npz"], check=True)
    exec(OPERATIONS, served := {})
    for own, compiled in zip(served["results"], np.load(tmp_path / "a.npz").values(), strict=True):
        np.testing.assert_allclose(own, compiled, atol=1e-5, rtol=1e-5)


@needs_compiled_mmcv
def test_compiled_mmcv_is_used_where_it_is_installed(project):
    project.suite(f'weights = "none"\ninput_size = 64\npython = "{COMPILED}"\ntime_budget = 1', source=f"mmdet:{YOLOX}")
    project.run("--detcheck-save=new", only="speed").assert_green("recorded")
    assert b'"mmcv kernels": "compiled"' in next(iter(project.stored().values()))
