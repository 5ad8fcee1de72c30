"""The accuracy gate for one case."""

import msgspec

from detcheck.data.dataset import Dataset
from detcheck.errors import DetcheckError
from detcheck.gate.saving import advise, overridden, will_save
from detcheck.gate.session import Case, Session
from detcheck.measure.accuracy import AccuracyPass, accuracy_protocol, measure_accuracy
from detcheck.measure.health import GpuHealth
from detcheck.measure.side import Side
from detcheck.report import explain
from detcheck.report.progress import Update
from detcheck.report.results import AccuracyResult
from detcheck.report.scores import points
from detcheck.store import detections
from detcheck.store.folder import Slot
from detcheck.store.format import AccuracyBaseline
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.budgets import MIN_BASELINE_MAP, judge_map


def gate_accuracy(session: Session, case: Case, command: str, update: Update) -> AccuracyResult:
    if case.model.untrained:
        raise DetcheckError(f'{case.model.name} has weights = "none", so only its speed can be gated.')
    side, reference = session.sides(case)
    dataset, hardware = session.dataset(case.model), session.hardware(case)

    def run(chosen: Side) -> tuple[AccuracyPass, AccuracyBaseline]:
        activity = "images" if chosen is side else "the reference's images"
        measured = measure_accuracy(
            chosen,
            dataset,
            case.batch_size,
            session.servers,
            lambda done: update(activity, done, len(dataset.files)),
        )
        return measured, AccuracyBaseline(
            hardware=hardware,
            protocol=accuracy_protocol(dataset, case.batch_size),
            under_test=measured.under_test | hardware.described(GpuHealth(case.device).driver),
            scores=measured.scores.summary,
            ap_by_class=measured.scores.ap_by_class,
        )

    if reference is None:
        slot = session.store.accuracy(case.model.name, case.batch_size, hardware)
        now, record = run(side)
        before = slot.baseline
        verdict, lines = _against_stored(session, case, slot, now, record, command)
    else:
        (now, record), (_, before) = run(side), run(reference)
        budget = min(each.model.settings.max_map_drop for each in (side, reference))
        verdict, lines = _compare(before, now, record, budget)
        _require_signal(now, verdict.passes)
    return AccuracyResult(
        case=case.id,
        verdict=verdict,
        explanation=(
            *lines,
            *explain.class_coverage(now),
            *advise(session, verdict, command, stored=reference is None),
        ),
        scores=record.scores,
        ap_by_class=record.ap_by_class,
        baseline_map=before.mAP if before and before.protocol == record.protocol else None,
        classes_left_out=tuple(now.classes.model_only),
        detections_left_out=now.left_out,
        classes_missing=tuple(now.classes.data_only),
    )


def _against_stored(
    session: Session,
    case: Case,
    slot: Slot[AccuracyBaseline],
    now: AccuracyPass,
    record: AccuracyBaseline,
    command: str,
) -> tuple[Verdict, list[str]]:
    dataset, before = session.dataset(case.model), slot.baseline
    if before is None:
        verdict = Verdict.NO_BASELINE
        lines = [f"There is no baseline at {slot.source}.", *session.advise_recording(case, command)]
    elif before.protocol != record.protocol:
        verdict = Verdict.NOT_COMPARABLE
        lines = [explain.protocol_mismatch(before.protocol, record.protocol), *_data_changes(slot, dataset)]
    else:
        verdict, lines = _compare(before, now, record, case.model.settings.max_map_drop)
    saving = will_save(session, slot)
    _require_signal(now, saving or verdict.passes)
    if not saving:
        return verdict, lines
    packed = detections.pack(now.detections, dataset) if case.model.settings.keep_detections else None
    name = None if packed is None else detections.file_name(packed)
    session.store.save(slot, msgspec.structs.replace(record, detections=name), packed)
    lines = overridden(verdict, lines)
    if before is not None and slot.target != slot.source:
        lines.append(
            f"Saved for this hardware alone: the shared baseline is {before.hardware.accuracy_key}'s. "
            f"To replace that one, delete {slot.source} and {slot.target.name}, and save again."
        )
    return Verdict.RECORDED, lines


def _compare(
    before: AccuracyBaseline, now: AccuracyPass, record: AccuracyBaseline, budget: float
) -> tuple[Verdict, list[str]]:
    verdict = judge_map(before.mAP, record.mAP, budget)
    lines = [] if verdict == Verdict.PASS else list(explain.map_change(before, now, budget))
    if verdict == Verdict.REGRESSED:
        lines += explain.changed_around(before.under_test, record.under_test)
    return verdict, lines


def _data_changes(slot: Slot[AccuracyBaseline], dataset: Dataset) -> list[str]:
    if slot.baseline is None or slot.baseline.detections is None:
        return []
    changes = detections.changes_in_data(slot.source.with_name(slot.baseline.detections), dataset)
    return [f"{kind}: {listing(names)}." for kind, names in changes.items()]


def _require_signal(now: AccuracyPass, would_pass: bool) -> None:
    if would_pass and now.scores.mAP < MIN_BASELINE_MAP:
        advice = "Check that boxes are xyxy pixels of the original image, and that labels index `classes`."
        raise DetcheckError(
            f"mAP is {points(now.scores.mAP)}, so near zero that a gate on it could never fail. Nothing was saved. "
            + (advice if len(now.detections) else "The model returned no detections of the data set's classes.")
        )
