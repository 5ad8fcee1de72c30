"""The likely cause of a poor score. Each usual mistake is undone in turn, and named only if that wins mAP back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from detcheck.data.coco_classes import IDS
from detcheck.data.columns import Detections, Floats, Id, Reported, Truth, rows_by_key
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import Evaluation, evaluate
from detcheck.text import counted

SUSPICIOUS_MAP = 0.15  # below it, a cause is worth looking for even with no earlier run
TRIED_IMAGES = 200
NOTICEABLE_PIXELS = 0.25
MIN_GAIN = 0.02
MIN_RELATIVE_GAIN = 0.2
MAX_FRACTION = 2  # no pixel coordinates stay under it

_EIGHTY = "The labels count COCO's 80 classes from {}, but are read as its ids, which run to 90 with gaps (91 slots)."
_NINETY_ONE = (
    "The labels are COCO's ids, which run to 90 with gaps (91 slots), but are read as counting its 80 classes."
)
RENUMBERINGS: list[tuple[str, Callable[[int], int | None]]] = [
    ("The labels are shifted by one: each is one too high.", lambda number: number - 1),
    ("The labels are shifted by one: each is one too low.", lambda number: number + 1),
    *((_EIGHTY.format(first), dict(enumerate(IDS, first)).get) for first in (0, 1)),
    *((_NINETY_ONE, {each: at for at, each in enumerate(IDS, first)}.get) for first in (0, 1)),
]
# From a box as it was read, as two pairs of numbers, to its true corner and size.
LAYOUTS: Mapping[str, Callable[[Floats, Floats], tuple[Floats, Floats]]] = {
    "xywh, but are read as xyxy": lambda corner, size: (corner, size + corner),
    "xyxy, but are read as xywh": lambda corner, size: (corner, size - corner),
    "centre and size, but are read as xywh": lambda corner, size: (corner - size / 2, size),
    "centre and size, but are read as xyxy": lambda corner, size: ((corner - size) / 2, size + corner),
    "given with y before x": lambda corner, size: (corner[:, ::-1], size[:, ::-1]),
}
# From an image's width and height to the lengths, across and down, that a resize takes to the network's input size.
RESIZES: Mapping[str, Callable[[Floats], Floats]] = {
    "they are {:.2f} times their true size": np.ones_like,
    "they fit an input stretched to about {:.0f} pixels square": lambda sizes: sizes,
    "they fit an input with a longer side of about {:.0f} pixels": lambda sizes: sizes.max(axis=1)[:, None] * [1, 1],
    "they fit an input with a shorter side of about {:.0f} pixels": lambda sizes: sizes.min(axis=1)[:, None] * [1, 1],
}


def likely_causes(now: Evaluation, reported: Reported, before: Evaluation | None = None) -> list[str]:
    found = [_mistake(now.matches.truth, reported), None if before is None else _raised_threshold(before, now)]
    if before is not None and not any(found) and now.matches.detections.masks is None:
        found.append(_looser_boxes(before, now))
    return [cause for cause in found if cause]


def _looser_boxes(before: Evaluation, now: Evaluation) -> str | None:
    """If most of the loss lies above the lowest IoU threshold."""
    old, new = before.scores.summary.get("AP50"), now.scores.summary.get("AP50")
    if (
        not (old and new)
        or old - new >= (before.scores.mAP - now.scores.mAP) / 3
        or now.scores.mAP >= before.scores.mAP
    ):
        return None
    cause = (
        f"The same objects are found, but the boxes fit less well: AP50 went from {100 * old:.2f} to {100 * new:.2f}."
    )
    shift = _typical_error(now) - _typical_error(before)
    if np.abs(shift).max() < NOTICEABLE_PIXELS:
        return cause
    centres, sizes = (f"({across:+z.1f}, {down:+z.1f})" for across, down in shift.reshape(2, 2).tolist())
    return f"{cause} Typically, their centres moved by {centres} and their sizes by {sizes} pixels."


def _typical_error(run: Evaluation) -> Floats:
    """Of the true positives' centres and sizes."""
    table = run.matches.table
    hits = table.hit[0] & 1 > 0
    error = run.matches.detections.xywh[table.detection[hits]] - run.matches.truth.xywh[table.partner[hits]]
    error[:, :2] += error[:, 2:] / 2
    typical: Floats = np.median(error, axis=0)
    return typical


