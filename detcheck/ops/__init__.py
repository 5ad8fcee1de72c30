"""Box operations that add to torchvision and SciPy what they lack. Only those that need torch import it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detcheck.ops.assignment import assign
    from detcheck.ops.costs import matching_cost
    from detcheck.ops.formats import from_xyxy, to_xyxy
    from detcheck.ops.overlap import ciou, diou, giou, ioa, iou
    from detcheck.ops.repulsion import rep_box, rep_gt, smooth_ln
    from detcheck.ops.suppression import nms, soft_nms

__all__ = [
    "assign",
    "ciou",
    "diou",
    "from_xyxy",
    "giou",
    "ioa",
    "iou",
    "matching_cost",
    "nms",
    "rep_box",
    "rep_gt",
    "smooth_ln",
    "soft_nms",
    "to_xyxy",
]


def __getattr__(name: str) -> Any:
    for module in ("assignment", "formats", "overlap", "suppression", "costs", "repulsion") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
