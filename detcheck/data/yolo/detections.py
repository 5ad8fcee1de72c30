"""The reader for the folder that Ultralytics' `save_txt` writes: a file for each image that has detections."""

import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from detcheck.data.columns import Detections, Reported, Truth
from detcheck.data.numbering import Meaning, from_text
from detcheck.data.paths import folded, visible_files
from detcheck.data.records import ImageNames
from detcheck.data.yolo.rows import Row, enclosing_box, have_keypoints, is_track_id, read_rows
from detcheck.errors import DetcheckError


def read_folder(folder: Path, truth: Truth, like: Meaning | None) -> Reported:
    if truth.masks is not None:
        raise DetcheckError(f"{folder}: only boxes are read from text files. For masks, run with save_json=True.")
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    files = [path for path in visible_files(folder, {".txt"}) if path.name != "classes.txt"]
    if not files and (folder.name != "labels" or any(folder.iterdir())):  # a model that finds nothing leaves it empty
        raise DetcheckError(f"{folder} holds no .txt files of detections. Give a COCO results file, or such a folder.")
    images, rows, shapes, scores = [], [], [], []
    for path, image in zip(files, _images(folder, files, truth), strict=True):
        listed = read_rows(path)
        if (half := len(listed) // 2) and [row[2:] for row in listed[:half]] == [row[2:] for row in listed[half:]]:
            raise DetcheckError(
                f"{path} holds all its rows twice. Ultralytics adds to such files, so use a new folder."
            )
        tracked = all(_ends_in_track_id(row, truth.keypoint_values) for row in listed)
        for row in listed:
            shape, score = _shape_and_score(row, tracked, truth.keypoint_values)
            images.append(image)
            rows.append(row)
            shapes.append(shape)
            scores.append(score)
    long = {at: shape for at, shape in enumerate(shapes) if len(shape) > 4}
    if have_keypoints(list(long.values())):
        raise DetcheckError(
            f"{rows[min(long)].where} seems to hold keypoints. Score it against a data.yaml with their `kpt_shape`."
        )
    xywh = [
        enclosing_box(row, shape, _size(truth, image)) for row, shape, image in zip(rows, shapes, images, strict=True)
    ]
    numbers, label = np.unique(np.array([row.number for row in rows], np.int64), return_inverse=True)
    found = Detections(np.array(images, np.int64), label, np.array(xywh, float).reshape(-1, 4), np.array(scores, float))
    return from_text(folder, found, numbers.tolist(), truth, like)


def _images(folder: Path, files: Sequence[Path], truth: Truth) -> Iterator[int]:
    names = ImageNames(image.name for image in truth.images)
    # For the image day/1.jpg, validation writes day_1.txt.
    flattened = ImageNames(image.name.replace("/", "_") for image in truth.images)
    respelled = ImageNames(folded(image.name) for image in truth.images)
    owners: dict[int, Path] = {}
    for path in files:
        name = posixpath.splitext(path.relative_to(folder).as_posix())[0]
        fitting = names.find(name) or flattened.find(name) or respelled.find(folded(name))
        if len(fitting) != 1:
            images = " and ".join(truth.images[at].name for at in fitting[:2])
            raise DetcheckError(f"{path} fits {images or 'no image of the annotations'}.")
        if owners.setdefault(fitting[0], path) != path:
            raise DetcheckError(f"Both {owners[fitting[0]]} and {path} fit {truth.images[fitting[0]].name}.")
        yield fitting[0]


def _ends_in_track_id(row: Row, keypoint_values: int) -> bool:
    count = len(row.values)
    has_room = count in (6, 6 + keypoint_values) if keypoint_values else count >= 6 and count % 2 == 0
    return has_room and is_track_id(row.values[-1])


def _shape_and_score(row: Row, tracked: bool, keypoint_values: int) -> tuple[Sequence[float], float]:
    """Return the values of a row's box or polygon, and its score."""
    values = row.values[:-1] if tracked else row.values
    count = len(values)
    scored = count in (5, 5 + keypoint_values) if keypoint_values else count >= 5 and count % 2
    poses = " Poses need a data.yaml with `kpt_shape` as the annotations." if count > 6 and not keypoint_values else ""
    if not scored or not 0 <= values[-1] <= 1:
        raise DetcheckError(f"{row.where} does not end in a score. Run Ultralytics with save_conf=True.{poses}")
    if not (row.number.is_integer() and 0 <= row.number < 2**31):
        raise DetcheckError(f"{row.where} does not start with a class's number.")
    return values[:4] if keypoint_values else values[:-1], values[-1]


def _size(truth: Truth, image: int) -> tuple[int, int]:
    record = truth.images[image]
    if record.size is None:
        raise DetcheckError(
            f"YOLO's boxes are fractions of an image, but the annotations give no size for {record.name}."
        )
    return record.size
