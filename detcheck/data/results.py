"""The reader for detections: COCO results as a list or in a COCO object, an .odgt file, or a folder of YOLO files."""

from collections.abc import Callable, Sequence
from operator import attrgetter, length_hint
from pathlib import Path

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from detcheck.data import coco_json, crowdhuman, numbering
from detcheck.data.coco_json import Category, Image, Segmentation
from detcheck.data.columns import Detections, Id, Indices, Masks, Reported, Truth
from detcheck.data.masks import encode_masks
from detcheck.data.records import ImageNames, check_counts, refuse_first
from detcheck.data.yolo.detections import read_folder
from detcheck.errors import DetcheckError


class Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    score: float
    bbox: tuple[float, ...] | None = None
    file_name: str | None = None  # Ultralytics adds it


class _Outlined(Result, gc=False):
    segmentation: Segmentation = None


class _Lists(msgspec.Struct, kw_only=True):
    images: list[Image] = []
    categories: list[Category] = []


class _Boxes(_Lists):
    annotations: list[Result]


class _Outlines(_Lists):
    annotations: list[_Outlined]


def read_results(path: Path, truth: Truth, like: Reported | None = None) -> Reported:
    """Read detections, with masks if the truth has them. `like` is the file that they are to be compared with."""
    meaning = like.meaning if like else None
    if path.is_dir():
        return read_folder(path, truth, meaning)
    lists, results = decode_results(path, masks=truth.masks is not None)
    sides = np.fromiter(map(length_hint, map(attrgetter("bbox"), results)), np.int64, len(results))  # 0 for None
    refuse_first((sides != 0) & (sides != 4), lambda row: f"{path}: $[{row}].bbox has {sides[row]} numbers, not 4.")
    named = bool(results) and all(each.file_name for each in results)
    image = _images(path, results, lists.images, named, truth)
    check_counts(path, image, truth.images, "detections")
    numbers, label = coco_json.distinct(results, "category_id")
    score = np.fromiter(map(attrgetter("score"), results), np.float64, len(results))

    def record(row: int) -> str:
        return f"{path}: detection [{row}] on image {results[row].image_id!r} ({truth.images[image[row]].name})"

    xywh, area, masks, boxless = np.zeros((len(results), 4)), None, None, np.flatnonzero(sides == 0)
    xywh[sides > 0] = coco_json.box_column([each for each in results if each.bbox] if len(boxless) else results)
    if truth.masks is not None:
        masks = encode_masks(dict(enumerate(each.segmentation for each in results)), image, truth, record)
    if len(boxless):  # as in pycocotools, a mask gives the size only where the file gives no box
        stand_ins = _stand_ins(path, boxless, image, truth, record) if masks is None else masks[boxless]
        area = xywh[:, 2:].clip(min=0).prod(axis=1)
        xywh[boxless], area[boxless] = (list(map(measure, stand_ins)) for measure in (coco_mask.toBbox, coco_mask.area))
    refuse_first(~np.isfinite(xywh @ np.ones(4) + score), lambda row: f"{record(row)} holds NaN or infinity.")
    found = Detections(image, label, xywh, score, area, masks)
    return numbering.from_json(path, found, numbers, lists.categories, named, truth, meaning)


def _stand_ins(path: Path, rows: Indices, image: Indices, truth: Truth, record: Callable[[int], str]) -> Masks:
    _, results = decode_results(path, masks=True)
    if bare := [row for row in rows if not results[row].segmentation]:
        raise DetcheckError(f"{path}: detection [{bare[0]}] has no bbox.")
    return encode_masks({row: results[row].segmentation for row in rows.tolist()}, image, truth, record)


def decode_results(path: Path, masks: bool) -> tuple[_Lists, list[_Outlined]]:
    if crowdhuman.is_lines(path):
        images = crowdhuman.read_lines(path, crowdhuman.Detected)
        return _Lists(), [
            _Outlined(each.ID, found.category, found.score, found.box) for each in images for found in each.dtboxes
        ]
    shape = list[_Outlined] | _Outlines if masks else list[Result] | _Boxes
    parsed = coco_json.decode(path, shape, "a list of COCO results")
    return (_Lists(), parsed) if isinstance(parsed, list) else (parsed, parsed.annotations)


def _images(path: Path, results: Sequence[Result], listed: Sequence[Image], named: bool, truth: Truth) -> Indices:
    """A file that names its images is joined by those names, since it may number them in its own way."""
    listed = coco_json.without_copies(path, "images", listed)
    truth_named = any(image.name for image in truth.images)
    ids, places = coco_json.distinct(results, "file_name" if named and truth_named else "image_id")
    by_id: dict[str, int] = {}
    if named and truth_named:
        own = {str(each): str(each) for each in ids}
    elif truth_named and listed and all(image.file_name for image in listed):
        own = {str(image.id): image.file_name or "" for image in listed}
    else:
        by_id = _image_ids(truth)
        own = {str(each): str(each) for each in ids if str(each) not in by_id and not str(each).isdecimal()}
    names = ImageNames(image.name for image in truth.images if own)
    positions, owners = [], dict[int, str]()
    for place, each in enumerate(ids):
        name = own.get(str(each))
        fitting = [by_id[str(each)]] if str(each) in by_id else names.find(name or "")
        if not fitting:
            problem = f"which {'the annotations do' if name or by_id else 'it does'} not list"
        elif len(fitting) > 1:
            problem = f"which fits {' and '.join(truth.images[at].name for at in fitting[:2])}"
        elif name and owners.setdefault(fitting[0], name) != name:
            problem = f"but both that and {owners[fitting[0]]!r} fit only {truth.images[fitting[0]].name}"
        else:
            positions.append(fitting[0])
            continue
        raise DetcheckError(
            f"{path}: detection [{np.argmax(places == place)}] is on image {name or each!r}, {problem}."
        )
    return np.array(positions, np.int64)[places]


def _image_ids(truth: Truth) -> dict[str, int]:
    exact = {str(image.id): position for position, image in enumerate(truth.images)}
    # Ultralytics turns the name 000139.jpg into the id 139.
    unpadded = {(text.lstrip("0") or "0") if text.isdecimal() else text: position for text, position in exact.items()}
    return unpadded | exact if len(unpadded) == len(exact) else exact
