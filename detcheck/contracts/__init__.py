"""Properties that any implementation of IoU, NMS, assignment or COCO's metric must have.

Each check raises AssertionError with a small counterexample. `dtype` is torch's, NumPy's or a name.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from detcheck.contracts import assignment, coco, iou, nms
from detcheck.contracts.precision import Precision
from detcheck.contracts.runner import Profile, verify

__all__ = ["check_assignment", "check_batched_nms", "check_coco_metric", "check_iou", "check_nms"]

Function = Callable[..., Any]


def check_iou(
    fn: Function,
    device: Any = "cpu",
    dtype: Any = "float32",
    *,
    seed: int | None = None,
    profile: Profile | None = None,
) -> None:
    """`fn(boxes1, boxes2)`, as torchvision.ops.box_iou."""
    __tracebackhide__ = True
    verify(iou.properties(Precision.of(dtype)), _on_device(fn, device, dtype), seed, profile)


def check_nms(
    fn: Function,
    device: Any = "cpu",
    dtype: Any = "float32",
    *,
    seed: int | None = None,
    profile: Profile | None = None,
) -> None:
    """`fn(boxes, scores, iou_threshold)`, as torchvision.ops.nms."""
    __tracebackhide__ = True
    verify(nms.properties(Precision.of(dtype)), _on_device(fn, device, dtype), seed, profile)


def check_batched_nms(
    fn: Function,
    device: Any = "cpu",
    dtype: Any = "float32",
    *,
    seed: int | None = None,
    profile: Profile | None = None,
) -> None:
    """`fn(boxes, scores, labels, iou_threshold)`, as torchvision.ops.batched_nms."""
    __tracebackhide__ = True
    verify(nms.class_properties(Precision.of(dtype)), _on_device(fn, device, dtype), seed, profile)


def check_assignment(
    fn: Function, device: Any = None, dtype: Any = "float64", *, seed: int | None = None, profile: Profile | None = None
) -> None:
    """`fn(cost)`, as scipy.optimize.linear_sum_assignment. It gets an array or, given a device, a tensor."""
    __tracebackhide__ = True
    precision = Precision.of(dtype)
    if device is None and precision.name == "bfloat16":
        raise ValueError("NumPy has no bfloat16. Give a device, and the costs come as a tensor.")
    kernel = partial(assignment.call_on_array, fn, precision.name) if device is None else _on_device(fn, device, dtype)
    verify(assignment.properties(precision), kernel, seed, profile)


def check_coco_metric(
    fn: Function, iou_type: Literal["bbox", "segm"] = "bbox", *, seed: int | None = None, profile: Profile | None = None
) -> None:
    """`fn(truth, results)`, from both as parsed JSON to the twelve numbers by key. Undefined is None, NaN or -1."""
    __tracebackhide__ = True
    if iou_type not in ("bbox", "segm"):
        raise ValueError(f"The iou_type {iou_type!r} is not bbox or segm.")
    verify(coco.properties(masks=iou_type == "segm"), fn, seed, profile)


def _on_device(fn: Function, device: Any, dtype: Any) -> Function:
    import torch

    from detcheck.ops.bridge import call_on_device

    torch.empty(0, device=device)  # an absent device is not the function's fault
    return partial(call_on_device, fn, str(device), Precision.of(dtype).name)
