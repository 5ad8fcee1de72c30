"""Pure functions from two measurements to a verdict."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    PASS = "pass"
    RECORDED = "recorded"
    IMPROVED = "improved"
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no-baseline"
    NOT_COMPARABLE = "not-comparable"
    ERROR = "error"
    OUT_OF_MEMORY = "out-of-memory"  # where the suite expects it; anywhere else it is an error

    @property
    def passes(self) -> bool:
        return self in (Verdict.PASS, Verdict.RECORDED, Verdict.IMPROVED)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Of several checks of one case. A regression is certain, so it outranks what could not be told."""
    return max(verdicts, key=lambda each: (not each.passes, each == Verdict.REGRESSED, each != Verdict.PASS))
