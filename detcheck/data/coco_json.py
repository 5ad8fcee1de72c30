"""What COCO's annotation and result files share: their records, ids and columns."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from detcheck.data.columns import Floats, Id, Indices
from detcheck.errors import DetcheckError
from detcheck.files import read_json, read_text, refuse_merge_conflict

Xywh = tuple[float, float, float, float]


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    im_name: str | None = None  # CityPersons' spelling
    width: float | None = None
    height: float | None = None
    # LVIS's fields. It has no file names.
    coco_url: Any = None
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None

    @property
    def name(self) -> str:
        from_url = "/".join(self.coco_url.split("/")[-2:]) if isinstance(self.coco_url, str) else ""
        return self.file_name or self.im_name or from_url


class Category(msgspec.Struct, gc=False):
    id: Id
    name: str | int
    frequency: Any = None


class RunLengths(msgspec.Struct, gc=False):
    size: tuple[int, int]  # height, width
    counts: str | list[int]


Listed = TypeVar("Listed", Image, Category)
Segmentation = list[list[float]] | RunLengths | None


def decode(path: Path, shape: Any, expected: str) -> Any:
    text = read_text(path)
    try:
        try:
            return msgspec.json.decode(text, type=shape, strict=False)
        except msgspec.DecodeError:
            if "NaN" not in text and "Infinity" not in text:
                raise
        # Python writes those, though they are not JSON. Its own reader lets the record with them be named.
        return msgspec.convert(read_json(path), shape, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        refuse_merge_conflict(path)
        raise DetcheckError(f"{path} is not {expected}: {error}.") from None


def refuse_repeated_ids(path: Path, listing: str, ids: Iterable[Id | None]) -> None:
    """Ids are compared as text, since tools write 7 in one place and "7" in another."""
    positions: dict[str, int] = {}
    for position, value in enumerate(ids):
        if value is not None and (first := positions.setdefault(str(value), position)) != position:
            raise DetcheckError(
                f"{path}: {listing}[{first}] and {listing}[{position}] both have the id {json.dumps(value)}."
            )


def without_copies(path: Path, listing: str, records: Sequence[Listed]) -> list[Listed]:
    """Drop exact copies, which the VGG Image Annotator and merged files hold, and refuse other repeated ids."""
    firsts = {str(each.id): each for each in reversed(records)}
    is_copy = [each is not firsts[str(each.id)] and each == firsts[str(each.id)] for each in records]
    refuse_repeated_ids(path, listing, (None if copy else each.id for each, copy in zip(records, is_copy, strict=True)))
    return [each for each, copy in zip(records, is_copy, strict=True) if not copy]


def distinct(records: Sequence[Any], field: str) -> tuple[list[Id], Indices]:
    """The values that a field takes, in order of appearance, and each record's place among them."""
    values = list(map(attrgetter(field), records))
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def box_column(records: Sequence[Any]) -> Floats:
    sides = chain.from_iterable(map(attrgetter("bbox"), records))
    return np.fromiter(sides, np.float64, 4 * len(records)).reshape(-1, 4)
