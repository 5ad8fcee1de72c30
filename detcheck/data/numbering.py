"""What the class numbers in a file of detections mean.

Ultralytics writes no class names, and numbers them in three ways: from 0 in text files, from 1 in JSON, and by COCO's
ids when the data is its coco.yaml.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from detcheck.data import coco_json
from detcheck.data.classes import ClassNames
from detcheck.data.coco_classes import IDS, NAMES
from detcheck.data.coco_json import Category
from detcheck.data.columns import Detections, Id, Reported, Truth, rows_by_key
from detcheck.errors import DetcheckError

Meaning = Mapping[str, int]

BY_ID = "the annotations' ids"
SAMPLE = 2000  # of the best detections, which decide between numberings
SAME_OBJECT_IOU = 0.5


def from_json(
    path: Path,
    found: Detections,
    numbers: Sequence[Id],
    listed: Sequence[Category],
    has_file_names: bool,
    truth: Truth,
    like: Meaning | None,
) -> Reported:
    """Join a results file's classes to the truth's: by name where it gives names, and otherwise by number."""
    listed = coco_json.without_copies(path, "categories", listed)
    by_id = _numbered(truth.class_ids)
    named = {str(each.id): str(each.name) for each in listed} or {
        each: each for each in numbers if isinstance(each, str) and each not in by_id and not each.isdecimal()
    }
    by_name = ClassNames(truth).join(named)
    if named:
        readings: dict[str, Meaning] = {"names": by_name if listed else by_id | by_name}
    else:
        readings = _of_json(has_file_names and "0" not in map(str, numbers), truth)
    reported = _chosen(path, found, numbers, readings, truth, like)
    if numbers and reported.meaning.keys().isdisjoint(map(str, numbers)):
        first, theirs = named.get(str(numbers[0]), numbers[0]), truth.classes if listed else truth.class_ids
        raise DetcheckError(
            f"{path} has no category in common with the annotations: its first is {first!r}, and theirs start with "
            f"{list(theirs[:5])}. Are its labels shifted? A `category_id` may also be a class's name."
        )
    return reported


def from_text(path: Path, found: Detections, numbers: Sequence[int], truth: Truth, like: Meaning | None) -> Reported:
    """Join the classes of YOLO's text files to the truth's."""
    if not all(str(each).isdecimal() for each in truth.class_ids):
        raise DetcheckError(
            f"{path} numbers its classes, but the annotations only name theirs. Give YOLO or COCO data."
        )
    readings = {BY_ID: _numbered(truth.class_ids)} if truth.from_yolo else _counted(0, truth)
    return _chosen(path, found, numbers, readings, truth, like)


def _of_json(ultralytics: bool, truth: Truth) -> dict[str, Meaning]:
    """Return the numberings that a JSON file's writer could have used, likeliest first, by their descriptions."""
    readings: dict[str, Meaning] = {BY_ID: _numbered(truth.class_ids)}
    if ultralytics:
        usual_first = truth.class_ids == tuple(range(len(truth.classes))) and not _may_have_parent(truth)
        readings = _counted(1, truth) | readings if usual_first else readings | _counted(1, truth)
    # Earlier versions of Ultralytics wrote no file names.
    if len(truth.classes) == len(IDS) and (ultralytics or (truth.from_yolo and len(_as_in_coco(0, truth)) == len(IDS))):
        readings["COCO's ids, which run to 90 with gaps"] = _numbered(IDS)
    return readings


def _counted(first: int, truth: Truth) -> dict[str, Meaning]:
    classes = len(truth.classes)
    readings: dict[str, Meaning] = {
        f"the annotations' classes, counted from {first}": _numbered(range(first, classes + first))
    }
    if _may_have_parent(truth):
        without = {str(label - 1 + first): label for label in range(1, classes)}
        readings[f"the annotations' classes after the empty first one, counted from {first}"] = without
    if not truth.from_yolo and (in_coco := _as_in_coco(first, truth)):
        readings[f"COCO's 80 classes, counted from {first}"] = in_coco
    return readings


def _as_in_coco(first: int, truth: Truth) -> Meaning:
    return ClassNames(truth).join({str(number): name for number, name in enumerate(NAMES, first)})


def _may_have_parent(truth: Truth) -> bool:
    """Roboflow's COCO export starts with an empty parent class, which its YOLO export lacks."""
    return not truth.from_yolo and truth.class_ids[0] == 0 and not (truth.label == 0).any()


def _numbered(ids: Sequence[Id]) -> dict[str, int]:
    return {str(number): label for label, number in enumerate(ids)}


def _chosen(
    path: Path,
    found: Detections,
    numbers: Sequence[Id],
    readings: Mapping[str, Meaning],
    truth: Truth,
    like: Meaning | None,
) -> Reported:
    """Choose the reading under which most boxes have the class of the object that they lie on.

    `like` is the reading of the file that this one is compared with. It holds here too, so that no shift goes unseen.
    """
    (usual, likeliest), *others = readings.items()
    if like is not None and like in readings.values():
        return Reported(found, numbers, like)
    if all(reading == likeliest for _, reading in others):
        return Reported(found, numbers, likeliest)
    votes = Counter((str(numbers[label]), own) for label, own in _on_objects(found, truth))
    best = max(readings, key=lambda name: sum(votes[pair] for pair in readings[name].items()))
    notes = () if best == usual else (f"The categories in {path} are read as {best}.",)
    return Reported(found, numbers, readings[best], notes)


def _on_objects(found: Detections, truth: Truth) -> Iterator[tuple[int, int]]:
    """Yield the label of each good detection, with that of the object that it fits best."""
    objects = rows_by_key(truth.image, len(truth.images))
    for row in np.argsort(-found.score)[:SAMPLE]:
        own, box = objects[found.image[row]], found.xywh[row]
        if len(own):
            iou = coco_mask.iou([box], truth.xywh[own], [0] * len(own))[0]
            if iou.max() >= SAME_OBJECT_IOU:
                yield int(found.label[row]), int(truth.label[own[iou.argmax()]])
