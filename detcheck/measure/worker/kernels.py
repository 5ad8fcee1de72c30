"""The box kernels of a worker's environment, which the contracts call from pytest's process."""

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from detcheck.measure.worker.arrays import packed, unpacked

if HAS_TORCHVISION := find_spec("torchvision") is not None:
    import torchvision.ops

    from detcheck.ops import overlap, suppression
    from detcheck.ops.bridge import call_on_device

# The libraries promise nothing in half precision, so only detcheck's own operations are held to it.
FULL, HALF_TOO = ("float32",), ("float32", "float16")


class Kernels:
    def __init__(self, device: str) -> None:
        self._device, self._kernels = device, _installed(device) if HAS_TORCHVISION else {}

    def listed(self, contract: str) -> list[tuple[str, str]]:
        """Names and dtypes."""
        return [
            (name, dtype) for name, (kind, dtypes, _) in self._kernels.items() if kind == contract for dtype in dtypes
        ]

    def __call__(self, name: str, dtype: str, *arguments: Any) -> Any:
        """A failure comes back as text, so that the worker lives on."""
        try:
            return packed(call_on_device(self._kernels[name][2], self._device, dtype, *map(unpacked, arguments)))
        except Exception as error:
            return str(error) if isinstance(error, AssertionError) else f"it raised {error!r}"


def _installed(device: str) -> dict[str, tuple[str, tuple[str, ...], Callable[..., Any]]]:
    kernels: dict[str, tuple[str, tuple[str, ...], Callable[..., Any]]] = {
        "torchvision.ops.box_iou": ("iou", FULL, torchvision.ops.box_iou),
        "torchvision.ops.nms": ("nms", FULL, torchvision.ops.nms),
        "torchvision.ops.batched_nms": ("batched_nms", FULL, torchvision.ops.batched_nms),
        "detcheck.ops.iou": ("iou", HALF_TOO, overlap.iou),
        "detcheck.ops.nms": ("nms", HALF_TOO, suppression.nms),
        "detcheck.ops.nms with labels": ("batched_nms", FULL, _nms_with_labels),
    }
    if find_spec("mmcv") and find_spec("mmcv._ext"):  # mmcv-lite lacks the compiled part
        mmcv = importlib.import_module("mmcv.ops")
        kernels["mmcv.ops.nms"] = "nms", FULL, lambda *given: mmcv.nms(*given)[1]
        if device != "cpu":
            kernels["mmcv.ops.bbox_overlaps"] = "iou", FULL, mmcv.bbox_overlaps
    return kernels


def _nms_with_labels(boxes: Any, scores: Any, labels: Any, threshold: float) -> Any:
    return suppression.nms(boxes, scores, threshold, labels)
