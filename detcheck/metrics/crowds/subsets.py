"""CityPersons' subsets, and the groups of objects that are hidden by their like."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from detcheck.compiled import compiled
from detcheck.data.classes import ClassNames
from detcheck.data.columns import Flags, Floats, Indices, Truth, grouped
from detcheck.errors import DetcheckError
from detcheck.metrics.overlap import box_overlap
from detcheck.text import listing

NEAR_IOU = 0.1
BARE, PARTIAL = 0.9, 0.65  # the least visibility of each
PEOPLE = ("pedestrian", "person", "people")
ANY = (-math.inf, math.inf)
# Heights and visibilities, both ends included.
CITYPERSONS = {
    "reasonable": ((50, math.inf), (PARTIAL, math.inf)),
    "small": ((50, 75), (PARTIAL, math.inf)),
    "bare": ((50, math.inf), (BARE, math.inf)),
    "partial": ((50, math.inf), (PARTIAL, BARE)),
    "heavy": ((50, math.inf), (0, PARTIAL)),
    "heavy_20_65": ((50, math.inf), (0.2, PARTIAL)),
    "all": ((20, math.inf), (0.2, math.inf)),
}
SUBSETS = (*CITYPERSONS, "crowd", "overlapping", "every")
GROUPS = ("bare", "partial", "heavy", "crowd", "overlapping", "isolated")


class Subset(NamedTuple):
    objects: Flags
    heights: tuple[float, float] = ANY


def headlines(present: Collection[str]) -> list[str]:
    """The subset that stands for all objects and, if there are any, the one for those in a crowd."""
    choices = (("reasonable", "every"), ("crowd", "overlapping"))
    return [name for each in choices if (name := next(filter(present.__contains__, each), None))]


def crowd_label(truth: Truth, name: str | None, how_to_name: str) -> int:
    """The class named, the only one, or that of people."""
    names, present = ClassNames(truth), np.unique(truth.label[~truth.regions]).tolist()
    if not present:
        raise DetcheckError("Every box is marked `ignore`, `iscrowd` or `difficult`, so no object can be missed.")
    tried = [names.find(name)] if name is not None else present if len(present) == 1 else map(names.find, PEOPLE)
    if (label := next((each for each in tried if each in present), None)) is None:
        problem = "Miss rates are of one class" if name is None else f"The data has no objects of the class {name!r}"
        raise DetcheckError(
            f"{problem}. Set {how_to_name} to one of: {listing([truth.classes[each] for each in present])}."
        )
    return int(label)


def groups(truth: Truth) -> dict[str, Flags]:
    """`truth` holds one class. The groups that need visibility are absent where it is unknown."""
    real, visible = ~truth.regions, truth.visibility
    # Each object is its own neighbour.
    overlapping = real & (neighbours(truth, truth.image, truth.xywh, np.nextafter(NEAR_IOU, 1)) > 1)
    found = {"overlapping": overlapping, "isolated": real & ~overlapping}
    if visible is None:
        return found
    by_occlusion = {
        "bare": visible >= BARE,
        "partial": (visible >= PARTIAL) & (visible < BARE),
        "heavy": visible < PARTIAL,
    }
    return (
        {name: real & each for name, each in by_occlusion.items()} | {"crowd": overlapping & (visible < BARE)} | found
    )


def subsets(truth: Truth, grouping: dict[str, Flags]) -> dict[str, Subset]:
    real, height, visible = ~truth.regions, truth.xywh[:, 3], truth.visibility
    found = {}
    if visible is not None:
        for name, ((low, high), (least, most)) in CITYPERSONS.items():
            found[name] = Subset(
                real & (low <= height) & (height <= high) & (least <= visible) & (visible <= most), (low, high)
            )
    found |= {name: Subset(grouping[name]) for name in ("crowd", "overlapping") if name in grouping}
    return found | {"every": Subset(real)}


def neighbours(truth: Truth, image: Indices, xywh: Floats, least_iou: float) -> Indices:
    """How many objects each of these boxes overlaps."""
    objects = np.flatnonzero(~truth.regions)
    order, starts = grouped(truth.image[objects], len(truth.images))
    counts = np.zeros(len(image), np.int64)
    _count(counts, image, np.ascontiguousarray(xywh), truth.xywh[objects[order]], starts, least_iou)
    return counts


@compiled
def _count(counts: Indices, image: Indices, boxes: Floats, objects: Floats, starts: Indices, least: float) -> None:
    for row in range(len(image)):
        for target in range(starts[image[row]], starts[image[row] + 1]):
            counts[row] += box_overlap(boxes, row, objects, target, 0.0, False) >= least
