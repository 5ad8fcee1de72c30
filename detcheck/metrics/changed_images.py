"""The images whose detections changed most, from pairing old and new boxes by the Hungarian method."""

from dataclasses import dataclass

import numpy as np

from detcheck.compiled import compiled
from detcheck.data.columns import Detections, Floats, rows_by_key
from detcheck.metrics.matching import Matches
from detcheck.metrics.overlap import box_overlap

MOST_AN_IMAGE = 300
SAME_OBJECT_IOU = 0.3
MOVED_IOU = 0.9
RELABELLED_WORTH = 0.5
NOTICEABLE = 0.01  # of a typical confident detection


@dataclass(frozen=True)
class ImageChange:
    image: str
    amount: float  # about how many typical confident detections it comes to
    lost: int
    new: int
    relabelled: int
    moved: int
    objects: int
    found_before: int
    found_after: int


def changed_images(before: Matches, after: Matches, most: int) -> list[ImageChange]:
    truth, images = before.truth, len(before.truth.images)
    # One detection for each object: the faint tail of a run is noise, and would swamp the rest.
    old, new = _confident(before.detections, after.detections, len(truth.label))
    pairs = list(zip(rows_by_key(old.image, images), rows_by_key(new.image, images), strict=True))

    def sides(image: int) -> tuple[Detections, Detections]:
        mine, theirs = (rows[:MOST_AN_IMAGE] for rows in pairs[image])
        return old.take(mine), new.take(theirs)

    amounts = np.array([_pair(*sides(image))[0] for image in range(images)])
    # Boxes alone would miss a mask that no longer fits.
    amounts = np.maximum(
        amounts, np.bincount(truth.image[before.found_objects != after.found_objects], minlength=images)
    )
    counted = (before.rules.wanted[0], before.found_objects, after.found_objects)
    counts = np.array([np.bincount(truth.image[each], minlength=images) for each in counted])
    changes = []
    for image in np.argsort(-amounts, kind="stable")[:most]:
        if amounts[image] >= NOTICEABLE:
            was, now = sides(image)
            _, iou, relabelled = _pair(was, now)
            kinds = len(was) - len(iou), len(now) - len(iou), int(relabelled.sum()), int((iou < MOVED_IOU).sum())
            record = truth.images[image]
            changes.append(
                ImageChange(record.name or str(record.id), float(amounts[image]), *kinds, *counts[:, image].tolist())
            )
    return changes


def _confident(old: Detections, new: Detections, count: int) -> list[Detections]:
    """The best of each, best first. Scores count from the cut, so that just crossing it is no change."""
    scores = np.concatenate([old.score, new.score])
    if not len(scores):
        return [old, new]
    cut = np.partition(scores, place := max(len(scores) - 2 * count, 0))[place]
    lower = scores[scores < cut]
    floor = lower.max() if len(lower) else 0 if cut > 0 else cut - 1
    typical = (scores[scores > floor] - floor).mean()
    kept = [each.take(each.score > floor) for each in (old, new)]
    ordered = [each.take(np.argsort(-each.score, kind="stable")) for each in kept]
    return [Detections(each.image, each.label, each.xywh, (each.score - floor) / typical) for each in ordered]


def _pair(old: Detections, new: Detections) -> tuple[float, Floats, np.typing.NDArray[np.bool_]]:
    """How much changed, then each pair's IoU and whether its class changed."""
    from detcheck.ops.assignment import assign  # importing SciPy takes as long as scoring a small file

    iou, relabelled = np.zeros((len(old), len(new))), old.label[:, None] != new.label
    _fill_overlaps(iou, old.xywh, new.xywh)
    kept = iou * np.minimum(old.score[:, None], new.score) * np.where(relabelled, RELABELLED_WORTH, 1)
    pairs = assign(-kept)
    real = iou[pairs] > 0
    return float(old.score.sum() + new.score.sum() - 2 * kept[pairs].sum()), iou[pairs][real], relabelled[pairs][real]


@compiled
def _fill_overlaps(iou: Floats, old: Floats, new: Floats) -> None:
    for row in range(len(old)):
        for column in range(len(new)):
            same = True  # an empty box overlaps nothing, not even itself
            for side in range(4):
                same &= old[row, side] == new[column, side]
            value = 1.0 if same else box_overlap(old, row, new, column, 0.0, False)
            iou[row, column] = value if value >= SAME_OBJECT_IOU else 0.0
