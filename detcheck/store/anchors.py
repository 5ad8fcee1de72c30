"""Anchors, which keep accepted changes from adding up unseen."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from detcheck.metrics.crowds.subsets import headlines
from detcheck.store.format import AccuracyBaseline, Anchor, B, Baseline, SpeedBaseline
from detcheck.verdict.accuracy import ROUNDING

TIME = "mean_ms"


class Tracked(NamedTuple):
    value: float
    protocol: object  # two values are comparable if this is equal
    budget: str
    worse: int  # which way is


class Creep(NamedTuple):
    name: str
    anchor: Anchor
    budget: str
    allowed: float


def carried(old: B | None, new: B, slowdown: float = 0.0) -> B:
    """`new` with the anchors of the baseline that it follows. A time's step is the gate's corrected `slowdown`.
    The errors of successive steps cancel. A step across a change of protocol is unknown, and counts as none."""
    before, anchors = _tracked(old) if old else {}, {}
    for name, now in _tracked(new).items():
        if old is None or (then := before.get(name)) is None:
            anchors[name] = Anchor(now.value)
            continue
        value, drift = msgspec.structs.astuple(old.anchors.get(name, Anchor(then.value)))
        if then.protocol == now.protocol:
            drift = (
                (1 + drift) * (1 + slowdown) - 1 if name == TIME else drift + 100 * now.worse * (now.value - then.value)
            )
        anchors[name] = Anchor(value, round(drift, 10))
    return msgspec.structs.replace(new, anchors=anchors)


def reset(baseline: B) -> B:
    return carried(None, baseline)


def creep(baseline: Baseline) -> Iterator[Creep]:
    """The numbers that have drifted past their total budgets."""
    for name, tracked in _tracked(baseline).items():
        anchor, allowed = baseline.anchors.get(name), baseline.budgets.get(tracked.budget)
        if anchor is not None and allowed is not None and anchor.drift > allowed + ROUNDING:
            yield Creep(name, anchor, tracked.budget, allowed)


def _tracked(baseline: Baseline) -> dict[str, Tracked]:
    protocol = baseline.protocol
    if isinstance(baseline, SpeedBaseline):
        return {TIME: Tracked(baseline.figures.mean_ms, protocol, "max_total_slowdown", 1)}
    assert isinstance(baseline, AccuracyBaseline)
    found = {"mAP": Tracked(baseline.as_scores().mAP, protocol, "max_total_map_drop", -1)}
    if masks := baseline.masks:
        found["mask mAP"] = Tracked(masks.as_scores().mAP, (protocol, masks.outlines), "max_total_map_drop", -1)
    if crowds := baseline.crowds:
        rates = {name: value for name, value in crowds.scores.items() if value is not None}
        for name in headlines(rates):
            found[f"MR-2 {name}"] = Tracked(rates[name], (protocol, crowds.subsets), "max_total_miss_rate_rise", 1)
    return found
