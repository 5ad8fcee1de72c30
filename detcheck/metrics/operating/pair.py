"""Two sides, each at the threshold at which it is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from detcheck.data.columns import Flags, Floats, Indices
from detcheck.metrics.operating.curve import Curve, Tally
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.thresholds import general


class Point(NamedTuple):
    curve: Curve
    threshold: float
    by_class: Mapping[str, Tally] = {}  # only at a deployed threshold

    @property
    def tally(self) -> Tally:
        return self.curve.at(self.threshold)

    def count(self, kind: str, slack: float = 0) -> int:
        return self.curve.count(kind, self.threshold - slack)


class SliceChange(NamedTuple):
    """F1 on some of the images, averaged over the protocol's IoU thresholds."""

    before: float
    now: float
    objects: int
    net_errors: float  # the objects lost and false positives gained, less the reverse
    spread: float  # the standard deviation of that, if each difference were as likely to go either way


@dataclass(frozen=True)
class OperatingPair:
    before: Point
    now: Point
    deployed: bool  # or both are at the threshold of the reference's best F1
    slices: Mapping[str, SliceChange] = field(default_factory=dict)
    lost: Indices | None = None  # the objects that only the reference finds
    gained: Indices | None = None

    @classmethod
    def of_curves(cls, curves: tuple[Curve, Curve], deployed: tuple[float | None, float | None]) -> "OperatingPair":
        """Pair two curves. A side without a deployed threshold takes the other's."""
        given = [each for each in deployed if each is not None] or [curves[0].best_threshold()]
        return cls(Point(curves[0], given[0]), Point(curves[1], given[-1]), deployed != (None, None))

    @classmethod
    def of(cls, before: Outcomes, now: Outcomes, slices: Mapping[str, Flags]) -> "OperatingPair":
        """Pair two passes over the same images. `slices` flag images."""
        if before.deployed is None and now.deployed is not None:
            before = replace(before, deployed=now.deployed)
        elif now.deployed is None and before.deployed is not None:
            now = replace(now, deployed=before.deployed)
        if before.others is None and now.others is not None and len(now.others):
            now = replace(now, others=None)
        old, new = (None if side.deployed is None else general(side.deployed) for side in (before, now))
        pair = cls.of_curves((before.curve, now.curve), (old, new))
        sides = (before, pair.before), (now, pair.now)
        if pair.deployed:
            first, second = (point._replace(by_class=side.by_class(point.threshold)) for side, point in sides)
            pair = replace(pair, before=first, now=second)
        fits = np.array([side.fit_of_objects(point.threshold) for side, point in sides])
        changes = {}
        if slices:
            false = np.array([side.false_by_image(point.threshold) for side, point in sides])
            wanted, image = now.matches.rules.wanted[0], now.matches.truth.image
            changes = {name: _change(fits[:, wanted & own[image]], false[:, own]) for name, own in slices.items()}
        was_found, is_found = fits > 0
        lost, gained = np.flatnonzero(was_found & ~is_found), np.flatnonzero(is_found & ~was_found)
        return replace(pair, slices=changes, lost=lost, gained=gained)


def _change(fits: Floats, false: Indices) -> SliceChange:
    """`fits` has a column for each object, and `false` one for each image; their rows are before and now."""
    objects, boxes = fits.shape[1], (fits > 0).sum(axis=1) + false.sum(axis=1)
    # Where there is nothing to find, finding nothing is perfect.
    before, now = np.where(boxes + objects > 0, 2 * fits.sum(axis=1) / np.maximum(boxes + objects, 1), 1).tolist()
    worse_fit, more_false = fits[0] - fits[1], false[1] - false[0]
    spread = np.sqrt((worse_fit**2).sum() + np.abs(more_false).sum())
    return SliceChange(before, now, objects, float(worse_fit.sum() + more_false.sum()), float(spread))
