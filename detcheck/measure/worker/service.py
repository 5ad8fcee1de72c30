"""The requests that a worker answers. Replies hold no NumPy objects, whose pickles differ between versions."""

import random
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from detcheck.data.images import ImageFile, Pixels, decode
from detcheck.measure.worker import fingerprint
from detcheck.measure.worker.device import DEVICES, peak_host_memory_mib
from detcheck.measure.worker.timing import Lap, timed
from detcheck.models import outputs
from detcheck.models.spec import Factory, ModelSpec, build, class_names


@dataclass(frozen=True)
class Loaded:
    classes: dict[int, str] | None
    import_s: float
    build_s: float


@dataclass(frozen=True)
class Footprint:
    size_mib: float | None
    peak_host_mib: float | None
    peak_gpu_mib: float | None


@dataclass(frozen=True)
class Found:
    """One image's detections."""

    xyxy: list[list[float]]
    scores: list[float]
    labels: list[int]


class Service:
    def __init__(self, factory: Factory, import_s: float) -> None:
        self._factory = factory
        self._import_s = import_s
        self._batches: list[tuple[list[Pixels], list[str]]] = []

    def load(self, spec: ModelSpec, device: str) -> Loaded:
        self._device = DEVICES[device]()
        _seed()
        self._detector, lap = timed(lambda _: build(self._factory, spec, device), None, self._sync)
        self._module = getattr(self._detector, "module", self._detector)
        self._classes = class_names(self._detector, spec)
        _seed()
        return Loaded(self._classes, self._import_s, lap.ms / 1000)

    def detect(self, files: list[ImageFile]) -> list[Found]:
        found, _ = self._call([decode(file) for file in files], [file.path for file in files])
        return [Found(each.boxes.tolist(), each.scores.tolist(), each.labels.tolist()) for each in found]

    def hold(self, files: list[ImageFile]) -> float:
        """Decode one more batch to be timed, and return the milliseconds that took."""
        images, lap = timed(lambda batch: [decode(file) for file in batch], files, lambda: None)
        self._batches.append((images, [file.path for file in files]))
        return lap.ms

    def time_calls(self, batches: list[int]) -> list[Lap]:
        return [self._call(*self._fresh(batch))[1] for batch in batches]

    def time_stages(self, batch: int) -> list[float] | None:
        model: Any = self._detector
        try:
            inputs, preprocess = timed(model.preprocess, self._fresh(batch)[0], self._sync)
            raw, forward = timed(model.forward, inputs, self._sync)
            _, postprocess = timed(lambda each: outputs.to_host(model.postprocess(each)), raw, self._sync)
        except Exception:  # the whole call works, so these methods are absent or mean something else
            return None
        return [preprocess.ms, forward.ms, postprocess.ms]

    def invoke(self, method: str, *arguments: Any) -> Any:
        """For what is loaded as a detector but is none."""
        return getattr(self._detector, method)(*arguments)

    def confirm_device(self) -> None:
        self._device.confirm(self._module)

    def compilations(self) -> int:
        """How many graphs torch.compile has built so far."""
        dynamo = sys.modules.get("torch._dynamo.utils")
        return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0

    def footprint(self) -> Footprint:
        size = fingerprint.size_mib(self._module)
        return Footprint(size, peak_host_memory_mib(), self._device.peak_memory_mib())

    def fingerprint(self, root: str) -> dict[str, str]:
        return fingerprint.fingerprint(self._module, root)

    def _call(self, images: list[Pixels], names: list[str]) -> tuple[list[outputs.Output], Lap]:
        """The one pipeline that is both timed and scored."""
        found, lap = timed(lambda batch: outputs.to_host(self._detector(batch)), images, self._sync)
        outputs.check(found, names, self._classes)
        return found, lap

    def _fresh(self, batch: int) -> tuple[list[Pixels], list[str]]:
        # Copies, because a model may draw on or normalise its input in place.
        images, names = self._batches[batch]
        return [image.copy() for image in images], names

    def _sync(self) -> None:
        self._device.synchronize()


def _seed() -> None:
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
