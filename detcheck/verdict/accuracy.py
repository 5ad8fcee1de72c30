"""The checks of average precision: of boxes and of masks, overall and class by class."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from detcheck.metrics.scores import Scores
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict import crowds, operating
from detcheck.verdict.checks import ROUNDING, differences, judge_points, same_digests
from detcheck.verdict.reference import Reference

MIN_MAP = 0.01  # a gate on less than one point could never fail
# The class rule's constants. benchmarks/self/class_rule.py measures how often it fires on harmless changes.
MIN_CLASS_OBJECTS = 10
STANDARD_ERRORS = 2
WORKING_AP = 0.1  # a class that had this much may not fall to zero
LOST_OBJECTS, GAINED_OBJECTS = 1.5, 3  # a change in AP times the class's objects; less is often luck


def checks(reference: Reference[AccuracyBaseline], now: AccuracyBaseline) -> Iterator[Check]:
    before = reference.measurement
    if reference.parent is None:  # a variant's own reference reports these
        yield from _usable(reference, now)
    if before is None:
        return
    fields = tuple(differences(before.protocol, now.protocol))
    if fields and not same_digests((before.protocol, before.protocol_by_name), (now.protocol, now.protocol_by_name)):
        yield other_protocol(before, now, fields)
        return
    yield from _precision("", before, now, (before.as_scores(), now.as_scores()), reference)
    if before.as_scores().mAP >= MIN_MAP and (pair := reference.operating or before.paired_with(now)):
        yield from operating.checks(reference, pair)
    yield from _masks(before, now, reference)
    if before.crowds and now.crowds:
        yield from crowds.compared(before.crowds, now.crowds, reference)
    elif before.crowds or now.crowds:
        yield Check(
            Rule.MISS_RATES_OFF if before.crowds else Rule.MISS_RATES_UNGATED, "miss rates", Verdict.NOT_COMPARABLE
        )


def other_protocol(before: AccuracyBaseline, now: AccuracyBaseline, fields: tuple[str, ...]) -> Check:
    return Check(
        Rule.PROTOCOL, "mAP", Verdict.NOT_COMPARABLE, before.scores.get("mAP"), now.scores["mAP"], subjects=fields
    )


def _usable(reference: Reference[AccuracyBaseline], now: AccuracyBaseline) -> Iterator[Check]:
    for name, scored in (("mAP", now), ("mask mAP", now.masks)):
        if scored and (value := scored.as_scores().mAP) < MIN_MAP:
            yield Check(Rule.NEAR_ZERO, name, Verdict.ERROR, now=value)
    if now.crowds:
        yield from crowds.usable(now.crowds, reference.budgets, now.as_scores().mAP)


def _masks(before: AccuracyBaseline, now: AccuracyBaseline, reference: Reference[AccuracyBaseline]) -> Iterator[Check]:
    old, new = before.masks, now.masks
    if not old:
        if new and reference.parent is None:
            yield Check(Rule.MASKS_UNGATED, "masks", Verdict.PASS)
    elif now.no_masks == "switched off":
        yield Check(Rule.MASKS_OFF, "masks", Verdict.NOT_COMPARABLE)
    elif not (new or now.no_masks):
        yield Check(Rule.MASKS_GONE, "masks", Verdict.REGRESSED, old.scores["mAP"])
    elif new and same_digests((old.outlines, old.outlines_by_name), (new.outlines, new.outlines_by_name)):
        yield from _precision("mask ", before, now, (old.as_scores(), new.as_scores()), reference)
    else:
        yield Check(Rule.OTHER_OUTLINES, "masks", Verdict.NOT_COMPARABLE)


class _Class(NamedTuple):
    """One class on both sides."""

    name: str
    objects: int
    old: float  # AP
    new: float
    found_before: int  # objects, at the lowest IoU threshold
    detected_before: bool  # whether there was any detection of it, right or wrong
    detected_now: bool

    @property
    def loss_is_clear(self) -> bool:
        if self.objects < MIN_CLASS_OBJECTS:
            return False
        if not self.detected_now and (
            self.old >= WORKING_AP - ROUNDING or (self.found_before > 1 and self.old >= MIN_MAP)
        ):
            return True
        finds_nothing = self.new == 0 and self.old >= max(WORKING_AP, LOST_OBJECTS / self.objects)
        return finds_nothing or self._beyond_chance

    @property
    def started_working(self) -> bool:
        """Such a class's gain must not pay for a loss in the others."""
        if self.new <= 2 * self.old:
            return False
        least = LOST_OBJECTS if self.old < MIN_MAP else GAINED_OBJECTS
        return not self.detected_before or (self._beyond_chance and self.objects * (self.new - self.old) >= least)

    @property
    def _beyond_chance(self) -> bool:
        """Each AP is taken as a share of the class's objects, with a share's standard error."""
        variance = sum(ap * (1 - ap) for ap in (self.old, self.new)) / max(self.objects, 1)
        return abs(self.old - self.new) > STANDARD_ERRORS * math.sqrt(variance)


