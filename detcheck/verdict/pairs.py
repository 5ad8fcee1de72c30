"""The checks between two stored results of a case, for `detcheck compare`."""

from collections.abc import Sequence
from dataclasses import dataclass

from detcheck.files import digest
from detcheck.limits import DEFAULT_SLOWDOWN
from detcheck.store.baselines import encode
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.store.results import AccuracyResult, AnyResult, ErrorResult, SpeedResult
from detcheck.verdict import cases
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import FAILED, ORDER, is_green, worst
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference

NEED_DETECTIONS = (Rule.AT_THRESHOLD, Rule.SLICE, Rule.FALSE_ALARMS, Rule.COPIES)  # to be judged exactly


@dataclass(frozen=True)
class Pair:
    """A's and B's results of one case. It has no checks where the two are only shown."""

    first: AnyResult | None
    second: AnyResult | None
    checks: list[Check]

    @property
    def either(self) -> AnyResult:
        result = self.second or self.first
        assert result is not None
        return result


def judge_pair(first: AnyResult | None, second: AnyResult | None) -> Pair:
    measured = None if isinstance(first, ErrorResult) else first
    if second is None:
        return Pair(first, second, [cases.DROPPED] if measured else [])
    if isinstance(second, ErrorResult):
        checks = [FAILED] if measured and second.verdict == Verdict.OUT_OF_MEMORY else []
    else:
        checks = _compared(measured, second) if measured else [cases.new_case(revision_has_suite=True)]
    # A run on new hardware has no baselines yet, which is what this command is for.
    failed = not is_green(second.verdict) and second.verdict != Verdict.NO_BASELINE
    if failed and all(ORDER.index(check.verdict) < ORDER.index(second.verdict) for check in checks):
        checks.append(Check(Rule.OWN_RUN, f"its own {second.kind} test", second.verdict))
    return Pair(first, second, checks)


def overall(pairs: Sequence[Pair]) -> Verdict | None:
    """Return the verdict on B, or None if no case of the two can be compared."""
    common = [pair for pair in pairs if pair.first and pair.second and not isinstance(pair.first, ErrorResult)]
    if all(pair.checks and worst(pair.checks) == Verdict.NOT_COMPARABLE for pair in common):
        return None
    checks = [check for pair in pairs for check in pair.checks]
    return worst(checks) if checks else Verdict.PASS


def _compared(first: SpeedResult | AccuracyResult, second: SpeedResult | AccuracyResult) -> list[Check]:
    old, new = first.measured, second.measured
    other_machine = first.hardware.accuracy_key != second.hardware.accuracy_key
    if old is None or new is None:
        if isinstance(first, SpeedResult) and isinstance(second, SpeedResult):
            return [] if other_machine else _without_control(first, second)
        return [Check(Rule.PROTOCOL, "mAP", Verdict.NOT_COMPARABLE)]
    # Where B's run was compared with this very baseline, it had the data and the detections, which are not here.
    met = second.replaces == digest(encode(old))
    intervals = second.crowds.shifts if met and isinstance(second, AccuracyResult) and second.crowds else {}
    budgets = Budgets.from_stored(old.budgets).stricter(Budgets.from_stored(new.budgets)).or_defaults()
    checks = judge(Reference("stored", old, budgets, crowd_intervals=intervals), new)
    incomparable = any(check.verdict == Verdict.NOT_COMPARABLE for check in checks)
    rescored = [check for check in second.checks if check.parent is None and check.rule != Rule.SAVED]
    if met and rescored and (incomparable or old.protocol != new.protocol):
        return rescored
    if met and (paired := [check for check in rescored if check.rule in NEED_DETECTIONS]):
        checks = [*(check for check in checks if check.rule not in NEED_DETECTIONS), *paired]
    return [] if other_machine and isinstance(second, SpeedResult) and not incomparable else checks


def _without_control(first: SpeedResult, second: SpeedResult) -> list[Check]:
    """Raw times cannot tell a slower machine from slower code, so they can only raise a doubt."""
    old, new = first.figures.mean_ms, second.figures.mean_ms
    if new <= old * (1 + DEFAULT_SLOWDOWN):
        return []
    return [Check(Rule.NO_CONTROL, "time", Verdict.INCONCLUSIVE, old, new, new / old - 1)]
