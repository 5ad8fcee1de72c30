"""The images that changed most, with the truth, the old boxes and the new."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from detcheck.data.images import ImageFile
from detcheck.metrics.changed_images import ImageChange
from detcheck.metrics.matching import Matches
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.report.pictures import EACH_KIND, MISSED, NEW, OLD, TRUTH, Layer, draw
from detcheck.store.results import Picture


def change_pictures(
    before: Matches, after: Matches, changes: Sequence[ImageChange], files: Sequence[ImageFile]
) -> Iterator[Picture]:
    """Each side's most confident boxes, as many as there are objects, and any other that found one."""
    truth = after.truth
    positions = {each.name: position for position, each in enumerate(truth.images)}
    for change in changes[:EACH_KIND]:
        image, panels = positions[change.image], {}
        here = (truth.image == image) & after.rules.wanted[0]
        for name, side, colour in (("Before (yellow)", before, OLD), ("Now (blue)", after, NEW)):
            rows = np.flatnonzero(side.table.image == image)
            rows = rows[np.argsort(-side.detections.score[side.table.detection[rows]], kind="stable")]
            shown = (np.arange(len(rows)) < max(change.objects, 1)) | (side.table.hit[0, rows] & 1 > 0)
            best = side.detections.xywh[side.table.detection[rows[shown]]]
            hit, missed = truth.xywh[here & side.found_objects], truth.xywh[here & ~side.found_objects]
            panels[f"{name}; truth green, or red if missed"] = [
                Layer(hit, TRUTH, 3),
                Layer(missed, MISSED, 3),
                Layer(best, colour),
            ]
        yield Picture("changed", change.image, draw(files[image], panels))


def flip_pictures(
    before: Outcomes, now: Outcomes, pair: OperatingPair, files: Sequence[ImageFile]
) -> Iterator[Picture]:
    """Draw the objects that only one side finds, with each side's boxes at its threshold."""
    truth = now.matches.truth
    sides = {"Before (yellow)": (before, pair.before, OLD), "Now (blue)": (now, pair.now, NEW)}
    for kind, rows, colour, word in (("lost", pair.lost, MISSED, "red"), ("gained", pair.gained, TRUTH, "green")):
        if rows is None:
            continue
        for image, _ in Counter(truth.image[rows].tolist()).most_common(EACH_KIND):
            objects = truth.xywh[rows[truth.image[rows] == image]]
            panels = {}
            for name, (side, point, own) in sides.items():
                found = side.matches.detections
                shown = found.xywh[(found.image == image) & side.kept(point.threshold)]
                panels[f"{name}; {kind} objects {word}"] = [Layer(objects, colour, 4), Layer(shown, own)]
            yield Picture(kind, truth.images[image].name, draw(files[image], panels))
