"""COCO's and Pascal VOC's rules, and the numbers that each reports."""

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from detcheck.data.columns import Floats, Truth
from detcheck.errors import DetcheckError
from detcheck.limits import MAX_BOXES_AN_IMAGE
from detcheck.metrics.curves import EVERY_POINT, Curves, Weights, curves, mean_over_classes
from detcheck.metrics.matching import Matches, Rules

LARGER_LIMITS = (300, 1000, 3000, 10_000, 30_000)
SIZES = {"s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)}


class Numbers(NamedTuple):
    """The last axis of each is the weighting of the images."""

    summary: dict[str, Floats]
    ap_by_class: Floats


@dataclass(frozen=True)
class Coco:
    limit: int = 100
    steps: ClassVar[int] = 100

    def __str__(self) -> str:
        return f"COCO boxes, IoU 0.50:0.95, {self.limit} detections"

    def rules(self, truth: Truth) -> Rules:
        areas = np.array([(0, 1e10), *SIZES.values()])
        wanted = (areas[:, :1] <= truth.area) & (truth.area <= areas[:, 1:]) & ~truth.crowd
        return Rules(np.linspace(0.5, 0.95, 10), wanted, areas, truth.crowd, self.limit)

    def numbers(self, matches: Matches, weights: Weights) -> Numbers:
        limits = [*(each for each in (1, 10) if each < self.limit), self.limit]
        ap, recall = _curves(matches, weights, self.steps, limits)
        overall = ap.mean(axis=1)
        by_class = {"mAP": overall[0], "AP50": ap[0, 0], "AP75": ap[0, 5]}
        by_class |= {f"AP{size}": overall[stratum] for stratum, size in enumerate(SIZES, start=1)}
        by_class |= {f"AR{limit}": recall[0, at] for at, limit in enumerate(limits)}
        by_class |= {f"AR{size}": recall[stratum, -1] for stratum, size in enumerate(SIZES, start=1)}
        return Numbers({key: mean_over_classes(each) for key, each in by_class.items()}, overall[0])


@dataclass(frozen=True)
class Voc:
    iou: float = 0.5
    limit: int = MAX_BOXES_AN_IMAGE
    steps: ClassVar[int] = EVERY_POINT

    def __str__(self) -> str:
        return f"Pascal VOC boxes, IoU {self.iou:g}, {self.limit} detections"

    def rules(self, truth: Truth) -> Rules:
        wanted, anywhere = ~(truth.difficult | truth.crowd)[None], np.array([(0, np.inf)])
        if not wanted.any():
            raise DetcheckError("Every object is marked `difficult`, so Pascal VOC's protocol has none to score.")
        # VOC's corners are pixels that belong to the box.
        no_regions = np.zeros_like(truth.crowd)
        return Rules(np.array([self.iou]), wanted, anywhere, no_regions, self.limit, pixel=1.0, closest_only=True)

    def numbers(self, matches: Matches, weights: Weights) -> Numbers:
        ap, eleven = (_curves(matches, weights, steps, []).ap for steps in (self.steps, 10))
        summary = {"mAP": mean_over_classes(ap[0, 0]), "mAP_11_point": mean_over_classes(eleven[0, 0])}
        return Numbers(summary, ap[0, 0])


Protocol = Coco | Voc


def protocol_named(name: str, truth: Truth, limit: int | None = None, iou: float | None = None) -> Protocol:
    if name == "voc":
        return Voc(iou or Voc.iou, limit or Voc.limit)
    if iou is not None:
        raise DetcheckError("COCO's protocol has its own IoU thresholds. One threshold needs --protocol voc.")
    return Coco(limit or detection_limit(truth, Coco.limit))


def protocol_described(description: str) -> Protocol | None:
    """Return the protocol that a baseline names, if it is one of these."""
    if found := re.fullmatch(r"COCO boxes, IoU 0.50:0.95, (\d+) detections", description):
        return Coco(int(found[1]))
    found = re.fullmatch(r"Pascal VOC boxes, IoU (0\.\d+), (\d+) detections", description)
    return Voc(float(found[1]), int(found[2])) if found else None


def detection_limit(truth: Truth, usual: int) -> int:
    """Return the protocol's usual limit, unless an image has more objects of one class than that."""
    places = (truth.image * len(truth.classes) + truth.label)[~truth.crowd]
    most = np.unique(places, return_counts=True)[1].max(initial=0)
    if most <= usual:
        return usual
    # Twice the objects leave room for false positives among them.
    return next((limit for limit in LARGER_LIMITS if limit >= 2 * most), MAX_BOXES_AN_IMAGE)


def _curves(matches: Matches, weights: Weights, steps: int, limits: list[int]) -> Curves:
    rules = matches.rules
    return curves(matches.table, matches.truth, rules.wanted, len(rules.thresholds), weights, steps, limits)
