"""Boxes that repeat a better one of their class, as NMS would never allow."""

from typing import NamedTuple

import numpy as np

from detcheck.compiled import compiled
from detcheck.data.columns import Detections, Floats, Indices
from detcheck.metrics.overlap import box_overlap

COPY_IOU = 0.8  # above any usual NMS threshold
MOST_ORIGINALS = 16  # of a class in an image; the best few are enough to show a flood
UNKNOWN, ORIGINAL = -1, -2


class Copies(NamedTuple):
    """How many boxes copy one that reaches the score threshold."""

    before: int
    now: int
    # The model now lets through fainter boxes of every kind, so it may only show copies that it always had.
    uncovered: bool

    @classmethod
    def of(cls, before: int, now: int, fainter_originals: int) -> "Copies":
        """`fainter_originals` counts the boxes that copy none, and lie below the reference's lowest score."""
        return cls(before, now, 2 * fainter_originals > now - before)


def find_copies(found: Detections, ranking: tuple[Indices, Indices], images: int) -> tuple[Indices, Indices]:
    """Return the detection that each copy repeats, and the detections that are known to copy none.

    `ranking` is by class and then by falling score.
    """
    order, class_start = ranking
    copied = np.full(len(order), UNKNOWN)
    best, counts = np.zeros((images, MOST_ORIGINALS), np.int64), np.zeros(images, np.int64)
    _find(copied, order, class_start, found.image, np.ascontiguousarray(found.xywh, np.float64), best, counts)
    return copied[copied >= 0], order[copied == ORIGINAL]


@compiled
def _find(
    copied: Indices, order: Indices, class_start: Indices, images: Indices, xywh: Floats, best: Indices, counts: Indices
) -> None:
    for label in range(len(class_start) - 1):
        for row in range(class_start[label], class_start[label + 1]):
            image = images[order[row]]
            for at in range(counts[image]):
                if box_overlap(xywh, order[row], xywh, best[image, at], 0.0, False) >= COPY_IOU:
                    copied[row] = best[image, at]
                    break
            if copied[row] < 0 and counts[image] < MOST_ORIGINALS:
                best[image, counts[image]] = order[row]
                counts[image] += 1
                copied[row] = ORIGINAL
        for row in range(class_start[label], class_start[label + 1]):
            counts[images[order[row]]] = 0
