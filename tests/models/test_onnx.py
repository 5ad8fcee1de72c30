import json
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper

from detcheck.errors import DetcheckError
from detcheck.models.onnx import factory
from detcheck.models.onnx.inputs import Inputs, Preprocessing
from detcheck.models.onnx.runtime import open_session
from detcheck.models.tiny import TinyDetector
from detcheck.models.variants.quantise import quantise

# Letterboxed into 100x100, this image is halved and starts 25 rows down.
IMAGE = np.zeros((100, 200, 3), np.uint8) + np.array([10, 20, 30], np.uint8)
CENTRED, CORNERS = [[30, 50, 20, 10], [31, 50, 20, 10], [31, 50, 20, 10]], [[20, 45, 40, 55], [21, 45, 41, 55]]
SCORES = np.array([[0.9, 0.05], [0.8, 0], [0.1, 0.6]])  # NMS drops the second
FILLER = np.zeros((7, 6))
TWO = np.array([[30, 50, 20, 10], [31, 50, 20, 10]]) / 100
OUTPUTS = {
    "yolo": {"output0": np.vstack([np.hstack([CENTRED, SCORES]), FILLER]).T},
    "yolov5": {
        "output": np.vstack([np.hstack([CENTRED, [[0.9], [1], [0.8]], SCORES / [[0.9], [1], [0.8]]]), np.zeros((7, 7))])
    },
    "yolo-end-to-end": {"output0": np.vstack([np.hstack([CORNERS, [[0.9, 0], [0.6, 1]]]), FILLER])},
    "detr": {"pred_boxes": TWO, "logits": np.log([[0.9, 0.04, 0.06], [0.1, 0.6, 0.3]])},
    "detr-sigmoid": {"logits": np.log([[9, 0.1], [0.2, 1.5]]), "pred_boxes": TWO},
    "boxes-scores-labels": {"labels": [0, 1], "boxes": CORNERS, "scores": [0.9, 0.6]},
    "dets-labels": {"dets": np.hstack([CORNERS, [[0.9], [0.6]]]), "labels": [0, 1]},
}


@pytest.fixture
def detector(tmp_path):
    def detector(arrays, shape=(1, 3, 100, 100), device="cpu", **options):
        """A graph that gives these arrays for any one image."""
        tensors = {name: numpy_helper.from_array(np.array(each, np.float32)[None]) for name, each in arrays.items()}
        nodes = [helper.make_node("Constant", [], [name], value=each) for name, each in tensors.items()]
        inputs = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in tensors]
        graph = helper.make_graph(nodes, "constant", inputs, outputs)
        onnx.save(
            helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "a.onnx"
        )
        return factory(str(tmp_path / "a.onnx"))(device, **{"resize": "letterbox", **options})

    return detector


def fed(shape, images=(IMAGE,), kind="float", extra=(), size=None, **how):
    declared = [SimpleNamespace(name="x", shape=shape, type=f"tensor({kind})")]
    declared += [SimpleNamespace(name=name, shape=[], type="tensor(int64)") for name in extra]
    return Inputs(declared, Preprocessing(**how), size)(list(images))[0]


@pytest.mark.parametrize("layout", OUTPUTS)
def test_each_layout_gives_the_same_boxes_on_the_original_image(detector, layout):
    (found,) = detector(OUTPUTS[layout], outputs=layout)([IMAGE])
    np.testing.assert_allclose(found["boxes"], [[40, 40, 80, 60], [42, 40, 82, 60]], atol=1e-4)
    np.testing.assert_allclose(found["scores"], [0.9, 0.6], atol=1e-6)
    assert found["labels"].tolist() == [0, 1]
    for limit in ({"top_k": 1}, {"score_threshold": 0.85}):
        assert detector(OUTPUTS[layout], outputs=layout, **limit)([IMAGE])[0]["labels"].tolist() == [0]
    assert not len(detector(OUTPUTS[layout], outputs=layout, score_threshold=0.95)([IMAGE])[0]["boxes"])


@pytest.mark.parametrize("layout", OUTPUTS)
def test_a_nan_reaches_the_check_of_the_outputs(detector, layout):
    (found,) = detector({name: np.array(each) * np.nan for name, each in OUTPUTS[layout].items()}, outputs=layout)(
        [IMAGE]
    )
    assert np.isnan(found["scores"]).any()


def test_the_nms_threshold_is_the_suites(detector):
    assert len(detector(OUTPUTS["yolo"], outputs="yolo", nms_threshold=0.95)([IMAGE])[0]["boxes"]) == 3


@pytest.mark.parametrize("resizer", ["pillow", "opencv"])
@pytest.mark.parametrize(
    ("resize", "rows"), [("letterbox", slice(25, 75)), ("pad", slice(50)), ("stretch", slice(100))]
)
def test_the_input_is_as_declared(resizer, resize, rows):
    expected = np.full((1, 3, 100, 100), (np.array([114] * 3) - [1, 2, 3])[:, None, None] / 2)
    expected[:, :, rows] = (np.array([30, 20, 10]) - [1, 2, 3])[:, None, None] / 2
    how = {"resize": resize, "resizer": resizer, "channels": "bgr", "scale": 1, "mean": [1, 2, 3], "std": [2, 2, 2]}
    np.testing.assert_array_equal(fed([1, 3, 100, 100], **how)["x"], expected)


