"""A variant's budgets against its parent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from detcheck.measure.speed import Trial
from detcheck.metrics.scores import Scores
from detcheck.suite import Settings
from detcheck.verdict.accuracy import COLLAPSE_SHARE, ROUNDING, collapsed_classes
from detcheck.verdict.change import Change, Statistic, paired_change

DEFAULT_DROP = 1.0  # AP points
DEFAULT_RISE = 3.0  # points of miss rate


@dataclass(frozen=True)
class ParentBudgets:
    max_drop: float | None
    min_share: float | None
    min_speedup: float | None
    max_size_share: float | None
    max_rise: float | None

    @classmethod
    def strictest(cls, suites: Sequence[Settings]) -> "ParentBudgets":
        variants = [each for each in suites if each.parent is not None]
        drops = [
            DEFAULT_DROP if each.max_map_drop_from_parent is None else each.max_map_drop_from_parent
            for each in variants
            if each.max_map_drop_from_parent is not None or each.min_map_share_of_parent is None
        ]
        rises = [each.max_miss_rate_rise_from_parent for each in variants if each.gates_crowds]
        return cls(
            min(drops, default=None),
            max(filter(None, (each.min_map_share_of_parent for each in variants)), default=None),
            max(filter(None, (each.min_speedup_over_parent for each in variants)), default=None),
            min(filter(None, (each.max_size_share_of_parent for each in variants)), default=None),
            min((DEFAULT_RISE if each is None else each for each in rises), default=None),
        )

    def allowed_drop(self, parent_map: float) -> float:
        """In points."""
        by_share = None if self.min_share is None else 100 * parent_map * (1 - self.min_share)
        return min(each for each in (self.max_drop, by_share) if each is not None)

    def keeps_accuracy(self, parent_map: float, own_map: float) -> bool:
        return 100 * (parent_map - own_map) <= self.allowed_drop(parent_map) + ROUNDING

    def collapsed(self, parent: Scores, own: Scores, objects: Mapping[str, int]) -> list[str]:
        """The classes that lost half their AP, and then more than the budget."""
        return [
            name
            for name in collapsed_classes(parent, own, objects)
            if not self.keeps_accuracy(
                (1 - COLLAPSE_SHARE) * (parent.ap_by_class[name] or 0), own.ap_by_class[name] or 0
            )
        ]


def shortfall(speedup: float, tolerance: float, trials: Sequence[Trial], statistic: Statistic) -> Change:
    """Scaled so that a change of exactly `tolerance` is exactly that speed-up, as the sequential test expects."""
    change, factor = paired_change(trials, statistic), speedup * (1 + tolerance)
    estimate, low, high = ((1 + each) * factor - 1 for each in (change.estimate, change.low, change.high))
    return replace(change, estimate=estimate, low=low, high=high)
