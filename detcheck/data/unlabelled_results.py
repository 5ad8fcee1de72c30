"""Files of detections that are compared with one another, and with no annotations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from detcheck.data import coco_json
from detcheck.data.columns import Detections, ImageRecord, Indices, Truth
from detcheck.data.footage import without_objects
from detcheck.data.records import check_counts
from detcheck.data.results import Result, decode_results
from detcheck.errors import DetcheckError


def read_without_truth(paths: Sequence[Path]) -> tuple[Truth, list[Detections]]:
    """Read files of detections, and number the images and classes that they have between them.

    Names are used where every file gives them, and otherwise ids.
    """
    if folders := [path for path in paths if path.is_dir()]:
        raise DetcheckError(f"{folders[0]} is a folder. Without annotations, both must be COCO results files.")
    files = [decode_results(path, masks=False) for path in paths]
    image_names = [
        {str(each.id): each.name for each in lists.images if each.name}
        | {str(each.image_id): each.file_name for each in results if each.file_name}
        for lists, results in files
    ]
    class_names = [{str(each.id): str(each.name) for each in lists.categories} for lists, _ in files]
    images, image = _numbered([results for _, results in files], "image_id", image_names)
    classes, label = _numbered([results for _, results in files], "category_id", class_names)
    truth, read = without_objects([ImageRecord(name, name, None) for name in images], classes), []
    for path, (_, results), *columns in zip(paths, files, image, label, strict=True):
        if odd := [row for row, each in enumerate(results) if len(each.bbox or ()) != 4]:
            raise DetcheckError(f"{path}: detection [{odd[0]}] has no bbox of four numbers.")
        check_counts(path, columns[0], truth.images, "detections")
        xywh, score = coco_json.box_column(results), np.array([each.score for each in results], float)
        if (broken := ~np.isfinite(xywh.sum(axis=1) + score)).any():
            raise DetcheckError(f"{path}: detection [{broken.argmax()}] holds NaN or infinity.")
        read.append(Detections(columns[0], columns[1], xywh, score))
    return truth, read


def _numbered(
    files: Sequence[Sequence[Result]], field: str, names: Sequence[Mapping[str, str]]
) -> tuple[list[str], list[Indices]]:
    """Return the values that a field takes in any of the files, and each record's place among them."""
    places: dict[str, int] = {}
    columns, all_named = [], all(own or not results for own, results in zip(names, files, strict=True))
    for results, own in zip(files, names, strict=True):
        ids, column = coco_json.distinct(results, field)
        keys = (own.get(str(each), str(each)) if all_named else str(each) for each in ids)
        columns.append(np.array([places.setdefault(key, len(places)) for key in keys], np.int64)[column])
    return list(places), columns
