"""The frame that detcheck's own torch detectors share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch

from detcheck.data.images import Pixels

AUTOCAST = {"fp32": None, "fp16": torch.float16, "bf16": torch.bfloat16}


class StagedDetector(ABC):
    """A detector in three stages, so that the stages that are timed are the ones that a call runs."""

    def __init__(self, module: torch.nn.Module, device: str, precision: str) -> None:
        self.device = torch.device(device)
        self.module = module.eval().to(self.device)
        self._dtype = AUTOCAST[precision]

    def __call__(self, images: list[Pixels]) -> list[Mapping[str, Any]]:
        return self.postprocess(self.forward(self.preprocess(images)))

    @abstractmethod
    def preprocess(self, images: list[Pixels]) -> Any: ...

    @abstractmethod
    def forward(self, batch: Any) -> Any: ...

    @abstractmethod
    def postprocess(self, outputs: Any) -> list[Mapping[str, Any]]: ...

    def infer(self, *args: Any, **kwargs: Any) -> Any:
        with torch.no_grad(), torch.autocast(self.device.type, self._dtype, enabled=self._dtype is not None):
            return self.module(*args, **kwargs)
