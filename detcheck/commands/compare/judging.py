"""The gate's checks between two stored measurements, each by the stricter of their budgets."""

from collections.abc import Iterator, Mapping

from detcheck.limits import DEFAULT_MAP_DROP, DEFAULT_MISS_RATE_RISE, DEFAULT_SLOWDOWN
from detcheck.metrics.crowds.subsets import headlines
from detcheck.metrics.scores import Scores
from detcheck.report.results import AccuracyResult, SpeedResult
from detcheck.store.format import AccuracyBaseline, Baseline, CrowdScores
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import collapsed_classes, judge_map
from detcheck.verdict.budgets import memory_past_budget
from detcheck.verdict.change import stored_change
from detcheck.verdict.crowds import CrowdBudgets, judge_crowds
from detcheck.verdict.limits import CROWD_PREFIX
from detcheck.verdict.sequential import judge_change

Checks = dict[str, Verdict]  # by what was judged


def judge_times(first: SpeedResult, second: SpeedResult) -> Checks:
    old, new = first.measured, second.measured
    if old is None or new is None:
        return {}
    if old.protocol != new.protocol:
        return {"time": Verdict.NOT_COMPARABLE}
    if first.machine != second.machine:
        return {}
    budgets, corrected = _stricter(old, new), old.control == new.control
    mean = stored_change(old.trials, new.trials, "mean", corrected=corrected)
    checks = {"time": judge_change(mean, budgets.get("max_slowdown", DEFAULT_SLOWDOWN))}
    if most := budgets.get("max_p95_slowdown"):
        tail = judge_change(stored_change(old.trials, new.trials, "p95", corrected=corrected), most)
        checks |= {} if tail.passes else {"p95": tail}
    if (most := budgets.get("max_memory_growth")) and memory_past_budget(old.figures, new.figures, most):
        checks["memory"] = Verdict.REGRESSED
    return checks


def judge_scores(first: AccuracyResult, second: AccuracyResult) -> Checks:
    old, new = first.measured, second.measured
    if old is None or new is None or old.protocol != new.protocol:
        return {"mAP": Verdict.NOT_COMPARABLE}
    budgets = _stricter(old, new)
    drop, objects = budgets.get("max_map_drop", DEFAULT_MAP_DROP), new.objects_by_class or old.objects_by_class or {}
    checks = dict(_precision("", old.as_scores(), new.as_scores(), objects, drop))
    if old.masks and not new.masks:
        checks["masks"] = Verdict.REGRESSED
    elif old.masks and new.masks and old.masks.outlines != new.masks.outlines:
        checks["masks"] = Verdict.NOT_COMPARABLE
    elif old.masks and new.masks:
        checks |= _precision("mask ", old.masks.as_scores(), new.masks.as_scores(), objects, drop)
    return checks | (_crowds(old.crowds, new, budgets) if old.crowds else {})


def _precision(
    kind: str, old: Scores, new: Scores, objects: Mapping[str, int], drop: float
) -> Iterator[tuple[str, Verdict]]:
    yield f"{kind}mAP", judge_map(old.mAP, new.mAP, drop)
    for name in collapsed_classes(old, new, objects):
        yield f"{kind}AP of {name}", Verdict.REGRESSED


def _crowds(old: CrowdScores, now: AccuracyBaseline, budgets: Mapping[str, float]) -> Checks:
    """Only the numbers with a firm budget: the others need intervals, and so the data."""
    if not now.crowds or old.subsets != now.crowds.subsets:
        return {"miss rates": Verdict.NOT_COMPARABLE}
    named = {key.removeprefix(CROWD_PREFIX): value for key, value in budgets.items() if key.startswith(CROWD_PREFIX)}
    allowed = CrowdBudgets(budgets.get("max_miss_rate_rise", DEFAULT_MISS_RATE_RISE), named)
    shifts = old.shifts_to(now.crowds)
    firm = allowed.firm(leading := headlines(shifts))
    if not leading or firm.keys() - shifts.keys():
        return {"miss rates": Verdict.NOT_COMPARABLE}
    shifts = {name: each for name, each in shifts.items() if name.removeprefix("mean_") in firm}
    judged = judge_crowds(shifts, leading, [allowed])
    return dict.fromkeys(judged.budgets, judged.verdict)


def _stricter(old: Baseline, new: Baseline) -> dict[str, float]:
    return old.budgets | {key: min(value, old.budgets.get(key, value)) for key, value in new.budgets.items()}
