"""Ground truth and detections as NumPy columns. Boxes are xywh pixels, as COCO's metric defines overlap."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Masks = NDArray[np.object_]  # of pycocotools' run-length encodings
Id = int | str


@dataclass(frozen=True)
class ImageRecord:
    id: Id
    name: str
    size: tuple[int, int] | None  # width, height
    # In LVIS: the labels known to be absent, and those of which only some objects are annotated.
    absent: tuple[int, ...] = ()
    incomplete: tuple[int, ...] = ()


@dataclass(frozen=True)
class Truth:
    images: tuple[ImageRecord, ...]
    classes: tuple[str, ...]
    class_ids: tuple[Id, ...]
    image: Indices  # (N,) into images
    label: Indices  # (N,) into classes
    xywh: Floats  # (N, 4)
    area: Floats  # (N,)
    crowd: Flags  # (N,)
    difficult: Flags  # (N,)
    masks: Masks | None = None  # (N,)
    ignored: Flags | None = None  # (N,) marked `ignore`, which COCO's own protocol disregards
    visibility: Floats | None = None  # (N,) the visible area as a share of the full one
    frequencies: tuple[str | None, ...] | None = None  # only in LVIS: for each class, r, c or f
    from_yolo: bool = False
    keypoint_values: int = 0  # that follow a box in YOLO's rows
    notes: tuple[str, ...] = ()  # on what the reader left out or changed

    @cached_property
    def distinct_classes(self) -> list[str]:
        """Class names. Where two share one, the id is added, except to the only one of them that has objects."""
        has_objects = np.bincount(self.label, minlength=len(self.classes)) > 0
        uses, real_uses = Counter(self.classes), Counter(compress(self.classes, has_objects))
        return [
            name if (real_uses if real else uses)[name] == 1 else f"{name} ({number})"
            for name, number, real in zip(self.classes, self.class_ids, has_objects, strict=True)
        ]

    @cached_property
    def image_sizes(self) -> Floats:
        """(images, 2): width and height, or NaN."""
        return np.array([image.size or (np.nan, np.nan) for image in self.images], np.float64).reshape(-1, 2)

    @property
    def regions(self) -> Flags:
        """What the miss rate takes for no object, whatever the subset."""
        return self.crowd | self.difficult | (False if self.ignored is None else self.ignored)

    def take(self, rows: Indices | Flags) -> "Truth":
        return _take(self, rows)

    def on_images(self, chosen: Indices) -> "Truth":
        """`chosen` is ascending."""
        return replace(_on_images(self, chosen), images=tuple(self.images[index] for index in chosen))


@dataclass(frozen=True)
class Detections:
    image: Indices  # (M,) into the truth's images
    label: Indices  # (M,) into the truth's classes
    xywh: Floats  # (M, 4)
    score: Floats  # (M,)
    area: Floats | None = None  # (M,), where it is not the box's
    masks: Masks | None = None  # (M,)

    def __len__(self) -> int:
        return len(self.score)

    def __eq__(self, other: object) -> bool:
        return all(np.array_equal(getattr(self, each.name), getattr(other, each.name, ())) for each in fields(self))

    def take(self, rows: Indices | Flags) -> "Detections":
        return _take(self, rows)

    def on_images(self, chosen: Indices) -> "Detections":
        return _on_images(self, chosen)


@dataclass(frozen=True)
class Reported:
    """Detections with their classes as a model or a file numbers them."""

    numbered: Detections  # its labels index `numbers`
    numbers: Sequence[Id]
    meaning: Mapping[str, int]  # from a number, as text, to the truth's class
    notes: tuple[str, ...] = ()

    @property
    def left_out(self) -> int:
        return int((~self._known)[self.numbered.label].sum())

    def joined(self) -> Detections:
        """Under the truth's classes, without those of classes that it lacks."""
        labels = np.array([self.meaning.get(str(number), 0) for number in self.numbers], np.int64)
        kept = self.numbered if self._known.all() else self.numbered.take(self._known[self.numbered.label])
        return replace(kept, label=labels[kept.label])

    def others(self) -> Detections:
        """Return the detections of classes that the truth lacks."""
        return self.numbered.take(~self._known[self.numbered.label])

    def on_images(self, chosen: Indices) -> "Reported":
        return replace(self, numbered=self.numbered.on_images(chosen))

    @property
    def _known(self) -> Flags:
        return np.array([str(number) in self.meaning for number in self.numbers], bool)


Table = TypeVar("Table", Truth, Detections)


def grouped(keys: Indices, groups: int) -> tuple[Indices, Indices]:
    """The rows in a stable order by key, and where each key's rows start, with the end last."""
    narrow = keys.astype(np.min_scalar_type(groups))  # NumPy sorts up to 16 bits in linear time
    return np.argsort(narrow, kind="stable"), np.concatenate([[0], np.bincount(keys, minlength=groups).cumsum()])


def rows_by_key(keys: Indices, groups: int) -> list[Indices]:
    order, starts = grouped(keys, groups)
    return np.split(order, starts[1:-1])


def _take(table: Table, rows: Indices | Flags) -> Table:
    indices = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
    columns = vars(table).items()
    taken: dict[str, Any] = {
        name: each.take(indices, axis=0)
        for name, each in columns
        if isinstance(each, np.ndarray) and name in table.__dataclass_fields__
    }
    return replace(table, **taken)


def _on_images(table: Table, chosen: Indices) -> Table:
    kept = _take(table, np.isin(table.image, chosen))
    return replace(kept, image=np.searchsorted(chosen, kept.image))
