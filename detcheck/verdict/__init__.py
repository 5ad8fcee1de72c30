"""Pure functions from two measurements to a verdict."""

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

    @property
    def passes(self) -> bool:
        return self in (Verdict.PASS, Verdict.RECORDED, Verdict.IMPROVED)
