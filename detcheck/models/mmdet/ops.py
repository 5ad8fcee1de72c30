"""mmcv's compiled operations, served by torchvision where mmcv was installed without them."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any, Literal, NoReturn

import torch
import torchvision.ops
from torch import Tensor

from detcheck.errors import DetcheckError
from detcheck.ops.suppression import soft_nms

EXTENSION = "mmcv._ext"
SOFT_METHODS: dict[int, Literal["linear", "gaussian"]] = {1: "linear", 2: "gaussian"}
AVERAGE = 1


def provide() -> str:
    """Make `mmcv.ops` importable, and say whose kernels it runs. Their times differ."""
    if (found := find_spec(EXTENSION)) is None:
        module = module_from_spec(found := ModuleSpec(EXTENSION, None))
        vars(module).update({each.__name__: each for each in SERVED}, __getattr__=_unserved)
        sys.modules[EXTENSION] = module
    try:
        importlib.import_module(EXTENSION)
    except ImportError as error:
        raise DetcheckError(f"Compiled mmcv does not load with torch {torch.__version__}: {error}") from None
    return "compiled" if found.has_location else "torchvision"


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    kept: Tensor = torchvision.ops.nms(_grown(boxes, offset), scores, iou_threshold)
    return kept


def softnms(
    boxes: Tensor,
    scores: Tensor,
    out: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    if method in SOFT_METHODS:
        grown = _grown(boxes, offset)
        grown = torch.cat([grown[:, :2], grown[:, 2:].maximum(grown[:, :2])], dim=1)  # CornerNet's may be inverted
        kept, lowered = soft_nms(
            grown, scores, iou_threshold, method=SOFT_METHODS[method], sigma=sigma, min_score=min_score
        )
    else:
        kept = nms(boxes, scores, iou_threshold, offset)
        lowered = scores[kept := kept[scores[kept] >= min_score]]
    out[: len(kept)] = torch.cat([boxes[kept], lowered[:, None]], dim=1)
    return kept


def roi_align_forward(features: Tensor, rois: Tensor, out: Tensor, *_: Tensor, pool_mode: int, **given: Any) -> None:
    if pool_mode != AVERAGE:
        _unserved("roi_align by maximum")()
    settings = (given[name] for name in ("spatial_scale", "sampling_ratio", "aligned"))
    out.copy_(torchvision.ops.roi_align(features, rois, out.shape[2:], *settings))


def deform_conv_forward(
    features: Tensor, weight: Tensor, offset: Tensor, out: Tensor, *_: Tensor, **given: int
) -> None:
    geometry = ((given[f"{name}H"], given[f"{name}W"]) for name in ("d", "pad", "dilation"))
    out.copy_(torchvision.ops.deform_conv2d(features, offset, weight, None, *geometry))


def modulated_deform_conv_forward(
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    _: Tensor,
    offset: Tensor,
    mask: Tensor,
    out: Tensor,
    __: Tensor,
    **given: int,
) -> None:
    geometry = ((given[f"{name}_h"], given[f"{name}_w"]) for name in ("stride", "pad", "dilation"))
    out.copy_(
        torchvision.ops.deform_conv2d(features, offset, weight, bias if given["with_bias"] else None, *geometry, mask)
    )


def ms_deform_attn_forward(
    values: Tensor, shapes: Tensor, _: Tensor, places: Tensor, weights: Tensor, **__: int
) -> Any:
    """mmcv takes its own PyTorch path by itself only on the CPU."""
    attention = importlib.import_module("mmcv.ops.multi_scale_deform_attn")
    return attention.multi_scale_deformable_attn_pytorch(values, shapes, places, weights)


SERVED: tuple[Callable[..., Any], ...] = (
    nms,
    softnms,
    roi_align_forward,
    deform_conv_forward,
    modulated_deform_conv_forward,
    ms_deform_attn_forward,
)


def _grown(boxes: Tensor, pixels: int) -> Tensor:
    return boxes + boxes.new_tensor([0, 0, pixels, pixels]) if pixels else boxes


def _unserved(name: str) -> Callable[..., NoReturn]:
    """mmcv looks up every operation on import, so only a call may fail."""
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise DetcheckError(f"This model needs mmcv's compiled operation {name}. Install mmcv in place of mmcv-lite.")

    return refuse