def _raised_threshold(before: Evaluation, now: Evaluation) -> str | None:
    old, new = before.matches.detections, now.matches.detections
    loss = before.scores.mAP - now.scores.mAP
    if loss <= 0 or not len(new) or (kept := old.score >= new.score.min()).mean() > 0.95 or not kept.any():
        return None
    cost = before.scores.mAP - evaluate(before.matches.truth, old.take(kept), before.protocol).scores.mAP
    # Scores that were only rescaled leave as many detections as before.
    if cost < loss / 2 or len(new) > (len(old) + kept.sum()) / 2:
        return None
    return (
        f"The score threshold was raised: the lowest score went from {old.score.min():.3g} to {new.score.min():.3g}. "
        f"That cut alone costs the earlier detections {100 * cost:.2f} points."
    )


def _mistake(truth: Truth, reported: Reported) -> str | None:
    with_objects = np.unique(truth.image[~truth.crowd])
    chosen = with_objects[:: -(-len(with_objects) // TRIED_IMAGES)]
    boxes_count = reported.numbered.masks is None
    truth = replace(truth.on_images(chosen), masks=None)
    reported = replace(reported, numbered=replace(reported.numbered.on_images(chosen), masks=None, area=None))
    as_given = reported.joined()
    repairs = [(cause, _renumbered(reported, mend)) for cause, mend in RENUMBERINGS]
    if boxes_count and len(as_given):
        repairs += [(cause, replace(as_given, xywh=np.nan_to_num(xywh))) for cause, xywh in _reshaped(truth, as_given)]
    actual = evaluate(truth, as_given, Coco()).scores.mAP
    tried = [(evaluate(truth, mended, Coco()).scores.mAP, cause) for cause, mended in repairs]
    best, cause = max(tried, key=lambda each: round(each[0], 3))  # of equals, the simplest comes first
    if best - actual < max(MIN_GAIN, MIN_RELATIVE_GAIN * actual):
        return None
    images = counted(len(chosen), "image")
    return f"{cause} Undoing that takes mAP from {100 * actual:.1f} to {100 * best:.1f} on {images}."


def _renumbered(reported: Reported, mend: Callable[[int], int | None]) -> Detections:
    def mended(number: Id) -> Id:
        is_number = isinstance(number, int) or (number.isdecimal() and len(number) < 10)
        return str(mend(int(number))) if is_number else number

    return replace(reported, numbers=list(map(mended, reported.numbers))).joined()


def _reshaped(truth: Truth, found: Detections) -> Iterator[tuple[str, Floats]]:
    sizes = truth.image_sizes[found.image]
    normalised = np.abs(found.xywh).max() <= MAX_FRACTION
    scale = np.tile(sizes, 2) if normalised else 1
    fractions = "normalised to fractions of the image, and not pixels"
    if normalised:
        yield f"The boxes are {fractions}.", found.xywh * scale
    for layout, mend in LAYOUTS.items():
        cause = f"The boxes are {layout}{f'. They are also {fractions}' if normalised else ''}."
        yield cause, np.hstack(mend(found.xywh[:, :2], found.xywh[:, 2:])) * scale
    if normalised:
        return
    ratios, images = _size_ratios(truth, found)
    unscaled = "The boxes were not scaled back to the original image"
    for resize, lengths in RESIZES.items():
        side = _mode(ratios * np.sqrt(lengths(truth.image_sizes[images]).prod(axis=1)))
        if side is not None:
            scaled = found.xywh * np.tile(lengths(sizes), 2) / side
            yield f"{unscaled}: {resize.format(side)}.", scaled
            if "longer" in resize:
                padding = np.hstack([(lengths(sizes) - sizes) / 2, np.zeros_like(sizes)])
                yield f"{unscaled}: {resize.format(side)}, letterboxed.", scaled - padding


def _size_ratios(truth: Truth, found: Detections) -> tuple[Floats, np.typing.NDArray[np.int64]]:
    """Each image's best detection against each object of its class there, and the image of each such ratio."""
    best = np.array(
        [rows[found.score[rows].argmax()] for rows in rows_by_key(found.image, len(truth.images)) if len(rows)]
    )
    alike = (found.image[best, None] == truth.image) & (found.label[best, None] == truth.label)
    detections, objects = np.nonzero(alike & (truth.xywh[:, 2:].prod(axis=1) > 0))
    areas = found.xywh[best[detections], 2:].clip(min=0).prod(axis=1) / truth.xywh[objects, 2:].prod(axis=1)
    return np.sqrt(areas), truth.image[objects]


def _mode(values: Floats) -> float | None:
    """The middle of the 6% wide window that holds the most."""
    ordered = np.sort(values[np.isfinite(values) & (values > 0)])
    if not len(ordered):
        return None
    ends = np.searchsorted(ordered, 1.06 * ordered, side="right")
    start = int((ends - np.arange(len(ordered))).argmax())
    return float(np.median(ordered[start : ends[start]]))
