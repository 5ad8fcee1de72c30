"""Slow answers that are plainly right."""

import contextlib
import copy
import io
import itertools
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detcheck.data.columns import Floats

COCO_KEYS = ("mAP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


def intersection_and_union(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """(N, M) each, from xyxy boxes."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    across = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    down = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    shared = across.clip(min=0) * down.clip(min=0)
    return shared, (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared


def iou(first: Floats, second: Floats) -> Floats:
    """NaN where both boxes are empty."""
    shared, union = intersection_and_union(first, second)
    return shared / np.where(union > 0, union, np.nan)


def counted_iou(first: Floats, second: Floats) -> Floats:
    """For whole coordinates, by listing the pixels."""

    def pixels(box: Floats) -> set[tuple[int, int]]:
        left, top, right, bottom = map(int, box)
        return set(itertools.product(range(left, right), range(top, bottom)))

    pairs = itertools.product(map(pixels, first), map(pixels, second))
    return np.reshape([len(a & b) / len(a | b) if a | b else np.nan for a, b in pairs], (len(first), len(second)))


def greedy_nms(overlaps: Floats, scores: Floats, threshold: float) -> list[int]:
    kept: list[int] = []
    for box in np.argsort(-scores, kind="stable").tolist():
        if not (overlaps[box, kept] > threshold).any():
            kept.append(box)
    return kept


def lowest_total(cost: Floats) -> float:
    """By trying every assignment."""
    wide = cost if cost.shape[0] <= cost.shape[1] else cost.T
    choices = np.array(list(itertools.permutations(range(wide.shape[1]), len(wide))), np.int64)
    return float(wide[np.arange(len(wide)), choices].sum(axis=1).min())


def run_pycocotools(truth: dict[str, Any], results: list[Any], iou_type: str = "bbox", **parameters: Any) -> Any:
    """The evaluation, accumulated. `parameters` replace those of pycocotools' own."""
    with contextlib.redirect_stdout(io.StringIO()):
        objects = COCO()
        objects.dataset = {"info": {}} | copy.deepcopy(truth)
        objects.createIndex()
        run = COCOeval(objects, objects.loadRes(copy.deepcopy(results)), iou_type)
        vars(run.params).update(parameters)
        run.evaluate()
        run.accumulate()
        run.summarize()
    return run


def coco_numbers(truth: dict[str, Any], results: list[Any], iou_type: str = "bbox") -> dict[str, float]:
    return dict(zip(COCO_KEYS, run_pycocotools(truth, results, iou_type).stats.tolist(), strict=True))
