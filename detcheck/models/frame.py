"""The frame that detcheck's own torch detectors share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from detcheck.data.images import Pixels

HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}

Result = Mapping[str, Any]


class TorchDetector:
    """`networks` are the parts of the module between its pre- and post-processing. Only they run in half precision,
    which could not hold a coordinate to the pixel."""

    def __init__(self, module: nn.Module, device: str, precision: str, networks: Sequence[nn.Module] = ()) -> None:
        self.device = torch.device(device)
        self.module = module.eval().to(self.device)
        self.networks = list(networks) or [module]
        for network in self.networks if precision in HALVES else ():
            network.forward = _in_half(network.forward, self.device.type, HALVES[precision])


class StagedDetector(TorchDetector, ABC):
    """A detector in three stages, so that the stages that are timed are the ones that a call runs."""

    def __call__(self, images: list[Pixels]) -> list[Result]:
        return self.postprocess(self.forward(self.preprocess(images)))

    @abstractmethod
    def preprocess(self, images: list[Pixels]) -> Any: ...

    @abstractmethod
    def forward(self, batch: Any) -> Any: ...

    @abstractmethod
    def postprocess(self, outputs: Any) -> list[Result]: ...

    def infer(self, *args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            return self.module(*args, **kwargs)


def limited(result: Result, score_threshold: float | None, top_k: int | None) -> Result:
    """For limits that a framework has no setting for."""
    if score_threshold:
        result = _rows(result, result["scores"] > score_threshold)
    if top_k is not None and len(result["scores"]) > top_k:
        result = _rows(result, result["scores"].topk(top_k).indices)
    return result


def scaled_sides(sides: Sequence[int], shortest: int) -> list[int]:
    """What `input_size` makes of a framework's own resizing rule."""
    return [round(side * shortest / min(sides)) for side in sides]


def _rows(result: Result, rows: Tensor) -> Result:
    return {field: values[rows] for field, values in result.items()}


def _in_half(forward: Callable[..., Any], device: str, dtype: torch.dtype) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device, dtype):
            outputs = forward(*args, **kwargs)
        return tree_map_only(Tensor, lambda each: each.float() if each.dtype == dtype else each, outputs)

    return run
