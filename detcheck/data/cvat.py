"""What CVAT's COCO and Pascal VOC exports say in an object's attributes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from detcheck.data.coco_json import Xywh
from detcheck.text import counted


def rotation(written: Any) -> float:
    """Return a `rotation` attribute in degrees. One that is no number is the user's own, and turns nothing."""
    try:
        degrees = float(str(written))
    except ValueError:
        return 0.0
    return degrees % 180 if math.isfinite(degrees) else 0.0


def around_rotated(xywh: Xywh, degrees: float) -> Xywh:
    """Return the upright box around one that is turned about its centre."""
    x, y, width, height = xywh
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = width * cos + height * sin, width * sin + height * cos
    return x + (width - across) / 2, y + (height - down) / 2, across, down


def may_be_brushed(attributes: dict[str, Any]) -> bool:
    """CVAT gives every shape the attribute `occluded`, and marks `iscrowd` whatever it writes as run lengths."""
    return "occluded" in attributes and str(attributes.get("is_crowd")).lower() not in ("true", "1")


def notes(rotated: Sequence[str], brushed: Sequence[str] = ()) -> Iterator[str]:
    if rotated:
        yield f"Scored as the upright box around each: {counted(len(rotated), 'rotated box')}, such as {rotated[0]}."
    if brushed:
        yield (
            f"Scored as objects, although CVAT marks them `iscrowd`: {counted(len(brushed), 'brush mask')}, such as "
            f'{brushed[0]}. Give a real crowd the attribute "is_crowd": true.'
        )
