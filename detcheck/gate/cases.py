"""A run's options and its cases. Collecting needs only these, so nothing heavy is imported."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from detcheck.errors import DetcheckError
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
    reset_anchor: bool = False
    pictures: Path | None = None
    json: Path | None = None


@dataclass(frozen=True)
class Case:
    model: Model
    batch_size: int
    device: Device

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

    def cases(self, timed: bool) -> dict[str, Case]:
        """By their ids."""
        cases = [
            Case(model, batch_size, device)
            for model in self.models.values()
            for device in self.devices
            for batch_size in (model.settings.batch_sizes if timed else model.accuracy_batch_sizes)
        ]
        return {case.id: case for case in cases}

    def require_devices(self) -> None:
        if self._device_error is not None:
            raise self._device_error
