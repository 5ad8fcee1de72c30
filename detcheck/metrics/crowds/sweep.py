"""What NMS would keep at many thresholds, from one set of candidates, and how that scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detcheck.compiled import compiled
from detcheck.data.columns import Detections, Floats, Indices, Truth
from detcheck.metrics.crowds.scores import Scenes
from detcheck.metrics.matching import Bits
from detcheck.metrics.overlap import box_overlap
from detcheck.metrics.protocols import Protocol
from detcheck.metrics.scores import evaluate

BEFORE_NMS = ("nms_spread_map", "nms_spread_miss_rate", "rep_gt", "rep_box")


@dataclass(frozen=True)
class Sensitivity:
    thresholds: tuple[float, ...]
    scores: dict[str, list[float]]  # mAP and the headline miss rates, at each threshold

    def best(self, name: str) -> float:
        """Of equals, the middle one."""
        values = np.array(self.scores[name])
        equals = np.flatnonzero(values == (values.max() if name == "mAP" else values.min()))
        return self.thresholds[int(equals[len(equals) // 2])]

    def spread(self, name: str) -> float:
        return max(self.scores[name]) - min(self.scores[name])


def survivors(xywh: Floats, labels: Indices, thresholds: Sequence[float], top_k: int) -> Bits:
    """For one image's candidates, best first: a bit for each threshold at which greedy NMS by class keeps it."""
    kept = np.zeros(len(labels), np.uint16)
    room = np.full(len(thresholds), top_k)
    _suppress(kept, np.ascontiguousarray(xywh), labels, np.array(thresholds), room, np.zeros(len(labels), np.int64))
    return kept


def sensitivity(
    truth: Truth, scenes: Scenes, metric: Protocol, thresholds: Sequence[float], found: Detections, kept: Bits
) -> Sensitivity:
    scores: dict[str, list[float]] = {name: [] for name in ("mAP", *scenes.headlines)}
    for bit in range(len(thresholds)):
        surviving = found.take(kept >> bit & 1 > 0)
        scores["mAP"].append(evaluate(truth, surviving, metric).scores.mAP)
        rates = scenes.score(surviving, only=scenes.headlines).scores
        for name in scenes.headlines:
            scores[name].append(rates[name] or 0.0)
    return Sensitivity(tuple(thresholds), scores)


@compiled
def _suppress(kept: Bits, xywh: Floats, labels: Indices, thresholds: Floats, room: Indices, winners: Indices) -> None:
    count, unfilled = 0, (1 << len(thresholds)) - 1
    for row in range(len(labels)):
        alive = unfilled
        for place in range(count):
            winner = winners[place]
            if alive & kept[winner] and labels[winner] == labels[row]:
                iou = box_overlap(xywh, row, xywh, winner, 0.0, False)
                for bit in range(len(thresholds)):
                    if iou > thresholds[bit]:
                        alive &= ~(int(kept[winner]) & 1 << bit)
        if alive:
            kept[row], winners[count] = alive, row
            count += 1
            for bit in range(len(thresholds)):
                room[bit] -= alive >> bit & 1
                unfilled &= ~(int(room[bit] == 0) << bit)
