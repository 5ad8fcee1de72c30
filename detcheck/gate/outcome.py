"""From what an accuracy case measured and found to its result."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from detcheck.gate.cases import Case
from detcheck.gate.crowds import Crowded
from detcheck.gate.finding import Finding
from detcheck.gate.published import published_ap, unlike_published
from detcheck.gate.scored import Scored
from detcheck.measure.accuracy import AccuracyPass
from detcheck.metrics.comparison import Comparison
from detcheck.metrics.precision import precision_curves
from detcheck.metrics.scores import Evaluation
from detcheck.report import explain
from detcheck.report.change_pictures import change_pictures
from detcheck.report.crowd_pictures import crowd_pictures
from detcheck.report.crowds import CrowdResult
from detcheck.report.pictures import Picture
from detcheck.report.results import AccuracyResult
from detcheck.store.format import AccuracyBaseline
from detcheck.verdict import Verdict


@dataclass
class Outcome(Finding):
    before: AccuracyBaseline | None = None
    earlier: Evaluation | None = None
    comparison: Comparison | None = None
    crowds: CrowdResult | None = None
    packed: bytes | None = None  # detections that the baselines lack


def describe(
    case: Case,
    own: AccuracyPass,
    now: Scored,
    crowded: Crowded | None,
    outcome: Outcome,
    with_pictures: bool,
    fields: Mapping[str, Any],
) -> AccuracyResult:
    before, published = outcome.before, published_ap(case.model.settings, own.published)
    unlike = unlike_published(published, now, case.model.settings)
    unscored = ["Its masks were not scored, because the annotations have none."] * (
        own.gave_masks and own.masks is None
    )
    precision = precision_curves(now.boxes.matches)
    if outcome.earlier and outcome.comparison:
        precision |= {f"{name} before": curve for name, curve in precision_curves(outcome.earlier.matches).items()}
    return AccuracyResult(
        verdict=outcome.verdict,
        explanation=(*outcome.lines, *unlike.values(), *explain.class_coverage(own), *unscored),
        scores=now.boxes.scores.summary,
        ap_by_class=now.boxes.scores.ap_by_class,
        baseline_map=before.scores["mAP"] if before else None,
        baseline_ap_by_class=before.ap_by_class if before else {},
        comparison=outcome.comparison,
        classes_left_out=tuple(own.classes.model_only),
        detections_left_out=own.reported.left_out,
        classes_missing=tuple(own.classes.data_only),
        images=len(now.dataset.files),
        size_mib=own.size_mib,
        mask_scores=now.masks.scores.summary if now.masks else None,
        baseline_mask_map=before.masks.scores["mAP"] if before and before.masks else None,
        published=published,
        unlike_published=tuple(unlike),
        crowds=outcome.crowds or (crowded.result if crowded else None),
        pictures=tuple(_pictures(own, now, crowded, outcome)) if with_pictures else (),
        precision=precision,
        detections=outcome.packed,
        **fields,
    )


def _pictures(own: AccuracyPass, now: Scored, crowded: Crowded | None, outcome: Outcome) -> Iterator[Picture]:
    files = now.dataset.files
    if outcome.earlier and outcome.comparison and outcome.verdict != Verdict.PASS:
        yield from change_pictures(outcome.earlier.matches, now.boxes.matches, outcome.comparison.changed_images, files)
    if crowded:
        yield from crowd_pictures(crowded.run, files, own.candidates.best if own.candidates else None)
