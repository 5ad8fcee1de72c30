"""Average precision and recall from the matcher's table, for many weightings of the images at once.

A plain score gives each image the weight 1. A bootstrap resample gives it the number of times that it was drawn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detcheck.compiled import compiled, inlined
from detcheck.data.columns import Flags, Floats, Indices, Truth
from detcheck.metrics.matching import Table

Weights = NDArray[np.uint8]  # (images, weightings)
Counts = NDArray[np.int32]

EVERY_POINT = 0


class Curves(NamedTuple):
    """NaN where a class has no objects."""

    ap: Floats  # (strata, thresholds, classes, weightings)
    recall: Floats  # (strata, limits, classes, weightings), averaged over the thresholds


def unweighted(truth: Truth) -> Weights:
    return np.ones((len(truth.images), 1), np.uint8)


def curves(
    table: Table, truth: Truth, wanted: Flags, thresholds: int, weights: Weights, steps: int, limits: Sequence[int] = ()
) -> Curves:
    """Precision is read at `steps` + 1 evenly spaced recalls, or at every point. Recall is counted at each limit."""
    strata, classes, weightings = len(wanted), len(truth.classes), weights.shape[1]
    objects = np.zeros((strata, classes, weightings), np.int32)
    _count_objects(objects, wanted, truth.image, truth.label, weights)
    ap = np.zeros((strata, thresholds, classes, weightings))
    hits = np.zeros((strata, len(limits), classes, weightings), np.int32)
    tallies = np.zeros((2, thresholds + 1, weightings), np.int32), np.zeros((2, thresholds, weightings))
    _integrate(ap, hits, table, objects, weights, steps, np.array(limits, np.int64), *tallies)
    present = np.where(objects > 0, 1.0, np.nan)[:, None]
    return Curves(ap * present, hits * present / (thresholds * objects.clip(min=1))[:, None])


def mean_over_classes(values: Floats) -> Floats:
    """(classes, weightings) to (weightings,), over those with objects; NaN if there are none."""
    present = (~np.isnan(values)).sum(axis=0)
    return share(np.nansum(values, axis=0), present)


def share(part: Floats | Counts | Indices, whole: Counts | Indices) -> Floats:
    """NaN where the whole is 0."""
    return part / np.where(whole, whole, np.nan)


@compiled
def _count_objects(objects: Counts, wanted: Flags, image: Indices, label: Indices, weights: Weights) -> None:
    for stratum in range(len(wanted)):
        for each in range(len(image)):
            if wanted[stratum, each]:
                add_weights(objects[stratum], label[each], weights, image[each], 1)


@compiled
def _integrate(
    ap: Floats,
    hits: Counts,
    table: Table,
    objects: Counts,
    weights: Weights,
    steps: int,
    limits: Indices,
    counts: Counts,
    marks: Floats,
) -> None:
    """Count each class's detections down its ranking, then uncount them on the way back, which meets each
    recall with the best precision at or beyond it already known."""
    strata, thresholds, classes, weightings = ap.shape
    every = (1 << thresholds) - 1
    true, false = counts[0], counts[1]  # by threshold; the last row is for those that are false at every one
    best, reached = marks[0], marks[1]
    for stratum in range(strata):
        for label in range(classes):
            start, end = table.class_start[label], table.class_start[label + 1]
            while end > start and not table.hit[stratum, end - 1]:
                end -= 1
            for turn in range(2 * (end - start)):
                down = turn < end - start
                row, sign = (start + turn, 1) if down else (2 * end - start - 1 - turn, -1)
                hit, counted, image = table.hit[stratum, row], table.counted[stratum, row], table.image[row]
                if not hit and counted == every:
                    add_weights(false, thresholds, weights, image, sign)
                elif counted:
                    times = 0
                    for at in range(thresholds):
                        if hit >> at & 1:
                            times += 1
                            if not down:
                                for each in range(weightings):
                                    found = np.float64(true[at, each])
                                    span = _span(found / max(objects[stratum, label, each], 1), steps)
                                    ap[stratum, at, label, each] += best[at, each] * (reached[at, each] - span)
                                    tried = found + false[at, each] + false[thresholds, each]
                                    best[at, each], reached[at, each] = max(best[at, each], found / max(tried, 1)), span
                            add_weights(true, at, weights, image, sign)
                        elif counted >> at & 1:
                            add_weights(false, at, weights, image, sign)
                    for at in range(len(limits)):
                        if down and times and table.rank[row] < limits[at]:
                            add_weights(hits[stratum, at], label, weights, image, times)
            for at in range(thresholds):
                for each in range(weightings):
                    area = ap[stratum, at, label, each] + best[at, each] * reached[at, each]
                    ap[stratum, at, label, each] = min(area / (steps + 1), 1.0)
                    best[at, each] = 0


@inlined
def _span(recall: float, steps: int) -> float:
    """How many of the recall points this recall reaches. They are numpy.linspace's, to the last bit."""
    nearest = np.floor(recall * steps + 0.5)
    return recall if steps == EVERY_POINT else nearest + (nearest * (1 / max(steps, 1)) <= recall)


@inlined
def add_weights(totals: Counts, row: int, weights: Weights, image: int, times: int) -> None:
    if weights.shape[1] == 1:  # entering a vectorised loop costs several additions
        totals[row, 0] += times * weights[image, 0]
        return
    for each in range(weights.shape[1]):
        totals[row, each] += np.int32(times) * np.int32(weights[image, each])
