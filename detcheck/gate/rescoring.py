"""Bringing a stored baseline and a fresh pass onto the same data and metric."""

from dataclasses import dataclass, replace

import msgspec
from msgspec import UNSET

from detcheck.data.classes import ClassNames
from detcheck.data.columns import Indices
from detcheck.diagnose.accuracy import Scored
from detcheck.gate.scoring import Scoring
from detcheck.limits import MAX_BOXES_AN_IMAGE
from detcheck.measure.accuracy import AccuracyPass
from detcheck.metrics.crowds.sweep import BEFORE_NMS
from detcheck.metrics.protocols import LARGER_LIMITS, Coco, Lvis, Protocol, protocol_described
from detcheck.report import references as say
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Check
from detcheck.store.detections import Kept
from detcheck.suite import Settings
from detcheck.verdict.accuracy import other_protocol
from detcheck.verdict.cases import can_rescore
from detcheck.verdict.checks import same_digests


@dataclass(frozen=True)
class Pair:
    """Two sides, as they are to be judged."""

    reference: AccuracyBaseline | None
    before: Scored | None  # None where the reference's detections are not at hand
    now: Scored
    obstacles: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()


def with_baseline(
    baseline: AccuracyBaseline, kept: Kept | None, scoring: Scoring, run: AccuracyPass, now: Scored, settings: Settings
) -> Pair:
    """Pair a pass with a baseline: under the baseline's metric, on today's labels, and on the images that both have.

    Where the data chose another metric, and the suite did not, the baseline's detections are scored under that one.
    """
    dataset, theirs = scoring.dataset, protocol_described(baseline.protocol.get("metric", "")) or scoring.metric
    metric = scoring.metric if kept and _follows_data(theirs, scoring.metric, settings) else theirs
    obstacles = (other_protocol(baseline, now.record, ("metric",)),) if metric != scoring.metric else ()
    whole = scoring.otherwise(dataset, metric)
    scored = now if whole is scoring else _scored_again(whole, run, now, None)
    if kept is None:
        return Pair(baseline, None, scored, obstacles)
    changes = {} if baseline.protocol == whole.protocols[0] else kept.changes_in_data(dataset)
    common, reported = kept.on_common_images(dataset)
    shared, names = whole.otherwise(dataset.on_images(common), metric), ClassNames(dataset.truth)
    vanished = [
        ap
        for name, ap in baseline.ap_by_class.items()
        if name not in dataset.truth.distinct_classes and names.find(name) is None
    ]
    if not can_rescore(len(common), kept.images, vanished) or shared.dataset.truth.regions.all():
        return Pair(baseline, None, scored, obstacles, tuple(say.changed_data(changes)))
    scored = scored if shared is whole else _scored_again(shared, run, now, common)
    others = reported.others() if baseline.operating else None  # version 0.1.0 did not store them
    before = shared.score(
        reported.joined(), like=scored, others=others, deployed=baseline.deployed, under_test=baseline.under_test
    )
    reference = _with_unstored_parts(before.record, baseline, same_images=shared is whole and metric == theirs)
    if baseline.protocol == whole.protocols[0]:  # its own scores stand, whatever its file of detections holds
        reference = msgspec.structs.replace(
            baseline, crowds=reference.crowds, undetected_classes=reference.undetected_classes
        )
    rescored = say.rescored(len(common), changes, str(metric) if metric != theirs else None)
    return Pair(reference, before, scored, obstacles, (*rescored, *say.changed_data(changes)))


def _follows_data(old: Protocol, new: Protocol, settings: Settings) -> bool:
    """Say whether the new metric differs only in what the data decides: the detection limit, or LVIS's rules."""
    usual_limit = old.limit in (Coco.limit, *LARGER_LIMITS, MAX_BOXES_AN_IMAGE)
    if not isinstance(old, Coco) or settings.max_detections is not None:
        return False
    return isinstance(new, Lvis) or (isinstance(new, Coco) and (usual_limit or new.limit > old.limit))


def _scored_again(scoring: Scoring, run: AccuracyPass, now: Scored, images: Indices | None) -> Scored:
    found, masks, reported = run.detections, run.masks, run.reported
    if images is not None:
        found, masks = found.on_images(images), masks.on_images(images) if masks is not None else None
        reported = reported.on_images(images)
    candidates = run.candidates if images is None else None
    scored = scoring.score(
        found,
        masks,
        candidates,
        others=reported.others(),
        deployed=now.record.deployed,
        under_test=now.record.under_test,
        no_masks=now.record.no_masks,
    )
    return replace(scored, reported=reported)


def _with_unstored_parts(rescored: AccuracyBaseline, baseline: AccuracyBaseline, same_images: bool) -> AccuracyBaseline:
    """Masks and the boxes before NMS are not stored, so their scores hold only where their data is unchanged."""
    masks, old, new = baseline.masks, baseline.crowds, rescored.crowds
    if masks and not same_images:
        masks = msgspec.structs.replace(masks, outlines="", outlines_by_name=UNSET)
    crowds = old
    if old and new and old.name in (UNSET, new.name):
        unchanged = same_digests((old.subsets, old.subsets_by_name), (new.subsets, new.subsets_by_name))
        early = {name: old.scores.get(name) for name in BEFORE_NMS if unchanged}
        crowds = msgspec.structs.replace(new, scores=new.scores | early, nms_thresholds=old.nms_thresholds)
    return msgspec.structs.replace(rescored, masks=masks, crowds=crowds)
