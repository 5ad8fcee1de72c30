"""How far two passes over the same images agree, where there are no labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from detcheck.compiled import compiled
from detcheck.data.classes import plain
from detcheck.data.columns import Detections, Flags, Floats, Indices
from detcheck.metrics.matching import ranked
from detcheck.metrics.operating.copies import Copies, find_copies
from detcheck.metrics.operating.curve import FLOAT32_STEP, extremes_of
from detcheck.metrics.operating.thresholds import Threshold, general, offsets
from detcheck.metrics.overlap import box_overlap

METRIC = "agreement, without labels"
DEFAULT_THRESHOLD = 0.3
SLACK = 0.1  # a box whose score ends this close below the threshold has only slipped across it
SAME_OBJECT_IOU = 0.5
MOVED_IOU = 0.8
MOST_IMAGES = 10


class Boxes(NamedTuple):
    """One side's detections."""

    found: Detections  # its labels index `classes`
    classes: Sequence[str]
    deployed: Threshold | None = None

    @property
    def threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.deployed is None else general(self.deployed)

    @property
    def margins(self) -> Floats:
        """How far each score lies above its class's threshold."""
        shifts = offsets(self.deployed, self.classes)[self.found.label]
        return self.found.score + shifts - self.threshold + FLOAT32_STEP

    @property
    def confident(self) -> Detections:
        return self.found.take(self.margins >= 0)

    @property
    def extremes(self) -> tuple[float, float]:
        return extremes_of(self.found.score)


@dataclass(frozen=True)
class Counts:
    """The reference's boxes at the threshold, what became of them, and how many were added."""

    boxes: int
    lost: int
    relabelled: int
    moved: int
    new: int

    @property
    def kept(self) -> int:
        return self.boxes - self.lost - self.relabelled


@dataclass(frozen=True)
class Agreement:
    thresholds: tuple[float, float]  # before and now
    whole: Counts
    by_class: dict[str, Counts]
    slices: dict[str, Counts]
    changed_images: dict[str, Counts]  # the most changed first
    score_drift: float  # the mean change in the scores of the boxes that were kept
    copies: Copies
    extremes: tuple[tuple[float, float], tuple[float, float]]


def agree(before: Boxes, now: Boxes, images: Sequence[str], slices: Mapping[str, Flags]) -> Agreement:
    """Pair the two sides' boxes and count the differences. A side without a deployed threshold takes the other's."""
    before, now = (
        side._replace(deployed=other.deployed) if side.deployed is None else side
        for side, other in ((before, now), (now, before))
    )
    names = {plain(name): name for name in (*before.classes, *now.classes)}
    (old, old_sure), (new, new_sure) = (_candidates(side, list(names)) for side in (before, now))
    partner, iou, taken = np.full(len(old), -1), np.zeros(len(old)), np.zeros(len(new), bool)
    starts = np.searchsorted(new.image, np.arange(len(images) + 1))
    _pair(partner, iou, taken, old.image, old.label, old.xywh, starts, new.label, new.xywh)
    paired = partner >= 0
    same = paired.copy()
    same[paired] = old.label[paired] == new.label[partner[paired]]
    # A confident box of another class is new if all that it replaces is a faint one.
    explained = np.zeros(len(new), bool)
    explained[partner[same | (paired & old_sure)]] = True
    kinds = [old_sure, old_sure & ~paired, old_sure & paired & ~same, old_sure & same & (iou < MOVED_IOU)]
    events = [*(old.take(each) for each in kinds), new.take(new_sure & ~explained)]
    by_image = np.array([np.bincount(each.image, minlength=len(images)) for each in events])
    by_class = np.array([np.bincount(each.label, minlength=len(names)) for each in events])
    changes = by_image[1:].sum(axis=0)
    counted = same.copy()
    counted[same] = old_sure[same] | new_sure[partner[same]]
    drifts = new.score[partner[counted]] - old.score[counted]
    return Agreement(
        thresholds=(before.threshold, now.threshold),
        whole=Counts(*by_image.sum(axis=1).tolist()),
        by_class={
            name: Counts(*row) for name, row in zip(names.values(), by_class.T.tolist(), strict=True) if any(row)
        },
        slices={name: Counts(*by_image[:, members].sum(axis=1).tolist()) for name, members in slices.items()},
        changed_images={
            images[at]: Counts(*by_image[:, at].tolist())
            for at in np.argsort(-changes, kind="stable")[:MOST_IMAGES]
            if changes[at]
        },
        score_drift=float(drifts.mean()) if len(drifts) else 0.0,
        copies=_copies(before, now, len(images)),
        extremes=(before.extremes, now.extremes),
    )


def _candidates(side: Boxes, classes: Sequence[str]) -> tuple[Detections, Flags]:
    """Return the boxes at or just below the threshold, by image and then best first, and flag those that reach it."""
    margins, places = side.margins, {name: label for label, name in enumerate(classes)}
    rows = np.flatnonzero(margins >= -min(SLACK, side.threshold / 2))
    rows = rows[np.lexsort((-margins[rows], side.found.image[rows]))]
    found, labels = side.found.take(rows), np.array([places[plain(name)] for name in side.classes], np.int64)
    return replace(found, label=labels[found.label]), margins[rows] >= 0


def _copies(before: Boxes, now: Boxes, images: int) -> Copies:
    (old, _), (new, originals) = (
        find_copies(side.found, ranked(side.found, len(side.classes)), images) for side in (before, now)
    )
    fainter = int((now.found.score[originals] < before.extremes[0]).sum())
    return Copies.of(int((before.margins[old] >= 0).sum()), int((now.margins[new] >= 0).sum()), fainter)


@compiled
def _pair(
    partner: Indices,
    iou: Floats,
    taken: Flags,
    image: Indices,
    label: Indices,
    xywh: Floats,
    new_start: Indices,
    new_label: Indices,
    new_xywh: Floats,
) -> None:
    """Give each old box, best first, the closest free new one: first within its class, and then in any."""
    for any_class in range(2):
        for row in range(len(partner)):
            if partner[row] >= 0:
                continue
            for other in range(new_start[image[row]], new_start[image[row] + 1]):
                if taken[other] or not (any_class or label[row] == new_label[other]):
                    continue
                same = True  # an empty box overlaps nothing, not even itself
                for side in range(4):
                    same &= abs(xywh[row, side] - new_xywh[other, side]) < 0.1
                value = 1.0 if same else box_overlap(xywh, row, new_xywh, other, 0.0, False)
                if value >= SAME_OBJECT_IOU and value > iou[row]:
                    partner[row], iou[row] = other, value
            if partner[row] >= 0:
                taken[partner[row]] = True
