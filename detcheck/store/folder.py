"""Where baselines lie, and how they are replaced: whole, and by one writer at a time."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from detcheck.errors import DetcheckError
from detcheck.files import digest, replace_file
from detcheck.locks import held
from detcheck.measure.hardware import Hardware, slug
from detcheck.store import acceptances, detections
from detcheck.store.acceptances import Acceptance
from detcheck.store.baselines import AccuracyBaseline, B, Baseline, SpeedBaseline, decode, encode
from detcheck.suite import Model, load_suite

LOCK_TIMEOUT_S = 60
PATTERNS = ("speed-b*.json", "accuracy-b*.json")


@dataclass(frozen=True)
class Slot(Generic[B]):
    """The baseline that a case is compared with, and the file that saving it would write."""

    baseline: B | None
    source: Path
    target: Path

    @property
    def digest(self) -> str | None:
        """Of what the baseline says, however its file is laid out."""
        return None if self.baseline is None else digest(encode(self.baseline))


@dataclass(frozen=True)
class Store:
    """A folder of baselines, as one suite sees it.

    Where another suite has recorded a model of the same name, this suite's baselines are in MODEL@SUITE.
    """

    folder: Path
    suite: str | None = None  # its file, from `root`
    root: Path = Path()

    def speed(self, model: str, batch_size: int, hardware: Hardware) -> Slot[SpeedBaseline]:
        return self._slot(model, f"speed-b{batch_size}.{hardware.speed_key}.json", SpeedBaseline)

    def accuracy(self, model: str, batch_size: int, hardware: Hardware) -> Slot[AccuracyBaseline]:
        """Find this hardware's own baseline, or else the shared one, which only its recorder may replace."""
        own = self._slot(model, f"accuracy-b{batch_size}.{hardware.accuracy_key}.json", AccuracyBaseline)
        if own.baseline is not None:
            return own
        shared = self._slot(model, f"accuracy-b{batch_size}.json", AccuracyBaseline)
        if shared.baseline is None or shared.baseline.hardware.accuracy_key == hardware.accuracy_key:
            return shared
        return replace(shared, target=own.target)

    def speeds(self, model: str, batch_size: int) -> list[SpeedBaseline]:
        """Read a case's baselines on all hardware. Another machine's damaged file is its own runs' to report."""
        homes = (self.folder / model, self._own_folder(model))
        slots = []
        for name in sorted({path.name for home in homes for path in home.glob(f"speed-b{batch_size}.*.json")}):
            with contextlib.suppress(DetcheckError):
                slots.append(self._slot(model, name, SpeedBaseline))
        return [slot.baseline for slot in slots if slot.baseline is not None]

    def baselines(self, name: str) -> list[SpeedBaseline | AccuracyBaseline]:
        """Read those of a model's folder, or of one of its cases, as MODEL/speed-b1."""
        speed, accuracy = (self._files(name, pattern) for pattern in PATTERNS)
        return [
            *(decode(path, SpeedBaseline) for path in speed),
            *(decode(path, AccuracyBaseline) for path in accuracy),
        ]

    def batch_sizes(self, name: str, kind: str) -> list[int]:
        """List those at which a model's folder has baselines of "speed" or of "accuracy"."""
        sizes = {_case(path).removeprefix(f"{kind}-b") for path in self._files(name, f"{kind}-b*.json")}
        return sorted(int(size) for size in sizes if size.isdecimal())

    def orphans(self, models: Mapping[str, Model]) -> dict[str, str | None]:
        """List the models and cases that this suite recorded and no longer has, each with a digest of its baselines.

        Older baselines name no suite. A model of those has None, since it could be another's.
        """
        names = set()
        for home in self.models():
            if (model := models.get(model_of(home))) is None:
                names.add(home)
            else:
                stored = {_case(path) for pattern in PATTERNS for path in self._files(home, pattern)}
                names |= {f"{home}/{case}" for case in stored.difference(model.cases)}
        found: dict[str, str | None] = {}
        for name in sorted(names):
            with contextlib.suppress(DetcheckError):  # a damaged file cannot say whose it is
                owners = {baseline.suite for baseline in self.baselines(name)}
                if owners == {self.suite} or (None in owners and owners <= {self.suite, None} and "/" not in name):
                    found[name] = self.state(name) if owners == {self.suite} else None
        return found

    def state(self, name: str) -> str:
        return digest(*map(encode, self.baselines(name)))

    def remove(self, name: str) -> None:
        """Delete a model's or a case's baselines, and nothing else that the folder may hold."""
        with self._locked(folder := self.folder / name.partition("/")[0]):
            for path in [path for pattern in PATTERNS for path in self._files(name, pattern)]:
                path.unlink()
            _remove_unused_detections(folder)
            if not any(folder.iterdir()):
                folder.rmdir()

    def models(self) -> set[str]:
        """List the folders that hold baselines."""
        return {path.parent.name for path in self.folder.glob("*/*-b*.json")}

    def save(self, slot: Slot[B], baseline: B, packed_detections: bytes | None = None) -> None:
        folder = slot.target.parent
        with self._locked(slot.target):
            folder.mkdir(exist_ok=True)
            expected = slot.baseline if slot.source == slot.target else None
            if _load(slot.target, type(baseline)) != expected:
                raise DetcheckError(f"Another run saved {slot.target} meanwhile. It was kept; run again.")
            try:
                if packed_detections is not None:
                    replace_file(folder / detections.file_name(packed_detections), packed_detections)
                replace_file(slot.target, encode(baseline))
            finally:
                _remove_unused_detections(folder)

    def acceptances(self, model: str, case: str) -> list[Path]:
        return sorted((self.folder / model / acceptances.FOLDER).glob(f"{case}.*.json"))

    def acceptance_path(self, model: str, acceptance: Acceptance) -> Path:
        binding = digest(f"{acceptance.suite} {acceptance.reference}".encode())[:8]
        return self.folder / model / acceptances.FOLDER / f"{acceptance.case}.{binding}.json"

    def save_acceptance(self, path: Path, acceptance: Acceptance) -> None:
        with self._locked(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, encode(acceptance))

    def _slot(self, model: str, name: str, kind: type[B]) -> Slot[B]:
        usual, own = self.folder / model / name, self._own_folder(model) / name
        if os.path.lexists(own):
            return Slot(_load(own, kind), own, own)
        baseline = _load(usual, kind)
        if baseline is None:
            path = own if own.parent.is_dir() else usual
            return Slot(None, path, path)
        if (theirs := self._entry_in_another_suite(model, baseline)) is None:
            return Slot(baseline, usual, usual)
        # Two suites that run the very same model may read one baseline, but only its recorder replaces it.
        mine = self._entry(self.suite, model)
        return Slot(baseline, usual, own) if mine and mine.runs_like(theirs) else Slot(None, own, own)

    def _own_folder(self, model: str) -> Path:
        return self.folder / f"{model}@{slug((self.suite or '').removesuffix('.toml'))[-100:]}"

    def _entry_in_another_suite(self, model: str, baseline: Baseline) -> Model | None:
        """A suite that has moved, or has dropped the model, has given up its baselines."""
        return None if self.suite in (None, baseline.suite) else self._entry(baseline.suite, model)

    def _entry(self, suite: str | None, model: str) -> Model | None:
        return load_suite(self.root / suite).get(model) if suite and (self.root / suite).is_file() else None

    def _files(self, name: str, pattern: str) -> list[Path]:
        model, _, case = name.partition("/")
        return sorted(path for path in (self.folder / model).glob(pattern) if case in ("", _case(path)))

    @contextlib.contextmanager
    def _locked(self, subject: Path) -> Iterator[None]:
        def wait(seconds: int) -> None:
            if seconds >= LOCK_TIMEOUT_S:
                raise DetcheckError(f"Another run has held {self.folder} for {LOCK_TIMEOUT_S} s.")

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with held(self.folder / ".lock", wait):
                yield
        except OSError as error:
            raise DetcheckError(f"Cannot save {subject}: {error.strerror}.") from None


def model_of(folder_name: str) -> str:
    return folder_name.partition("@")[0]


def _case(path: Path) -> str:
    return path.name.partition(".")[0]


def _load(path: Path, kind: type[B]) -> B | None:
    return decode(path, kind) if os.path.lexists(path) else None


def _remove_unused_detections(folder: Path) -> None:
    # Searching the text keeps what a damaged or newer file refers to. UTF-16 hides a name behind zero bytes.
    texts = b"".join(path.read_bytes() for path in folder.glob("*.json")).replace(b"\0", b"")
    for path in folder.glob(detections.PATTERN):
        if path.name.encode() not in texts:
            path.unlink()
