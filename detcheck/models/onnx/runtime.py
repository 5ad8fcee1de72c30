"""An ONNX Runtime session on the provider that was asked for, or an error."""

import math
import os
import sys
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from detcheck.errors import NO_ROOM, DetcheckError, OutOfMemoryError

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
ERRORS_ONLY = 3


def open_session(graph: str | bytes, device: str, provider: str | None = None, int8: bool = False) -> Any:
    # The CUDA provider has no integer convolutions, and would only simulate them.
    provider = provider or (CPU if device == "cpu" else TENSORRT if int8 else CUDA)
    if provider not in (available := onnxruntime.get_available_providers()):
        hint = " For a GPU, install onnxruntime-gpu in place of onnxruntime." * (provider in (CUDA, TENSORRT))
        raise DetcheckError(f"Wrong device: ONNX Runtime has no {provider}, only {', '.join(available)}.{hint}")
    providers = [(provider, {"trt_int8_enable": int8}), CUDA] if provider == TENSORRT else [provider]
    if provider in (CUDA, TENSORRT) and "torch" not in sys.modules:
        onnxruntime.preload_dlls()  # it finds pip's CUDA libraries only if asked, or if torch has loaded them
    try:
        session = onnxruntime.InferenceSession(graph, session_options(), providers)
    except Exception as error:  # its exceptions share no other base
        kind = OutOfMemoryError if NO_ROOM.search(str(error)) else DetcheckError
        raise kind(f"ONNX Runtime cannot load the model: {error}") from None
    session.disable_fallback()
    if (chosen := session.get_providers()[0]) != provider:
        raise DetcheckError(f"Wrong device: {provider} did not start, and ONNX Runtime fell back to {chosen}.")
    return session


def session_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)  # the suite's `threads`
    options.log_severity_level = ERRORS_ONLY
    # Without VNNI, x86's usual INT8 kernels overflow. This picks exact ones there, and changes nothing elsewhere.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def weight_bytes(path: str | Path) -> int:
    graph = onnx.load(path, load_external_data=False).graph
    constants = (each.t for node in graph.node if node.op_type == "Constant" for each in node.attribute)
    tensors = [each for each in (*graph.initializer, *constants) if each.data_type]
    return sum(math.prod(each.dims) * onnx.helper.tensor_dtype_to_np_dtype(each.data_type).itemsize for each in tensors)