def test_the_inputs_type_axes_and_companions_are_read_from_the_graph():
    assert fed(["n", 8, 6, 3], kind="uint8", resize="stretch")["x"].tolist() == [[[[10, 20, 30]] * 6] * 8]
    both = (IMAGE, IMAGE.transpose(1, 0, 2))
    feeds = fed(["n", 3, "h", "w"], both, "float16", ["pixel_mask", "orig_target_sizes"], 60, resize="shortest")
    assert (feeds["x"].shape, feeds["x"].dtype, feeds["x"][0, :, 50:].any()) == ((2, 3, 100, 100), np.float16, False)
    assert [feeds["pixel_mask"][0, :50].all(), feeds["pixel_mask"][1, :, :50].all(), feeds["pixel_mask"].sum()] == [
        1,
        1,
        10_000,
    ]


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ("yolo", {}, "needs `options.outputs`"),
        ("yolo", {"outputs": "yolo", "resize": None}, "`options.resize` is None"),
        ("yolo", {"outputs": "yolo", "means": 1}, "Unknown `options.means`"),
        ("yolo", {"outputs": "yolov5"}, r"gives \(1, 6, 10\), but 'yolov5' means"),
        ("yolov5", {"outputs": "yolo"}, r"gives \(1, 10, 7\), but 'yolo' means"),
        ("yolo-end-to-end", {"outputs": "yolo"}, "but 'yolo' means"),
        ("yolo", {"outputs": "yolo-end-to-end"}, "but 'yolo-end-to-end' means"),
        ("yolo", {"outputs": "detr"}, "outputs are output0. Set `options.output_names`"),
        ("detr", {"outputs": "detr", "nms_threshold": 0.5}, "take no NMS"),
        ("yolo", {"outputs": "yolo", "pad_value": 0.45}, "from 0 to 255"),
        ("yolo", {"outputs": "yolo", "scale": "1/255"}, "`options.scale` a number"),
        ("yolo", {"outputs": "yolo", "mean": ["0", "0", "0"]}, "three numbers each"),
        ("yolo", {"outputs": "yolo", "input_size": 64}, "takes only 100x100"),
        ("yolo", {"outputs": "yolo", "shape": ("n", 3, "h", "w")}, "set `input_size`"),
        ("yolo", {"outputs": "yolo", "shape": (4, 3, 100, 100)}, "only batches of 4, not of 1"),
        ("yolo", {"outputs": "yolo", "provider": "NoSuchExecutionProvider"}, "Wrong device"),
    ],
)
def test_a_declaration_that_does_not_fit_the_graph_is_refused(detector, given, options, cause):
    with pytest.raises(DetcheckError, match=cause):
        detector(OUTPUTS[given], **options)([IMAGE])


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="it would not fall back")
def test_a_fall_back_to_the_cpu_is_an_error(detector, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(DetcheckError, match="fell back to CPUExecutionProvider"):
        detector(OUTPUTS["yolo"], outputs="yolo", device="cuda")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_users_own_export_of_a_trained_model_scores_as_its_parent_and_can_be_quantised(project):
    class AsYolo(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = TinyDetector("cpu").module

        def forward(self, pixels):
            boxes, logits = self.network(pixels)
            corner, far = boxes[..., :2], boxes[..., 2:]
            return torch.cat([(corner + far) / 2, far - corner, logits.sigmoid()], dim=-1).transpose(1, 2)

    path = project.root / "tiny.onnx"
    torch.onnx.export(
        AsYolo().eval(), (torch.zeros(2, 160, 160, 3, dtype=torch.uint8),), path, dynamo=False, opset_version=12
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="tiny.onnx.data")
    graph = (
        '[models.graph]\nparent = "tiny"\nsource = "onnx:../tiny.onnx"\ndata = "sample"\n'
        "max_map_drop_from_parent = 0.1\n"
        f"classes = {json.dumps(TinyDetector.classes)}\nscore_threshold = 0.05\nnms_threshold = 0.5\n"
        'options = { outputs = "yolo", resize = "stretch" }\n[models.int8]\nparent = "graph"\nprecision = "int8"'
    )
    project.suite(f'data = "sample"\n{graph}', name="tiny", source="python:detcheck.models.tiny:TinyDetector")
    run = project.run("--detcheck-save=new", only="accuracy")
    run.assert_green("recorded")
    assert "1.39 -> 0.3" in run.output
    recorded = json.loads((project.baselines / "graph" / "accuracy-b2.json").read_text())["under_test"]
    assert (recorded["provider"], "torch" in recorded, "file ../tiny.onnx" in recorded) == (
        "CPUExecutionProvider",
        False,
        True,
    )


def test_int8_gives_the_float_result_where_full_range_weights_would_overflow_a_cpu_without_vnni(tmp_path):
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> two (float[1, 16, 4, 4] x) => (float[1, 1, 4, 4] y)'
        "{ inner = Conv(x, first) y = Conv(inner, last) }"
    )
    for name, outputs in (("first", 16), ("last", 1)):
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((outputs, 16, 1, 1), "f4"), name))
    onnx.save(graph, source := tmp_path / "float.onnx")
    brightest = {"x": np.ones((1, 16, 4, 4), "f4")}
    quantise(source, target := tmp_path / "int8.onnx", [lambda: brightest], None, "cpu")
    assert open_session(str(target), "cpu").run(None, brightest)[0] == pytest.approx(256, rel=0.01)
