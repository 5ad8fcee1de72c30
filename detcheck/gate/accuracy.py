"""The accuracy gate for one case."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from detcheck.data.columns import Detections
from detcheck.errors import DetcheckError
from detcheck.gate.cases import Case
from detcheck.gate.classes import judge_common_classes
from detcheck.gate.crowds import CrowdCheck, Crowded
from detcheck.gate.finding import Finding
from detcheck.gate.masks import judge_masks, mask_scores, require_mask_signal
from detcheck.gate.outcome import Outcome, describe
from detcheck.gate.parent import accuracy_against, join_into, require_own_precision
from detcheck.gate.passes import Passes
from detcheck.gate.saving import Stored, advise
from detcheck.gate.scored import Scored
from detcheck.gate.session import Session
from detcheck.measure.accuracy import AccuracyPass, Request, accuracy_protocol
from detcheck.measure.health import GpuHealth
from detcheck.measure.side import Side
from detcheck.metrics.causes import SUSPICIOUS_MAP, likely_causes
from detcheck.metrics.comparison import compare
from detcheck.metrics.protocols import protocol_named
from detcheck.report import accuracy as say
from detcheck.report import explain
from detcheck.report.progress import Update
from detcheck.report.results import AccuracyResult, ParentAccuracy
from detcheck.store import detections
from detcheck.store.folder import Slot
from detcheck.store.format import AccuracyBaseline
from detcheck.text import listing
from detcheck.verdict import Verdict
from detcheck.verdict.accuracy import judge_accuracy
from detcheck.verdict.limits import accuracy_budgets
from detcheck.verdict.parent import ParentBudgets


class AccuracyGate:
    def __init__(self, session: Session, case: Case, command: str, update: Update) -> None:
        if case.model.untrained:
            raise DetcheckError(f'{case.model.name} has weights = "none", so only its speed can be gated.')
        self._session, self._case, self._command = session, case, command
        (self._side, self._reference), self._parent = session.sides(case), session.parent(case)
        self._passes = Passes(
            session, case, [each for each in (self._side, self._reference, self._parent) if each], update
        )
        self._dataset, self._hardware = self._passes.dataset, session.hardware(case)
        self._machine = self._hardware.described(GpuHealth(case.device).driver)
        # Under `citypersons` the miss rates come on top of COCO's numbers.
        self._metric = protocol_named(case.model.settings.protocol, case.model.settings.max_detections)
        # Against a revision the stricter suite holds, so that a change cannot raise its own limit.
        self._suites = [each.model.settings for each in (self._side, self._reference) if each]
        self._budget = min(each.max_map_drop for each in self._suites)
        gating = [each for each in self._suites if each.gates_crowds]
        self._crowds = CrowdCheck(self._dataset, self._metric, gating, session.servers) if gating else None
        sweep = self._crowds.sweep if self._crowds else None
        self._request = Request(case.batch_size, masks=any(each.masks for each in self._suites), sweep=sweep)

    def run(self) -> AccuracyResult:
        case, session, stored = self._case, self._session, None
        as_variant, parent = (Finding(), None) if self._parent is None else self._against_parent(self._parent)
        if self._reference is None:
            slot = session.store.accuracy(case.model.name, case.batch_size, self._hardware)
            outcome = self._against_stored(stored := Stored(session, slot, as_variant.verdict.passes))
        else:
            outcome = self._side_by_side(self._reference)
        has_signal = self._has_signal()  # without one, no advice to save would work
        advice = advise(session, outcome.verdict, self._command, stored) if has_signal else []
        join_into(outcome, as_variant)
        fields: dict[str, Any] = {"measured": self._record(self._now, self._pass, self._crowded)}
        if stored:
            fields = stored.fields(outcome.verdict, accuracy_budgets(case.model.settings), has_signal)
        with_pictures = bool(session.options.pictures or session.options.json)
        result = describe(
            case, self._pass, self._now, self._crowded, outcome, with_pictures, session.identity(case) | fields
        )
        lines = (*result.explanation, *explain.held_out(self._passes.held_out), *advice)
        return msgspec.structs.replace(result, explanation=lines, parent=parent)

    def _side_by_side(self, reference: Side) -> Outcome:
        earlier = self._passes.of_reference(reference, replace(self._request, later_classes=self._pass.classes))
        before = self._scored(earlier.detections, earlier.masks)
        outcome = self._compared(self._record(before, earlier, self._measure_crowds(earlier)), before)
        outcome.join(judge_common_classes(earlier.classes, self._pass.classes, before, self._now, self._budget))
        self._require_signal(outcome.verdict.passes)
        return outcome

    def _against_stored(self, stored: Stored[AccuracyBaseline]) -> Outcome:
        slot, name = stored.slot, stored.slot.baseline and stored.slot.baseline.detections
        kept = detections.load(slot.source.with_name(name)) if name else None
        if refused := stored.refusal(self._case, self._protocol, self._command):
            outcome = Outcome(refused.verdict, refused.lines)
            changes = {} if kept is None else kept.changes_in_data(self._dataset)
            outcome.lines += [f"{kind}: {listing(names)}." for kind, names in changes.items()]
        else:
            assert slot.baseline is not None
            outcome = self._compared(
                slot.baseline, self._scored(kept.detections(self._dataset.truth)) if kept else None
            )
        self._require_signal(stored.saving or outcome.verdict.passes)
        notes = self._notes_on_saving(slot) if stored.saving else []
        measured = self._record(self._now, self._pass, self._crowded)
        packed = None
        if self._case.model.settings.keep_detections:
            packed = detections.pack(self._pass.detections, self._dataset)
            measured = msgspec.structs.replace(measured, detections=detections.file_name(packed))
        stored.settle(outcome, measured, packed=packed)
        if outcome.verdict == Verdict.RECORDED:
            outcome.lines += notes
        elif kept is None or measured.detections != name:
            outcome.packed = packed
        return outcome

    def _against_parent(self, parent: Side) -> tuple[Finding, ParentAccuracy]:
        if parent.model.untrained:
            raise DetcheckError(f'The parent {parent.model.name} has weights = "none", so it has no mAP to keep.')
        now, run = self._now, self._passes.of_parent(parent, self._request.masks)
        theirs = self._scored(run.detections, run.masks)
        scenes = self._crowds.scenes if self._crowds else None
        finding = accuracy_against(parent, theirs, now, ParentBudgets.strictest(self._suites), scenes)
        require_own_precision(self._case.model, parent.model, theirs, now)
        box_map, mask_map = theirs.boxes.scores.mAP, theirs.masks.scores.mAP if theirs.masks else None
        return finding, ParentAccuracy(name=parent.model.name, mAP=box_map, mask_map=mask_map, size_mib=run.size_mib)

    def _compared(self, before: AccuracyBaseline, earlier: Scored | None) -> Outcome:
        """`earlier` is missing where the baseline keeps no detections."""
        scores, now, old = before.as_scores(), self._now.boxes, earlier.boxes if earlier else None
        verdict, collapsed = judge_accuracy(scores, now.scores, now.objects_by_class, self._budget)
        outcome = Outcome(verdict, before=before, earlier=old)
        if old and old.matches.detections != now.matches.detections:
            outcome.comparison = compare(old, now)
        if verdict != Verdict.PASS:
            outcome.lines += say.headline(scores, now, self._budget, collapsed)
        if verdict == Verdict.REGRESSED:
            outcome.lines += say.causes(likely_causes(now, self._pass.reported, old))
            outcome.lines += say.details(scores, now.scores, outcome.comparison)
        outcome.join(judge_masks(before.masks, earlier, self._now, self._request.masks, self._budget))
        if self._crowds and self._crowded:
            finding, outcome.crowds = self._crowds.judge(
                before.crowds, earlier.detections if earlier else None, self._crowded
            )
            outcome.join(finding)
        elif before.crowds:
            outcome.join(
                Finding(Verdict.NOT_COMPARABLE, ["The baseline gates miss rates, but the suite no longer does."])
            )
        if outcome.verdict == Verdict.REGRESSED:
            outcome.lines += explain.changed_around(before.under_test, self._pass.under_test | self._machine)
        return outcome

    def _record(self, run: Scored, measured: AccuracyPass, crowded: Crowded | None) -> AccuracyBaseline:
        scores = run.boxes.scores
        return AccuracyBaseline(
            hardware=self._hardware,
            protocol=self._protocol,
            under_test=measured.under_test | self._machine,
            suite=self._session.suite_name,
            budgets=accuracy_budgets(self._case.model.settings),
            scores=scores.summary,
            ap_by_class=scores.ap_by_class,
            recall_by_class=scores.recall_by_class,
            objects_by_class=run.boxes.objects_by_class,
            masks=mask_scores(run),
            crowds=crowded.record if crowded else msgspec.UNSET,
        )

    def _notes_on_saving(self, slot: Slot[AccuracyBaseline]) -> list[str]:
        now, again = self._now.boxes, self._scored(self._passes.repeated(self._side, self._pass.detections)).boxes
        notes = [*say.too_small(now, self._budget), *say.unrepeatable(now.scores, again.scores, self._budget)]
        notes += self._crowds.notes_on_saving(self._crowded) if self._crowds and self._crowded else []
        if now.scores.mAP < SUSPICIOUS_MAP:
            notes += say.causes(likely_causes(now, self._pass.reported))
        if slot.baseline is not None and slot.target != slot.source:
            notes.append(
                f"Saved for this hardware alone: the shared baseline is {slot.baseline.hardware.accuracy_key}'s. "
                f"To replace that one, delete {slot.source} and {slot.target.name}, and save again."
            )
        return notes

    @cached_property
    def _protocol(self) -> dict[str, str]:
        return accuracy_protocol(self._dataset, self._case.batch_size, self._metric)

    @cached_property
    def _pass(self) -> AccuracyPass:
        return self._passes.own(self._side, self._request)

    @cached_property
    def _now(self) -> Scored:
        return Scored(self._dataset, self._metric, self._pass.detections, self._pass.masks)

    @cached_property
    def _crowded(self) -> Crowded | None:
        return self._measure_crowds(self._pass)

    def _measure_crowds(self, run: AccuracyPass) -> Crowded | None:
        return self._crowds.measure(run.detections, run.candidates) if self._crowds else None

    def _scored(self, found: Detections, masks: Detections | None = None) -> Scored:
        """Most runs repeat their baseline exactly, and are not matched twice."""
        same = found == self._pass.detections and masks is None and self._pass.masks is None
        return self._now if same else Scored(self._dataset, self._metric, found, masks)

    def _require_signal(self, would_pass: bool) -> None:
        if would_pass:
            say.require_signal(self._now.boxes, self._pass.reported, "Nothing was saved.")
            require_mask_signal(self._now)
            if self._crowds and self._crowded:
                self._crowds.require_signal(self._crowded, self._now.boxes.scores.mAP)

    def _has_signal(self) -> bool:
        try:
            self._require_signal(would_pass=True)
        except DetcheckError:
            return False
        return True
