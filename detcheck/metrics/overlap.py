"""How much a detection and an object overlap, as boxes or as masks."""

from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from detcheck.compiled import inlined
from detcheck.data.columns import Detections, Flags, Floats, Indices, Truth, rows_by_key


class Shapes(NamedTuple):
    found: Floats  # (M, 4)
    objects: Floats  # (N, 4)
    regions: Flags  # (N,) overlap with one is a share of the detection alone
    pixel: float  # added to each width and height
    # Each image's table of mask overlaps, end to end, with where a detection's row starts and an object's column.
    masks: Floats
    row: Indices
    column: Indices


def shapes(truth: Truth, found: Detections, regions: Flags, pixel: float) -> Shapes:
    boxes = np.ascontiguousarray(found.xywh, np.float64), np.ascontiguousarray(truth.xywh, np.float64)
    if truth.masks is None or found.masks is None:
        return Shapes(*boxes, regions, pixel, np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))
    row, column = np.zeros(len(found), np.int64), np.zeros(len(truth.label), np.int64)
    tables, filled = [np.empty(0)], 0
    images = len(truth.images)
    for mine, theirs in zip(rows_by_key(found.image, images), rows_by_key(truth.image, images), strict=True):
        if len(mine) and len(theirs):
            row[mine], column[theirs] = filled + len(theirs) * np.arange(len(mine)), np.arange(len(theirs))
            masks = found.masks[mine].tolist(), truth.masks[theirs].tolist()
            tables.append(coco_mask.iou(*masks, regions[theirs].tolist()).ravel())
            filled += tables[-1].size
    return Shapes(*boxes, regions, pixel, np.concatenate(tables), row, column)


@inlined
def overlap(shapes: Shapes, detection: int, target: int) -> float:
    if len(shapes.masks):
        return shapes.masks[shapes.row[detection] + shapes.column[target]]  # type: ignore[no-any-return]
    return box_overlap(shapes.found, detection, shapes.objects, target, shapes.pixel, shapes.regions[target])


@inlined
def box_overlap(first: Floats, one: int, second: Floats, other: int, pixel: float, of_first: bool) -> float:
    """The order of operations is pycocotools', so that an IoU at a threshold falls on the same side."""
    width, height = first[one, 2] + pixel, first[one, 3] + pixel
    other_width, other_height = second[other, 2] + pixel, second[other, 3] + pixel
    across = min(first[one, 0] + width, second[other, 0] + other_width) - max(first[one, 0], second[other, 0])
    down = min(first[one, 1] + height, second[other, 1] + other_height) - max(first[one, 1], second[other, 1])
    shared = max(across, 0.0) * max(down, 0.0)
    whole = width * height if of_first else width * height + other_width * other_height - shared
    return shared / whole if shared > 0 else 0.0
