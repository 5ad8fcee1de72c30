"""The repulsion terms of Wang et al. (2018): how far boxes stray from their own objects towards the neighbours."""

import math

import torch
import torchvision.ops
from torch import Tensor

from detcheck.ops.overlap import checked, ioa, iou

NEAR_ONE = 1 - 1e-6


def smooth_ln(overlap: Tensor, sigma: float = 0.5) -> Tensor:
    """-ln(1 - overlap) up to `sigma`, and its tangent from there on."""
    if not 0 <= sigma <= 1:
        raise ValueError(f"sigma must be from 0 to 1, not {sigma}.")
    knee = min(sigma, NEAR_ONE)
    curve = -torch.log1p(-overlap.clamp(max=knee))
    return torch.where(overlap <= knee, curve, (overlap - knee) / (1 - knee) - math.log1p(-knee))


def rep_gt(
    boxes: Tensor, targets: Tensor, objects: Tensor, sigma: float = 0.5, proposals: Tensor | None = None
) -> Tensor:
    """The mean, over (N, 4) boxes, of the smooth-ln of the share that each covers of its nearest other object.

    `targets` (N,) index the (M, 4) `objects`. Nearness is the IoU of the box, or of the proposal that it refines.
    """
    _require_targets(boxes, targets, len(objects))
    if proposals is not None and len(proposals) != len(boxes):
        raise ValueError(f"Each of the {len(boxes)} boxes needs one proposal, but there are {len(proposals)}.")
    covered = ioa(objects, boxes).T  # (N, M)
    if not len(boxes) or len(objects) < 2:
        return covered.sum() * 0
    nearness = iou((boxes if proposals is None else proposals).detach(), objects.detach())
    other = nearness.scatter(1, targets[:, None].long(), -1).max(dim=1, keepdim=True)
    return smooth_ln(covered.gather(1, other.indices) * (other.values > 0), sigma).mean()


def rep_box(boxes: Tensor, targets: Tensor, sigma: float = 0.5) -> Tensor:
    """The mean smooth-ln of IoU, over the pairs of boxes that have different targets and overlap."""
    _require_targets(boxes, targets)
    areas = torchvision.ops.box_area(checked(boxes))[:, None]  # (N, 1)
    shared = ioa(boxes, boxes) * areas  # torchvision's IoU of empty boxes has no gradient
    rivals = (targets[:, None] != targets) & (shared > 0)
    overlaps = shared[rivals] / (areas + areas.T - shared)[rivals]
    return smooth_ln(overlaps, sigma).sum() / max(len(overlaps), 1)


def _require_targets(boxes: Tensor, targets: Tensor, objects: float = math.inf) -> None:
    if targets.shape != (len(boxes),) or ((targets < 0) | (targets >= objects)).any():
        raise ValueError(f"Each of the {len(boxes)} boxes needs one target, the index of an object.")
