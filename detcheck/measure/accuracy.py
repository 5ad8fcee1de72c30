"""One pass of a model over a data set, scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detcheck.data.columns import Detections
from detcheck.data.dataset import Dataset
from detcheck.errors import DetcheckError
from detcheck.files import digest
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side
from detcheck.measure.worker.service import Found, Service
from detcheck.metrics.classes import ClassJoin, join_classes
from detcheck.metrics.coco import Scores, coco_scores

METRIC = "COCO boxes, IoU 0.50:0.95, 100 detections"


@dataclass(frozen=True)
class AccuracyPass:
    scores: Scores
    detections: Detections
    classes: ClassJoin
    left_out: int  # detections of classes that the data set lacks
    under_test: dict[str, str]


def accuracy_protocol(dataset: Dataset, batch_size: int) -> dict[str, str]:
    return {
        "annotations": digest(*(each.encode() for each in dataset.annotation_digests)),
        "batch size": str(batch_size),
        "images": digest(*(each.encode() for each in dataset.image_digests)),
        "metric": METRIC,
    }


def measure_accuracy(
    side: Side, dataset: Dataset, batch_size: int, servers: Servers, on_progress: Callable[[int], None]
) -> AccuracyPass:
    settings = side.model.settings
    with side.server(servers).worker(settings.hang_timeout) as worker:
        names = worker.ask(Service.load, side.spec, side.device.kind).classes
        if names is None:
            raise DetcheckError(
                "The model does not name its classes. Give the detector a `classes` attribute, or set "
                f'classes = ["person", ...] in [models.{side.model.name}].'
            )
        classes = join_classes(names, dataset.truth, settings.class_map)
        rows = []
        for start in range(0, len(dataset.files), batch_size):
            batch = list(dataset.files[start : start + batch_size])
            # The last batch is filled up: the timed batches are full, and a static engine takes no other size.
            found = worker.ask(Service.detect, (batch * batch_size)[:batch_size])[: len(batch)]
            rows += [_rows(start + offset, each, classes) for offset, each in enumerate(found)]
            if start == 0:
                worker.ask(Service.confirm_device)
            on_progress(start + len(batch))
        under_test = side.under_test(worker)
    table = np.concatenate(rows)
    kept = table[~np.isnan(table[:, 1])]
    image, label = kept[:, :2].T.astype(np.int64)
    detections = Detections(image, label, np.hstack([kept[:, 2:4], kept[:, 4:6] - kept[:, 2:4]]), kept[:, 6])
    scores = coco_scores(dataset.truth, detections)
    return AccuracyPass(scores, detections, classes, len(table) - len(kept), under_test)


def _rows(image: int, found: Found, classes: ClassJoin) -> np.typing.NDArray[np.float64]:
    """(N, 7): image, the data set's label or NaN, xyxy, score."""
    labels = [classes.labels.get(label, np.nan) for label in found.labels]
    return np.column_stack([np.full(len(labels), image), labels, np.reshape(found.xyxy, (-1, 4)), found.scores])
