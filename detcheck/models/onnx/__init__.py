"""`onnx:FILE`, and ONNX Runtime for exported variants. Neither needs torch."""

from functools import partial
from importlib.util import find_spec

from detcheck.errors import DetcheckError
from detcheck.models.spec import Factory

if _absent := [module for module in ("onnx", "onnxruntime") if find_spec(module) is None]:
    raise DetcheckError(
        f"ONNX models need {' and '.join(_absent)}. Install: pip install {' '.join(_absent)}"
        + " (onnxruntime-gpu for CUDA)" * ("onnxruntime" in _absent)
    )


def factory(target: str) -> Factory:
    from detcheck.models.onnx.detector import OnnxDetector

    return partial(OnnxDetector, target)
