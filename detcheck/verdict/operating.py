"""The checks at the score threshold: F1, or precision and recall; false alarms; slices; and the scores' range."""

import itertools
import math
from collections.abc import Iterator
from statistics import NormalDist

from msgspec.structs import replace

from detcheck.metrics.operating.copies import Copies
from detcheck.metrics.operating.curve import Tally
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict.checks import ROUNDING, judge_points
from detcheck.verdict.reference import Reference

# benchmarks/self/catalogue measures how often these constants fail harmless changes.
NEAR = 0.05  # a score this close below the threshold may cross it by chance
FEWEST_BOXES = 3  # that make a failure of a class or a slice
STANDARD_ERRORS = 2
SLICE_FALSE_ALARMS = 0.01  # the chance that any slice fails by luck
FLOOD = 0.4  # added copies for each box at the threshold
SCORE_ROUNDING = 1e-3  # half precision can put a sigmoid this far past 1
UNLIMITED = 100  # points


def checks(reference: Reference[AccuracyBaseline], pair: OperatingPair) -> Iterator[Check]:
    before, now, budgets = pair.before.tally, pair.now.tally, reference.budgets
    at = (f"{pair.before.threshold:.4g}", f"{pair.now.threshold:.4g}")
    yield from score_range(pair.before.curve.extremes, pair.now.curve.extremes)
    if not pair.deployed:
        yield _held("F1", before.f1, now.f1, budgets.max_f1_drop, reference, at)
    else:
        held = {"precision": budgets.max_precision_drop, "recall": budgets.max_recall_drop}
        for name, budget in held.items():
            if None not in (old := getattr(before, name), new := getattr(now, name)):
                yield _held(name, old, new, budget, reference, at)
        for (name, budget), (each, theirs) in itertools.product(held.items(), pair.before.by_class.items()):
            if each in pair.now.by_class:
                yield from _of_class(name, each, theirs, pair.now.by_class[each], budget, reference, at)
    if (budgets.max_precision_drop or 0) < UNLIMITED:
        yield from _false_alarms(pair)
        curve, floor = pair.now.curve, pair.before.curve.extremes[0]
        fainter = len(curve.scores["originals"]) - curve.count("originals", floor)
        counts = Copies.of(pair.before.count("copies"), pair.now.count("copies"), fainter)
        yield from copies(counts, now.true + now.false)
    for name, change in pair.slices.items():
        check = _held(f"F1 on {name}", change.before, change.now, budgets.max_f1_drop, reference, (name,), Rule.SLICE)
        wrecked = change.objects > 0 and change.now <= change.before / 2 and change.net_errors >= 2
        clear = wrecked or is_clear_in_a_slice(change.net_errors, change.spread, len(pair.slices))
        # Without objects F1 says little, and added false positives are all that can go wrong.
        if clear and (check.verdict == Verdict.REGRESSED or not change.objects):
            yield replace(check, verdict=Verdict.REGRESSED)


def is_clear_in_a_slice(net_errors: float, spread: float, slices: int) -> bool:
    """Say whether errors outnumber mended ones by more than luck would bring about in any of so many slices."""
    return net_errors >= FEWEST_BOXES and net_errors > NormalDist().inv_cdf(1 - SLICE_FALSE_ALARMS / slices) * spread


def score_range(before: tuple[float, float], now: tuple[float, float]) -> Iterator[Check]:
    was_inside, is_inside = (low >= -SCORE_ROUNDING and high <= 1 + SCORE_ROUNDING for low, high in (before, now))
    if was_inside and not is_inside:
        yield Check(Rule.SCORE_RANGE, "the range of scores", Verdict.REGRESSED, low=now[0], high=now[1])


def copies(counts: Copies, boxes: int) -> Iterator[Check]:
    before, now, uncovered = counts
    if not uncovered and now - 2 * before >= max(FEWEST_BOXES, FLOOD * boxes):
        yield Check(Rule.COPIES, "duplicate boxes", Verdict.REGRESSED, before, now, now - before)


def _held(
    name: str,
    old: float,
    new: float,
    budget: float | None,
    reference: Reference[AccuracyBaseline],
    subjects: tuple[str, ...],
    rule: Rule = Rule.AT_THRESHOLD,
) -> Check:
    assert budget is not None
    if reference.parent:  # a variant may also lose what its own budget allows
        budget += reference.budgets.drop_from_parent(old)
    loss = 100 * (old - new)
    return Check(rule, name, judge_points(loss, budget), old, new, loss, budget=budget, subjects=subjects)


def _of_class(
    figure: str,
    name: str,
    before: Tally,
    now: Tally,
    budget: float | None,
    reference: Reference[AccuracyBaseline],
    at: tuple[str, str],
) -> Iterator[Check]:
    """Fail a class's precision or recall that fell past the budget, and by more than chance."""
    old, new = getattr(before, figure), getattr(now, figure)
    if old is None or new is None:
        return
    sizes = [side.objects if figure == "recall" else side.true + side.false for side in (before, now)]
    boxes = before.true - now.true + (now.false - before.false if figure == "precision" else 0)
    pooled = (before.true + now.true) / sum(sizes)
    chance = STANDARD_ERRORS * math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
    check = _held(f"{figure} of {name}", old, new, budget, reference, at)
    if check.verdict == Verdict.REGRESSED and boxes >= FEWEST_BOXES and old - new > chance + ROUNDING:
        yield check


def _false_alarms(pair: OperatingPair) -> Iterator[Check]:
    """Check the false positives that are too few to move precision, but that users notice first."""
    kinds = {"on_empty": "on images without objects", "other_class": "of classes that the data lacks"}
    for kind, words in kinds.items():
        before, near, now = pair.before.count(kind), pair.before.count(kind, NEAR), pair.now.count(kind)
        fewest = min(FEWEST_BOXES, pair.now.curve.empty_images) if kind == "on_empty" else FEWEST_BOXES
        if now - near >= max(fewest, STANDARD_ERRORS * math.sqrt(near), 1):
            yield Check(Rule.FALSE_ALARMS, f"false positives {words}", Verdict.REGRESSED, before, now, now - before)
