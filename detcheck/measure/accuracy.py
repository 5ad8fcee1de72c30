"""One pass of a model over a data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detcheck.data.classes import ClassJoin, join_classes
from detcheck.data.columns import Detections, Floats, Reported
from detcheck.data.dataset import Dataset
from detcheck.errors import DetcheckError
from detcheck.files import digest
from detcheck.limits import MAX_DETECTIONS
from detcheck.measure.masks import MaskCollector
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.worker.service import Found, Service
from detcheck.metrics.protocols import Protocol


@dataclass(frozen=True)
class AccuracyPass:
    reported: Reported
    detections: Detections  # those of the data set's classes
    masks: Detections | None  # the same with their masks, where both the model and the data have them
    gave_masks: bool
    classes: ClassJoin
    under_test: dict[str, str]
    published: dict[str, float]
    size_mib: float | None


def accuracy_protocol(dataset: Dataset, batch_size: int, metric: Protocol) -> dict[str, str]:
    return {
        "annotations": digest(*(each.encode() for each in dataset.annotation_digests)),
        "batch size": str(batch_size),
        "images": digest(*(each.encode() for each in dataset.image_digests)),
        "metric": str(metric),
    }


def run_model(
    side: Side,
    dataset: Dataset,
    images: int,
    batch_size: int,
    with_masks: bool,
    servers: Servers,
    on_progress: Callable[[int], None],
) -> AccuracyPass:
    """On the data set's first `images` images."""
    settings, files = side.model.settings, dataset.files[:images]
    with side.server(servers).worker(settings.hang_timeout) as worker:
        loaded = worker.ask(Service.load, side.spec, side.device.kind)
        if loaded.classes is None:
            raise DetcheckError(
                "The model does not name its classes. Give the detector a `classes` attribute, or set "
                f'classes = ["person", ...] in [models.{side.model.name}].'
            )
        classes = join_classes(loaded.classes, dataset.truth, settings.class_map)
        tables: list[Floats] = []
        total, masks = 0, MaskCollector(dataset, with_masks)
        for start in range(0, len(files), batch_size):
            batch = list(files[start : start + batch_size])
            # The last batch is filled up: the timed batches are full, and a static engine takes no other size.
            found = worker.ask(Service.detect, (batch * batch_size)[:batch_size], masks.wanted)[: len(batch)]
            tables += map(_table, found)
            masks.add(found, batch)
            if (total := total + sum(map(len, tables[start:]))) > MAX_DETECTIONS:
                raise DetcheckError(
                    f"The model returned {total:,} detections on {len(tables):,} images, past the limit of "
                    f"{MAX_DETECTIONS:,}. Is its NMS or its top-k missing?"
                )
            if start == 0:
                worker.ask(Service.confirm_device)
            on_progress(start + len(batch))
        under_test, size = side.under_test(worker), worker.ask(Service.footprint).size_mib
    reported = _reported(tables, classes)
    return AccuracyPass(
        reported, reported.joined(), masks.joined(reported), masks.given, classes, under_test, loaded.published, size
    )


def _table(found: Found) -> Floats:
    """(N, 6): label, xyxy, score."""
    return np.column_stack([found.labels, np.reshape(found.xyxy, (-1, 4)), found.scores])


def _reported(tables: Sequence[Floats], classes: ClassJoin) -> Reported:
    table = np.concatenate(tables)
    table[:, 3:5] -= table[:, 1:3]
    numbers, label = np.unique(table[:, 0].astype(np.int64), return_inverse=True)
    # Scored as they are stored, so that an unchanged model equals its baseline to the last bit.
    xywh, score = (each.astype(np.float32).astype(np.float64) for each in (table[:, 1:5], table[:, 5]))
    image = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    meaning = {str(number): label for number, label in classes.labels.items()}
    return Reported(Detections(image, label, xywh, score), numbers.tolist(), meaning)
