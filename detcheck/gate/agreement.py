"""The accuracy gate for a case whose data has no labels: the model must agree with its reference."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET

from detcheck.data.columns import Indices
from detcheck.data.dataset import Dataset
from detcheck.data.footage import without_objects
from detcheck.errors import DetcheckError
from detcheck.gate.conclusion import Concluding, Judged
from detcheck.gate.passes import Passes
from detcheck.gate.session import Plan
from detcheck.gate.slices import Slices
from detcheck.measure.accuracy import AccuracyPass, Request, accuracy_protocol
from detcheck.measure.health import GpuHealth
from detcheck.measure.side import Side
from detcheck.metrics.agreement import METRIC, Agreement, Boxes, agree
from detcheck.metrics.operating.thresholds import require_known_classes
from detcheck.report import agreement as say
from detcheck.report.checks import sentences
from detcheck.report.explanation import Finding, changes
from detcheck.report.references import changed_data
from detcheck.store import detections
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Verdict
from detcheck.store.folder import Slot
from detcheck.store.results import AccuracyResult, Picture
from detcheck.suite import Settings
from detcheck.verdict import cases
from detcheck.verdict.checks import passes, worst
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference


class Other(NamedTuple):
    """The side that the model is compared with."""

    record: AccuracyBaseline | None
    boxes: Boxes | None = None  # None where they are not at hand
    images: Indices | None = None  # those that it was run on, if not all
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class UnlabelledPass:
    """The working tree's pass over unlabelled data."""

    end: Concluding
    plan: Plan
    passes: Passes
    run: AccuracyPass
    slices: Slices

    @classmethod
    def make(cls, end: Concluding, plan: Plan, passes: Passes, settings: Settings) -> "UnlabelledPass":
        if settings.gates_crowds or not settings.keep_detections:
            needed = (
                "miss rates need labels"
                if settings.gates_crowds
                else "keep_detections = false leaves nothing to compare"
            )
            raise DetcheckError(f"The data has no labels, and {needed}.")
        slices = Slices.of(
            passes.dataset, settings, [side.model.settings for side in (plan.now, plan.counterpart.side) if side]
        )
        run = passes.own(plan.now, Request(end.case.batch_size))
        require_known_classes(settings.deploy_threshold, run.classes.names)
        return cls(end, plan, passes, run, slices)

    @cached_property
    def record(self) -> AccuracyBaseline:
        """The model's own measurement."""
        record = self.side(self.run, self.plan.now).record
        assert record is not None
        return record

    @cached_property
    def dataset(self) -> Dataset:
        """The data, with the model's classes."""
        return _with_classes(self.passes.dataset, self.run.classes.names)

    def side(self, run: AccuracyPass, side: Side) -> Other:
        session, case, dataset = self.end.session, self.end.case, self.passes.dataset
        boxes, hardware = (
            Boxes(run.detections, run.classes.names, side.model.settings.deploy_threshold),
            session.hardware(case),
        )
        record = AccuracyBaseline(
            hardware=hardware,
            suite=session.suite_name,
            budgets=self.plan.own_budgets.stored("accuracy"),
            protocol=accuracy_protocol(dataset, dataset.rankings[0], case.batch_size, METRIC),
            under_test=run.under_test | hardware.described(GpuHealth(case.device).driver),
            scores={},
            ap_by_class={},
            confident_boxes=len(boxes.confident),
            deploy_threshold=UNSET if boxes.deployed is None else boxes.deployed,
        )
        return Other(record, boxes)

    def stored(self, slot: Slot[AccuracyBaseline]) -> Other:
        baseline = slot.baseline
        if not (baseline and baseline.unlabelled and baseline.detections):
            return Other(baseline)
        if (kept := detections.load(slot.source.with_name(baseline.detections))) is None:
            return Other(baseline)
        classes = kept.columns["classes"].tolist()
        common, reported = kept.on_common_images(_with_classes(self.dataset, classes))
        notes = tuple(changed_data(kept.changes_in_data(self.dataset)))
        if not cases.can_rescore(len(common), kept.images, ()):
            return Other(baseline, notes=notes)
        return Other(baseline, Boxes(reported.joined(), classes, baseline.deployed), common, notes)

    def revisions(self) -> Other:
        side = self.plan.counterpart.side
        assert side is not None
        return self.side(self.passes.of_reference(side, Request(self.end.case.batch_size)), side)

    def compare(self, reference: Reference[AccuracyBaseline], other: Other) -> tuple[Finding, Agreement | None]:
        agreement = None
        if other.boxes is not None:
            boxes, dataset = self.on_images_of(other)
            names = [image.name for image in dataset.truth.images]
            agreement = agree(other.boxes, boxes, names, self.slices.on(dataset.truth))
        checks = judge(replace(reference, agreement=agreement), self.record)
        failed = agreement is not None and worst(checks) in (Verdict.REGRESSED, Verdict.ACCEPTED)
        details = say.details(agreement) if agreement and failed else ()
        return Finding(checks, [*sentences(checks), *details, *other.notes]), agreement

    def on_images_of(self, other: Other) -> tuple[Boxes, Dataset]:
        """Return the model's boxes and the data, on the images that the other side has."""
        images = np.arange(len(self.dataset.files)) if other.images is None else other.images
        found, deployed = self.run.detections.on_images(images), self.plan.now.model.settings.deploy_threshold
        return Boxes(found, self.run.classes.names, deployed), self.dataset.on_images(images)

    def against_parent(self) -> list[Finding]:
        if (parent := self.plan.parent) is None:
            return []
        theirs = self.side(run := self.passes.of_parent(parent, masks=False), parent)
        finding, _ = self.compare(self.plan.parent_reference(theirs.record), theirs)
        same = run.detections == self.run.detections
        ignored = list(
            cases.own_precision(self.plan.now.model.settings, parent.model.settings, parent.model.name, same)
        )
        return [finding, *([Finding(ignored, sentences(ignored))] if ignored else [])]


