"""The scores of a pass's true and false positives, from which the counts at any threshold can be read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from detcheck.data.columns import Floats

KINDS = ("true", "false", "on_empty", "other_class", "copies", "originals")  # the last four overlap the first two
FLOAT32_STEP = 1e-7  # 0.7 in float32 is a little less than 0.7, and should still reach it
MOST_BELOW_BEST = 0.02
KNOTS = 60


@dataclass(frozen=True)
class Tally:
    true: int
    false: int
    objects: int

    @property
    def precision(self) -> float | None:
        return self.true / (self.true + self.false) if self.true + self.false else None

    @property
    def recall(self) -> float | None:
        return self.true / self.objects if self.objects else None

    @property
    def f1(self) -> float:
        return 2 * self.true / max(self.true + self.false + self.objects, 1)


@dataclass(frozen=True)
class Curve:
    scores: Mapping[str, Floats]  # ascending, by kind. A copy stands under the score of the box that it copies
    objects: int
    images: int
    empty_images: int
    extremes: tuple[float, float]  # the lowest and the highest score

    def count(self, kind: str, threshold: float) -> int:
        return int(len(self.scores[kind]) - np.searchsorted(self.scores[kind], threshold - FLOAT32_STEP))

    def at(self, threshold: float) -> Tally:
        return Tally(self.count("true", threshold), self.count("false", threshold), self.objects)

    def figures(self, threshold: float) -> dict[str, float | None]:
        tally, empty = self.at(threshold), self.empty_images
        return {
            "threshold": threshold,
            "precision": tally.precision,
            "recall": tally.recall,
            "f1": tally.f1,
            "false_per_image": tally.false / self.images,
            "false_per_empty_image": self.count("on_empty", threshold) / empty if empty else None,
        }

    def best_threshold(self) -> float:
        """Return the threshold of the best F1: a little below the last score kept, so that rounding loses nothing."""
        true, false = self.scores["true"], self.scores["false"]
        if not len(true):
            return 0.5
        found, wrong = (len(each) - np.searchsorted(each, true) for each in (true, false))
        last = true[np.argmax(found / (found + wrong + self.objects))]
        below = [each[at - 1] for each in (true, false) if (at := np.searchsorted(each, last))]
        return float(last - min((last - max(below, default=-np.inf)) / 2, MOST_BELOW_BEST))

    def threshold_keeping(self, boxes: int) -> float | None:
        """Return the threshold that lets this many boxes through, if there are as many."""
        scores = np.concatenate([self.scores["true"], self.scores["false"]])
        return float(np.partition(scores, -boxes)[-boxes]) if 0 < boxes <= len(scores) else None

    def outline(self) -> dict[str, str]:
        """Return a few of each kind's scores as "RANK:SCORE" words, closest together among the best."""
        outline = {}
        for kind, scores in self.scores.items():
            ranks = np.unique(np.linspace(0, 1, KNOTS) ** (1 if kind == "true" else 4) * (len(scores) - 1) // 1)
            outline[kind] = " ".join(f"{rank + 1}:{scores[-1 - rank]:.7g}" for rank in ranks.astype(int) if len(scores))
        return outline

    def with_outline(self, outline: Mapping[str, str]) -> "Curve":
        """Return this curve with scores that are interpolated from an outline."""
        return replace(self, scores={kind: _interpolated(outline.get(kind, "")) for kind in KINDS})


def extremes_of(scores: Floats) -> tuple[float, float]:
    """Return the lowest and the highest score, or zeros if there are none."""
    return (float(scores.min()), float(scores.max())) if len(scores) else (0.0, 0.0)


def knots(words: str) -> Floats:
    """Parse one kind's outline into rows of a rank and a score."""
    return np.array([word.split(":") for word in words.split()], float).reshape(-1, 2)


def _interpolated(words: str) -> Floats:
    ranks, scores = knots(words).T
    return np.sort(np.interp(np.arange(1, ranks.max() + 1), ranks, scores)) if len(ranks) else scores
