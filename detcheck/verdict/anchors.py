"""Anchors, which keep accepted changes from adding up unseen."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from detcheck.metrics.crowds.subsets import headlines
from detcheck.store.baselines import AccuracyBaseline, Anchor, B, Baseline, SpeedBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict.change import stored_change
from detcheck.verdict.checks import ROUNDING

TIME = "mean_ms"
STEPS = (Rule.TIME, Rule.MAP, Rule.MISS_RATE)


class Tracked(NamedTuple):
    value: float
    check: str  # the name of the check that measures its steps
    budget: str
    worse: int  # +1 if higher is worse, -1 if lower is


def carried(old: B | None, new: B, checks: Sequence[Check] = (), cautious: bool = False) -> B:
    """Return `new` with the anchors of the baseline that it follows, moved on by the losses in `checks`.

    The errors of successive steps in time cancel. `cautious` counts only the part of this step that is certain.
    """
    before, anchors = _tracked(old) if old else {}, {}
    measured = {check.name: check for check in checks if check.rule in STEPS and check.parent is None}
    for name, now in _tracked(new).items():
        if old is None or (then := before.get(name)) is None:
            anchors[name] = Anchor(now.value)
            continue
        if (check := measured.get(now.check)) is None:
            step = 0 if cautious else _uncompared_step(old, new, then, now)
        else:
            step = (check.low if cautious and name == TIME else check.loss) or 0
        value, drift = msgspec.structs.astuple(old.anchors.get(name, Anchor(then.value)))
        anchors[name] = Anchor(value, round((1 + drift) * (1 + step) - 1 if name == TIME else drift + step, 10))
    return msgspec.structs.replace(new, anchors=anchors)


def reset(baseline: B) -> B:
    return carried(None, baseline)


def past_totals(baseline: Baseline) -> list[Check]:
    """Return a failed check for each number that has drifted past its total budget."""
    checks = []
    for name, tracked in _tracked(baseline).items():
        anchor, allowed = baseline.anchors.get(name), baseline.budgets.get(tracked.budget)
        if anchor is not None and allowed is not None and anchor.drift > allowed + ROUNDING:
            rule = Rule.TOTAL_TIME if name == TIME else Rule.TOTAL_POINTS
            figures = anchor.value, tracked.value, anchor.drift
            checks.append(Check(rule, name, Verdict.REGRESSED, *figures, budget=allowed, subjects=(tracked.budget,)))
    return checks


def _uncompared_step(old: Baseline, new: Baseline, then: Tracked, now: Tracked) -> float:
    """Where the data changed too, a worse figure may be the model's doing. It counts, and a better one does not."""
    if not (isinstance(old, SpeedBaseline) and isinstance(new, SpeedBaseline)):
        return max(100 * now.worse * (now.value - then.value), 0)
    if old.protocol.get("timing method") != new.protocol.get("timing method"):
        return 0
    change = stored_change(old.trials, new.trials, "mean", corrected=old.control == new.control)
    return max(change.estimate, 0)


def _tracked(baseline: Baseline) -> dict[str, Tracked]:
    if isinstance(baseline, SpeedBaseline):
        return {TIME: Tracked(baseline.figures.mean_ms, "time", "max_total_slowdown", 1)}
    assert isinstance(baseline, AccuracyBaseline)
    if baseline.unlabelled:
        return {}
    found = {"mAP": Tracked(baseline.as_scores().mAP, "mAP", "max_total_map_drop", -1)}
    if masks := baseline.masks:
        found["mask mAP"] = Tracked(masks.as_scores().mAP, "mask mAP", "max_total_map_drop", -1)
    if crowds := baseline.crowds:
        rates = {name: value for name, value in crowds.scores.items() if value is not None}
        for name in headlines(rates):
            found[f"MR-2 {name}"] = Tracked(rates[name], name, "max_total_miss_rate_rise", 1)
    return found
