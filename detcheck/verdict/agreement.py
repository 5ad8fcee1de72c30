"""The checks where there are no labels: boxes that were lost, added or moved, and scores that drifted."""

import math
from collections.abc import Iterator

from detcheck.metrics.agreement import Agreement, Counts
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict import operating
from detcheck.verdict.checks import ROUNDING
from detcheck.verdict.reference import Reference

# benchmarks/self/catalogue measures how often these constants fail harmless changes.
FEWEST_REFERENCE_BOXES = 5
MOVED_BUDGETS = 2  # a moved box is half as bad as a lost one
MAX_SCORE_DRIFT = 0.05
FEWEST_CLASS_BOXES = 10
NO_DETECTIONS = Check(Rule.NO_DETECTIONS, "detections", Verdict.NOT_COMPARABLE)


def checks(reference: Reference[AccuracyBaseline], now: AccuracyBaseline) -> Iterator[Check]:
    before, agreement = reference.measurement, reference.agreement
    if before is None:
        yield from _enough_boxes("the model", now.confident_boxes or 0)
    elif agreement is not None:
        yield from list(_enough_boxes("the reference", agreement.whole.boxes)) or _compared(agreement, reference)
    elif before.protocol != now.protocol:
        fields = tuple(name for name in sorted(now.protocol) if before.protocol.get(name) != now.protocol[name])
        yield Check(Rule.PROTOCOL, "agreement", Verdict.NOT_COMPARABLE, subjects=fields)
    elif before.detections and (before.detections, before.deployed) == (now.detections, now.deployed):
        yield Check(Rule.BOXES, "boxes lost", Verdict.PASS, now.confident_boxes or 0, 0, 0)
    else:
        yield NO_DETECTIONS


def _enough_boxes(whose: str, boxes: int) -> Iterator[Check]:
    if boxes < FEWEST_REFERENCE_BOXES:
        yield Check(Rule.TOO_FEW_BOXES, whose, Verdict.ERROR, now=boxes)


def _compared(agreement: Agreement, reference: Reference[AccuracyBaseline]) -> Iterator[Check]:
    yield from operating.score_range(*agreement.extremes)
    yield from _shares(agreement.whole, "", reference)
    drift, (old, new) = agreement.score_drift, agreement.thresholds
    if old == new and abs(drift) > MAX_SCORE_DRIFT:  # with a new threshold, new scores are intended
        yield Check(Rule.SCORE_DRIFT, "score drift", Verdict.REGRESSED, now=drift, loss=100 * abs(drift))
    yield from operating.copies(agreement.copies, agreement.whole.kept + agreement.whole.new)
    share = reference.budgets.max_class_drop or 0
    for name, counts in agreement.by_class.items():
        gone = counts.lost + counts.relabelled
        if counts.boxes >= FEWEST_CLASS_BOXES and gone > share * counts.boxes:
            yield _share(f"boxes lost of the class {name}", gone, counts.boxes, share)
    for name, counts in agreement.slices.items():
        for check in _shares(counts, f" on the slice `{name}`", reference):
            allowed = (check.budget or 0) / 100 * counts.boxes
            excess, chance = (check.now or 0) - allowed, math.sqrt(allowed)
            wrecked = (check.now or 0) >= max(2, counts.boxes / 2) and counts.boxes > 0
            if check.verdict == Verdict.REGRESSED and (
                wrecked or operating.is_clear_in_a_slice(excess, chance, len(agreement.slices))
            ):
                yield check


def _shares(counts: Counts, where: str, reference: Reference[AccuracyBaseline]) -> Iterator[Check]:
    lost, new = reference.budgets.max_boxes_lost, reference.budgets.max_boxes_new
    assert lost is not None
    assert new is not None
    yield _share(f"boxes lost{where}", counts.lost + counts.relabelled, counts.boxes, lost)
    yield _share(f"new boxes{where}", counts.new, counts.boxes, new)
    yield _share(f"boxes moved{where}", counts.moved, counts.boxes, MOVED_BUDGETS * lost)


def _share(name: str, count: int, boxes: int, budget: float) -> Check:
    share = count / max(boxes, 1)
    verdict = Verdict.REGRESSED if share > budget + ROUNDING else Verdict.PASS
    return Check(Rule.BOXES, name, verdict, boxes, count, 100 * share, budget=100 * budget)
