"""The control workload: fixed work of the kinds that detectors do, whose time measures the machine.

Any change here makes stored speed baselines meaningless, so it needs a new `METHOD` in measure/speed.py.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from detcheck.data.images import Pixels

GPU_BATCH = 128  # enough to keep a large card as busy as the host


def _convolutions(*layers: tuple[int, int, int, int]) -> nn.Sequential:
    blocks = [
        (
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        )
        for inputs, outputs, kernel, stride in layers
    ]
    return nn.Sequential(*(part for block in blocks for part in block)).eval()


class Control:
    """Neighbours on a machine slow arithmetic, memory and the interpreter unequally, so it mixes them."""

    def __init__(self, device: str) -> None:
        batch = 1 if device == "cpu" else GPU_BATCH
        self._photograph = Image.fromarray(np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8))
        self._large_maps = _convolutions(
            (3, 24, 3, 2), (24, 48, 3, 2), (48, 48, 3, 1), (48, 96, 3, 2), (96, 96, 3, 1), (96, 128, 3, 2)
        ).to(device)
        self._large_weights = _convolutions(
            (256, 1024, 1, 1), (1024, 256, 1, 1), (256, 256, 3, 1), (256, 1024, 1, 1), (1024, 256, 1, 1)
        ).to(device)
        self._pixels = torch.rand(batch, 3, 128, 128, device=device)
        self._features = torch.rand(batch, 256, 10, 10, device=device)
        self._boxes = torch.rand(100, 4, device=device)

    def __call__(self, images: list[Pixels]) -> list[Mapping[str, Any]]:
        self._photograph.resize((224, 224), Image.Resampling.BILINEAR)
        with torch.no_grad():
            self._large_maps(self._pixels)
            self._large_weights(self._features)
        boxes = self._boxes
        for _ in range(40):
            boxes = (boxes[boxes[:, 0].argsort()] * 1.01).clamp(0, 1)
        return []
