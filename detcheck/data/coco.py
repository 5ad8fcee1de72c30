"""Readers for COCO's annotation and result files."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from detcheck.data.columns import Detections, Id, ImageRecord, Truth
from detcheck.errors import DetcheckError
from detcheck.files import read_json

T = TypeVar("T")


class _Image(msgspec.Struct):
    id: Id
    file_name: str = ""
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: Id
    name: str


class _Box(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]


class _Annotation(_Box):
    area: float | None = None
    iscrowd: bool | float | None = None


class _Result(_Box):
    score: float


class _Annotations(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_truth(path: Path) -> Truth:
    """Images and classes come in the order of their ids, which is how pycocotools breaks tied scores."""
    coco = _convert(path, read_json(path), _Annotations, "a COCO annotation file")
    images = sorted(coco.images, key=lambda image: _id_order(image.id))
    categories = sorted(coco.categories, key=lambda category: _id_order(category.id))
    image_index = _index(path, "image", (image.id for image in images))
    class_index = _index(path, "category", (category.id for category in categories))
    records = tuple(_image_record(path, image) for image in images)
    areas = []
    for number, annotation in enumerate(coco.annotations):
        *_, width, height = annotation.bbox
        areas.append(width * height if annotation.area is None else annotation.area)
        _check_box(path, f"annotations[{number}]", annotation, areas[-1], image_index, class_index, records)
        if min(width, height, areas[-1]) < 0:
            raise DetcheckError(f"{path}: annotations[{number}] has a negative width, height or area.")
    if all(annotation.iscrowd for annotation in coco.annotations):
        raise DetcheckError(f"{path} has no objects to score against.")
    return Truth(
        images=records,
        classes=tuple(category.name for category in categories),
        class_ids=tuple(category.id for category in categories),
        image=np.array([image_index[str(each.image_id)] for each in coco.annotations], np.int64),
        label=np.array([class_index[str(each.category_id)] for each in coco.annotations], np.int64),
        xywh=np.array([each.bbox for each in coco.annotations], np.float64),
        area=np.array(areas, np.float64),
        crowd=np.array([bool(each.iscrowd) for each in coco.annotations]),
    )


def read_detections(path: Path, truth: Truth) -> tuple[Detections, int]:
    """Return the detections, and how many were left out because the truth lacks their category."""
    parsed = read_json(path)
    listed = parsed.get("annotations", parsed) if isinstance(parsed, dict) else parsed
    results = _convert(path, listed, list[_Result], "a list of COCO results")
    image_index = _index(path, "image", (image.id for image in truth.images))
    class_index = _index(path, "category", truth.class_ids)
    for number, result in enumerate(results):
        _check_box(path, f"detection [{number}]", result, result.score, image_index, None, truth.images)
    kept = [result for result in results if str(result.category_id) in class_index]
    if results and not kept:
        raise DetcheckError(
            f"{path} has no category in common with the annotations: its first category_id is "
            f"{results[0].category_id!r}, and theirs start with {list(truth.class_ids[:5])}."
        )
    detections = Detections(
        image=np.array([image_index[str(each.image_id)] for each in kept], np.int64),
        label=np.array([class_index[str(each.category_id)] for each in kept], np.int64),
        xywh=np.array([each.bbox for each in kept], np.float64).reshape(-1, 4),
        score=np.array([each.score for each in kept], np.float64),
    )
    return detections, len(results) - len(kept)


def _convert(path: Path, parsed: object, shape: type[T], expected: str) -> T:
    try:
        return msgspec.convert(parsed, shape, strict=False)
    except msgspec.ValidationError as error:
        raise DetcheckError(f"{path} is not {expected}: {error}.") from None


def _id_order(value: Id) -> tuple[int, int, str]:
    text = str(value)
    return (0, int(text), text) if text.isdecimal() else (1, 0, text)


def _index(path: Path, kind: str, ids: Iterable[Id]) -> dict[str, int]:
    """Ids are compared as text, since tools write 7 in one place and "7" in another."""
    index: dict[str, int] = {}
    for position, value in enumerate(ids):
        if index.setdefault(str(value), position) != position:
            raise DetcheckError(f"{path}: {kind} id {value!r} is used twice.")
    return index


def _image_record(path: Path, image: _Image) -> ImageRecord:
    name = image.file_name.replace("\\", "/")
    if not image.width or not image.height:
        return ImageRecord(image.id, name, None)
    if not math.isfinite(image.width + image.height):
        raise DetcheckError(f"{path}: image {image.id!r} has a size that is not finite.")
    return ImageRecord(image.id, name, (round(image.width), round(image.height)))


def _check_box(
    path: Path,
    record: str,
    box: _Box,
    area_or_score: float,
    image_index: dict[str, int],
    class_index: dict[str, int] | None,
    images: tuple[ImageRecord, ...],
) -> None:
    if str(box.image_id) not in image_index:
        raise DetcheckError(f"{path}: {record} is on image {box.image_id!r}, which the annotations do not list.")
    if class_index is not None and str(box.category_id) not in class_index:
        raise DetcheckError(f"{path}: {record} has category {box.category_id!r}, which is not listed.")
    if not math.isfinite(sum(box.bbox) + area_or_score):
        name = images[image_index[str(box.image_id)]].name
        raise DetcheckError(f"{path}: {record} on image {box.image_id!r} ({name}) holds NaN or infinity.")
