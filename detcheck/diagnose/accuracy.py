"""What lies behind a change in accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from detcheck.data.columns import Reported
from detcheck.diagnose.mistakes import likely_causes
from detcheck.limits import DEFAULT_RESAMPLES
from detcheck.metrics.comparison import Comparison, compare
from detcheck.metrics.crowds.scores import CrowdRun
from detcheck.metrics.crowds.sweep import Sensitivity
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.scores import Evaluation
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Check, Rule, Verdict

PRECISION_RULES = (Rule.MAP, Rule.MAP_OF_OTHER_CLASSES, Rule.CLASS_AP)
THRESHOLD_RULES = (Rule.AT_THRESHOLD, Rule.SLICE, Rule.FALSE_ALARMS, Rule.COPIES, Rule.SCORE_RANGE)


@dataclass(frozen=True)
class Scored:
    """One side's measurement, with the matches that it was made from."""

    record: AccuracyBaseline
    boxes: Evaluation
    masks: Evaluation | None = None
    crowds: CrowdRun | None = None
    sensitivity: Sensitivity | None = None
    outcomes: Outcomes | None = None
    reported: Reported | None = None  # with the labels as the model numbers them


@dataclass(frozen=True)
class Diagnosis:
    boxes: Comparison | None = None  # None if the earlier detections are the same, or were not kept
    masks: Comparison | None = None
    causes: list[str] = field(default_factory=list)


def regressed(checks: Sequence[Check], masks: bool) -> bool:
    """Say whether the average precision of the boxes, or of the masks, failed."""
    failed = (check for check in checks if check.rule in PRECISION_RULES and check.verdict == Verdict.REGRESSED)
    return any(check.name.startswith("mask ") == masks for check in failed)


def failed_at_threshold(checks: Sequence[Check]) -> bool:
    return any(check.rule in THRESHOLD_RULES and check.verdict == Verdict.REGRESSED for check in checks)


def diagnose(
    checks: Sequence[Check], before: Scored | None, now: Scored, in_full: bool, resamples: int = DEFAULT_RESAMPLES
) -> Diagnosis:
    """Look for the causes of what failed. `in_full` compares the boxes even if they passed."""
    boxes = masks = None
    worse, near_zero = regressed(checks, masks=False), any(check.rule == Rule.NEAR_ZERO for check in checks)
    if before and (in_full or worse):
        boxes = compare(before.boxes, now.boxes, resamples)
    if before and before.masks and now.masks and regressed(checks, masks=True):
        masks = compare(before.masks, now.masks, resamples)
    if now.reported is None or not (worse or near_zero):
        return Diagnosis(boxes, masks)
    return Diagnosis(boxes, masks, likely_causes(now.boxes, now.reported, before.boxes if before else None))
