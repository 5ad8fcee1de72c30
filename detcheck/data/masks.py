"""COCO's polygons and run lengths, checked first, since pycocotools hangs or crashes on damaged ones."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from detcheck.compiled import compiled
from detcheck.data.coco_json import RunLengths, Segmentation
from detcheck.data.columns import Indices, Masks, Truth
from detcheck.errors import DetcheckError

MAX_OVERHANG = 10  # of a polygon, in image sides


def encode_masks(
    outlines: Mapping[int, Segmentation], image: Indices, truth: Truth, record: Callable[[int], str]
) -> Masks:
    """`outlines` are keyed by their rows, whose images `image` gives."""
    masks = np.empty(len(outlines), object)
    for place, (row, outline) in enumerate(outlines.items()):
        try:
            masks[place] = _encode(outline, truth.images[image[row]].size)
        except ValueError as error:
            raise DetcheckError(f"{record(row)} {error}.") from None
    return masks


def _encode(outline: Segmentation, size: tuple[int, int] | None) -> Any:
    if not outline:
        raise ValueError("has no segmentation")
    if size is None:
        raise ValueError("needs the image's width and height in the annotations")
    if isinstance(outline, RunLengths):
        return _from_run_lengths(outline, *size)
    reach = MAX_OVERHANG * max(size)
    # The sum finds a NaN, which `max` may pass over.
    if any(len(each) % 2 or max(map(abs, each), default=0) > reach or math.isnan(sum(each)) for each in outline):
        raise ValueError("has a polygon that is not pairs of coordinates near the image")
    # Fewer than three corners enclose nothing, and pycocotools would take two for a box.
    polygons = [polygon for polygon in outline if len(polygon) >= 6] or [[0.0] * 6]
    return coco_mask.merge(coco_mask.frPyObjects(polygons, size[1], size[0]))


def _from_run_lengths(runs: RunLengths, width: int, height: int) -> Any:
    if runs.size != (height, width):
        raise ValueError(f"has a mask of {runs.size[1]}x{runs.size[0]}, but the image is {width}x{height}")
    encoded: dict[str, Any] = {"size": [height, width], "counts": runs.counts}
    if isinstance(runs.counts, str):
        encoded["counts"] = text = runs.counts.encode()
        if _covers(np.frombuffer(text, np.uint8), width * height):
            return encoded
    elif sum(runs.counts) == width * height and min(runs.counts) >= 0:
        return coco_mask.frPyObjects(encoded, height, width)
    raise ValueError("has run lengths that do not add up to the image")


@compiled
def _covers(text: NDArray[np.uint8], pixels: int) -> bool:
    """Each character holds 5 bits of a signed number. From the fourth on, that adds to the run two places back."""
    total = runs = value = shift = previous = before_previous = 0
    for character in text:
        bits = int(character) - 48
        if not 0 <= bits < 64 or shift > 30:
            return False
        value |= (bits & 31) << shift
        shift += 5
        if bits < 32:
            length = value - ((bits >> 4) << shift) + (before_previous if runs > 2 else 0)
            if length < 0:
                return False
            total, runs, before_previous, previous = total + length, runs + 1, previous, length
            value = shift = 0
    return shift == 0 and total == pixels
