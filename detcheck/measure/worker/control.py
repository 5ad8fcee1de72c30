"""The control workload: fixed work of the kinds that detectors do, whose time measures the machine.

Any change here makes stored speed baselines meaningless, so it needs a new `METHOD` in measure/speed.py.
"""

from collections.abc import Mapping
from typing import Any

import torch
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


def _bottleneck(channels: int, expanded: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(channels, expanded, 1, bias=False), nn.BatchNorm2d(expanded), nn.Hardswish()),
        *(
            nn.Conv2d(expanded, expanded, 3, 1, 1, groups=expanded, bias=False),
            nn.BatchNorm2d(expanded),
            nn.Hardswish(),
        ),
        *(nn.Conv2d(expanded, channels, 1, bias=False), nn.BatchNorm2d(channels)),
    ).eval()


class Control:
    """Neighbours on a machine slow arithmetic, memory and the dispatch of many small layers unequally.

    Each part's share of the time was fitted so that the whole slows down as detectors do.
    """

    def __init__(self, device: str) -> None:
        large_maps = _convolutions(
            (3, 24, 3, 2), (24, 48, 3, 2), (48, 48, 3, 1), (48, 96, 3, 2), (96, 96, 3, 1), (96, 128, 3, 2)
        )
        large_weights = _convolutions((256, 1024, 1, 1), (1024, 512, 1, 1))
        many_layers = nn.Sequential(*(_bottleneck(32, 64 + 8 * (block % 8)) for block in range(14)))
        parts = {
            large_maps: (3, 128, 128),
            large_weights: (256, 8, 8),
            _bottleneck(8, 32): (8, 104, 104),
            many_layers: (32, 10, 10),
        }
        batch = 1 if device == "cpu" else GPU_BATCH
        self._parts = [(part.to(device), torch.rand(batch, *shape, device=device)) for part, shape in parts.items()]
        self._past_the_caches = torch.rand(3, 2**21, device=device)
        self._boxes = torch.rand(100, 4, device=device)

    def __call__(self, images: list[Pixels]) -> list[Mapping[str, Any]]:
        with torch.no_grad():
            for part, features in self._parts:
                part(features)
        first, second, total = self._past_the_caches
        torch.add(first, second, out=total)
        boxes = self._boxes
        for _ in range(40):
            boxes = (boxes[boxes[:, 0].argsort()] * 1.01).clamp(0, 1)
        return []
