"""The verdict on miss rates and errors, all of which are better when lower."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.crowds.subsets import SUBSETS
from detcheck.verdict import Verdict, worst
from detcheck.verdict.accuracy import judge_map

MAX_BASELINE_MISS_RATE = 0.99  # a gate on more could never fail


class CrowdBudgets(NamedTuple):
    general: float  # for every subset
    named: Mapping[str, float]

    def firm(self, headlines: Collection[str]) -> dict[str, float]:
        """The other subsets are small and many, and swing on a few objects. Theirs also needs a clear interval."""
        return dict.fromkeys(headlines, self.general) | dict(self.named)


class CrowdJudgement(NamedTuple):
    verdict: Verdict
    budgets: dict[str, float]  # of the numbers that decided it


def judge_crowds(
    shifts: Mapping[str, Shift], headlines: Collection[str], suites: Sequence[CrowdBudgets]
) -> CrowdJudgement:
    checks = [each for budgets in suites for each in _checks(shifts, budgets.firm(headlines), budgets.general)]
    verdict = worst(each for _, _, each in checks)
    return CrowdJudgement(verdict, {name: budget for name, budget, each in checks if each == verdict != Verdict.PASS})


def _checks(
    shifts: Mapping[str, Shift], firm: Mapping[str, float], general: float
) -> Iterator[tuple[str, float, Verdict]]:
    for name, budget in (dict.fromkeys(SUBSETS, general) | dict(firm)).items():
        blind = name in SUBSETS and shifts.get(name, Shift()).before == 0
        for number in [name, *[f"mean_{name}"] * blind]:
            shift = shifts.get(number, Shift())
            if (
                shift.before is not None
                and shift.after is not None
                and (name in firm or shift.low is None or shift.is_clear)
            ):
                yield number, budget, judge_map(-shift.before, -shift.after, budget)
