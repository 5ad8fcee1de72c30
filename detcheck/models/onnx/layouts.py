"""The usual outputs of exported detectors. Each reader takes one image's arrays and gives boxes in input pixels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from detcheck.models.onnx.inputs import Array

Extent = tuple[int, int]
Found = tuple[Array, Array, Array]  # xyxy, scores and labels


class Layout(NamedTuple):
    read: Callable[[Sequence[Array], Extent, float], Found]
    outputs: tuple[str, ...]  # a pattern for the name of each
    shapes: str
    needs_nms: bool = False
    top_k: int | None = None


def _yolo(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    (table,) = outputs
    return _best_classes(table[:4].T, table[4:].T, floor)


def _yolo_with_objectness(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    table = outputs[0][~(outputs[0][:, 4] <= floor)]
    return _best_classes(table[:, :4], table[:, 5:] * table[:, 4:5], floor)


def _rows(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    left, top, right, bottom, scores, labels = outputs[0].T
    return np.column_stack([left, top, right, bottom]), scores, labels


def _detr(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    logits, boxes = outputs
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return _best_classes(boxes * np.tile(extent, 2), (odds / odds.sum(axis=1, keepdims=True))[:, :-1], floor)


def _detr_with_sigmoid(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    """A query may be kept under several classes, but no more are kept than there are queries."""
    logits, boxes = outputs
    queries, labels = np.divmod(np.argpartition(-logits.ravel(), len(boxes) - 1)[: len(boxes)], logits.shape[1])
    scores = np.exp(-np.logaddexp(0, -logits[queries, labels]))
    return _corners(boxes[queries] * np.tile(extent, 2)), scores, labels


def _columns(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    boxes, scores, labels = outputs
    return boxes, scores.reshape(len(boxes)), labels.reshape(len(boxes))


def _dets(outputs: Sequence[Array], extent: Extent, floor: float) -> Found:
    return _rows([np.column_stack(outputs)], extent, floor)


def _best_classes(centred: Array, class_scores: Array, floor: float) -> Found:
    best = class_scores.max(axis=1)
    kept = np.flatnonzero(~(best <= floor))  # a NaN stays, to be refused
    return _corners(centred[kept]), best[kept], class_scores[kept].argmax(axis=1)


def _corners(centred: Array) -> Array:
    centres, sizes = np.split(centred, [2], axis=1)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


DETR_OUTPUTS = ("logit|score", "box")
LAYOUTS = {
    "yolo": Layout(_yolo, ("",), "(batch, 4 + classes, boxes)", needs_nms=True, top_k=300),
    "yolov5": Layout(_yolo_with_objectness, ("",), "(batch, boxes, 5 + classes)", needs_nms=True, top_k=300),
    "yolo-end-to-end": Layout(_rows, ("",), "(batch, boxes, 6)"),
    "detr": Layout(_detr, DETR_OUTPUTS, "(batch, queries, classes + 1) and (batch, queries, 4)"),
    "detr-sigmoid": Layout(_detr_with_sigmoid, DETR_OUTPUTS, "(batch, queries, classes) and (batch, queries, 4)"),
    "boxes-scores-labels": Layout(
        _columns, ("box", "score", "label|class"), "(batch, boxes, 4) and two (batch, boxes)"
    ),
    "dets-labels": Layout(_dets, ("det", "label"), "(batch, boxes, 5) and (batch, boxes)"),
}
