"""Verdicts and checks as data. The rules that make them are in verdict/, and their sentences in report/."""

from dataclasses import dataclass
from enum import StrEnum, auto

import msgspec


class Verdict(StrEnum):
    PASS = "pass"
    IMPROVED = "improved"
    RECORDED = "recorded"
    NEW = "new"  # the other side has no such case
    ACCEPTED = "accepted"
    OUT_OF_MEMORY = "out-of-memory"  # where the suite expects it; anywhere else it is an error
    NO_BASELINE = "no-baseline"
    INCONCLUSIVE = "inconclusive"
    NOT_COMPARABLE = "not-comparable"
    DROPPED = "dropped"
    ERROR = "error"
    REGRESSED = "regressed"


class Rule(StrEnum):
    """What a check tested."""

    # A figure against its budget.
    TIME = auto()
    MEMORY = auto()
    SPEEDUP = auto()
    SIZE = auto()
    MAP = auto()
    MAP_OF_OTHER_CLASSES = auto()
    CLASS_AP = auto()
    AT_THRESHOLD = auto()
    SLICE = auto()
    FALSE_ALARMS = auto()
    COPIES = auto()
    SCORE_RANGE = auto()
    BOXES = auto()
    SCORE_DRIFT = auto()
    MISS_RATE = auto()
    TOTAL_TIME = auto()
    TOTAL_POINTS = auto()
    # A measurement that is of no use.
    FAILED = auto()
    TOO_FEW_TRIALS = auto()
    NEAR_ZERO = auto()
    TOO_FEW_BOXES = auto()
    MISSES_EVERYTHING = auto()
    STRAY_CANDIDATES = auto()
    UNMEASURED = auto()
    PARENT_NEAR_ZERO = auto()
    PRECISION_IGNORED = auto()
    # Two measurements that do not fit together.
    NO_BASELINE = auto()
    PROTOCOL = auto()
    NO_CONTROL = auto()
    NO_DETECTIONS = auto()
    MASKS_GONE = auto()
    MASKS_OFF = auto()
    MASKS_UNGATED = auto()
    OTHER_OUTLINES = auto()
    MISS_RATES_OFF = auto()
    MISS_RATES_UNGATED = auto()
    OTHER_SUBSETS = auto()
    MEASURED_UNALIKE = auto()
    NO_CLASS_LEFT = auto()
    REVISIONS_DATA = auto()
    REFERENCE_LIBRARY = auto()
    OWN_LIBRARY = auto()
    # The case as a whole.
    OUT_OF_MEMORY = auto()
    REFERENCE_FITS = auto()
    ONCE_FITTED = auto()
    NEW = auto()
    DROPPED = auto()
    OWN_RUN = auto()
    SAVED = auto()


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """One rule's finding. `loss`, its interval and `budget` are points for a score, and shares for the rest."""

    rule: Rule
    name: str  # of what was judged, such as "p95" or "AP of cat"
    verdict: Verdict
    before: float | None = None
    now: float | None = None
    loss: float | None = None  # negative for a gain
    low: float | None = None
    high: float | None = None
    budget: float | None = None
    objects: int | None = None
    subjects: tuple[str, ...] = ()  # the classes, fields or versions that it is about
    parent: str | None = None  # if it was against a variant's parent
    scored_as_revision: bool = False  # with the revision's data and metric, where those differ from today's
    acceptable: bool = False  # by `detcheck accept --reason`
    accepted_loss: float | None = None


@dataclass(frozen=True)
class Change:
    """A change in time, as shares of the reference's: 0.05 is 5% slower."""

    estimate: float
    low: float
    high: float
    machine: float | None = None  # the control's own change, where there is one
    corrected: bool = True  # whether that was taken out
    leeway: float = 0.0  # how much of a slowdown other programs could explain
    hidden: float = 0.0  # how much more slowdown a machine that is faster or less busy today could hide
