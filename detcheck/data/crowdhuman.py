"""The reader for CrowdHuman's .odgt files: one JSON object for each image, a line each."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from detcheck.data.coco_json import Xywh, refuse_repeated_ids
from detcheck.data.columns import Id, ImageRecord
from detcheck.data.records import Annotations, Box, assemble, checked, refuse_first, visible_share, with_visibility
from detcheck.errors import DetcheckError
from detcheck.files import read_text

SUFFIX = ".odgt"
PERSON = 1  # its id
PERSON_TAGS = ("person", "pedestrian")
REGION_TAGS = ("mask", "ignore")

Line = TypeVar("Line")


class _Person(msgspec.Struct, gc=False):
    tag: str
    fbox: Xywh
    vbox: Xywh | None = None
    extra: dict[str, Any] = {}


class _Annotated(msgspec.Struct):
    ID: Id
    gtboxes: list[_Person]


class _Found(msgspec.Struct, gc=False):
    box: Xywh
    score: float
    tag: Id | None = None

    @property
    def category(self) -> Id:
        """Some tools write a class's number as the tag, and some list heads too."""
        is_other = isinstance(self.tag, str) and self.tag.isalpha() and self.tag.lower() not in PERSON_TAGS
        return str(self.tag) if is_other else PERSON


class Detected(msgspec.Struct):
    ID: Id
    dtboxes: list[_Found]


def is_lines(path: Path) -> bool:
    """CrowdDet and its descendants give these files the suffix .json."""
    if path.suffix.lower() == SUFFIX or not path.is_file():
        return path.suffix.lower() == SUFFIX
    with path.open("rb") as file:
        return re.match(rb'[^\[]*"[dg]tboxes"', file.read(1000).replace(b"\0", b"")) is not None


def splits(folder: Path) -> dict[str, Path]:
    return {path.stem.removeprefix("annotation_"): path for path in sorted(folder.glob(f"[!.]*{SUFFIX}"))}


def read_lines(path: Path, kind: type[Line]) -> list[Line]:
    records, decoder = [], msgspec.json.Decoder(kind, strict=False)
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), start=1):
        try:
            records += [decoder.decode(line)] if line.strip() else []
        except (msgspec.DecodeError, RecursionError) as error:
            raise DetcheckError(f"{path}, line {number}, is not a CrowdHuman record: {error}.") from None
    return records


def read_annotations(path: Path) -> Annotations:
    """The full boxes. Its `mask` regions and those marked `ignore` absorb detections."""
    images = read_lines(path, _Annotated)
    refuse_repeated_ids(path, "records", (each.ID for each in images))
    people = [(position, person) for position, image in enumerate(images) for person in image.gtboxes]
    records = [ImageRecord(each.ID, f"{each.ID}.jpg", None) for each in images]

    def record(row: int) -> str:
        return f"{path}: a box of {images[people[row][0]].ID!r}"

    boxes = [Box(image, 0, person.fbox) for image, person in people]
    truth = assemble(path, records, ["person"], [PERSON], boxes, record)
    tags = np.array([each.tag.strip().lower() for _, each in people])
    refuse_first(
        ~np.isin(tags, PERSON_TAGS + REGION_TAGS),
        lambda row: f"{record(row)} has the tag {people[row][1].tag!r}, which is neither `person` nor `mask`.",
    )
    ignored = np.isin(tags, REGION_TAGS) | [each.extra.get("ignore") in (1, "1") for _, each in people]
    refuse_first(~np.isfinite(truth.area), lambda row: f"{record(row)} holds NaN or infinity.")
    refuse_first(
        ~ignored & (truth.xywh[:, 2:] < 0).any(axis=1), lambda row: f"{record(row)} has a negative width or height."
    )
    truth = replace(truth, crowd=ignored)
    if any(each.vbox for _, each in people):
        truth = with_visibility(truth, np.array([visible_share(each.fbox, each.vbox) for _, each in people]), record)
    folders = ("Images", "images", f"CrowdHuman_{path.stem.removeprefix('annotation_')}/Images", ".")
    return Annotations(
        checked(path, truth, record), path, [base / each for base in path.absolute().parents[:2] for each in folders]
    )
