"""The one judge. The gate, `compare` and `diff` all get their checks here."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from detcheck.store.baselines import AccuracyBaseline, CrowdScores, SpeedBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict import accuracy, agreement, crowds, speed
from detcheck.verdict.acceptance import covered
from detcheck.verdict.reference import M, Measurement, Reference


def judge(reference: Reference[M], now: M) -> list[Check]:
    """Return every check of a measurement against its reference. `checks.worst` makes a verdict of them."""
    checks = []
    for check in _checks(reference, now):
        check = replace(check, parent=reference.parent, scored_as_revision=reference.scored_as_revision)
        # A gain counts only against the case's own reference.
        if check.verdict == Verdict.IMPROVED and (check.parent or check.scored_as_revision):
            check = replace(check, verdict=Verdict.PASS)
        checks.append(check)
    return covered(checks, reference.acceptance)


def _checks(reference: Reference[Any], now: Measurement) -> Iterator[Check]:
    if reference.measurement is None:
        yield Check(Rule.NO_BASELINE, "baseline", Verdict.NO_BASELINE)
    match now:
        case SpeedBaseline():
            yield from speed.checks(reference, now)
        case AccuracyBaseline(unlabelled=True):
            yield from agreement.checks(reference, now)
        case AccuracyBaseline():
            yield from accuracy.checks(reference, now)
        case CrowdScores():
            yield from crowds.usable(now, reference.budgets)
            yield from crowds.compared(reference.measurement or now, now, reference)
