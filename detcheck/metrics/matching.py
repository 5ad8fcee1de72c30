"""The one matcher. Every metric reads its table.

A stratum is a part of the objects that is scored apart, such as the small ones. Each IoU threshold is one bit.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detcheck.compiled import compiled, in_threads
from detcheck.data.columns import Detections, Flags, Floats, Indices, Truth, grouped
from detcheck.metrics.overlap import Shapes, overlap, shapes

Bits = NDArray[np.uint16]

ROWS_A_THREAD = 50_000


class Rules(NamedTuple):
    thresholds: Floats  # ascending, at most 16
    wanted: Flags  # (strata, N); a detection on any other object is ignored
    areas: Floats  # (strata, 2); an unmatched detection outside this range is ignored
    regions: Flags  # (N,) each absorbs any number of detections, by the share of theirs that it covers
    limit: int  # detections of one class in one image
    heights: tuple[float, float] = (-math.inf, math.inf)  # a detection outside [low, high) takes no part
    pixel: float = 0.0
    closest_only: bool = False  # a detection may not fall back on the next object if its closest is taken


class Exemptions(NamedTuple):
    """What a protocol leaves out."""

    objects: Flags  # (N,)
    detections: Flags  # (M,) each must be unable to take an object from a detection that is scored
    unless_right: Flags  # (M,) detections that count only as true positives


class Table(NamedTuple):
    """A row for each detection, by class and then by falling score."""

    class_start: Indices  # (classes + 1,)
    detection: Indices  # (M,)
    image: NDArray[np.int32]  # (M,)
    rank: NDArray[np.int32]  # (M,) among those of its class in its image
    hit: Bits  # (strata, M) a true positive
    counted: Bits  # (strata, M) a true or a false positive
    partner: NDArray[np.int32]  # (M,) the object that it hit, at the first threshold of the first stratum


@dataclass(frozen=True)
class Matches:
    truth: Truth
    detections: Detections
    rules: Rules
    shapes: Shapes
    table: Table

    @cached_property
    def found_objects(self) -> Flags:
        """(N,) at the first threshold of the first stratum."""
        found = np.zeros(len(self.truth.label), bool)
        found[self.table.partner[self.table.hit[0] & 1 > 0]] = True
        return found


class _Workspace(NamedTuple):
    taken: Bits  # (strata, N)
    # For each image: where the objects of the class at hand start and end, and its detections so far.
    first: Indices
    end: Indices
    seen: Indices
    # The objects that the detection at hand reaches, and by how much.
    near: Indices
    closeness: Floats


def match(
    truth: Truth,
    found: Detections,
    rules: Rules,
    ranking: tuple[Indices, Indices] | None = None,
    exempt: Exemptions | None = None,
) -> Matches:
    order, class_start = ranking or ranked(found, len(truth.classes))
    rows, strata = len(found), len(rules.wanted)
    table = Table(
        class_start,
        order,
        found.image.astype(np.int32)[order],
        np.zeros(rows, np.int32),
        np.zeros((strata, rows), np.uint16),
        np.zeros((strata, rows), np.uint16),
        np.zeros(rows, np.int32),
    )
    # An inverted box is empty, and so a false positive. pycocotools would ignore its negative area.
    area = np.maximum(found.xywh[:, 2], 0) * np.maximum(found.xywh[:, 3], 0) if found.area is None else found.area
    geometry = shapes(truth, found, rules.regions, rules.pixel)
    objects = np.lexsort((truth.image, truth.label))
    objects = objects if exempt is None else objects[~exempt.objects[objects]]
    object_start = np.searchsorted(truth.label[objects], np.arange(len(truth.classes) + 1))
    area, object_image, images = area[order], truth.image[objects], len(truth.images)

    def match_classes(labels: Indices) -> None:
        work = _Workspace(
            np.zeros((strata, len(truth.label)), np.uint16),
            first=np.zeros(images, np.int64),
            end=np.zeros(images, np.int64),
            seen=np.zeros(images, np.int64),
            near=np.zeros(len(objects), np.int64),
            closeness=np.zeros(len(objects)),
        )
        _match(labels, table, rules, geometry, area, objects, object_start, object_image, work)

    parts = np.flatnonzero(np.diff(class_start[:-1] // ROWS_A_THREAD)) + 1
    in_threads(match_classes, np.split(np.arange(len(truth.classes)), parts))
    if exempt is not None:
        table.hit[:, exempt.detections[order]] = 0
        np.copyto(table.counted, table.hit, where=(exempt.detections | exempt.unless_right)[order])
    return Matches(truth, found, rules, geometry, table)


def ranked(found: Detections, classes: int) -> tuple[Indices, Indices]:
    """The detections by class, then falling score, then image, then as given; and where each class starts."""
    order = np.argsort(-found.score)  # several times faster than a stable sort
    _settle_ties(order, found.score[order], np.ascontiguousarray(found.image, np.int64))
    by_class, class_start = grouped(found.label[order], classes)
    return order[by_class], class_start


@compiled
def _settle_ties(order: Indices, score: Floats, image: Indices) -> None:
    rows, start = len(order), 0
    for end in range(1, rows + 1):
        if end < rows and score[end] == score[start]:
            continue
        if end - start > 1:
            for row in range(start, end):
                order[row] += image[order[row]] * rows
            _sort(order, start, end)
            for row in range(start, end):
                order[row] %= rows
        start = end


@compiled
def _sort(values: Indices, start: int, end: int) -> None:
    """Shell's sort: most runs of ties are short, and Numba takes seconds to compile its own."""
    gap = 1
    while 3 * gap + 1 < end - start:
        gap = 3 * gap + 1
    while gap:
        for row in range(start + gap, end):
            value, place = values[row], row
            while place - gap >= start and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
        gap //= 3


