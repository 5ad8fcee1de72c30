"""The working tree's pass over a data set, and its comparison with a baseline, a reference or a parent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import UNSET

from detcheck.data.dataset import Dataset
from detcheck.diagnose.accuracy import Diagnosis, Scored, diagnose
from detcheck.errors import DetcheckError
from detcheck.gate.conclusion import Concluding
from detcheck.gate.passes import Passes
from detcheck.gate.rescoring import Pair, with_baseline
from detcheck.gate.scoring import Scoring
from detcheck.gate.session import Plan
from detcheck.gate.slices import Slices
from detcheck.limits import DEFAULT_RESAMPLES
from detcheck.measure.accuracy import AccuracyPass, Request
from detcheck.measure.health import GpuHealth
from detcheck.measure.side import Side
from detcheck.metrics.crowds.scores import crowd_shifts
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.metrics.operating.thresholds import require_known_classes
from detcheck.metrics.protocols import protocol_named
from detcheck.report import accuracy as say
from detcheck.report.explanation import Finding
from detcheck.store import detections
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Rule
from detcheck.store.folder import Slot
from detcheck.store.results import CrowdResult, ParentAccuracy
from detcheck.suite import Settings
from detcheck.text import listing
from detcheck.verdict import cases
from detcheck.verdict.acceptance import covered
from detcheck.verdict.agreement import NO_DETECTIONS
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference


@dataclass(frozen=True)
class Outcome:
    finding: Finding
    diagnosis: Diagnosis
    crowds: CrowdResult | None
    operating: OperatingPair | None


def compare_pair(reference: Reference[AccuracyBaseline], pair: Pair, in_full: bool, slices: Slices) -> Outcome:
    """Judge two sides, look for the cause of what failed, and put that into words."""
    before, now = pair.before, pair.now
    if before and before.crowds and now.crowds and before.crowds.scores != now.crowds.scores and not reference.parent:
        reference = replace(reference, crowd_intervals=crowd_shifts(before.crowds, now.crowds, DEFAULT_RESAMPLES))
    truth, obstacles = now.boxes.matches.truth, list(pair.obstacles)
    operating = pair.reference.paired_with(now.record) if pair.reference else None
    if before and before.outcomes and now.outcomes:
        operating = OperatingPair.of(before.outcomes, now.outcomes, slices.on(truth))
    elif pair.reference and slices.selectors:
        obstacles.append(NO_DETECTIONS)
    reference = replace(reference, operating=operating)
    checks = [*judge(reference, now.record), *covered(obstacles, reference.acceptance)]
    if not any(check.rule == Rule.AT_THRESHOLD for check in checks):  # they were not of the same data
        operating = None
    differs = before is not None and before.boxes.matches.detections != now.boxes.matches.detections
    diagnosis = diagnose(checks, before if differs or now.masks else None, now, in_full and differs)
    crowds = None
    if now.crowds and now.record.crowds:
        theirs = pair.reference.crowds if pair.reference else None
        shifts = theirs.shifts_to(now.record.crowds) | dict(reference.crowd_intervals) if theirs else {}
        result = CrowdResult.of(now.crowds, shifts, before.crowds if before else None)
        crowds = replace(result, scores=now.record.crowds.scores, sensitivity=now.sensitivity)
    lines = say.explain(checks, reference, before, now, diagnosis, crowds, operating)
    return Outcome(Finding(checks, [*lines, *pair.notes]), diagnosis, crowds, operating)


@dataclass(frozen=True)
class OwnPass:
    """The working tree's pass over one data set, as one suite entry scores it."""

    plan: Plan
    passes: Passes
    request: Request
    scoring: Scoring
    run: AccuracyPass
    now: Scored
    machine: dict[str, str]
    slices: Slices

    @classmethod
    def make(cls, end: Concluding, plan: Plan, passes: Passes, settings: Settings) -> "OwnPass":
        session, case = end.session, end.case
        hardware = session.hardware(case)
        suites = [settings, *(side.model.settings for side in (plan.now, plan.counterpart.side) if side)]
        # Under `citypersons` the miss rates come on top of COCO's numbers.
        metric = protocol_named(settings.protocol, passes.dataset.truth, settings.max_detections)
        crowds = next((suite for suite in suites if suite.gates_crowds), None)
        fields = {"hardware": hardware, "suite": session.suite_name, "budgets": plan.own_budgets.stored("accuracy")}
        scoring = Scoring(passes.dataset, metric, case.batch_size, crowds, session.servers, fields)
        request = Request(case.batch_size, masks=any(suite.masks for suite in suites), sweep=scoring.sweep)
        deployed, slices = plan.now.model.settings.deploy_threshold, Slices.of(passes.dataset, settings, suites)
        require_known_classes(settings.deploy_threshold, passes.dataset.truth.classes)
        run, machine = passes.own(plan.now, request), hardware.described(GpuHealth(case.device).driver)
        no_masks = (
            "switched off" if not request.masks else "not annotated" if run.gave_masks and run.masks is None else UNSET
        )
        now = scoring.score(
            run.detections,
            run.masks,
            run.candidates,
            others=run.reported.others(),
            deployed=deployed,
            under_test=run.under_test | machine,
            no_masks=no_masks,
        )
        return cls(plan, passes, request, scoring, run, replace(now, reported=run.reported), machine, slices)

    def scores_like(self, dataset: Dataset, settings: Settings) -> bool:
        """Say whether another suite entry would score a pass exactly as this one does."""
        if dataset.unlabelled:
            return False
        metric = protocol_named(settings.protocol, self.scoring.dataset.truth, settings.max_detections)
        crowds, whole = self.scoring.crowds, self.passes.whole
        if metric != self.scoring.metric or (
            crowds and settings.gates_crowds and settings.crowd_class != crowds.crowd_class
        ):
            return False
        return dataset is whole or _contents(dataset) == _contents(whole)

    def with_baseline(self, slot: Slot[AccuracyBaseline], settings: Settings) -> Pair:
        if slot.baseline is None:
            return Pair(None, None, self.now)
        kept = detections.load(slot.source.with_name(slot.baseline.detections)) if slot.baseline.detections else None
        return with_baseline(slot.baseline, kept, self.scoring, self.run, self.now, settings)

    def reference_pass(self) -> AccuracyPass:
        assert self.plan.counterpart.side is not None
        return self.passes.of_reference(
            self.plan.counterpart.side, replace(self.request, later_classes=self.run.classes)
        )

    def with_reference(self, theirs: AccuracyPass) -> Pair:
        assert self.plan.counterpart.side is not None
        before = self._scored(theirs, self.plan.counterpart.side)
        renamed = [self.scoring.dataset.truth.distinct_classes[label] for label in theirs.classes.renamed]
        # Where the same label finds nothing, it was another class and not another name.
        confirmed = [name for name in renamed if before.record.ap_by_class[name]]
        notes = (f"The reference has other names for: {listing(confirmed)}.",) if confirmed else ()
        return Pair(before.record, before, self.now, tuple(cases.renamed_classes(renamed, before.boxes.scores)), notes)

    def against_parent(self) -> tuple[list[Finding], ParentAccuracy | None]:
        if (parent := self.plan.parent) is None:
            return [], None
        name = parent.model.name
        if parent.model.untrained:
            raise DetcheckError(f'The parent {name} has weights = "none", so it has no mAP to keep.')
        run = self.passes.of_parent(parent, self.request.masks)
        theirs, same = self._scored(run, parent), run.detections == self.run.detections
        ignored = tuple(cases.own_precision(self.plan.now.model.settings, parent.model.settings, name, same))
        outcome = compare_pair(
            self.plan.parent_reference(theirs.record),
            Pair(theirs.record, theirs, self.now, ignored),
            False,
            self.slices,
        )
        mask_map = theirs.masks.scores.mAP if theirs.masks else None
        return [outcome.finding], ParentAccuracy(
            name=name, mAP=theirs.boxes.scores.mAP, mask_map=mask_map, size_mib=run.size_mib
        )

    def notes_on_saving(self, slot: Slot[AccuracyBaseline]) -> Iterator[str]:
        """Run the model a second time, and say what would make its baseline a poor one."""
        again = self.scoring.score(
            self.passes.repeated(self.plan.now, self.run.detections), like=self.now, under_test={}
        )
        yield from say.notes_on_saving(self.now, again.boxes.scores, self.plan.budgets)
        if slot.baseline and slot.target.parent == slot.source.parent and slot.target != slot.source:
            yield say.saved_alone(slot.baseline.hardware.accuracy_key, slot.source, slot.target)

    def _scored(self, run: AccuracyPass, side: Side) -> Scored:
        others, deployed = run.reported.others(), side.model.settings.deploy_threshold
        return self.scoring.score(
            run.detections,
            run.masks,
            run.candidates,
            self.now,
            others,
            deployed,
            under_test=run.under_test | self.machine,
        )


def _contents(dataset: Dataset) -> list[tuple[str, str]]:
    return sorted(zip(dataset.image_digests, dataset.annotation_digests, strict=True))
