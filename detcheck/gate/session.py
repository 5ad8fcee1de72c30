"""What the cases of one run share."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from detcheck.data.dataset import SAMPLE, Dataset, open_dataset
from detcheck.errors import DetcheckError
from detcheck.files import relative
from detcheck.gate.cases import Case, Catalogue
from detcheck.gate.references import Counterpart, References
from detcheck.measure.accuracy import AccuracyPass
from detcheck.measure.candidates import Sweep
from detcheck.measure.conversion import converted
from detcheck.measure.hardware import Device, Hardware, cpu_name, slug
from detcheck.measure.processes import Servers
from detcheck.measure.scratch import scratch_folder
from detcheck.measure.side import Side, python_of, run_build
from detcheck.report.references import DID_NOT_FIT
from detcheck.store.acceptances import Acceptance, read_acceptance
from detcheck.store.checks import Check
from detcheck.store.folder import Store
from detcheck.suite import Model
from detcheck.verdict.acceptance import covered, in_force
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.reference import M, Reference

Made = dict[tuple[object, ...], tuple[Sweep | None, AccuracyPass]]  # passes, by what they depend on


@dataclass(frozen=True)
class Plan:
    """What one case is to be compared with, and by which budgets."""

    now: Side
    counterpart: Counterpart
    parent: Side | None
    own_budgets: Budgets
    budgets: Budgets  # against a revision, the stricter of both suites', so that a change cannot raise its own limit
    acceptance: Acceptance | None  # None unless the run is against a revision
    reference_name: str

    @property
    def sides(self) -> list[Side]:
        return [side for side in (self.now, self.counterpart.side, self.parent) if side]

    @property
    def obstacles(self) -> list[Check]:
        return covered(self.counterpart.checks, self.acceptance)

    def reference(self, measurement: M | None) -> Reference[M]:
        kind = self.counterpart.kind
        acceptance = self.acceptance if kind == "revision" else None
        return Reference(kind, measurement, self.budgets, self.reference_name, acceptance)

    def parent_reference(self, measurement: M | None) -> Reference[M]:
        """A loss against the parent can be accepted only by a change that also loosens its budget, or drops it."""
        assert self.parent is not None
        loosened = any(self.own_budgets.loosened(self.budgets, kind) for kind in ("speed", "accuracy"))
        moved = loosened or self.now.model.settings.parent != self.parent.model.name
        return Reference(
            "parent", measurement, self.budgets, self.parent.model.name, self.acceptance if moved else None
        )


class Session:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.models = catalogue, catalogue.models
        self.options = options = catalogue.options
        self.suite_name = Path(relative(options.suite.resolve(), options.root)).as_posix()
        self.store = Store(options.baselines, self.suite_name, options.root)
        self.servers = Servers()
        self.spare_seconds = 0.0  # of the time budgets that earlier cases did not use up
        self.parent_passes: Made = {}  # so that its variants need not run it again
        self._cleanup = contextlib.ExitStack()
        self._references = References(catalogue, self.servers, self._cleanup)
        self._datasets: dict[tuple[Path, str | None, int | None], Dataset] = {}
        self._sides: dict[tuple[str, Device], Side] = {}
        self._counterparts: dict[tuple[str, Device], Counterpart] = {}

    def plan(self, case: Case) -> Plan:
        """Find a case's sides. Each is built or exported once in a run."""
        now, counterpart = self._side(case.model, case.device), self._counterpart(case)
        entry, own = counterpart.entry, Budgets.of(case.model.settings)
        parent = case.model.settings.parent
        if entry:  # the revision's choice of parent comes first, so that a change cannot pick an easier one
            parent = self.catalogue.earlier_suite.successors.get(entry.settings.parent or "", parent)
        return Plan(
            now,
            counterpart,
            replace(self._side(self.models[parent], case.device), role="parent") if parent else None,
            own,
            own.stricter(Budgets.of(entry.settings)) if entry else own,
            self.acceptance(case, counterpart.digest) if self.options.against else None,
            self.options.against or "",
        )

    def acceptance(self, case: Case, reference: str) -> Acceptance:
        """Return what has been accepted of this case against the revision, whose model has the digest `reference`."""
        name = f"{case.kind}-b{case.batch_size}"
        if case.kind == "speed" and case.device.gpu and not case.dropped:
            name += f".{slug(case.device.gpu)}"
        commit, paths = self.catalogue.earlier_suite.commit.id, self.store.acceptances(case.model.name, name)
        blank = Acceptance(suite=self.suite_name, case=name, commit=commit, reference=reference)
        return in_force(blank, map(read_acceptance, paths), self._references.merged(paths))

    def dataset(self, model: Model) -> Dataset:
        location = self._data_location(model)
        key = location.resolve(), None if location == SAMPLE else model.settings.split, model.settings.images
        if key not in self._datasets:
            if not location.exists():
                hint = " A path in the suite is relative to the suite's file." if self.options.data is None else ""
                raise DetcheckError(f"There is no data at {location}.{hint}")
            self._datasets[key] = open_dataset(
                location, *key[1:], lambda: self._cleanup.enter_context(scratch_folder())
            )
        return self._datasets[key]

    def revisions_dataset(self, counterpart: Counterpart) -> Dataset | None:
        """Open the data that the revision's entry names, in the working tree or else in the revision."""
        assert counterpart.entry is not None
        assert counterpart.side is not None
        models = (counterpart.entry, counterpart.side.model)
        return next((self.dataset(model) for model in models if self._data_location(model).exists()), None)

    def hardware(self, case: Case) -> Hardware:
        return Hardware(cpu_name(), case.model.settings.threads, case.device.gpu, self.options.runner)

    def identity(self, case: Case) -> dict[str, Any]:
        """Return the fields that each of the case's results starts with."""
        names = {"case": case.id, "model": case.model.name, "batch_size": case.batch_size, "device": case.device.label}
        return names | {"hardware": self.hardware(case), "untrained": case.model.untrained}

    def is_parent(self, model: Model) -> bool:
        return any(each.settings.parent == model.name for each in self.models.values())

    def expects_out_of_memory(self, case: Case) -> bool:
        declared = case.model.settings.expect_out_of_memory.items()
        return any(case.batch_size in sizes and self.hardware(case).is_named(name) for name, sizes in declared)

    def close(self) -> None:
        self.servers.close()
        self._cleanup.close()

    def _data_location(self, model: Model) -> Path:
        written = self.options.data or model.settings.data
        return written if isinstance(written, Path) else SAMPLE if written == "sample" else model.path(written)

    def _side(self, model: Model, device: Device) -> Side:
        self.catalogue.require_devices()
        if (model.name, device) not in self._sides:
            side = Side(model, self.options.root, device, python_of(model), self.options.import_paths)
            run_build(model, side.python, [side.root, *side.import_paths])
            side.file_digests  # noqa: B018  (a missing file is named before any worker starts)
            self._sides[model.name, device] = converted(side, self.dataset(model), self._scratch, self.servers)
        return self._sides[model.name, device]

    def _counterpart(self, case: Case) -> Counterpart:
        key, dataset = (case.model.name, case.device), self.dataset(case.model)
        if key not in self._counterparts:
            found = self._references.find(replace(self._sides[key], conversion=None), dataset.files[0])
            side = found.side and converted(found.side, dataset, self._scratch, self.servers)
            self._counterparts[key] = replace(found, side=side)
        entry = self._counterparts[key].entry
        if entry and self.expects_out_of_memory(replace(case, model=entry)) and not self.expects_out_of_memory(case):
            return self._references.new_case(case.model, DID_NOT_FIT)
        return self._counterparts[key]

    @cached_property
    def _scratch(self) -> Path:
        return self._cleanup.enter_context(scratch_folder())
