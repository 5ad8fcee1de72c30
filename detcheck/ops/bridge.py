"""Calling a torch function on NumPy arrays, on a device and in a dtype. Runs in workers too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def call_on_device(function: Callable[..., Any], device: str, dtype: str, *arguments: Any) -> Any:
    """Arrays go as tensors, and whatever tensors come back as arrays."""
    sent = [_tensor(each, device, dtype) if isinstance(each, np.ndarray) else each for each in arguments]
    untouched = [(each, each.clone()) for each in sent if isinstance(each, torch.Tensor)]
    result = _arrays(function(*sent))
    if not all(torch.equal(*pair) for pair in untouched):
        raise AssertionError("it changed its input")
    return result


def _tensor(array: np.typing.NDArray[Any], device: str, dtype: str) -> torch.Tensor:
    return torch.from_numpy(array.copy("K")).to(
        device, getattr(torch, dtype) if array.dtype.kind == "f" else torch.int64
    )


def _arrays(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return [_arrays(each) for each in result]
    if not isinstance(result, torch.Tensor):
        return result
    on_host = result.detach().cpu()
    return (on_host.double() if on_host.is_floating_point() else on_host).numpy()
