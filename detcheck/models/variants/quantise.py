"""Static INT8 quantisation of a graph, by ONNX Runtime's quantiser."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime import quantization

from detcheck.errors import DetcheckError
from detcheck.models.onnx.runtime import CPU, session_options

WEIGHTED = ("Conv", "MatMul", "Gemm")
# Between two convolutions these stay in integers too, or each would cost two conversions.
BETWEEN_CONVOLUTIONS = ("Relu", "Clip", "Add", "MaxPool")
INTEGER_KERNELS = ("QLinearConv", "QLinearMatMul", "QGemm", "MatMulInteger", "ConvInteger")
PER_CHANNEL_OPSET = 13

Feeds = dict[str, Any]


def quantise(
    source: Path, target: Path, images: Sequence[Callable[[], Feeds]], percentile: float | None, device: str
) -> None:
    """Without a percentile, each activation's range is the widest that the images reach."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        onnx.save(_upgraded(onnx.load(source)), whole := Path(folder) / "whole.onnx")  # with any external weights
        # Normalisation must be folded into the convolutions first.
        folded = _optimised(whole, Path(folder) / "folded.onnx", onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC)
        for position, node in enumerate(folded.graph.node):
            node.name = f"{node.op_type}_{position}"
        if not (chosen := _nodes_to_quantise(folded.graph)):
            raise DetcheckError("The network has no float convolution or matrix product to quantise before its last.")
        method = quantization.CalibrationMethod
        options: dict[str, Any] = {"CalibStridedMinMax": 1}  # one image's activations in memory at a time
        options |= {"CalibPercentile": percentile} if percentile else {}
        # TensorRT takes only symmetric ranges and float biases.
        options |= {"ActivationSymmetric": True, "QuantizeBias": False} if device == "cuda" else {}
        quantization.quantize_static(
            folded,
            target,
            _Reader(images, {each.name for each in folded.graph.input}),
            op_types_to_quantize=sorted({node.op_type for node in chosen}),
            nodes_to_quantize=[node.name for node in chosen],
            per_channel=True,
            activation_type=quantization.QuantType.QInt8 if device == "cuda" else quantization.QuantType.QUInt8,
            calibrate_method=method.Percentile if percentile else method.MinMax,
            extra_options=options,
        )
        if device == "cpu" and not integer_kernels(target, Path(folder) / "fused.onnx"):
            raise DetcheckError("ONNX Runtime found no integer kernel for this network, and would only simulate INT8.")


def integer_kernels(path: Path, scratch: Path) -> int:
    fused = _optimised(path, scratch, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    return sum(node.op_type.startswith(INTEGER_KERNELS) for node in fused.graph.node)


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    try:
        return model if opset >= PER_CHANNEL_OPSET else onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
        raise DetcheckError(
            f"INT8 needs opset {PER_CHANNEL_OPSET} or later, and ONNX cannot convert this graph from opset {opset}. "
            "Export it again."
        ) from None


def _optimised(source: Path, target: Path, level: Any) -> onnx.ModelProto:
    options = session_options()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(target)
    onnxruntime.InferenceSession(source, options, [CPU])
    return onnx.load(target)


def _nodes_to_quantise(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The layers that predict stay in float: 256 levels hold neither a coordinate nor a ranking of scores."""
    weights = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    layers = [node for node in graph.node if node.op_type in WEIGHTED and node.input[1] in weights]
    convolutions = [node for node in layers if node.op_type == "Conv"]
    inner, before_convolutions = _upstream(graph, layers), _upstream(graph, convolutions)
    chosen = [node for node in layers if node.output[0] in inner]
    integers = {node.output[0] for node in chosen if node.op_type == "Conv"}
    for node in graph.node:
        follows = node.op_type in BETWEEN_CONVOLUTIONS and not integers.isdisjoint(node.input)
        if follows and node.output[0] in before_convolutions:
            chosen.append(node)
            integers.add(node.output[0])
    return chosen


def _upstream(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """The tensors whose values reach any of these nodes."""
    tensors = {name for node in nodes for name in node.input}
    for node in reversed(graph.node):
        if node.op_type != "Shape" and not tensors.isdisjoint(node.output):
            tensors.update(node.input)
    return tensors


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Sequence[Callable[[], Feeds]], names: set[str]) -> None:
        self._images, self._names, self._waiting = images, names, iter(images)

    def __len__(self) -> int:
        return len(self._images)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._waiting = iter(self._images[start_index:end_index])

    def get_next(self) -> Feeds | None:
        image = next(self._waiting, None)
        return None if image is None else {name: each for name, each in image().items() if name in self._names}
