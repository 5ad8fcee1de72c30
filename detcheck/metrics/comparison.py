"""Two runs on the same data, compared."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from detcheck.limits import DEFAULT_RESAMPLES
from detcheck.metrics.bootstrap import Shift, shifts
from detcheck.metrics.changed_images import ImageChange, changed_images
from detcheck.metrics.error_kinds import Cost, error_costs
from detcheck.metrics.scores import Evaluation

MOST_IMAGES = 10


@dataclass(frozen=True)
class ErrorShift:
    before: Cost
    after: Cost

    @property
    def growth(self) -> float:
        return self.after.ap_lost - self.before.ap_lost


@dataclass(frozen=True)
class Comparison:
    summary: dict[str, Shift]
    ap_by_class: dict[str, Shift]
    error_iou: float
    errors: dict[str, ErrorShift]
    changed_images: list[ImageChange]


def compare(before: Evaluation, after: Evaluation, resamples: int = DEFAULT_RESAMPLES) -> Comparison:
    # Side by side, since the compiled loops leave Python free for the pairing.
    with ThreadPoolExecutor() as pool:
        intervals, costs = pool.submit(shifts, before, after, resamples), pool.map(error_costs, (before, after))
        images = changed_images(before.matches, after.matches, MOST_IMAGES)
    old, new = costs
    errors = {kind: ErrorShift(old[kind], new[kind]) for kind in old}
    return Comparison(*intervals.result(), float(before.matches.rules.thresholds[0]), errors, images)
