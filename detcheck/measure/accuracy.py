"""One pass of a model over a data set."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detcheck.data.classes import ClassJoin, join_classes, own_classes
from detcheck.data.columns import Detections, Floats, Indices, Reported
from detcheck.data.dataset import Dataset
from detcheck.errors import DetcheckError
from detcheck.files import digest
from detcheck.limits import MAX_DETECTIONS
from detcheck.measure.candidates import CandidateCollector, Candidates, Sweep
from detcheck.measure.masks import MaskCollector
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.worker.arrays import unpacked
from detcheck.measure.worker.service import Service
from detcheck.metrics.protocols import Protocol

REPLY_S = 0.2


@dataclass(frozen=True)
class Request:
    batch_size: int
    images: int | None = None  # only the first so many
    masks: bool = False
    sweep: Sweep | None = None
    later_classes: ClassJoin | None = None  # the working tree's, for a reference


@dataclass(frozen=True)
class AccuracyPass:
    reported: Reported
    detections: Detections  # those of the data set's classes
    masks: Detections | None  # the same with their masks, where both the model and the data have them
    gave_masks: bool
    candidates: Candidates | None
    classes: ClassJoin
    under_test: dict[str, str]
    published: dict[str, float]
    size_mib: float | None


def accuracy_protocol(dataset: Dataset, ranks: Indices, batch_size: int, metric: Protocol | str) -> dict[str, str]:
    """Return what two measurements must share to be compared. `ranks` numbers the images."""
    order = np.argsort(ranks)
    return {
        "annotations": digest(*(dataset.annotation_digests[image].encode() for image in order)),
        "batch size": str(batch_size),
        "images": digest(*(dataset.image_digests[image].encode() for image in order)),
        "metric": str(metric),
    }


def run_model(
    side: Side, dataset: Dataset, request: Request, servers: Servers, on_progress: Callable[[int, int], None]
) -> AccuracyPass:
    settings, files, batch_size = side.model.settings, dataset.files[: request.images], request.batch_size
    with side.server(servers).worker(settings.hang_timeout) as worker:
        loaded = worker.ask(Service.load, side.spec, side.device.kind)
        if loaded.classes is None:
            raise DetcheckError(
                "The model does not name its classes. Give the detector a `classes` attribute, or set "
                f'classes = ["person", ...] in [models.{side.model.name}].'
            )
        if dataset.unlabelled:
            classes = own_classes(loaded.classes, settings.class_map)
        else:
            classes = join_classes(loaded.classes, dataset.truth, settings.class_map, request.later_classes)
        tables: list[Floats] = []
        total, masks = 0, MaskCollector(dataset, request.masks)
        candidates = CandidateCollector(request.sweep, classes, settings.top_k)

        def arguments(seconds: float = REPLY_S) -> tuple[float, bool, bool]:
            return seconds, masks.wanted, request.sweep is not None

        worker.ask(Service.begin_pass, list(files), batch_size)
        first = worker.ask(Service.detect, *arguments(0))
        worker.ask(Service.confirm_device)
        for found in itertools.chain([first], worker.stream(Service.detect, arguments)):
            own = files[len(tables) : len(tables) + len(found)]
            tables += (unpacked(each.table) for each in found)
            candidates.add(found, own)
            masks.add(found, own)
            if (total := total + sum(map(len, found))) > MAX_DETECTIONS:
                raise DetcheckError(
                    f"The model returned {total:,} detections on {len(tables):,} images, past the limit of "
                    f"{MAX_DETECTIONS:,}. Is its NMS or its top-k missing?"
                )
            on_progress(len(tables), len(files))
        under_test, size = side.under_test(worker), worker.ask(Service.footprint).size_mib
    reported = _reported(tables, classes)
    return AccuracyPass(
        reported,
        reported.joined(),
        masks.joined(reported),
        masks.given,
        candidates.joined(),
        classes,
        under_test,
        loaded.published,
        size,
    )


def _reported(tables: Sequence[Floats], classes: ClassJoin) -> Reported:
    table = np.concatenate(tables)
    table[:, 3:5] -= table[:, 1:3]
    numbers, label = np.unique(table[:, 0].astype(np.int64), return_inverse=True)
    # Scored as they are stored, so that an unchanged model equals its baseline to the last bit.
    xywh, score = (each.astype(np.float32).astype(np.float64) for each in (table[:, 1:5], table[:, 5]))
    image = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    meaning = {str(number): label for number, label in classes.labels.items()}
    return Reported(Detections(image, label, xywh, score), numbers.tolist(), meaning)
