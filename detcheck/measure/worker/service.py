"""The requests that a worker answers. Replies hold no NumPy objects, whose pickles differ between versions."""

import numbers
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from detcheck.data.images import ImageFile, Pixels, decode
from detcheck.errors import DetcheckError
from detcheck.measure.worker import fingerprint
from detcheck.measure.worker.ahead import decoded_batches
from detcheck.measure.worker.arrays import packed, unpacked
from detcheck.measure.worker.device import DEVICES, peak_host_memory_mib
from detcheck.measure.worker.stages import stage_ms
from detcheck.measure.worker.timing import Lap, timed
from detcheck.models import outputs
from detcheck.models.masks import run_lengths
from detcheck.models.spec import Detector, Factory, ModelSpec, build, class_names, described
from detcheck.models.variants import compile_networks


@dataclass(frozen=True)
class Loaded:
    classes: dict[int, str] | None
    import_s: float
    build_s: float
    published: dict[str, float] = field(default_factory=dict)  # AP points, of boxes and of masks


@dataclass(frozen=True)
class Footprint:
    size_mib: float | None
    peak_host_mib: float | None
    peak_gpu_mib: float | None


@dataclass(frozen=True)
class Found:
    """One image's detections."""

    table: Any  # packed (N, 6): label, xyxy, score
    masks: list[list[int]] | str | None = None  # run lengths, or what is wrong with them
    candidates: tuple[Any, int | None] | None = None  # another such table, and the model's top-k

    def __len__(self) -> int:
        return len(unpacked(self.table))


class Service:
    def __init__(self, factory: Factory, import_s: float) -> None:
        self._factory = factory
        self._import_s = import_s
        self._replaced: Sequence[tuple[Any, Path]] = ()  # torch networks, and the graphs that run in their place
        self._batches: list[tuple[list[Pixels], list[str]]] = []

    def load(self, spec: ModelSpec, device: str) -> Loaded:
        self._device = DEVICES[device]()
        _seed()
        self._spec = spec
        self._detector, lap = timed(self._build, device, self._sync)
        self._module = getattr(self._detector, "module", self._detector)
        self._classes = class_names(self._detector, spec)
        _seed()
        stated = described(self._detector, "published").items()
        published = {str(kind): float(ap) for kind, ap in stated if isinstance(ap, numbers.Real)}
        return Loaded(self._classes, self._import_s, lap.ms / 1000, published)

    def convert(self, spec: ModelSpec, examples: list[ImageFile], device: str) -> None:
        """Make the graphs that later processes of this spec open."""
        from detcheck.models.variants import graphs

        assert spec.conversion is not None
        _seed()
        graphs.make(build(self._factory, spec, "cpu"), spec.conversion, examples, device)

    def begin_pass(self, files: list[ImageFile], batch_size: int) -> None:
        self._pass, self._batch_size = decoded_batches(files, batch_size), batch_size

    def detect(self, seconds: float, with_masks: bool = False, with_candidates: bool = False) -> list[Found]:
        """The next batches of the pass, until this time has gone. None are left if it returns nothing."""
        # Where recording the candidates takes time, it is a method of its own around the same call.
        call = getattr(self._detector, "with_candidates", None) if with_candidates else None
        found, end = [], time.monotonic() + seconds
        for images, files in self._pass:
            # The last batch is filled up: the timed batches are full, and a static engine takes no other size.
            repeats = [at % len(images) for at in range(len(images), self._batch_size)]
            names = [file.path for file in (*files, *(files[at] for at in repeats))]
            results, _ = self._call(images + [images[at].copy() for at in repeats], names, call)
            for each, image, name in zip(results, images, names, strict=False):
                masks = _masks(each, image) if with_masks else None
                given = with_candidates and each.candidates is not None
                found.append(
                    Found(_packed_table(each), masks, self._candidates(each.candidates, name) if given else None)
                )
            if time.monotonic() >= end:
                break
        return found

    def hold(self, files: list[ImageFile]) -> float:
        """Decode one more batch to be timed, and return the milliseconds that took."""
        images, lap = timed(lambda batch: [decode(file) for file in batch], files, lambda: None)
        self._batches.append((images, [file.path for file in files]))
        return lap.ms

    def time_calls(self, batches: list[int]) -> list[Lap]:
        return [self._call(*self._fresh(batch))[1] for batch in batches]

    def time_stages(self, batch: int) -> list[float] | None:
        return stage_ms(self._detector, self._fresh(batch)[0], self._sync)

    def invoke(self, method: str, *arguments: Any) -> Any:
        """For what is loaded as a detector but is none."""
        return getattr(self._detector, method)(*arguments)

    def confirm_device(self) -> None:
        self._device.confirm(self._module)
        if self._spec.compile_mode is not None and not self.compilations():
            raise DetcheckError("`compile` is set, but torch.compile built no graph. Is TORCHDYNAMO_DISABLE set?")

    def compilations(self) -> int:
        """How many graphs torch.compile has built so far."""
        dynamo = sys.modules.get("torch._dynamo.utils")
        return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0

    def footprint(self) -> Footprint:
        stated = getattr(self._detector, "size_mib", None)
        size = float(stated) if isinstance(stated, int | float) else fingerprint.size_mib(self._module, self._replaced)
        return Footprint(size, peak_host_memory_mib(), self._device.peak_memory_mib())

    def fingerprint(self, root: str) -> dict[str, str]:
        stated = {str(name): str(value) for name, value in described(self._detector, "under_test").items()}
        return stated | fingerprint.fingerprint(self._module, root)

    def _build(self, device: str) -> Detector:
        spec = self._spec
        detector = build(self._factory, spec, device)
        if spec.compile_mode is not None:
            compile_networks(detector, spec.compile_mode)
        if spec.conversion is not None:
            from detcheck.models.variants import graphs

            self._replaced = graphs.install(detector, spec.conversion, device)
        return detector

    def _call(
        self, images: list[Pixels], names: list[str], detector: Detector | None = None
    ) -> tuple[list[outputs.Output], Lap]:
        """The one pipeline that is both timed and scored."""
        call = self._detector if detector is None else detector
        found, lap = timed(lambda batch: outputs.to_host(call(batch)), images, self._sync)
        outputs.check(found, names, self._classes, self._spec.options.get("weights") == "none")
        return found, lap

    def _candidates(self, given: Any, image: str) -> tuple[Any, int | None]:
        try:
            (found,) = outputs.to_host([given])
            outputs.check([found], [image], self._classes)
        except DetcheckError as error:
            raise DetcheckError(f"The `candidates` before NMS take the same form as a result. {error}") from None
        top_k = given.get("top_k")
        return _packed_table(found), None if top_k is None else int(top_k)

    def _fresh(self, batch: int) -> tuple[list[Pixels], list[str]]:
        # Copies, because a model may draw on or normalise its input in place.
        images, names = self._batches[batch]
        return [image.copy() for image in images], names

    def _sync(self) -> None:
        self._device.synchronize()


def _packed_table(output: outputs.Output) -> Any:
    return packed(np.column_stack([output.labels, output.boxes.reshape(-1, 4), output.scores]).astype(np.float64))


def _masks(output: outputs.Output, image: Pixels) -> list[list[int]] | str | None:
    try:
        return None if output.masks is None else run_lengths(output.masks, output.scores.size, *image.shape[:2])
    except ValueError as error:
        return str(error)


def _seed() -> None:
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
