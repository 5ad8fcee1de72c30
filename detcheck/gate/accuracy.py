"""The accuracy gate for one case."""

import math
from dataclasses import dataclass, field

import numpy as np

from detcheck.data.columns import Detections
from detcheck.errors import DetcheckError
from detcheck.gate.saving import advise, overridden, refusal, will_save
from detcheck.gate.session import Case, Session
from detcheck.measure.accuracy import AccuracyPass, accuracy_protocol, run_model
from detcheck.measure.health import GpuHealth
from detcheck.measure.side import Side
from detcheck.metrics.causes import SUSPICIOUS_MAP, likely_causes
from detcheck.metrics.comparison import Comparison, compare
from detcheck.metrics.protocols import protocol_named
from detcheck.metrics.scores import Evaluation, Scores, evaluate
from detcheck.report import accuracy as say
from detcheck.report import explain
from detcheck.report.progress import Update
from detcheck.report.results import AccuracyResult
from detcheck.store import detections
from detcheck.store.folder import Slot
from detcheck.store.format import AccuracyBaseline
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import judge_accuracy

REPEATED_IMAGES = 8  # a model that repeats itself exactly on these is not run again on the rest


@dataclass
class _Outcome:
    verdict: Verdict
    lines: list[str] = field(default_factory=list)
    before: Scores | None = None
    comparison: Comparison | None = None


class AccuracyGate:
    def __init__(self, session: Session, case: Case, command: str, update: Update) -> None:
        if case.model.untrained:
            raise DetcheckError(f'{case.model.name} has weights = "none", so only its speed can be gated.')
        self._session, self._case, self._command, self._update = session, case, command, update
        self._side, self._reference = session.sides(case)
        self._dataset, self._hardware = session.dataset(case.model), session.hardware(case)
        self._machine = self._hardware.described(GpuHealth(case.device).driver)
        self._metric = protocol_named(case.model.settings.protocol, case.model.settings.max_detections)
        self._budget = min(each.model.settings.max_map_drop for each in (self._side, self._reference) if each)

    def run(self) -> AccuracyResult:
        case = self._case
        outcome = self._against_stored() if self._reference is None else self._side_by_side(self._reference)
        advice = advise(self._session, outcome.verdict, self._command, stored=self._reference is None)
        return AccuracyResult(
            case=case.id,
            verdict=outcome.verdict,
            explanation=(*outcome.lines, *explain.class_coverage(self._pass), *advice),
            model=case.model.name,
            batch_size=case.batch_size,
            device=case.device.label,
            scores=self._now.scores.summary,
            ap_by_class=self._now.scores.ap_by_class,
            baseline_map=None if outcome.before is None else outcome.before.mAP,
            comparison=outcome.comparison,
            classes_left_out=tuple(self._pass.classes.model_only),
            detections_left_out=self._pass.reported.left_out,
            classes_missing=tuple(self._pass.classes.data_only),
        )

    def _side_by_side(self, reference: Side) -> _Outcome:
        self._measure()
        earlier = self._run(reference, "the reference's images")
        before = self._evaluated(earlier.detections)
        outcome = self._compared(before.scores, before, earlier.under_test | self._machine)
        self._require_signal(outcome.verdict.passes)
        return outcome

    def _against_stored(self) -> _Outcome:
        session, case = self._session, self._case
        slot = session.store.accuracy(case.model.name, case.batch_size, self._hardware)
        self._measure()
        protocol = accuracy_protocol(self._dataset, case.batch_size, self._metric)
        name = slot.baseline and slot.baseline.detections
        stored = detections.load(slot.source.with_name(name)) if name else None
        if refused := refusal(session, case, slot, protocol, self._command):
            outcome = _Outcome(*refused)
            changes = {} if stored is None else stored.changes_in_data(self._dataset)
            outcome.lines += [f"{kind}: {listing(names)}." for kind, names in changes.items()]
        else:
            assert slot.baseline is not None
            before = None if stored is None else self._evaluated(stored.detections(self._dataset.truth))
            outcome = self._compared(slot.baseline.as_scores(), before, slot.baseline.under_test)
        saving = will_save(session, slot)
        self._require_signal(saving or outcome.verdict.passes)
        if saving:
            notes = self._save(slot, protocol)
            outcome.verdict, outcome.lines = Verdict.RECORDED, overridden(outcome.verdict, outcome.lines) + notes
        return outcome

    def _compared(self, scores: Scores, before: Evaluation | None, under_test: dict[str, str]) -> _Outcome:
        """`before` is missing where the baseline keeps no detections."""
        now = self._now
        verdict, collapsed = judge_accuracy(scores, now.scores, now.objects_by_class, self._budget)
        outcome = _Outcome(verdict, [], scores, compare(before, now) if before and before is not now else None)
        if verdict != Verdict.PASS:
            outcome.lines += say.headline(scores, now, self._budget, collapsed)
        if verdict == Verdict.REGRESSED:
            outcome.lines += say.causes(likely_causes(now, self._pass.reported, before))
            outcome.lines += say.details(scores, now.scores, outcome.comparison)
            outcome.lines += explain.changed_around(under_test, self._pass.under_test | self._machine)
        return outcome

    def _save(self, slot: Slot[AccuracyBaseline], protocol: dict[str, str]) -> list[str]:
        scores, found = self._now.scores, self._pass.detections
        notes = [*say.too_small(self._now, self._budget), *say.unrepeatable(scores, self._repeated(), self._budget)]
        if scores.mAP < SUSPICIOUS_MAP:
            notes += say.causes(likely_causes(self._now, self._pass.reported))
        packed = detections.pack(found, self._dataset) if self._case.model.settings.keep_detections else None
        baseline = AccuracyBaseline(
            hardware=self._hardware,
            protocol=protocol,
            under_test=self._pass.under_test | self._machine,
            scores=scores.summary,
            ap_by_class=scores.ap_by_class,
            recall_by_class=scores.recall_by_class,
            detections=None if packed is None else detections.file_name(packed),
        )
        self._session.store.save(slot, baseline, packed)
        if slot.baseline is not None and slot.target != slot.source:
            notes.append(
                f"Saved for this hardware alone: the shared baseline is {slot.baseline.hardware.accuracy_key}'s. "
                f"To replace that one, delete {slot.source} and {slot.target.name}, and save again."
            )
        return notes

    def _repeated(self) -> Scores:
        """What a second run, in a new process, scores."""
        batch_size, total = self._case.batch_size, len(self._dataset.files)
        images = min(total, batch_size * math.ceil(REPEATED_IMAGES / batch_size))
        again = self._run(self._side, "images again", images).detections
        if again == self._pass.detections.on_images(np.arange(images)):
            return self._now.scores
        again = again if images == total else self._run(self._side, "images again").detections
        return self._evaluated(again).scores

    def _measure(self) -> None:
        self._pass = self._run(self._side, "images")
        self._now = evaluate(self._dataset.truth, self._pass.detections, self._metric)

    def _evaluated(self, found: Detections) -> Evaluation:
        """Most runs repeat their baseline exactly, and are not matched twice."""
        return self._now if found == self._pass.detections else evaluate(self._dataset.truth, found, self._metric)

    def _run(self, side: Side, activity: str, images: int | None = None) -> AccuracyPass:
        total, servers = images or len(self._dataset.files), self._session.servers
        return run_model(
            side, self._dataset, total, self._case.batch_size, servers, lambda done: self._update(activity, done, total)
        )

    def _require_signal(self, would_pass: bool) -> None:
        if would_pass:
            say.require_signal(self._now, self._pass.reported, "Nothing was saved.")