def gate_agreement(own: UnlabelledPass, slot: Slot[AccuracyBaseline] | None, others: list[Finding]) -> AccuracyResult:
    """Judge and conclude a case. `others` are its findings on the revision's own data."""
    end, plan, options = own.end, own.plan, own.end.session.options
    other = own.stored(slot) if slot else own.revisions()
    finding, agreement = own.compare(plan.reference(other.record), other)
    packed = detections.pack(own.run.reported, own.dataset) if slot else None
    record = msgspec.structs.replace(own.record, detections=packed and detections.file_name(packed))
    if other.record is not None and end.is_saving(slot):  # what is saved must find enough, whatever the old one did
        alone = [check for check in judge(plan.reference(None), record) if check.verdict == Verdict.ERROR]
        finding = Finding(
            [*(each for each in finding.checks if each.verdict != Verdict.ERROR), *alone],
            [*sentences(alone), *finding.lines],
        )
    judged = Judged(
        record,
        Finding(finding.checks, [*(end.absent(slot) if slot else ()), *finding.lines]),
        [*own.against_parent(), *others],
        changes(other.record.under_test, record.under_test) if other.record else [],
        own.dataset.truth.notes,
        packed_detections=packed,
    )
    fields = end.measured(plan, slot, judged)
    fields.setdefault("measured", record)
    pictures: tuple[Picture, ...] = ()
    if agreement and other.boxes and not passes(fields["verdict"]) and (options.pictures or options.run_pictures):
        boxes, dataset = own.on_images_of(other)
        files = {image.name: (at, dataset.files[at]) for at, image in enumerate(dataset.truth.images)}
        pictures = tuple(say.pictures(agreement, other.boxes, boxes, files))
    return AccuracyResult(
        scores={},
        ap_by_class={},
        agreement=agreement,
        images=len(own.dataset.files),
        size_mib=own.run.size_mib,
        pictures=pictures,
        detections=None if fields["verdict"] == Verdict.RECORDED else packed,
        **fields,
    )


def _with_classes(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    truth = replace(without_objects(dataset.truth.images, classes), notes=dataset.truth.notes)
    return dataset.with_truth(truth)
