"""Non-maximum suppression that breaks ties alike on every device: of equal scores, the earlier box wins."""

import math
from typing import Literal

import torch
import torchvision.ops
from torch import Tensor

from detcheck.ops.formats import widened
from detcheck.ops.overlap import checked


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    *,
    min_score: float = -math.inf,
    max_candidates: int | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The indices of the kept boxes, best first. A box is dropped if a kept one of its label overlaps it by more
    than the threshold. `min_score` and `max_candidates` apply before that, and `top_k` after."""
    _require_counts(max_candidates, top_k)
    boxes, order = checked(boxes), _ranking(boxes, scores, labels, min_score)[:max_candidates]
    # The CPU kernel would compare a float32 IoU with a float64 threshold, and find 3/10 above 0.3.
    iou_threshold = torch.tensor(iou_threshold, dtype=boxes.dtype).item()
    keep = torch.zeros_like(order, dtype=torch.bool)
    # A class at a time, since the usual trick of moving the classes apart costs precision.
    for places in _by_label(order, labels):
        ranks = -torch.arange(len(places), dtype=boxes.dtype, device=boxes.device)
        keep[places[torchvision.ops.nms(boxes[order[places]], ranks, iou_threshold)]] = True
    return order[keep][:top_k]


def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float = 0.3,
    labels: Tensor | None = None,
    *,
    method: Literal["linear", "gaussian"] = "linear",
    sigma: float = 0.5,
    min_score: float = 1e-3,
    top_k: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Indices and lowered scores, best first (Bodla et al., 2017). Each kept box scales the scores of the rest by
    1 - IoU above the threshold, or by exp(-IoU^2 / sigma)."""
    if method not in ("linear", "gaussian") or not sigma > 0 or not min_score >= 0:
        raise ValueError("Soft-NMS needs the method linear or gaussian, a positive sigma, and min_score >= 0.")
    _require_counts(top_k)
    boxes, left = checked(boxes), _ranking(boxes, scores, labels, min_score).sort().values
    lowered, kept = widened(scores).clone(), [left[:0]]
    while len(left) and (top_k is None or len(kept) <= top_k):
        kept.append(best := left[lowered[left].argmax()][None])
        left = left[left != best]
        overlap = torchvision.ops.box_iou(boxes[best], boxes[left])[0].nan_to_num(0)
        overlap = overlap if labels is None else overlap * (labels[left] == labels[best])
        lowered[left] *= (
            1 - overlap * (overlap > iou_threshold) if method == "linear" else (-(overlap**2) / sigma).exp()
        )
        left = left[lowered[left] >= min_score]
    indices = torch.cat(kept)
    return indices, lowered[indices]


def _require_counts(*limits: int | None) -> None:
    if any(limit is not None and limit < 0 for limit in limits):
        raise ValueError("A limit cannot be negative. None means no limit.")


def _ranking(boxes: Tensor, scores: Tensor, labels: Tensor | None, min_score: float) -> Tensor:
    for name, values in (("scores", scores), ("labels", labels)):
        if values is not None and values.shape != (len(boxes),):
            raise ValueError(f"{len(boxes)} boxes need {name} of the shape ({len(boxes)},), not {tuple(values.shape)}.")
    if scores.isnan().any():
        raise ValueError(f"Score {int(scores.isnan().nonzero()[0])} is NaN.")
    eligible = (widened(scores) >= min_score).nonzero()[:, 0]
    return eligible[scores[eligible].argsort(descending=True, stable=True)]


def _by_label(order: Tensor, labels: Tensor | None) -> list[Tensor]:
    """Places in `order`, ascending within each label."""
    if labels is None:
        return [torch.arange(len(order), device=order.device)]
    grouped, places = labels[order].sort(stable=True)
    return list(places.split(torch.unique_consecutive(grouped, return_counts=True)[1].tolist()))  # type: ignore[no-untyped-call]