@compiled
def _match(
    labels: Indices,
    table: Table,
    rules: Rules,
    shapes: Shapes,
    area: Floats,
    objects: Indices,
    object_start: Indices,
    object_image: Indices,
    work: _Workspace,
) -> None:
    """Greedy, by falling score. `objects` are in order of class and image."""
    strata, every = len(rules.wanted), (1 << len(rules.thresholds)) - 1
    taken, first, end, seen, near, closeness = work
    for label in labels:
        for place in range(object_start[label], object_start[label + 1]):
            image = object_image[place]
            first[image] = first[image] if end[image] else place
            end[image] = place + 1
        for row in range(table.class_start[label], table.class_start[label + 1]):
            image, detection = table.image[row], table.detection[row]
            table.rank[row] = seen[image]
            seen[image] += 1
            if seen[image] > rules.limit or not rules.heights[0] <= shapes.found[detection, 3] < rules.heights[1]:
                continue
            count = 0
            for place in range(first[image], end[image]):
                value = overlap(shapes, detection, objects[place])
                if value >= rules.thresholds[0]:
                    # Closest first. Of two equals, COCO takes the later and Pascal VOC the earlier.
                    at = count
                    while at and (closeness[at - 1] < value or (closeness[at - 1] == value and not rules.closest_only)):
                        near[at], closeness[at] = near[at - 1], closeness[at - 1]
                        at -= 1
                    near[at], closeness[at] = objects[place], value
                    count += 1
            count = min(count, 1) if rules.closest_only else count
            for stratum in range(strata):
                unmatched, hit = every, 0
                for turn in range(2 * count):  # wanted objects first, then the others
                    target, wanted = near[at := turn if turn < count else turn - count], turn < count
                    if rules.wanted[stratum, target] != wanted:
                        continue
                    reached = 0
                    for threshold in rules.thresholds:
                        reached += closeness[at] >= threshold
                    won = ((1 << reached) - 1) & unmatched & ~(every & taken[stratum, target])
                    unmatched &= ~won
                    if not (shapes.regions[target] or (rules.closest_only and not wanted)):
                        taken[stratum, target] |= won
                    if wanted:
                        hit |= won
                        if stratum == 0 and won & 1:
                            table.partner[row] = target
                inside = (rules.areas[stratum, 0] <= area[row]) & (area[row] <= rules.areas[stratum, 1])
                table.hit[stratum, row], table.counted[stratum, row] = hit, hit | (unmatched * inside)
        for place in range(object_start[label], object_start[label + 1]):
            first[object_image[place]] = end[object_image[place]] = 0
        for row in range(table.class_start[label], table.class_start[label + 1]):
            seen[table.image[row]] = 0
