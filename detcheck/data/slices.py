"""Named parts of a data set, such as the night's images or one camera's."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from detcheck.data import coco_json
from detcheck.data.columns import Flags, Truth
from detcheck.errors import DetcheckError

Value = str | int | float | bool
# File patterns, or the values that fields of the image records must have.
Selector = str | tuple[str, ...] | dict[str, Value | tuple[Value, ...]]
Records = Mapping[str, Mapping[str, Any]]  # by the image's id, as text


class _Images(msgspec.Struct):
    images: list[dict[str, Any]]


def image_records(path: Path) -> Records:
    return {str(each["id"]): each for each in coco_json.decode(path, _Images, "a COCO annotation file").images}


def select(selector: Selector, truth: Truth, records: Callable[[], Records]) -> Flags:
    """Flag the images that belong to a slice."""
    if not isinstance(selector, dict):
        patterns = [each.replace("\\", "/") for each in ([selector] if isinstance(selector, str) else selector)]
        return np.array([_fits(image.name, patterns) for image in truth.images], bool)
    if selector.keys() == {"field", "value"}:
        selector = {str(selector["field"]): selector["value"]}
    known = records()
    return np.array([_has(known.get(str(image.id), {}), selector) for image in truth.images], bool)


def require_images(name: str, members: Flags, truth: Truth) -> None:
    if not members.any():
        raise DetcheckError(
            f"The slice {name!r} matches none of the {len(members):,} images, whose names are like "
            f"{truth.images[0].name!r}. A field can be matched only in a COCO file's image records."
        )


def _fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(f"/{name}", start + pattern) for pattern in patterns for start in ("/", "*/"))


def _has(record: Mapping[str, Any], wanted: Mapping[str, Value | tuple[Value, ...]]) -> bool:
    for field, values in wanted.items():
        found: Any = record
        for key in [field] if field in record else field.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        allowed = values if isinstance(values, tuple) else (values,)
        if found is None or not any(found == each or str(found) == str(each) for each in allowed):
            return False
    return True
