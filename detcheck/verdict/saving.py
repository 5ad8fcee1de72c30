"""When a measurement may become the baseline, by saving or by `detcheck accept`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal

from msgspec.structs import replace

from detcheck.store.baselines import MIN_TRIALS, AccuracyBaseline, B, SpeedBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict import anchors
from detcheck.verdict.checks import passes, worst
from detcheck.verdict.sequential import MIN_BASELINE_TRIALS
from detcheck.verdict.speed import TOO_FEW_TRIALS

SAVED = Check(Rule.SAVED, "baseline", Verdict.RECORDED)


@dataclass(frozen=True)
class Settled(Generic[B]):
    checks: list[Check]  # those that decide the case
    measured: B | None  # with its anchors; None if too little was measured
    acceptable: bool = False  # `detcheck accept` may take it
    refused: bool = False  # saving was asked for, and must not happen

    @property
    def to_save(self) -> B | None:
        return self.measured if SAVED in self.checks else None


def asked_to_save(save: Literal["new", "all"] | None, baseline: B | None) -> bool:
    return save == "all" or (save == "new" and baseline is None)


def is_renewed(verdict: Verdict, old: B | None, now: B) -> bool:
    """Say whether a plain `detcheck accept` takes a measurement. Taking every passing one would only add noise."""
    if old is None or old.protocol != now.protocol or verdict not in (Verdict.PASS, Verdict.NEW):
        return True
    return isinstance(old, AccuracyBaseline) and isinstance(now, AccuracyBaseline) and old.deployed != now.deployed


def settle(checks: Sequence[Check], old: B | None, now: B, saving: bool, reset_anchor: bool) -> Settled[B]:
    """Hold a measurement to the baseline's anchors, and decide whether saving overrides its checks."""
    trials = len(now.trials) if isinstance(now, SpeedBaseline) else MIN_BASELINE_TRIALS
    errors = [check for check in checks if check.verdict == Verdict.ERROR]
    as_variant = [check for check in checks if check.parent and not passes(check.verdict)]
    if saving and trials < MIN_BASELINE_TRIALS:
        return Settled([*as_variant, TOO_FEW_TRIALS], None, refused=True)
    if trials < MIN_TRIALS:
        return Settled(list(checks), None)
    measured = anchors.reset(now) if saving and reset_anchor else anchors.carried(old, now, checks)
    totals = anchors.past_totals(measured)
    # Neither noise nor other data may make a regression of a baseline that stands near its total budget.
    certain = {check.name for check in anchors.past_totals(anchors.carried(old, now, checks, cautious=True))}
    if not saving:
        found = [*checks, *(check for check in totals if check.name in certain)]
        sound = trials >= MIN_BASELINE_TRIALS and not (errors or as_variant)
        return Settled(found, measured, acceptable=sound and worst(found) != Verdict.INCONCLUSIVE)
    if errors or as_variant:
        return Settled(errors or as_variant, measured, refused=True)
    if worst(checks) == Verdict.NOT_COMPARABLE:
        totals = [check if check.name in certain else replace(check, verdict=worst(checks)) for check in totals]
    if totals:
        return Settled([*checks, *totals], measured, acceptable=True, refused=True)
    return Settled([*(check for check in checks if check.parent), SAVED], measured)
