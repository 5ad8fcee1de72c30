"""DETR's cost of matching each prediction with each object."""

from torch import Tensor
from torch.nn.functional import softplus

from detcheck.ops.formats import to_xyxy, widened
from detcheck.ops.overlap import giou


def matching_cost(
    logits: Tensor,  # (Q, classes)
    cxcywh: Tensor,  # (Q, 4), fractions of the image
    labels: Tensor,  # (N,)
    true_cxcywh: Tensor,  # (N, 4)
    *,
    focal: bool = False,
    class_weight: float = 1,
    l1_weight: float = 5,
    giou_weight: float = 2,
    alpha: float = 0.25,
    gamma: float = 2,
) -> Tensor:  # (Q, N), for `assign`
    """The class term is minus the softmax probability, as in DETR, or the focal cost, as in Deformable DETR."""
    logits = widened(logits)
    if focal:
        chosen = logits[:, labels]
        # Softplus is minus the log of a sigmoid, and stays finite where that saturates.
        as_object = alpha * (-chosen).sigmoid() ** gamma * softplus(-chosen)
        classes = as_object - (1 - alpha) * chosen.sigmoid() ** gamma * softplus(chosen)
    else:
        classes = -logits.softmax(dim=-1)[:, labels]
    distance = (widened(cxcywh)[:, None] - widened(true_cxcywh)).abs().sum(dim=-1)
    overlap = giou(to_xyxy(cxcywh, "cxcywh"), to_xyxy(true_cxcywh, "cxcywh"))
    return class_weight * classes + l1_weight * distance - giou_weight * overlap
