"""The miss rate over false positives an image (FPPI), from the matcher's table, for many weightings at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detcheck.compiled import compiled
from detcheck.data.columns import Flags, Floats, Indices
from detcheck.metrics.curves import Counts, Weights, add_weights, share
from detcheck.metrics.matching import Matches

NINE_POINTS = np.logspace(-2, 0, 9).round(4)


@dataclass(frozen=True)
class Ranking:
    """One subset's true and false positives, best first."""

    image: NDArray[np.int32]
    hit: Flags
    objects: Indices  # in each image

    @classmethod
    def of(cls, matches: Matches, best_first: Indices) -> "Ranking":
        table, truth = matches.table, matches.truth
        counted = best_first[table.counted[0].take(best_first) > 0]
        objects = np.bincount(truth.image[matches.rules.wanted[0]], minlength=len(truth.images))
        return cls(table.image[counted], table.hit[0, counted] > 0, objects)

    def miss_rates(self, weights: Weights, points: Floats = NINE_POINTS) -> Floats:
        """(points, weightings), each at the last FPPI that is not above the point. NaN without objects."""
        images, weightings = weights.shape
        allowed = np.searchsorted(np.arange(int(points[-1] * images) + 2) / images, points, side="right") - 1
        found = np.zeros((len(points), weightings), np.int32)
        _find(found, self.image, self.hit, weights, allowed, np.zeros((3, weightings), np.int32))
        return 1 - share(found, total(self.objects, weights))

    def averages(self, weights: Weights) -> tuple[Floats, Floats]:
        """MR^-2, and the plain mean of the same points. One miss rate of 0 blinds the first to the other eight."""
        rates = self.miss_rates(weights)
        return rates.prod(axis=0) ** (1 / len(NINE_POINTS)), rates.mean(axis=0)


def total(by_image: Indices, weights: Weights) -> Indices:
    # For integers, `@` would walk down the columns, and miss the cache at every step.
    totals: Indices = np.einsum("i,ij->j", by_image, weights)
    return totals


@compiled
def _find(
    found: Counts, image: NDArray[np.int32], hit: Flags, weights: Weights, allowed: Indices, state: Counts
) -> None:
    """The true positives that come before each allowance of false ones is passed."""
    true, false, passed = 0, 1, 2
    waiting = weights.shape[1] * len(allowed)
    for row in range(len(hit)):
        add_weights(state, true if hit[row] else false, weights, image[row], 1)
        for each in range(0 if hit[row] else weights.shape[1]):
            while state[passed, each] < len(allowed) and state[false, each] > allowed[state[passed, each]]:
                found[state[passed, each], each] = state[true, each]
                state[passed, each] += 1
                waiting -= 1
        if not waiting:
            return
    for each in range(weights.shape[1]):
        for point in range(state[passed, each], len(allowed)):
            found[point, each] = state[true, each]
