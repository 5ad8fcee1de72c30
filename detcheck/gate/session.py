"""What the cases of one run share."""

import contextlib
import dataclasses
import difflib
import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from detcheck.data.dataset import SAMPLE, Dataset, open_dataset
from detcheck.errors import DetcheckError
from detcheck.gate.cases import Case, Catalogue
from detcheck.measure.accuracy import AccuracyPass
from detcheck.measure.conversion import converted
from detcheck.measure.hardware import Device, Hardware, cpu_name
from detcheck.measure.processes import Servers
from detcheck.measure.revision import Revision, unpacked
from detcheck.measure.scratch import scratch_folder
from detcheck.measure.side import Side, python_of, run_build
from detcheck.store.folder import Store
from detcheck.suite import Model, load_suite


class Session:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.models = catalogue, catalogue.models
        self.options = options = catalogue.options
        suite = options.suite.resolve()
        self.suite_name = (
            suite.relative_to(options.root).as_posix() if suite.is_relative_to(options.root) else suite.name
        )
        self.store = Store(options.baselines)
        self.servers = Servers()
        self.spare_seconds = 0.0  # of the time budgets that earlier cases did not use up
        self._cleanup = contextlib.ExitStack()
        self._datasets: dict[tuple[Path, str | None, int | None], Dataset] = {}
        self.parent_passes: dict[tuple[object, ...], AccuracyPass] = {}  # so that its variants need not run it again
        self._sides: dict[tuple[str, Device], Side] = {}
        self._references: dict[tuple[str, Device], Side | None] = {}

    def dataset(self, model: Model) -> Dataset:
        written = self.options.data or model.settings.data
        location = written if isinstance(written, Path) else SAMPLE if written == "sample" else model.path(written)
        key = location, None if location == SAMPLE else model.settings.split, model.settings.images
        if key not in self._datasets:
            if not location.exists():
                hint = " A path in the suite is relative to the suite's file." * (self.options.data is None)
                raise DetcheckError(f"There is no data at {location}.{hint}")
            self._datasets[key] = open_dataset(*key)
        return self._datasets[key]

    def hardware(self, case: Case) -> Hardware:
        return Hardware(cpu_name(), case.model.settings.threads, case.device.gpu, self.options.runner)

    def identity(self, case: Case) -> dict[str, Any]:
        """The fields that each of the case's results starts with."""
        names = {"case": case.id, "model": case.model.name, "batch_size": case.batch_size, "device": case.device.label}
        return names | {"hardware": self.hardware(case), "untrained": case.model.untrained}

    def sides(self, case: Case) -> tuple[Side, Side | None]:
        """The working tree's model, and the one that runs beside it, if this run has such a reference."""
        now, key = self._side(case.model, case.device), (case.model.name, case.device)
        if key not in self._references:
            reference = self._reference(dataclasses.replace(now, conversion=None))
            self._references[key] = reference and converted(
                reference, self.dataset(now.model), self._scratch, self.servers
            )
        reference = self._references[key]
        if reference and self.expects_out_of_memory(dataclasses.replace(case, model=reference.model)):
            return now, reference if self.expects_out_of_memory(case) else None  # it never ran at this size
        return now, reference

    def parent(self, case: Case) -> Side | None:
        """The revision's choice comes first, so that a change cannot pick an easier one."""
        named = (each.model.settings.parent for each in reversed(self.sides(case)) if each)
        if (name := next((each for each in named if each in self.models), None)) is None:
            return None
        return dataclasses.replace(self._side(self.models[name], case.device), role="parent")

    def is_parent(self, model: Model) -> bool:
        return any(each.settings.parent == model.name for each in self.models.values())

    def expects_out_of_memory(self, case: Case) -> bool:
        declared = case.model.settings.expect_out_of_memory.items()
        return any(case.batch_size in sizes and self.hardware(case).is_named(name) for name, sizes in declared)

    def advise_recording(self, case: Case, command: str) -> list[str]:
        lines = []
        stored = self.store.models()
        if case.model.name not in stored:
            for orphan in difflib.get_close_matches(case.model.name, stored - self.models.keys(), n=1, cutoff=0):
                move = shlex.join(["mv", *(str(self.store.folder / name) for name in (orphan, case.model.name))])
                lines.append(f"{orphan} has baselines but is not in the suite. If it was renamed: {move}")
        return [*lines, f"To record it: {command} --detcheck-save=new"]

    def dropped_cases(self) -> list[str]:
        """Those that only the revision's suite has."""
        with contextlib.suppress(DetcheckError):  # each case reports it
            earlier = self._earlier_models if self.options.against else {}
            kept = {f"{name}/{case}" for name, model in self.models.items() for case in model.cases}
            return [each for name in earlier for case in earlier[name].cases if (each := f"{name}/{case}") not in kept]
        return []

    def close(self) -> None:
        self.servers.close()
        self._cleanup.close()

    def _side(self, model: Model, device: Device) -> Side:
        self.catalogue.require_devices()
        if (model.name, device) not in self._sides:
            side = Side(model, self.options.root, device, python_of(model), self.options.import_paths)
            run_build(model, side.python, [side.root, *side.import_paths])
            side.file_digests  # noqa: B018  (a missing file is named before any worker starts)
            self._sides[model.name, device] = converted(side, self.dataset(model), self._scratch, self.servers)
        return self._sides[model.name, device]

    def _reference(self, now: Side) -> Side | None:
        options = self.options
        reference = dataclasses.replace(now, role="reference", python=options.against_python or now.python)
        if options.against is None:
            if options.against_python and now.model.settings.build:
                raise DetcheckError("Each side's `build` needs a folder of its own. Add --detcheck-against=HEAD.")
            return reference if options.against_python else None
        revision = self._revision
        if (model := self._earlier_models.get(now.model.name)) is None:
            return None
        swap = str(revision.tree), str(revision.checkout)
        reference = dataclasses.replace(reference, model=model, root=revision.moved(now.root), swap=swap)
        revision.link_shared_files(now.model, model)
        run_build(model, reference.python, revision.import_paths(now.root))
        revision.require_own_files(now.model, model)
        revision.prove_own_code(now, reference, self.dataset(now.model).files[0], self.servers)
        return reference

    @cached_property
    def _scratch(self) -> Path:
        return self._cleanup.enter_context(scratch_folder())

    @cached_property
    def _revision(self) -> Revision:
        assert self.options.against is not None
        return self._cleanup.enter_context(unpacked(self.options.against, self.options.root))

    @cached_property
    def _earlier_models(self) -> dict[str, Model]:
        suite = self._revision.moved(self.options.suite)
        return load_suite(suite) if suite.exists() else {}
