"""Where baselines lie, and how they are replaced: whole, and by one writer at a time."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from detcheck.errors import DetcheckError
from detcheck.files import digest, replace_file
from detcheck.locks import held
from detcheck.measure.hardware import Hardware
from detcheck.store import detections
from detcheck.store.format import AccuracyBaseline, B, SpeedBaseline, decode, encode
from detcheck.suite import Model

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
    folder: Path

    def speed(self, model: str, batch_size: int, hardware: Hardware) -> Slot[SpeedBaseline]:
        path = self.folder / model / f"speed-b{batch_size}.{hardware.speed_key}.json"
        return Slot(_load(path, SpeedBaseline), path, path)

    def accuracy(self, model: str, batch_size: int, hardware: Hardware) -> Slot[AccuracyBaseline]:
        """This hardware's own baseline, or else the shared one, which only its recorder may replace."""
        own = self.folder / model / f"accuracy-b{batch_size}.{hardware.accuracy_key}.json"
        if baseline := _load(own, AccuracyBaseline):
            return Slot(baseline, own, own)
        shared = own.with_name(f"accuracy-b{batch_size}.json")
        baseline = _load(shared, AccuracyBaseline)
        foreign = baseline is not None and baseline.hardware.accuracy_key != hardware.accuracy_key
        return Slot(baseline, shared, own if foreign else shared)

    def speeds(self, model: str, batch_size: int) -> list[SpeedBaseline]:
        """On all hardware. Another machine's damaged file is its own runs' to report."""
        found = []
        for path in sorted((self.folder / model).glob(f"speed-b{batch_size}.*.json")):
            with contextlib.suppress(DetcheckError):
                found.append(decode(path, SpeedBaseline))
        return found

    def baselines(self, name: str) -> list[SpeedBaseline | AccuracyBaseline]:
        """Of a model, or of one of its cases, as MODEL/speed-b1."""
        speed, accuracy = (self._files(name, each) for each in PATTERNS)
        return [
            *(decode(path, SpeedBaseline) for path in speed),
            *(decode(path, AccuracyBaseline) for path in accuracy),
        ]

    def orphans(self, suite: str, models: Mapping[str, Model]) -> dict[str, str | None]:
        """The models and cases that this suite recorded and no longer has, each with a digest of its baselines.
        Older baselines name no suite. A model of those has None, since it could be another's."""
        names = self.models() - set(models)
        for model in self.models() & set(models):
            stored = {_case(path) for pattern in PATTERNS for path in self._files(model, pattern)}
            names |= {f"{model}/{case}" for case in stored.difference(models[model].cases)}
        found: dict[str, str | None] = {}
        for name in sorted(names):
            with contextlib.suppress(DetcheckError):  # a damaged file cannot say whose it is
                owners = {each.suite for each in self.baselines(name)}
                if owners == {suite} or (None in owners and owners <= {suite, None} and "/" not in name):
                    found[name] = self.state(name) if owners == {suite} else None
        return found

    def state(self, name: str) -> str:
        return digest(*map(encode, self.baselines(name)))

    def remove(self, name: str) -> None:
        """Its baselines, and nothing else that the folder may hold."""
        with self._locked(folder := self.folder / name.partition("/")[0]):
            for path in [each for pattern in PATTERNS for each in self._files(name, pattern)]:
                path.unlink()
            _remove_unused_detections(folder)
            if not any(folder.iterdir()):
                folder.rmdir()

    def models(self) -> set[str]:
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
