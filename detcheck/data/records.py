"""What the readers share: image names, and the checks that every format's records must pass."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detcheck.data.columns import Flags, Floats, Id, ImageRecord, Indices, Truth
from detcheck.data.images import SUFFIXES
from detcheck.data.paths import portable
from detcheck.errors import DetcheckError
from detcheck.limits import MAX_BOXES_AN_IMAGE, check_image_size


class Annotations(NamedTuple):
    truth: Truth
    source: Path
    image_folders: Sequence[Path]  # where the images may lie, likeliest first


class Box(NamedTuple):
    image: int
    label: int
    xywh: tuple[float, float, float, float]
    difficult: bool = False


def image_record(source: Path, number: Id, name: str, width: float | None, height: float | None) -> ImageRecord:
    name = name.replace("\\", "/")
    if not width or not height:  # LabelImg writes 0 for a size that it could not read
        return ImageRecord(number, name, None)
    check_image_size(f"{source}: image {number!r}", width, height)
    return ImageRecord(number, name, (round(width), round(height)))


def parse_numbers(where: str, words: Sequence[str]) -> list[float]:
    try:
        numbers = list(map(float, words))
    except ValueError:
        raise DetcheckError(f"{where}: {' '.join(words)[:80]!r} is not all numbers with decimal points.") from None
    if not all(map(math.isfinite, numbers)):
        raise DetcheckError(f"{where} holds NaN or infinity.")
    return numbers


def assemble(
    source: Path,
    images: Sequence[ImageRecord],
    classes: Sequence[str],
    class_ids: Sequence[Id],
    boxes: Sequence[Box],
    record: Callable[[int], str],
) -> Truth:
    xywh = np.array([box.xywh for box in boxes], np.float64).reshape(-1, 4)
    truth = Truth(
        images=tuple(images),
        classes=tuple(classes),
        class_ids=tuple(class_ids),
        image=np.array([box.image for box in boxes], np.int64),
        label=np.array([box.label for box in boxes], np.int64),
        xywh=xywh,
        area=xywh[:, 2] * xywh[:, 3],
        crowd=np.zeros(len(boxes), bool),
        difficult=np.array([box.difficult for box in boxes], bool),
    )
    return checked(source, truth, record)


def visible_share(full: Sequence[float], visible: Sequence[float] | None) -> float:
    """Of two xywh boxes; NaN if the second is unknown."""
    if visible is None:
        return math.nan
    return max(visible[2], 0) * max(visible[3], 0) / area if (area := full[2] * full[3]) else 0.0


def with_visibility(truth: Truth, visibility: Floats, record: Callable[[int], str]) -> Truth:
    """In data about pedestrians, what is to be ignored is a region under every protocol."""
    regions = truth.regions
    refuse_first(
        ~regions & ~(visibility >= 0),
        lambda row: f"{record(row)} does not say how much of it is visible, as others do.",
    )
    return replace(truth, crowd=regions, visibility=np.nan_to_num(visibility))


def checked(source: Path, truth: Truth, record: Callable[[int], str]) -> Truth:
    """Refuse annotations that cannot be scored. `record` says where a row of them was written."""
    if truth.crowd.all():
        reason = ", since all are marked `iscrowd` or `ignore`" if len(truth.crowd) else ""
        raise DetcheckError(f"{source} has no objects to score against{reason}.")
    check_counts(source, truth.image, truth.images, "objects")
    near, far = truth.xywh[:, :2], truth.xywh[:, :2] + truth.xywh[:, 2:]
    sizes = truth.image_sizes[truth.image]
    # An empty box on the image's edge is not outside it.
    outside = (((near >= sizes) & (far > sizes)) | ((far <= 0) & (near < 0))).any(axis=1) & ~np.isnan(sizes[:, 0])
    expected = ~truth.regions if truth.visibility is None else ~truth.regions & (truth.visibility > 0)
    refuse_first(
        outside & expected,
        lambda row: f"{record(row)} lies wholly outside its image of {sizes[row, 0]:.0f}x{sizes[row, 1]:.0f} pixels.",
    )
    return truth


def check_counts(source: Path, image: Indices, images: Sequence[ImageRecord], noun: str) -> None:
    counts = np.bincount(image)
    refuse_first(
        counts > MAX_BOXES_AN_IMAGE,
        lambda row: (
            f"{source}: image {images[row].id!r} has {counts[row]:,} {noun}, past the limit of {MAX_BOXES_AN_IMAGE:,}."
        ),
    )


def refuse_first(faulty: Flags, message: Callable[[int], str]) -> None:
    if faulty.any():
        raise DetcheckError(message(int(faulty.argmax())))


class ImageNames:
    """Finds an image by its name, with or without the folders and the suffix that tools add and drop."""

    def __init__(self, names: Iterable[str]) -> None:
        self._positions: dict[tuple[int, str], list[int]] = {}
        for position, name in enumerate(names):
            for key in _spellings(name):
                self._positions.setdefault(key, []).append(position)

    def find(self, name: str) -> list[int]:
        """All that fit the closest spelling."""
        return next((self._positions[key] for key in _spellings(name) if key in self._positions), [])


def _spellings(name: str) -> list[tuple[int, str]]:
    path = portable(unicodedata.normalize("NFC", name))
    bare = path.with_name(path.stem) if path.suffix.lower() in SUFFIXES else path
    return list(enumerate([str(path), str(bare), path.name, bare.name])) if path.name else []
