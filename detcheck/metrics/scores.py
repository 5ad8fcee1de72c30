"""One run's detections, matched and scored."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from detcheck.data.columns import Detections, Floats, Truth
from detcheck.metrics.curves import share, unweighted
from detcheck.metrics.matching import Matches, match
from detcheck.metrics.protocols import Protocol


@dataclass(frozen=True)
class Scores:
    """Fractions from 0 to 1; None where there are no objects to score against."""

    summary: dict[str, float | None]
    ap_by_class: dict[str, float | None]
    recall_by_class: dict[str, float | None]  # at the lowest IoU threshold

    @property
    def mAP(self) -> float:
        return self.summary["mAP"] or 0.0


@dataclass(frozen=True)
class Evaluation:
    protocol: Protocol
    matches: Matches
    scores: Scores

    @property
    def objects_by_class(self) -> dict[str, int]:
        truth = self.matches.truth
        counts = np.bincount(truth.label[self.matches.rules.wanted[0]], minlength=len(truth.classes))
        return dict(zip(truth.distinct_classes, counts.tolist(), strict=True))

    @property
    def undetected_classes(self) -> tuple[str, ...]:
        counts = zip(self.objects_by_class.items(), np.diff(self.matches.table.class_start), strict=True)
        return tuple(name for (name, objects), detections in counts if objects and not detections)


def evaluate(truth: Truth, detections: Detections, protocol: Protocol) -> Evaluation:
    matches = match(truth, detections, protocol.rules(truth), exempt=protocol.exemptions(truth, detections))
    summary, ap = protocol.numbers(matches, unweighted(truth))
    classes = truth.distinct_classes
    objects, found = (
        np.bincount(truth.label, each, len(classes)) for each in (matches.rules.wanted[0], matches.found_objects)
    )
    recall = share(found, objects)[:, None]
    scores = Scores(named(summary, summary.values()), named(classes, ap), named(classes, recall))
    return Evaluation(protocol, matches, scores)


def dearest_object(scores: Scores, objects: Mapping[str, int]) -> tuple[float, str]:
    """Return about the most mAP that missing one more object can cost, and that object's class."""
    scored = {name: ap for name, ap in scores.ap_by_class.items() if ap is not None}
    return max((min(ap, 1 / objects[name]) / len(scored), name) for name, ap in scored.items())


def named(names: Iterable[str], rows: Iterable[Floats]) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else float(value) for name, (value,) in zip(names, rows, strict=True)}
