"""The verdict on miss rates and errors, all of which are better when lower."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.crowds.subsets import SUBSETS
from detcheck.verdict import Verdict, worst
from detcheck.verdict.accuracy import judge_map

MAX_BASELINE_MISS_RATE = 0.99  # a gate on more could never fail


class CrowdJudgement(NamedTuple):
    verdict: Verdict
    budgets: dict[str, float]  # of the numbers that decided it


def judge_crowds(
    shifts: Mapping[str, Shift], headlines: Collection[str], general: float, named: Mapping[str, float]
) -> CrowdJudgement:
    """The headlines and the `named` numbers are held to their budgets. The many other subsets are small, and
    swing on a few objects, so theirs also needs an interval that excludes zero."""
    budgets, verdicts = dict.fromkeys(SUBSETS, general) | dict(named), {}
    for name, budget in budgets.items():
        shift = shifts.get(name, Shift())
        firm = name in headlines or name in named or shift.low is None or shift.is_clear
        if shift.before is not None and shift.after is not None and firm:
            verdicts[name] = judge_map(-shift.before, -shift.after, budget)
    verdict = worst(verdicts.values())
    return CrowdJudgement(
        verdict, {name: budgets[name] for name, each in verdicts.items() if each == verdict != Verdict.PASS}
    )
