"""From a case's checks to its verdict."""

from collections.abc import Iterable, Mapping

from detcheck.store.checks import Check, Rule, Verdict

ROUNDING = 1e-9
# From best to worst. A regression is certain, so it outranks whatever could not be told.
PASSING = (Verdict.PASS, Verdict.IMPROVED, Verdict.RECORDED, Verdict.NEW, Verdict.ACCEPTED)
GREEN = (*PASSING, Verdict.OUT_OF_MEMORY)
ORDER = (
    *GREEN,
    *(Verdict.NO_BASELINE, Verdict.INCONCLUSIVE, Verdict.NOT_COMPARABLE, Verdict.DROPPED),
    *(Verdict.ERROR, Verdict.REGRESSED),
)
FAILED = Check(Rule.FAILED, "the measurement", Verdict.ERROR)


def worst(checks: Iterable[Check]) -> Verdict:
    """Return the verdict of a case. One that was never checked is an error."""
    return max((check.verdict for check in checks), key=ORDER.index, default=FAILED.verdict)


def passes(verdict: Verdict) -> bool:
    return verdict in PASSING


def is_green(verdict: Verdict) -> bool:
    """Say whether a verdict leaves the run green. An expected lack of memory does, though its test only xfails."""
    return verdict in GREEN


def judge_points(loss: float, budget: float) -> Verdict:
    """Hold a loss in points to its budget. The data is fixed, so this needs no statistics."""
    if abs(loss) <= budget + ROUNDING:
        return Verdict.PASS
    return Verdict.REGRESSED if loss > 0 else Verdict.IMPROVED


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, tuple[str | None, str | None]]:
    pairs = {name: (before.get(name), now.get(name)) for name in sorted(before.keys() | now.keys())}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}


def same_digests(first: Iterable[object], second: Iterable[object]) -> bool:
    """Say whether two records are of the same data, in the order of its ids or in that of its names."""
    theirs = list(second)
    return any(digest in theirs for digest in first if digest)
