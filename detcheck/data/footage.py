"""Data without labels: a folder of images, or a video."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detcheck.data import video
from detcheck.data.columns import ImageRecord, Truth
from detcheck.data.images import ImageFile
from detcheck.data.paths import image_files, visible_files
from detcheck.errors import DetcheckError, NoAnnotationsError
from detcheck.limits import DEFAULT_FRAMES

LABEL_SUFFIXES = {".txt", ".xml", ".json", ".odgt"}
NOTHING = np.empty(0, np.int64)


class Footage(NamedTuple):
    truth: Truth  # with no objects and no classes
    files: tuple[ImageFile, ...]


def is_video(location: Path) -> bool:
    return location.suffix.lower() in video.SUFFIXES and not location.is_dir()


def without_objects(images: Sequence[ImageRecord], classes: Sequence[str] = ()) -> Truth:
    flags = NOTHING.astype(bool)
    return Truth(
        tuple(images),
        tuple(classes),
        tuple(range(len(classes))),
        NOTHING,
        NOTHING,
        np.empty((0, 4)),
        np.empty(0),
        flags,
        flags,
    )


def read_video(path: Path, count: int | None, scratch: Callable[[], Path]) -> Footage:
    frames, total = video.save_frames(path, count or DEFAULT_FRAMES, scratch())
    truth = without_objects([ImageRecord(each.number, f"frame-{each.number:06}", None) for each in frames])
    if count is None and total > len(frames):
        note = f"{len(frames):,} of the video's {total:,} frames are used, spread evenly. Set `images` for more."
        truth = replace(truth, notes=(note,))
    return Footage(truth, tuple(ImageFile(str(each.file), None, each.digest) for each in frames))


def read_folder(folder: Path, count: int | None, unlabelled: NoAnnotationsError) -> Footage:
    """Read a folder in which no annotations were found, unless it seems that they were only not understood."""
    paths = image_files(folder)
    if not paths:
        raise DetcheckError(f"{unlabelled} It holds no images either. For a video, name the file itself.")
    stems = {path.stem for path in paths}
    others = visible_files(folder, LABEL_SUFFIXES)
    if labels := [path for path in others if path.stem in stems or "annotations" in path.parent.name.lower()]:
        raise DetcheckError(
            f"{unlabelled} Yet {labels[0]} seems to hold labels. To use none, name a folder of only images."
        )
    paths = [paths[at] for at in video.evenly(len(paths), count or len(paths))]
    names = [path.relative_to(folder).as_posix() for path in paths]
    truth = without_objects([ImageRecord(name, name, None) for name in names])
    return Footage(truth, tuple(ImageFile(str(path.absolute()), None) for path in paths))
