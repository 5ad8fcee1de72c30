"""The IoU family, from (N, 4) and (M, 4) xyxy boxes to (N, M). Each is finite for empty boxes and in half precision."""

from collections.abc import Callable

import torch
import torchvision.ops
from torch import Tensor

from detcheck.ops.formats import widened


def iou(first: Tensor, second: Tensor) -> Tensor:
    """0 for two empty boxes."""
    return _pairwise(torchvision.ops.box_iou, first, second).nan_to_num(0)


def giou(first: Tensor, second: Tensor) -> Tensor:
    """IoU less the share of the enclosing box that neither covers. -1 for two empty boxes."""
    return _pairwise(torchvision.ops.generalized_box_iou, first, second).nan_to_num(-1)


def diou(first: Tensor, second: Tensor) -> Tensor:
    """IoU less the squared distance of the centres, as a share of the enclosing box's squared diagonal."""
    return _pairwise(torchvision.ops.distance_box_iou, first, second).nan_to_num(-1)


def ciou(first: Tensor, second: Tensor) -> Tensor:
    """DIoU less a term for unlike aspect ratios. A point has none, and gets its DIoU."""
    complete = _pairwise(torchvision.ops.complete_box_iou, first, second)
    return torch.where(complete.isnan(), diou(first, second), complete)


def ioa(first: Tensor, second: Tensor) -> Tensor:
    """The share of each `first` box that each `second` box covers."""
    return _pairwise(_covered, first, second)


def _covered(first: Tensor, second: Tensor) -> Tensor:
    sides = torch.minimum(first[:, None, 2:], second[:, 2:]) - torch.maximum(
        first[:, None, :2], second[:, :2]
    )  # (N, M, 2)
    area: Tensor = torchvision.ops.box_area(first)[:, None]  # (N, 1)
    return sides.clamp(min=0).prod(dim=-1) / area.where(area > 0, 1)


def _pairwise(measure: Callable[[Tensor, Tensor], Tensor], first: Tensor, second: Tensor) -> Tensor:
    return measure(checked(first), checked(second))


def checked(boxes: Tensor) -> Tensor:
    """Widened, once they are known to be boxes: a NaN must not come out as an overlap of 0."""
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ValueError(f"Boxes must have the shape (N, 4), not {tuple(boxes.shape)}.")
    faulty = ~(boxes.isfinite().all(dim=1) & (boxes[:, 2:] >= boxes[:, :2]).all(dim=1))
    if faulty.any():
        row = int(faulty.nonzero()[0])
        raise ValueError(f"Box {row}, {boxes[row].tolist()}, is not finite xyxy with x1 <= x2 and y1 <= y2.")
    return widened(boxes)