def _precision(
    prefix: str,
    before: AccuracyBaseline,
    now: AccuracyBaseline,
    scores: tuple[Scores, Scores],
    reference: Reference[AccuracyBaseline],
) -> Iterator[Check]:
    """Check the boxes' or the masks' `scores`, before and now."""
    name, (old, new) = f"{prefix}mAP", scores
    if reference.parent and old.mAP < MIN_MAP:
        yield Check(Rule.PARENT_NEAR_ZERO, name, Verdict.ERROR, old.mAP)
        return
    yield (overall := _mean(Rule.MAP, name, old.mAP, new.mAP, reference))
    classes = list(_classes(before, now, old, new))
    for each in classes:
        yield from _collapse(f"{prefix}AP of {each.name}", each, reference)
    started = tuple(each.name for each in classes if each.started_working)
    others = [(each.old, each.new) for each in classes if not each.started_working]
    if started and others and overall.verdict != Verdict.REGRESSED:
        old_mean, new_mean = map(statistics.fmean, zip(*others, strict=True))
        rest = _mean(Rule.MAP_OF_OTHER_CLASSES, f"{name} of the other classes", old_mean, new_mean, reference, started)
        if rest.verdict == Verdict.REGRESSED:
            yield rest


def _classes(before: AccuracyBaseline, now: AccuracyBaseline, old: Scores, new: Scores) -> Iterator[_Class]:
    counts = now.objects_by_class or before.objects_by_class or {}
    undetected = [set(side.undetected_classes or ()) for side in (before, now)]
    for name, ap in old.ap_by_class.items():
        if ap is not None:
            objects = counts.get(name, 0)
            found = round(objects * (old.recall_by_class.get(name) or 0))
            yield _Class(
                name, objects, ap, new.ap_by_class.get(name) or 0, found, *(name not in side for side in undetected)
            )


def _mean(
    rule: Rule, name: str, old: float, new: float, reference: Reference[AccuracyBaseline], without: tuple[str, ...] = ()
) -> Check:
    budget = reference.budgets.drop_from_parent(old) if reference.parent else reference.budgets.max_map_drop
    assert budget is not None
    loss = 100 * (old - new)
    return Check(rule, name, judge_points(loss, budget), old, new, loss, budget=budget, subjects=without)


def _collapse(name: str, scored: _Class, reference: Reference[AccuracyBaseline]) -> Iterator[Check]:
    share, old, new = reference.budgets.max_class_drop, scored.old, scored.new
    assert share is not None
    loss, budget = 100 * (old - new), 100 * share * old
    if reference.parent:  # a variant may also lose what its budget allows of the rest
        budget += reference.budgets.drop_from_parent((1 - share) * old)
    if loss > budget + ROUNDING and scored.loss_is_clear:
        yield Check(
            Rule.CLASS_AP, name, Verdict.REGRESSED, old, new, loss, None, None, budget, scored.objects, (scored.name,)
        )
