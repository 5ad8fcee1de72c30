"""COCO's twelve numbers and AP by class."""

import contextlib
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detcheck.data.columns import Detections, Floats, Indices, Truth

KEYS = ("mAP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


@dataclass(frozen=True)
class Scores:
    """Fractions from 0 to 1; None where there are no objects to score against."""

    summary: dict[str, float | None]
    ap_by_class: dict[str, float | None]

    @property
    def mAP(self) -> float:
        return self.summary["mAP"] or 0.0


def coco_scores(truth: Truth, detections: Detections) -> Scores:
    # pycocotools would ignore an inverted box, whose area is negative. Empty, it counts as a false positive.
    xywh = np.hstack([detections.xywh[:, :2], detections.xywh[:, 2:].clip(min=0)])
    with contextlib.redirect_stdout(io.StringIO()):
        objects = _index(truth, truth.image, truth.label, bbox=truth.xywh, area=truth.area, iscrowd=truth.crowd)
        area = xywh[:, 2] * xywh[:, 3]
        found = _index(truth, detections.image, detections.label, bbox=xywh, area=area, score=detections.score)
        evaluation = COCOeval(objects, found, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    precision: Floats = evaluation.eval["precision"][..., 0, -1]  # (IoU, recall, class): all sizes, 100 boxes
    return Scores(
        summary=dict(zip(KEYS, map(_defined, evaluation.stats), strict=True)),
        ap_by_class=dict(zip(_distinct(truth), map(_defined, precision.mean(axis=(0, 1))), strict=True)),
    )


def _index(truth: Truth, image: Indices, label: Indices, **fields: np.typing.NDArray[Any]) -> COCO:
    # Ids start at 1 because pycocotools reads a match with id 0 as no match.
    columns = {"id": np.arange(1, len(image) + 1), "image_id": image, "category_id": label, **fields}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(len(truth.images))],
        "categories": [{"id": index} for index in range(len(truth.classes))],
        "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
    }
    coco.createIndex()
    return coco


def _distinct(truth: Truth) -> list[str]:
    """Class names, with the id added where two classes share one."""
    pairs = zip(truth.classes, truth.class_ids, strict=True)
    return [name if truth.classes.count(name) == 1 else f"{name} ({number})" for name, number in pairs]


def _defined(value: float) -> float | None:
    return None if value < 0 else float(value)
