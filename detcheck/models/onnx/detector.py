"""A graph between its declared preprocessing and the reading of its outputs."""

import ast
import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import onnx.parser

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError
from detcheck.models.onnx.inputs import Array, Inputs, Placement, Preprocessing
from detcheck.models.onnx.layouts import LAYOUTS, Found
from detcheck.models.onnx.runtime import open_session, weight_bytes

NMS = """<ir_version: 8, opset_import: ["" : 17]>
nms (float[1, N, 4] boxes, float[1, C, N] scores, int64[1] most, float[1] iou, float[1] floor) => (int64[K, 3] kept)
{ kept = NonMaxSuppression(boxes, scores, most, iou, floor) }"""
YOLO_SCORE_THRESHOLD, YOLO_NMS_THRESHOLD = 0.001, 0.7  # as Ultralytics scores its own


class OnnxDetector:
    classes: Mapping[int, str] | None = None

    def __init__(
        self,
        path: str,
        device: str,
        outputs: str | None = None,
        output_names: Sequence[str] = (),
        provider: str | None = None,
        weights: Literal["none"] | None = None,  # only marks the graph as untrained
        precision: Literal["fp32"] = "fp32",
        input_size: int | None = None,
        score_threshold: float | None = None,
        nms_threshold: float | None = None,
        top_k: int | None = None,
        **preprocessing: Any,
    ) -> None:
        how = _declared(outputs, preprocessing)
        self._kind, self._layout = outputs, LAYOUTS[str(outputs)]
        if nms_threshold is not None and not self._layout.needs_nms:
            raise DetcheckError(f"The outputs {outputs!r} take no NMS, so `nms_threshold` has nothing to set.")
        self._device, self._provider = device, provider
        self.open(path)
        self.inputs = Inputs(self.session.get_inputs(), how, input_size)
        self._names = self._output_names(output_names)
        self._floor = YOLO_SCORE_THRESHOLD * self._layout.needs_nms if score_threshold is None else score_threshold
        self._iou = YOLO_NMS_THRESHOLD if nms_threshold is None else nms_threshold
        self._top_k = top_k or self._layout.top_k
        if self._layout.needs_nms:
            self._nms = open_session(onnx.parser.parse_model(NMS).SerializeToString(), "cpu")
        with contextlib.suppress(KeyError, ValueError, SyntaxError):  # Ultralytics leaves them there
            self.classes = ast.literal_eval(self.session.get_modelmeta().custom_metadata_map["names"])

    def open(self, path: str, int8: bool = False) -> None:
        self.path, self.session = path, open_session(path, self._device, self._provider, int8)
        self.under_test = {"provider": self.session.get_providers()[0]}

    @property
    def size_mib(self) -> float:
        return weight_bytes(self.path) / 2**20

    def __call__(self, images: list[Pixels]) -> list[Mapping[str, Any]]:
        return self.postprocess(self.forward(self.preprocess(images)))

    def preprocess(self, images: list[Pixels]) -> tuple[dict[str, Array], list[Placement]]:
        return self.inputs(images)

    def forward(self, batch: tuple[dict[str, Array], list[Placement]]) -> tuple[list[Array], list[Placement]]:
        return self.session.run(self._names, batch[0]), batch[1]

    def postprocess(self, outputs: tuple[list[Array], list[Placement]]) -> list[Mapping[str, Any]]:
        raw, places = outputs
        # torchvision's exports, for one image, have no batch axis.
        arrays = [each.astype(np.float32, copy=False)[None if raw[0].ndim == 2 else ...] for each in raw]
        try:
            if self._layout.needs_nms:
                self._require_classes(arrays[0].shape)
            rows = zip(zip(*arrays, strict=True), places, strict=True)
            return [self._select(self._layout.read(own, place.extent, self._floor), place) for own, place in rows]
        except (ValueError, IndexError):
            found = " and ".join(str(each.shape) for each in raw)
            raise DetcheckError(f"The graph gives {found}, but {self._kind!r} means {self._layout.shapes}.") from None

    def _require_classes(self, shape: tuple[int, ...]) -> None:
        """Each YOLO table could be read as the other, and would give nonsense."""
        numbers, boxes, others = (shape[1], shape[2], 4) if self._kind == "yolo" else (shape[2], shape[1], 5)
        if numbers != others + len(self.classes) if self.classes else numbers > boxes:
            raise ValueError

    def _select(self, found: Found, place: Placement) -> Mapping[str, Any]:
        boxes, scores, labels = found
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):  # NMS would drop the evidence
            return {"boxes": boxes, "scores": scores, "labels": labels}
        kept = self._suppress(found) if self._layout.needs_nms and len(scores) else np.flatnonzero(scores > self._floor)
        kept = kept[np.argsort(-scores[kept], kind="stable")][: self._top_k]
        original, resized, corner = (np.array(pair * 2) for pair in place[:3])
        boxes = (boxes[kept] - corner) * (original / resized)
        # DETR's own post-processing leaves boxes that cross the edge.
        boxes = boxes if str(self._kind).startswith("detr") else boxes.clip(0, original)
        return {"boxes": boxes, "scores": scores[kept], "labels": labels[kept].astype(np.int64)}

    def _suppress(self, found: Found) -> Array:
        boxes, scores, labels = found
        by_class = np.where(np.unique(labels)[:, None] == labels, scores, np.float32(-1))
        limits = {"most": np.array([self._top_k]), "iou": np.array([self._iou], "f4"), "floor": np.zeros(1, "f4")}
        kept: Array = self._nms.run(None, {"boxes": boxes[None], "scores": by_class[None], **limits})[0]
        return kept[:, 2]

    def _output_names(self, given: Sequence[str]) -> list[str]:
        own, patterns = [each.name for each in self.session.get_outputs()], self._layout.outputs
        names = list(given) or [next((name for name in own if re.search(each, name, re.I)), "") for each in patterns]
        if len(names) != len(patterns) or len(set(names) & set(own)) != len(patterns):
            raise DetcheckError(
                f"The graph's outputs are {', '.join(own)}. Set `options.output_names` to those of the shapes "
                f"{self._layout.shapes}, in that order."
            )
        return names


def _declared(outputs: str | None, preprocessing: Mapping[str, Any]) -> Preprocessing:
    if outputs not in LAYOUTS:
        raise DetcheckError(f"An onnx: model needs `options.outputs`, one of: {', '.join(LAYOUTS)}.")
    known = [field.name for field in dataclasses.fields(Preprocessing)]
    if unknown := sorted(preprocessing.keys() - known):
        raise DetcheckError(f"Unknown `options.{unknown[0]}`. The preprocessing is declared by: {', '.join(known)}.")
    return Preprocessing(**preprocessing)
