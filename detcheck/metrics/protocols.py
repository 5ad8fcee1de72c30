"""COCO's, LVIS's and Pascal VOC's rules, and the numbers that each reports."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, NamedTuple

import numpy as np

from detcheck.data.columns import Detections, Flags, Floats, Truth, rows_by_key
from detcheck.data.lvis import FREQUENCIES
from detcheck.errors import DetcheckError
from detcheck.limits import MAX_BOXES_AN_IMAGE
from detcheck.metrics.curves import EVERY_POINT, Curves, Weights, curves, mean_over_classes
from detcheck.metrics.matching import Exemptions, Matches, Rules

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
        return _rules_by_size(truth, ~truth.crowd, truth.crowd, self.limit)

    def exemptions(self, _truth: Truth, _found: Detections) -> None:
        return None

    def numbers(self, matches: Matches, weights: Weights) -> Numbers:
        limits = [*(each for each in (1, 10) if each < self.limit), self.limit]
        return _numbers_by_size(matches, weights, self.steps, limits, {})


@dataclass(frozen=True)
class Lvis:
    """COCO's rules for data in which each image was checked for only some classes (Gupta et al., 2019)."""

    limit: int = 300  # in an image, over all classes
    steps: ClassVar[int] = 100

    def __str__(self) -> str:
        return f"LVIS boxes, IoU 0.50:0.95, {self.limit} detections"

    def rules(self, truth: Truth) -> Rules:
        scored = (truth.area > 0) & (True if truth.ignored is None else ~truth.ignored)
        return _rules_by_size(truth, scored, np.zeros_like(truth.crowd), self.limit)

    def exemptions(self, truth: Truth, found: Detections) -> Exemptions:
        classes, empty = len(truth.classes), truth.area <= 0
        absent, incomplete = (
            np.array([at * classes + label for at, image in enumerate(truth.images) for label in of(image)], np.int64)
            for of in (attrgetter("absent"), attrgetter("incomplete"))
        )
        checked = np.concatenate([absent, (truth.image * classes + truth.label)[~empty]])
        places = found.image * classes + found.label
        area = found.xywh[:, 2] * found.xywh[:, 3] if found.area is None else found.area
        left_out = ~np.isin(places, checked) | (area <= 0) | _past_image_limit(found, self.limit)
        return Exemptions(empty, left_out, np.isin(places, incomplete))

    def numbers(self, matches: Matches, weights: Weights) -> Numbers:
        frequencies = np.array(matches.truth.frequencies, object)
        groups = {f"AP{each}": frequencies == each for each in FREQUENCIES}
        return _numbers_by_size(matches, weights, self.steps, [self.limit], groups)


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

    def exemptions(self, _truth: Truth, _found: Detections) -> None:
        return None

    def numbers(self, matches: Matches, weights: Weights) -> Numbers:
        ap, eleven = (_curves(matches, weights, steps, []).ap for steps in (self.steps, 10))
        summary = {"mAP": mean_over_classes(ap[0, 0]), "mAP_11_point": mean_over_classes(eleven[0, 0])}
        return Numbers(summary, ap[0, 0])


Protocol = Coco | Lvis | Voc


def protocol_named(name: str | None, truth: Truth, limit: int | None = None, iou: float | None = None) -> Protocol:
    """Return the protocol of that name. Without one, it is LVIS's for an LVIS file and COCO's for any other."""
    if name == "voc":
        return Voc(iou or Voc.iou, limit or Voc.limit)
    if iou is not None:
        raise DetcheckError("COCO's protocol has its own IoU thresholds. One threshold needs --protocol voc.")
    if name == "lvis" and truth.frequencies is None:
        raise DetcheckError("LVIS's protocol needs `neg_category_ids` and `not_exhaustive_category_ids` in each image.")
    if name != "coco" and truth.frequencies is not None:
        return Lvis(limit or Lvis.limit)
    return Coco(limit or detection_limit(truth, Coco.limit))


def protocol_described(description: str) -> Protocol | None:
    """Return the protocol that a baseline names, if it is one of these."""
    if found := re.fullmatch(r"(COCO|LVIS) boxes, IoU 0.50:0.95, (\d+) detections", description):
        return (Coco if found[1] == "COCO" else Lvis)(int(found[2]))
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


def _rules_by_size(truth: Truth, scored: Flags, regions: Flags, limit: int) -> Rules:
    areas = np.array([(0, 1e10), *SIZES.values()])
    wanted = (areas[:, :1] <= truth.area) & (truth.area <= areas[:, 1:]) & scored
    return Rules(np.linspace(0.5, 0.95, 10), wanted, areas, regions, limit)


def _numbers_by_size(
    matches: Matches, weights: Weights, steps: int, limits: list[int], groups: Mapping[str, Flags]
) -> Numbers:
    """Return COCO's numbers, and the AP of each group of classes."""
    ap, recall = _curves(matches, weights, steps, limits)
    overall = ap.mean(axis=1)
    by_class = {"mAP": overall[0], "AP50": ap[0, 0], "AP75": ap[0, 5]}
    by_class |= {f"AP{size}": overall[stratum] for stratum, size in enumerate(SIZES, start=1)}
    by_class |= {key: overall[0][members] for key, members in groups.items()}
    by_class |= {f"AR{limit}": recall[0, at] for at, limit in enumerate(limits)}
    by_class |= {f"AR{size}": recall[stratum, -1] for stratum, size in enumerate(SIZES, start=1)}
    return Numbers({key: mean_over_classes(each) for key, each in by_class.items()}, overall[0])


def _past_image_limit(found: Detections, limit: int) -> Flags:
    """Flag the detections beyond each image's best. Of equal scores, the first given is the better."""
    past, counts = np.zeros(len(found), bool), np.bincount(found.image)
    if counts.max(initial=0) > limit:
        for rows in rows_by_key(found.image, len(counts)):
            past[rows[np.argsort(-found.score[rows], kind="stable")[limit:]]] = True
    return past


def _curves(matches: Matches, weights: Weights, steps: int, limits: list[int]) -> Curves:
    rules = matches.rules
    return curves(matches.table, matches.truth, rules.wanted, len(rules.thresholds), weights, steps, limits)
