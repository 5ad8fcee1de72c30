"""Which of a pass's detections are right and which are wrong, from the matcher's table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detcheck.data.columns import Detections, Flags, Floats, Indices
from detcheck.metrics.matching import Matches
from detcheck.metrics.operating.copies import find_copies
from detcheck.metrics.operating.curve import FLOAT32_STEP, Curve, Tally, extremes_of
from detcheck.metrics.operating.thresholds import Threshold, offsets


@dataclass(frozen=True)
class Outcomes:
    """Right means a match at the protocol's lowest IoU threshold."""

    matches: Matches
    others: Detections | None  # of classes that the data lacks; None if they were not kept
    deployed: Threshold | None = None

    @cached_property
    def curve(self) -> Curve:
        found, table, truth = self.matches.detections, self.matches.table, self.matches.truth
        empty = np.bincount(truth.image, minlength=len(truth.images)) == 0
        other_scores = np.empty(0) if self.others is None else self.others.score
        images, scores = self._false
        copied, originals = find_copies(found, (table.detection, table.class_start), len(empty))
        kinds = {
            "true": self.scores[table.detection[self._hit_rows]],
            "false": scores,
            "on_empty": scores[empty[images]],
            "other_class": other_scores,
            "copies": self.scores[copied],
            "originals": self.scores[originals],
        }
        extremes = extremes_of(np.concatenate([found.score, other_scores]))
        objects = int(self.matches.rules.wanted[0].sum())
        return Curve(
            {kind: np.sort(each) for kind, each in kinds.items()}, objects, len(empty), int(empty.sum()), extremes
        )

    @cached_property
    def scores(self) -> Floats:
        """The detections' scores, shifted so that one threshold serves for every class."""
        found, shifts = self.matches.detections, offsets(self.deployed, self.matches.truth.classes)
        return found.score + shifts[found.label] if shifts.any() else found.score

    def by_class(self, threshold: float) -> dict[str, Tally]:
        truth, found, kept = self.matches.truth, self.matches.detections, self.kept(threshold)
        hits = self.matches.table.detection[self._hit_rows]
        labels = (
            found.label[hits[kept[hits]]],
            found.label[self._is_false & kept],
            truth.label[self.matches.rules.wanted[0]],
        )
        counts = np.array([np.bincount(each, minlength=len(truth.classes)) for each in labels]).T.tolist()
        return {name: Tally(*row) for name, row in zip(truth.distinct_classes, counts, strict=True) if any(row)}

    def kept(self, threshold: float) -> Flags:
        return self.scores >= threshold - FLOAT32_STEP

    def fit_of_objects(self, threshold: float) -> Floats:
        """Return for each object the share of the IoU thresholds at which its box matches, or 0 if it is missed."""
        table, levels = self.matches.table, len(self.matches.rules.thresholds)
        rows = self._hit_rows[self.kept(threshold)[table.detection[self._hit_rows]]]
        fit = np.zeros(len(self.matches.truth.label))
        fit[table.partner[rows]] = (table.hit[0, rows, None] >> np.arange(levels) & 1).mean(axis=1)
        return fit

    def false_by_image(self, threshold: float) -> Indices:
        images, scores = self._false
        return np.bincount(images[scores >= threshold - FLOAT32_STEP], minlength=len(self.matches.truth.images))

    @cached_property
    def _hit_rows(self) -> Indices:
        return np.flatnonzero(self.matches.table.hit[0] & 1)

    @cached_property
    def _is_false(self) -> Flags:
        """Users also see the boxes that lie past the protocol's limit, so those count."""
        table, false = self.matches.table, np.empty(len(self.matches.detections), bool)
        false[table.detection] = (table.counted[0] & ~table.hit[0] & 1 > 0) | (table.rank >= self.matches.rules.limit)
        return false

    @cached_property
    def _false(self) -> tuple[Indices, Floats]:
        """The image and the score of each false positive."""
        images, scores = self.matches.detections.image[self._is_false], self.scores[self._is_false]
        if self.others is None or not len(self.others):
            return images, scores
        return np.concatenate([images, self.others.image]), np.concatenate([scores, self.others.score])
