"""What the class numbers in a file of detections mean.

Ultralytics writes no class names, and numbers them in three ways: from 0 in text files, from 1 in JSON, and by COCO's
ids when the data is its coco.yaml.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detcheck.data import coco_json
from detcheck.data.classes import ClassNames
from detcheck.data.coco_classes import IDS, NAMES
from detcheck.data.coco_json import Category
from detcheck.data.columns import Detections, Id, Reported, Truth
from detcheck.errors import DetcheckError

Meaning = dict[str, int]


def from_json(
    path: Path, found: Detections, numbers: Sequence[Id], listed: Sequence[Category], ultralytics: bool, truth: Truth
) -> Reported:
    """Join a results file's classes to the truth's: by name where it gives names, and otherwise by number."""
    listed = coco_json.without_copies(path, "categories", listed)
    by_id = _numbered(truth.class_ids)
    named = {str(each.id): str(each.name) for each in listed} or {
        each: each for each in numbers if isinstance(each, str) and each not in by_id and not each.isdecimal()
    }
    by_name = ClassNames(truth).join(named)
    readings = [{}] if listed else _readings(by_id, ultralytics and "0" not in map(str, numbers), truth)
    reported = _best(found, numbers, [each | by_name for each in readings], truth)
    if numbers and reported.meaning.keys().isdisjoint(map(str, numbers)):
        first, theirs = named.get(str(numbers[0]), numbers[0]), truth.classes if listed else truth.class_ids
        raise DetcheckError(
            f"{path} has no category in common with the annotations: its first is {first!r}, and theirs start with "
            f"{list(theirs[:5])}. Are its labels shifted? A `category_id` may also be a class's name."
        )
    if reported.meaning != by_id and reported.meaning == _numbered(IDS):
        return replace(
            reported, notes=(f"The categories in {path} are read as COCO's ids, which run to 90 with gaps.",)
        )
    return reported


def counted_from_0(path: Path, found: Detections, numbers: Sequence[int], truth: Truth) -> Reported:
    """Join the classes of YOLO's text files to the truth's, in the order of their ids."""
    if not all(str(each).isdecimal() for each in truth.class_ids):
        raise DetcheckError(
            f"{path} numbers its classes, but the annotations only name theirs. Give YOLO or COCO data."
        )
    classes = len(truth.classes)
    readings = [_numbered(truth.class_ids if truth.from_yolo else range(classes))]
    if _may_have_parent(truth):
        readings.append({str(label - 1): label for label in range(1, classes)})
    return _best(found, numbers, readings, truth)


def _readings(by_id: Meaning, ultralytics: bool, truth: Truth) -> list[Meaning]:
    """Return the numberings that the file's writer could have used, likeliest first."""
    classes = len(truth.classes)
    from_1, from_0 = _numbered(range(1, classes + 1)), truth.class_ids == tuple(range(classes))
    if not ultralytics:  # its earlier versions wrote no file names
        has_cocos_classes = truth.from_yolo and ClassNames(truth).join(dict(enumerate(NAMES))) == dict(
            enumerate(range(80))
        )
        return [by_id, _numbered(IDS)] if has_cocos_classes and classes == len(IDS) else [by_id]
    if truth.class_ids == IDS:
        return [by_id, from_1]
    usual = [by_id] if not from_0 else [by_id, from_1] if _may_have_parent(truth) else [from_1]
    return [*usual, _numbered(IDS)] if classes == len(IDS) else usual


def _may_have_parent(truth: Truth) -> bool:
    """Roboflow's COCO export starts with an empty parent class, which its YOLO export lacks."""
    return not truth.from_yolo and truth.class_ids[0] == 0 and not (truth.label == 0).any()


def _numbered(ids: Sequence[Id]) -> Meaning:
    return {str(number): label for label, number in enumerate(ids)}


def _best(found: Detections, numbers: Sequence[Id], readings: Sequence[Meaning], truth: Truth) -> Reported:
    """Choose the reading under which the most score falls on images that hold the class."""
    present = truth.image * len(truth.classes) + truth.label

    def support(reported: Reported) -> tuple[float, int]:
        own = reported.joined()
        return own.score[np.isin(own.image * len(truth.classes) + own.label, present)].sum(), len(own)

    options = [Reported(found, numbers, reading) for reading in readings]
    return options[0] if len(options) == 1 else max(options, key=support)
