"""The bundled network between its resizing and its NMS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import batched_nms

from detcheck.data.images import Pixels
from detcheck.models import checkpoints
from detcheck.models.frame import StagedDetector
from detcheck.models.tiny.network import CLASSES, INPUT_SIZE, TinyNetwork

WEIGHTS = str(Path(__file__).with_name("weights.pt"))


class TinyDetector(StagedDetector):
    classes = CLASSES

    def __init__(
        self,
        device: str,
        weights: str = WEIGHTS,
        precision: str = "fp32",
        input_size: int = INPUT_SIZE,
        score_threshold: float = 0.05,
        nms_threshold: float = 0.5,
        top_k: int = 100,
    ) -> None:
        network = TinyNetwork()
        if weights != "none":
            checkpoints.load_into(network, checkpoints.read(Path(weights)), weights)
        super().__init__(network, device, precision)
        self._input_size = input_size
        self._score_threshold = score_threshold
        self._nms_threshold = nms_threshold
        self._top_k = top_k

    def preprocess(self, images: list[Pixels]) -> tuple[Tensor, Tensor]:
        size = (self._input_size, self._input_size)
        resized = [np.asarray(Image.fromarray(each).resize(size, Image.Resampling.BILINEAR)) for each in images]
        extents = torch.tensor([each.shape[1::-1] * 2 for each in images])  # (B, 4): w, h, w, h
        return torch.from_numpy(np.stack(resized)).to(self.device), extents.to(self.device)

    def forward(self, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        pixels, extents = batch
        boxes, logits = self.infer(pixels)
        return boxes, logits, extents

    def postprocess(self, outputs: tuple[Tensor, Tensor, Tensor]) -> list[Mapping[str, Any]]:
        boxes, logits, extents = outputs
        boxes = (boxes / self._input_size).clamp(0, 1) * extents[:, None]
        return [self._select(*pair) for pair in zip(boxes, logits.sigmoid(), strict=True)]

    def _select(self, boxes: Tensor, class_scores: Tensor) -> Mapping[str, Any]:
        cells, labels = torch.nonzero(class_scores > self._score_threshold, as_tuple=True)
        boxes, scores = boxes[cells], class_scores[cells, labels]
        kept = batched_nms(boxes, scores, labels, self._nms_threshold)[: self._top_k]
        candidates = {"boxes": boxes, "scores": scores, "labels": labels, "top_k": self._top_k}
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept], "candidates": candidates}
