"""Paired bootstrap intervals over images: how far a change would hold on other data of the same kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from detcheck.compiled import in_threads
from detcheck.data.columns import Floats
from detcheck.metrics.curves import Weights
from detcheck.metrics.scores import Evaluation

AT_ONCE = 128  # resamples in one pass over the detections
TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Shift:
    """Fractions from 0 to 1, with the 95% interval of `delta`. All are None where there are no objects."""

    before: float | None = None
    after: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def is_clear(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def shifts(before: Evaluation, after: Evaluation, resamples: int) -> tuple[dict[str, Shift], dict[str, Shift]]:
    """For the protocol's numbers, and for each class's AP."""

    def differences(weights: Weights) -> Floats:
        old, new = (each.protocol.numbers(each.matches, weights) for each in (before, after))
        return np.vstack(
            [*(new.summary[key] - old.summary[key] for key in old.summary), new.ap_by_class - old.ap_by_class]
        )

    bounds = intervals(differences, len(before.matches.truth.images), resamples)
    keys = len(before.scores.summary)
    return (
        paired(before.scores.summary, after.scores.summary, bounds[:keys]),
        paired(before.scores.ap_by_class, after.scores.ap_by_class, bounds[keys:]),
    )


def intervals(differences: Callable[[Weights], Floats], images: int, resamples: int) -> Floats:
    """(numbers, 2), from a function that gives (numbers, weightings)."""

    def draw(start: int) -> Floats:
        return differences(resampled(images, start, min(AT_ONCE, resamples - start)))

    drawn = np.hstack(in_threads(draw, range(0, resamples, AT_ONCE)))
    # A resample without a class shows no change in it. Leaving those out would make one image look like proof.
    return np.quantile(np.nan_to_num(drawn), TAILS, axis=1).T


def resampled(images: int, seed: int, count: int) -> Weights:
    rng = np.random.default_rng(seed)
    draws = [np.bincount(rng.integers(images, size=images), minlength=images).astype(np.uint8) for _ in range(count)]
    return np.ascontiguousarray(np.transpose(draws))


def paired(before: Mapping[str, float | None], after: Mapping[str, float | None], bounds: Floats) -> dict[str, Shift]:
    rows = zip(before.items(), after.values(), bounds.tolist(), strict=True)
    return {
        name: Shift() if old is None or new is None else Shift(old, new, new - old, low, high)
        for (name, old), new, (low, high) in rows
    }


def plain_shifts(before: Mapping[str, float | None], after: Mapping[str, float | None]) -> dict[str, Shift]:
    """Without intervals, of the numbers that both have."""
    pairs = ((name, old, after.get(name)) for name, old in before.items())
    return {name: Shift(old, new, new - old) for name, old, new in pairs if old is not None and new is not None}
