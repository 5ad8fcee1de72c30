"""The reader for COCO annotations, with what CityPersons, LVIS and CVAT add to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from detcheck.data import coco_json, cvat, lvis
from detcheck.data.coco_json import Category, Image, RunLengths, Segmentation, Xywh
from detcheck.data.columns import Id, Indices, Truth
from detcheck.data.masks import encode_masks
from detcheck.data.records import Annotations, checked, image_record, refuse_first, visible_share, with_visibility
from detcheck.errors import NoMasksError

PATTERNS = ("annotations/instances_*.json", "*/_annotations.coco.json", "annotations/*.json")


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Xywh
    id: Id | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: Any = None
    vis_ratio: float | None = None
    vis_bbox: Xywh | None = None
    attributes: Any = None


class _Outlined(_Annotation, gc=False):
    segmentation: Segmentation = None


class _Lists(msgspec.Struct):
    images: list[Image]
    categories: list[Category]


class _Boxes(_Lists):
    annotations: list[_Annotation]


class _Outlines(_Lists):
    annotations: list[_Outlined]


def splits(folder: Path, patterns: Sequence[str] = PATTERNS) -> dict[str, Path]:
    found = ([path for path in sorted(folder.glob(pattern)) if path.name[0] != "."] for pattern in patterns)
    return {_split_name(path): path for path in next(filter(None, found), [])}


def read_annotations(path: Path, masks: bool = False) -> Annotations:
    split = _split_name(path)
    folders = (split, f"images/{split}", "images", "data", ".", f"leftImg8bit/{split.removesuffix('_gt')}")
    return Annotations(read_truth(path, masks), path, [base / each for base in _bases(path) for each in folders])


def read_truth(path: Path, masks: bool = False) -> Truth:
    """Images and classes come in the order of their ids, which is how pycocotools breaks tied scores."""
    coco = coco_json.decode(path, _Outlines if masks else _Boxes, "a COCO annotation file")
    images, categories = (
        sorted(coco_json.without_copies(path, listing, getattr(coco, listing)), key=lambda each: _id_order(each.id))
        for listing in ("images", "categories")
    )
    annotations = coco.annotations
    coco_json.refuse_repeated_ids(path, "annotations", (each.id for each in annotations))
    xywh = coco_json.box_column(annotations)
    area = np.array([each.bbox[2] * each.bbox[3] if each.area is None else each.area for each in annotations], float)
    truth = Truth(
        images=tuple(image_record(path, each.id, each.name, each.width, each.height) for each in images),
        classes=tuple(str(category.name) for category in categories),
        class_ids=tuple(category.id for category in categories),
        image=_positions(path, annotations, "image", {str(each.id): at for at, each in enumerate(images)}),
        label=_positions(path, annotations, "category", {str(each.id): at for at, each in enumerate(categories)}),
        xywh=xywh,
        area=area,
        crowd=np.array([bool(each.iscrowd) for each in annotations], bool),
        difficult=np.zeros(len(annotations), bool),
        ignored=np.array([each.ignore in (1, "1") for each in annotations], bool),
    )

    def record(row: int) -> str:
        image = truth.images[truth.image[row]]
        return f"{path}: annotations[{row}] on image {image.id!r} ({image.name})"

    refuse_first(
        ~np.isfinite(xywh).all(axis=1) | ~np.isfinite(area), lambda row: f"{record(row)} holds NaN or infinity."
    )
    negative = (xywh[:, 2:] < 0).any(axis=1) | (area < 0)
    refuse_first(negative, lambda row: f"{record(row)} has a negative width, height or area.")
    truth = lvis.with_its_fields(path, _as_cvat_means(path, truth, annotations), images, categories)
    if any(each.vis_ratio is not None or each.vis_bbox for each in annotations):
        stated = (
            visible_share(each.bbox, each.vis_bbox) if each.vis_ratio is None else each.vis_ratio
            for each in annotations
        )
        truth = with_visibility(truth, np.fromiter(stated, float), record)
    if masks:
        outlines = dict(enumerate(each.segmentation for each in annotations))
        if not any(outlines.values()):
            raise NoMasksError(f"{path} has no segmentation in any annotation.")
        truth = replace(truth, masks=encode_masks(outlines, truth.image, truth, record))
    return checked(path, truth, record)


def _as_cvat_means(path: Path, truth: Truth, annotations: Sequence[_Annotation]) -> Truth:
    """Turn rotated boxes, and take brush masks for objects."""
    attributes = {row: each.attributes for row, each in enumerate(annotations) if isinstance(each.attributes, dict)}
    if not attributes:
        return truth
    where = {row: f"{path}: annotations[{row}]" for row in attributes}
    xywh, crowd, rotated = truth.xywh.copy(), truth.crowd.copy(), []
    for row, own in attributes.items():
        if degrees := cvat.rotation(own.get("rotation")):
            xywh[row] = cvat.around_rotated(annotations[row].bbox, degrees)
            rotated.append(where[row])
    if brushed := [row for row, own in attributes.items() if crowd[row] and cvat.may_be_brushed(own)]:
        outlined = coco_json.decode(path, _Outlines, "a COCO annotation file").annotations
        brushed = [row for row in brushed if isinstance(outlined[row].segmentation, RunLengths)]
        crowd[brushed] = False
    return replace(truth, xywh=xywh, crowd=crowd, notes=tuple(cvat.notes(rotated, [where[row] for row in brushed])))


def _positions(path: Path, annotations: Sequence[_Annotation], kind: str, listed: Mapping[str, int]) -> Indices:
    ids, places = coco_json.distinct(annotations, f"{kind}_id")
    refuse_first(
        np.array([str(each) not in listed for each in ids], bool)[places],
        lambda row: f"{path}: annotations[{row}] refers to {kind} {ids[places[row]]!r}, which is not listed.",
    )
    return np.array([listed[str(each)] for each in ids], np.int64)[places]


def _id_order(value: Id) -> tuple[bool, int, str]:
    text = str(value)
    is_number = isinstance(value, int) or (text.isdecimal() and len(text) < 100)
    return not is_number, int(text) if is_number else 0, text


def _split_name(annotations: Path) -> str:
    if annotations.name == "_annotations.coco.json":
        return annotations.absolute().parent.name
    return annotations.stem.removeprefix("instances_")


def _bases(annotations: Path) -> tuple[Path, Path]:
    folder = annotations.absolute().parent
    return folder, folder.parent
