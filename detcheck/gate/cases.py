"""A run's options and its cases. Collecting needs only these, so nothing heavy is imported."""

import contextlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from detcheck.errors import DetcheckError
from detcheck.gate.earlier_suite import EarlierSuite
from detcheck.measure.git import Commit
from detcheck.measure.hardware import Device, find_devices
from detcheck.suite import Model, load_suite


@dataclass(frozen=True)
class Options:
    root: Path
    suite: Path
    baselines: Path
    import_paths: tuple[Path, ...] = ()
    data: Path | Literal["sample"] | None = None
    device: str = "cpu"
    save: Literal["new", "all"] | None = None
    runner: str | None = None
    against: str | None = None
    against_python: str | None = None
    against_install: bool = False
    reset_anchor: bool = False
    pictures: Path | None = None
    run_pictures: bool = False
    json: Path | None = None


@dataclass(frozen=True)
class Case:
    kind: str  # speed or accuracy
    model: Model
    batch_size: int
    device: Device
    dropped: bool = False  # only the revision's suite has it

    @property
    def id(self) -> str:
        return f"{self.model.name}-b{self.batch_size}-{self.device.label}"


class Catalogue:
    def __init__(self, options: Options) -> None:
        if not options.suite.exists():
            raise DetcheckError(
                f"There is no suite at {options.suite}. pytest took {options.root} for the project's root.\n"
                "Start it there, name the file with --detcheck-suite=FILE, or write one with `detcheck init`."
            )
        self.options, self.models = options, load_suite(options.suite)
        self._device_error: DetcheckError | None = None
        try:
            self.devices = find_devices(options.device)
        except DetcheckError as error:
            # The cases still exist, so that each of them fails where a CI system looks.
            self.devices, self._device_error = [Device(options.device.replace(":", ""))], error

    def cases(self, kind: str) -> dict[str, Case]:
        """List the "speed" or the "accuracy" cases by their ids, and then those that the change has dropped."""
        cases = [
            Case(kind, model, batch_size, device)
            for model in self.models.values()
            for device in self.devices
            for batch_size in model.batch_sizes(kind)
        ]
        with contextlib.suppress(DetcheckError):  # each of the other cases reports it
            dropped = self.earlier_suite.dropped(self.models, kind) if self.options.against else []
            cases += [Case(kind, *entry, device, dropped=True) for entry in dropped for device in self.devices]
        return {case.id: case for case in cases}

    @cached_property
    def earlier_suite(self) -> EarlierSuite:
        assert self.options.against is not None
        return EarlierSuite.read(Commit.named(self.options.against, self.options.root), self.options.suite, self.models)

    def require_devices(self) -> None:
        if self._device_error is not None:
            raise self._device_error
