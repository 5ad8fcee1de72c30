"""The accuracy gate for one case."""

from dataclasses import replace

import msgspec

from detcheck.errors import DetcheckError, OutOfMemoryError
from detcheck.gate.agreement import UnlabelledPass, gate_agreement
from detcheck.gate.conclusion import Concluding, Judged
from detcheck.gate.own_pass import OwnPass, compare_pair
from detcheck.gate.passes import Passes
from detcheck.gate.session import Plan
from detcheck.metrics.precision import precision_curves
from detcheck.report import accuracy as say
from detcheck.report import gallery, operating
from detcheck.report.explanation import Finding, changes
from detcheck.report.progress import Update
from detcheck.report.published import published_ap, unlike_published
from detcheck.store import detections
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Verdict
from detcheck.store.folder import Slot
from detcheck.store.results import AccuracyResult
from detcheck.suite import Settings
from detcheck.verdict import cases
from detcheck.verdict.acceptance import covered
from detcheck.verdict.checks import worst


def gate_accuracy(end: Concluding, update: Update) -> AccuracyResult:
    session, case, settings = end.session, end.case, end.case.model.settings
    if case.model.untrained:
        raise DetcheckError(f'{case.model.name} has weights = "none", so only its speed can be gated.')
    plan = session.plan(case)
    slot = (
        None
        if plan.counterpart.side
        else session.store.accuracy(case.model.name, case.batch_size, session.hardware(case))
    )

    passes = Passes(session, case, session.dataset(case.model), plan.sides, update)
    if passes.dataset.unlabelled:
        unlabelled = UnlabelledPass.make(end, plan, passes, settings)
        return gate_agreement(unlabelled, slot, _as_the_revision_scores(end, unlabelled, update))
    own = OwnPass.make(end, plan, passes, settings)
    pair = own.with_baseline(slot, settings) if slot else own.with_reference(own.reference_pass())
    outcome = compare_pair(plan.reference(pair.reference), pair, in_full=True, slices=own.slices)
    as_variant, parent = own.against_parent()
    others = [*as_variant, *_as_the_revision_scores(end, own, update)]

    now, run, saving = own.now, own.run, end.is_saving(slot)
    packed = detections.pack(run.reported, own.scoring.dataset) if slot and settings.keep_detections else None
    record = msgspec.structs.replace(now.record, detections=packed and detections.file_name(packed))
    published = published_ap(settings, run.published)
    unlike = unlike_published(published, now, settings)
    judged = Judged(
        record,
        Finding(outcome.finding.checks, [*(end.absent(slot) if slot else ()), *outcome.finding.lines]),
        others,
        changes(pair.reference.under_test, record.under_test) if pair.reference else [],
        [*unlike.values(), *own.passes.dataset.truth.notes, *say.coverage(run, own.passes.held_out)],
        list(own.notes_on_saving(slot)) if slot and saving else [],
        packed,
    )
    fields = end.measured(plan, slot, judged)
    fields.setdefault("measured", record)

    before, comparison = pair.reference, outcome.diagnosis.boxes
    precision = precision_curves(now.boxes.matches)
    if pair.before and comparison:
        precision |= {f"{name} before": curve for name, curve in precision_curves(pair.before.boxes.matches).items()}
    changed = comparison if fields["verdict"] != Verdict.PASS else None
    flips = outcome.operating if fields["verdict"] != Verdict.PASS else None
    pictures = gallery.pictures(pair.before, pair.now, changed, flips, now, own.scoring.dataset, run.candidates)
    is_stored = fields["verdict"] == Verdict.RECORDED or (slot and _stored_detections(slot) == record.detections)
    return AccuracyResult(
        scores=record.scores,
        ap_by_class=record.ap_by_class,
        baseline_map=before.scores.get("mAP") if before else None,
        baseline_ap_by_class=before.ap_by_class if before else {},
        comparison=comparison,
        classes_left_out=tuple(run.classes.model_only),
        detections_left_out=run.reported.left_out,
        classes_missing=tuple(run.classes.data_only),
        images=len(own.scoring.dataset.files),
        size_mib=run.size_mib,
        mask_scores=record.masks.scores if record.masks else None,
        baseline_mask_map=before.masks.scores["mAP"] if before and before.masks else None,
        published=published,
        unlike_published=tuple(unlike),
        parent=parent,
        crowds=outcome.crowds,
        operating=operating.result_of(outcome.operating, pair.now.boxes.matches.truth)
        if outcome.operating
        else operating.own_result(now.outcomes),
        pictures=tuple(pictures) if session.options.pictures or session.options.run_pictures else (),
        precision=precision,
        detections=None if is_stored else packed,
        **fields,
    )


def _as_the_revision_scores(end: Concluding, own: OwnPass | UnlabelledPass, update: Update) -> list[Finding]:
    """Compare both sides again with the revision's data, metric and crowd class, if the change has chosen others."""
    plan, entry = own.plan, own.plan.counterpart.entry
    if entry is None:
        return []
    try:
        if (dataset := end.session.revisions_dataset(plan.counterpart)) is None:
            return [Finding([], [f"The data of {plan.reference_name}'s suite is gone, so only today's was used."])]
        alike = own.scores_like(dataset, entry.settings) if isinstance(own, OwnPass) else dataset is own.passes.whole
        if alike:
            return []
        passes = (
            own.passes if dataset is own.passes.whole else Passes(end.session, end.case, dataset, plan.sides, update)
        )
        finding = _compared_on(passes, end, plan, entry.settings)
    except OutOfMemoryError:
        raise
    except DetcheckError as error:
        checks = covered([cases.REVISIONS_DATA_FAILED], plan.acceptance)
        return [Finding(checks, [f"It cannot be scored with the revision's own data and metric: {error}"])]
    return [] if worst(finding.checks) == Verdict.PASS else [finding]


def _compared_on(passes: Passes, end: Concluding, plan: Plan, settings: Settings) -> Finding:
    if passes.dataset.unlabelled:
        unlabelled = UnlabelledPass.make(end, plan, passes, settings)
        other = unlabelled.revisions()
        return unlabelled.compare(replace(plan.reference(other.record), scored_as_revision=True), other)[0]
    again = OwnPass.make(end, plan, passes, settings)
    pair = again.with_reference(again.reference_pass())
    reference = replace(plan.reference(pair.reference), scored_as_revision=True)
    return compare_pair(reference, pair, in_full=False, slices=again.slices).finding


def _stored_detections(slot: Slot[AccuracyBaseline]) -> str | None:
    name = slot.baseline.detections if slot.baseline else None
    return name if name and detections.is_intact(slot.source.with_name(name)) else None
