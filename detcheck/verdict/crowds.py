"""The checks of miss rates and errors, all of which are better when lower."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.crowds.subsets import SUBSETS, headlines
from detcheck.store.baselines import CrowdScores
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict.budgets import Budgets, CrowdBudgets
from detcheck.verdict.checks import ORDER, judge_points, same_digests
from detcheck.verdict.reference import Reference

MAX_MISS_RATE = 0.99  # a gate on more could never fail
LEAST_SWEPT_SHARE = 0.5  # of the model's mAP; candidates that score less are not those that it chose from


def usable(now: CrowdScores, budgets: Budgets, own_map: float = 0.0) -> Iterator[Check]:
    """Check that a gate on these numbers could fail."""
    for name in _headlines(now)[:1]:
        if (now.scores[name] or 0) > MAX_MISS_RATE:
            yield Check(Rule.MISSES_EVERYTHING, name, Verdict.ERROR, now=now.scores[name])
    if isinstance(swept := now.best_swept_map, float) and swept < LEAST_SWEPT_SHARE * own_map:
        yield Check(Rule.STRAY_CANDIDATES, "candidates", Verdict.ERROR, own_map, swept)
    for name in _named(budgets):
        if now.scores.get(name) is None:
            yield Check(Rule.UNMEASURED, name, Verdict.ERROR, subjects=("max_crowd_rise",))


def compared(before: CrowdScores, now: CrowdScores, reference: Reference[Any]) -> Iterator[Check]:
    leading, budgets = _headlines(now), reference.budgets
    if not same_digests((before.subsets, before.subsets_by_name), (now.subsets, now.subsets_by_name)):
        yield Check(Rule.OTHER_SUBSETS, "miss rates", Verdict.NOT_COMPARABLE)
        return
    if any(before.scores.get(name) is None for name in leading):
        yield Check(Rule.MISS_RATES_UNGATED, "miss rates", Verdict.NOT_COMPARABLE)
        return
    shifts = before.shifts_to(now) | dict(reference.crowd_intervals)
    if reference.parent:
        if (rise := budgets.max_miss_rate_rise_from_parent) is not None:
            yield from _rises(shifts, dict.fromkeys(leading, rise), leading)
        return
    for name in _named(budgets):
        if now.scores.get(name) is not None and shifts.get(name, Shift()).delta is None:
            yield Check(Rule.MEASURED_UNALIKE, name, Verdict.NOT_COMPARABLE)
    found = [
        check
        for suite in budgets.crowds
        for check in _rises(
            shifts, dict.fromkeys(SUBSETS, suite.general) | dict(suite.named), firm_budgets(suite, leading)
        )
    ]
    strictest_last = sorted(found, key=lambda check: (ORDER.index(check.verdict), -(check.budget or 0)))
    by_name = {check.name: check for check in strictest_last}
    yield from (by_name[name] for name in dict.fromkeys(check.name for check in found))


def firm_budgets(budgets: CrowdBudgets, leading: Collection[str]) -> dict[str, float]:
    """Return the budgets that decide alone. The other subsets swing on a few objects, and need a clear interval too."""
    return dict.fromkeys(leading, budgets.general) | dict(budgets.named)


def _rises(shifts: Mapping[str, Shift], budgets: Mapping[str, float], decisive: Collection[str]) -> Iterator[Check]:
    for name, budget in budgets.items():
        # One miss rate of 0 makes the geometric mean blind to the other eight.
        blind = name in SUBSETS and shifts.get(name, Shift()).before == 0
        for number in [name, f"mean_{name}"] if blind else [name]:
            shift = shifts.get(number, Shift())
            if shift.delta is not None and (name in decisive or shift.low is None or shift.is_clear):
                loss, low, high = (
                    None if each is None else 100 * each for each in (shift.delta, shift.low, shift.high)
                )
                verdict = judge_points(100 * shift.delta, budget)
                yield Check(Rule.MISS_RATE, number, verdict, shift.before, shift.after, loss, low, high, budget)


def _headlines(record: CrowdScores) -> list[str]:
    return headlines([name for name, value in record.scores.items() if value is not None])


def _named(budgets: Budgets) -> list[str]:
    return sorted({name for suite in budgets.crowds for name in suite.named})
