"""The boxes before NMS of one pass over a data set. There are too many to keep, so each image is reduced at once."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detcheck.data.classes import ClassJoin
from detcheck.data.columns import Detections, Floats, Truth, rows_by_key
from detcheck.data.images import ImageFile
from detcheck.errors import DetcheckError
from detcheck.measure.hardware import Device
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.worker.arrays import packed, unpacked
from detcheck.measure.worker.service import Found, Service
from detcheck.metrics.crowds.sweep import survivors
from detcheck.metrics.matching import Bits
from detcheck.suite import Model, Settings

REPULSION = "python:detcheck.measure.worker.repulsion:Repulsion"
MOST_AN_IMAGE = 1000


@dataclass(frozen=True)
class Sweep:
    """What to keep of the candidates."""

    thresholds: tuple[float, ...]
    label: int  # of the data set's class that is studied


@dataclass(frozen=True)
class Candidates:
    surviving: Detections  # those that NMS keeps at any threshold
    kept: Bits
    best: list[Floats]  # for each image, (N, 5): the xywh and score of the studied class's best


class CandidateCollector:
    def __init__(self, sweep: Sweep | None, classes: ClassJoin, top_k: int | None) -> None:
        self._sweep, self._classes, self._top_k = sweep, classes, top_k
        self._tables: list[Floats] = []  # label, xywh, score and bits
        self._best: list[Floats] = []
        self._given = False
        self._bare: str | None = None  # an image whose detections came without candidates

    def add(self, batch: Sequence[Found], files: Sequence[ImageFile]) -> None:
        if self._sweep is None:
            return
        for found, file in zip(batch, files, strict=True):
            table, top_k = np.zeros((0, 6)), None
            if found.candidates is not None:
                table, top_k = unpacked(found.candidates[0]), found.candidates[1]
                self._given |= len(table) > 0
            elif len(found):
                self._bare = self._bare or file.path
            if self._given and self._bare:
                raise DetcheckError(f"The model returned `candidates`, but none for the image {self._bare}.")
            table = table[np.argsort(-table[:, 5], kind="stable")]
            table[:, 3:5] -= table[:, 1:3]
            own = table[:, 0].astype(np.int64)
            kept = survivors(table[:, 1:5], own, self._sweep.thresholds, top_k or self._top_k or MOST_AN_IMAGE)
            numbers, places = np.unique(own, return_inverse=True)
            table[:, 0] = np.array([self._classes.labels.get(each, -1) for each in numbers.tolist()])[places]
            self._tables.append(np.column_stack([table, kept])[(kept > 0) & (table[:, 0] >= 0)].astype(np.float32))
            self._best.append(table[table[:, 0] == self._sweep.label, 1:][:MOST_AN_IMAGE].astype(np.float32))

    def joined(self) -> Candidates | None:
        if not self._given:
            return None
        table = np.concatenate(self._tables, dtype=np.float64)
        image = np.repeat(np.arange(len(self._tables)), list(map(len, self._tables)))
        found = Detections(image, table[:, 0].astype(np.int64), table[:, 1:5], table[:, 5])
        return Candidates(found, table[:, 6].astype(np.uint16), self._best)


def repulsion(candidates: Candidates, truth: Truth, servers: Servers) -> tuple[float, float] | None:
    """RepGT and RepBox, each image weighted by its candidates that have a target. `truth` holds the studied class."""
    here, settings = Path(__file__).parent / "worker", Settings(source=REPULSION)
    side = Side(Model("repulsion", settings, here), here, Device("cpu"), sys.executable, role="scoring")
    objects = truth.take(~truth.regions)
    pairs = zip(candidates.best, rows_by_key(objects.image, len(truth.images)), strict=True)
    with side.server(servers).worker(settings.hang_timeout) as worker:
        worker.ask(Service.load, side.spec, "cpu")
        rows = [
            worker.ask(Service.invoke, "__call__", packed(best[:, :4]), packed(objects.xywh[own]))
            for best, own in pairs
            if len(best) and len(own)
        ]
    if not any(count for count, _, _ in rows):
        return None
    terms = np.average([each[1:] for each in rows], axis=0, weights=[each[0] for each in rows])
    return float(terms[0]), float(terms[1])
