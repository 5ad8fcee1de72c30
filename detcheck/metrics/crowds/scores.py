"""One run's detections of one class, scored by CityPersons' protocol."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detcheck.compiled import in_threads
from detcheck.data.columns import Detections, Floats, Indices, Truth, grouped
from detcheck.files import digest
from detcheck.metrics.bootstrap import Shift, intervals, paired
from detcheck.metrics.crowds.miss_rate import Ranking, total
from detcheck.metrics.crowds.subsets import (
    ANY,
    GROUPS,
    NEAR_IOU,
    SUBSETS,
    Subset,
    groups,
    headlines,
    neighbours,
    subsets,
)
from detcheck.metrics.curves import Weights, share, unweighted
from detcheck.metrics.matching import Matches, Rules, match, ranked
from detcheck.metrics.protocols import detection_limit
from detcheck.metrics.scores import named

HEIGHT_MARGIN = 1.25
FALSE_KINDS = ("background", "localisation", "crowd")  # by the objects overlapped: none, one, more
ERRORS = (*(f"false_{kind}" for kind in FALSE_KINDS), *(f"missed_{group}" for group in GROUPS))
NUMBERS = (*SUBSETS, *ERRORS, *(f"mean_{name}" for name in SUBSETS))
CURVE_POINTS = np.logspace(-3, 1, 65).round(4)  # the nine of MR^-2 are among them


@dataclass(frozen=True)
class Tally:
    """For each image: how many errors, and of what they are a share (its objects, or the image itself)."""

    errors: Indices
    out_of: Indices


class Scenes:
    """One class of a data set, ready to score runs on."""

    def __init__(self, truth: Truth, label: int, iou: float | None = None, limit: int | None = None) -> None:
        self.truth, self.label, self.name = truth.take(truth.label == label), label, truth.classes[label]
        self._iou, self._limit = iou or 0.5, limit or detection_limit(self.truth, 1000)
        self.groups = groups(self.truth)
        self.subsets = {name: each for name, each in subsets(self.truth, self.groups).items() if each.objects.any()}
        self.headlines = headlines(self.subsets)

    def digest(self, ranks: Indices) -> str:
        """Digest the class, and which objects each subset holds. `ranks` numbers the images."""
        boxes = np.column_stack([ranks[self.truth.image], self.truth.xywh])
        columns = [each.objects for each in self.subsets.values()] + list(self.groups.values())
        table = np.column_stack([boxes, *columns])
        return digest(repr((self.name, list(self.subsets))).encode(), table[np.lexsort(table.T)].tobytes())

    def score(self, found: Detections, only: Collection[str] = SUBSETS) -> "CrowdRun":
        own = Detections(found.image, found.label, found.xywh, found.score).take(found.label == self.label)
        order, class_start = ranked(own, len(self.truth.classes))
        # Matching needs the order of scores only within an image, and image by image it reads memory in order.
        by_image, _ = grouped(own.image[order], len(self.truth.images))
        own, rows, best_first = own.take(order[by_image]), np.arange(len(own)), np.empty_like(order)
        best_first[by_image] = rows
        names = [name for name in self.subsets if name in only]

        def rank(name: str) -> tuple[Ranking, Matches | None]:
            matches = match(self.truth, own, self._rules(self.subsets[name]), (rows, class_start))
            return Ranking.of(matches, best_first), matches if name == "every" else None

        done = dict(zip(names, in_threads(rank, names), strict=True))
        return CrowdRun(self, {name: each[0] for name, each in done.items()}, done.get("every", (None, None))[1])

    def _rules(self, subset: Subset) -> Rules:
        """Whatever lies outside the subset absorbs detections."""
        heights = subset.heights[0] / HEIGHT_MARGIN, subset.heights[1] * HEIGHT_MARGIN
        return Rules(
            np.array([self._iou]), subset.objects[None], np.array([ANY]), ~subset.objects, self._limit, heights
        )


@dataclass(frozen=True)
class CrowdRun:
    scenes: Scenes
    rankings: Mapping[str, Ranking]
    matches: Matches | None  # of every object, which the errors are counted on; its rows are by image

    @cached_property
    def scores(self) -> dict[str, float | None]:
        return named(NUMBERS, self.numbers(unweighted(self.scenes.truth)))

    @property
    def false_positives(self) -> Detections:
        assert self.matches is not None
        table = self.matches.table
        return self.matches.detections.take(table.detection[table.counted[0] > table.hit[0]])

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        if self.matches is None:
            return {}
        truth, false = self.scenes.truth, self.false_positives

        def by_image(image: Indices) -> Indices:
            return np.bincount(image, minlength=len(truth.images))

        kinds = neighbours(truth, false.image, false.xywh, NEAR_IOU).clip(max=2)
        one_each = np.ones(len(truth.images), np.int64)
        tallies = {
            f"false_{kind}": Tally(by_image(false.image[kinds == at]), one_each) for at, kind in enumerate(FALSE_KINDS)
        }
        for group, objects in self.scenes.groups.items():
            missed = objects & ~self.matches.found_objects
            tallies[f"missed_{group}"] = Tally(by_image(truth.image[missed]), by_image(truth.image[objects]))
        return tallies

    @property
    def counts(self) -> dict[str, tuple[int, int]]:
        """Errors, and the objects or images that they are out of."""
        return {name: (int(each.errors.sum()), int(each.out_of.sum())) for name, each in self.tallies.items()}

    @property
    def floor(self) -> float:
        """The lowest score that a miss rate sees: that of one false positive an image."""
        assert self.matches is not None
        false, images = np.sort(self.false_positives.score), len(self.scenes.truth.images)
        return float(false[-images] if len(false) >= images else self.matches.detections.score.min(initial=np.inf))

    def above(self, floor: float) -> "CrowdRun":
        assert self.matches is not None
        found = self.matches.detections
        return self.scenes.score(found.take(found.score >= floor), only=["every"])

    @property
    def objects(self) -> dict[str, int]:
        return {name: int(each.objects.sum()) for name, each in self.rankings.items()}

    @property
    def curves(self) -> dict[str, list[float]]:
        """Each subset's miss rate at the `CURVE_POINTS`."""
        weights = unweighted(self.scenes.truth)
        return {name: each.miss_rates(weights, CURVE_POINTS)[:, 0].tolist() for name, each in self.rankings.items()}

    def numbers(self, weights: Weights) -> Floats:
        """(numbers, weightings)."""
        values = {}
        for name, ranking in self.rankings.items():
            values[name], values[f"mean_{name}"] = ranking.averages(weights)
        for name, tally in self.tallies.items():
            values[name] = share(total(tally.errors, weights), total(tally.out_of, weights))
        return np.array([values.get(name, np.full(weights.shape[1], np.nan)) for name in NUMBERS])


def crowd_shifts(before: CrowdRun, after: CrowdRun, resamples: int) -> dict[str, Shift]:
    old, new = before.scores, after.scores
    bounds = intervals(
        lambda each: after.numbers(each) - before.numbers(each), len(after.scenes.truth.images), resamples
    )
    return paired(old, new, bounds)
