"""The accuracy verdict. The data is fixed, so it needs no statistics."""

from collections.abc import Mapping
from typing import NamedTuple

from detcheck.metrics.scores import Scores
from detcheck.verdict import Verdict

ROUNDING = 1e-9
MIN_BASELINE_MAP = 0.01  # a gate on less than one point could never fail
MIN_COLLAPSE_OBJECTS = 10
COLLAPSE_SHARE = 0.5  # of a class's AP
MIN_COLLAPSE_AP = 0.01
RECALL_STEP = 0.01  # COCO reads precision this far apart, which can add as much to one object's worth


class Judgement(NamedTuple):
    verdict: Verdict
    collapsed: list[str]


def judge_accuracy(before: Scores, now: Scores, objects: Mapping[str, int], max_drop_points: float) -> Judgement:
    collapsed = collapsed_classes(before, now, objects)
    return Judgement(Verdict.REGRESSED if collapsed else judge_map(before.mAP, now.mAP, max_drop_points), collapsed)


def collapsed_classes(before: Scores, now: Scores, objects: Mapping[str, int]) -> list[str]:
    return [name for name, count in objects.items() if _collapsed(before, now, name, count)]


def judge_map(before: float, now: float, max_drop_points: float) -> Verdict:
    change = 100 * (now - before)
    if abs(change) <= max_drop_points + ROUNDING:
        return Verdict.PASS
    return Verdict.IMPROVED if change > 0 else Verdict.REGRESSED


def dearest_object(scores: Scores, objects: Mapping[str, int]) -> tuple[float, str]:
    """About the most mAP that missing one more object can cost, and that object's class."""
    scored = {name: ap for name, ap in scores.ap_by_class.items() if ap is not None}
    return max((min(ap, 1 / objects[name]) / len(scored), name) for name, ap in scored.items())


def _collapsed(before: Scores, now: Scores, name: str, objects: int) -> bool:
    """Rounding can lose one object or swap two ranks, and neither costs more than one object's share."""
    old = before.ap_by_class.get(name) or 0
    lost = old - (now.ap_by_class.get(name) or 0)
    if objects < MIN_COLLAPSE_OBJECTS or lost < max(COLLAPSE_SHARE * old, MIN_COLLAPSE_AP):
        return False
    recall_lost = (before.recall_by_class.get(name) or 0) - (now.recall_by_class.get(name) or 0)
    return lost > 1 / objects + RECALL_STEP or recall_lost > 1 / objects + ROUNDING
