"""The repulsion terms of one image's candidates. They need torch, which pytest's process does without."""

from typing import Any

import torch

from detcheck.measure.worker.arrays import unpacked
from detcheck.ops.overlap import iou
from detcheck.ops.repulsion import rep_box, rep_gt

POSITIVE_IOU = 0.5


class Repulsion:
    def __init__(self, device: str) -> None:
        """It needs no device."""

    def __call__(self, candidates: Any, annotated: Any) -> tuple[int, float, float]:
        """How many of the xywh candidates have a target, and their RepGT and RepBox."""
        boxes, objects = (torch.tensor(unpacked(each), dtype=torch.float64) for each in (candidates, annotated))
        for each in (boxes, objects):
            each[:, 2:] = each[:, :2] + each[:, 2:].clamp(min=0)
        closeness, targets = iou(boxes, objects).max(dim=1)
        boxes, targets = boxes[closeness >= POSITIVE_IOU], targets[closeness >= POSITIVE_IOU]
        return len(boxes), float(rep_gt(boxes, targets, objects)), float(rep_box(boxes, targets))
