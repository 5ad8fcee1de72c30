"""The rows of a YOLO text file: a class, and then a box, a polygon, or a box with more columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from detcheck.data.coco_json import Xywh
from detcheck.data.records import parse_numbers
from detcheck.errors import DetcheckError
from detcheck.files import read_text
from detcheck.limits import MAX_BOXES_AN_IMAGE

MAX_OVERHANG = 0.5  # of the image: further out, the numbers cannot be fractions of it
BOX_OVERHANG = 0.06  # of the image, for four values to be taken for a box
KEYPOINT_REACH = 0.6  # of the box's side, from its centre
PARALLEL = 0.02  # of a quadrilateral's extent


class Row(NamedTuple):
    path: Path
    line: int
    number: float  # of the class
    values: tuple[float, ...]

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.line}"


def read_rows(path: Path) -> list[Row]:
    lines = [(at, line) for at, line in enumerate(read_text(path).splitlines(), start=1) if line.strip()]
    if len(lines) > MAX_BOXES_AN_IMAGE:
        raise DetcheckError(f"{path} has {len(lines):,} rows, past the limit of {MAX_BOXES_AN_IMAGE:,}.")
    name = str(path)
    parsed = ((at, parse_numbers(f"{name}, line {at}", line.split())) for at, line in lines)
    return [Row(path, at, numbers[0], tuple(numbers[1:])) for at, numbers in parsed]


def enclosing_box(row: Row, values: Sequence[float], size: tuple[int, int]) -> Xywh:
    """Return in pixels the box that four values give, or the box around a polygon."""
    if min(values) < -MAX_OVERHANG or max(values) > 1 + MAX_OVERHANG:
        raise DetcheckError(f"{row.where}: the coordinates are not fractions of the image, from 0 to 1.")
    if len(values) == 4:
        x, y, width, height = values
        left, top = x - width / 2, y - height / 2
    else:
        left, top = min(values[::2]), min(values[1::2])
        width, height = max(values[::2]) - left, max(values[1::2]) - top
    if width < 0 or height < 0:
        raise DetcheckError(f"{row.where} has a negative width or height.")
    return left * size[0], top * size[1], width * size[0], height * size[1]


def is_track_id(value: float) -> bool:
    return value >= 1 and value.is_integer()


def have_tracker_columns(rows: Sequence[Sequence[float]]) -> bool:
    """Say whether a file's long rows read as boxes with a score and a track id."""
    ends_fit = all(len(values) == 6 and values[5].is_integer() and 0 < values[4] <= 1 for values in rows)
    return ends_fit and any(map(_starts_with_box, rows))


def have_keypoints(rows: Sequence[Sequence[float]]) -> bool:
    """Say whether long rows read as boxes with keypoints. All then have one length, which polygons seldom have."""
    return len(set(map(len, rows))) == 1 and 2 * sum(map(_has_keypoints, rows)) > len(rows)


def _starts_with_box(values: Sequence[float]) -> bool:
    x, y, width, height = values[:4]
    return width > 0 and height > 0 and max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + BOX_OVERHANG


def _has_keypoints(values: Sequence[float]) -> bool:
    if not _starts_with_box(values):
        return False
    rest = values[4:]
    if len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2}:  # each point says whether it is visible
        return True
    # A model writes a confidence after each point.
    steps = (step for step in (2, 3) if len(rest) % step == 0)
    return not _is_parallelogram(values) and any(_lie_in_box(values[:4], rest[::step], rest[1::step]) for step in steps)


def _lie_in_box(box: Sequence[float], xs: Sequence[float], ys: Sequence[float]) -> bool:
    x, y, width, height = box
    # Points that were not labelled are at 0, 0 or below.
    offsets = [(px - x, py - y) for px, py in zip(xs, ys, strict=True) if px > 0 or py > 0]
    across, down = [each for each, _ in offsets] or [0], [each for _, each in offsets] or [0]
    reach_x, reach_y = max(map(abs, across)), max(map(abs, down))
    if reach_x > KEYPOINT_REACH * width or reach_y > KEYPOINT_REACH * height:
        return False
    # As a polygon's second corner, the box's size would lie near the other corners, and the first on their rim.
    stray = max(abs(width - x), abs(height - y)) > 2 * max(reach_x, reach_y)
    fills = max(reach_x / width, reach_y / height) > 0.15
    return stray or (fills and min(across) <= 0 <= max(across) and min(down) <= 0 <= max(down))


def _is_parallelogram(values: Sequence[float]) -> bool:
    """Oriented boxes are written as their four corners."""
    return len(values) == 8 and all(
        abs(a + c - b - d) <= PARALLEL * (max(a, b, c, d) - min(a, b, c, d))
        for a, b, c, d in (values[::2], values[1::2])
    )
