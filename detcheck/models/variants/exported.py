"""ONNX Runtime in the place of a detector's networks. Its own pre- and post-processing stay."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from detcheck.errors import DetcheckError
from detcheck.models.onnx.runtime import open_session

TENSOR = ...  # marks a tensor's place


class Signature(NamedTuple):
    arguments: list[Any]  # flattened; the export holds only for these constants
    outputs: Any  # nested


def input_name(position: int) -> str:
    return f"input_{position}"


def split(nested: Any) -> tuple[list[Tensor], list[Any]]:
    """The tensors, and all the leaves with a mark for each tensor."""
    leaves = tree_flatten(nested)[0]
    return [each for each in leaves if isinstance(each, Tensor)], [
        TENSOR if isinstance(each, Tensor) else each for each in leaves
    ]


class Exported:
    """Stands in for one network's `forward`. Tensors stay on their device."""

    def __init__(self, path: Path, device: str, int8: bool) -> None:
        self._session, self._device = open_session(str(path), device, int8=int8), device
        signature: Signature = pickle.loads(path.with_suffix(".signature").read_bytes())
        self._constants = signature.arguments
        self._leaves, self._nesting = tree_flatten(signature.outputs)
        self._inputs = {each.name for each in self._session.get_inputs()}
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tensors, constants = split((args, kwargs))
        if constants != self._constants:
            raise DetcheckError("A network was exported for other arguments than it now gets. Only tensors may vary.")
        tensors, binding = [each.contiguous() for each in tensors], self._session.io_binding()
        for position, each in enumerate(tensors):
            if (name := input_name(position)) in self._inputs:
                dtype = str(each.dtype).removeprefix("torch.")
                binding.bind_input(name, self._device, 0, dtype, each.shape, each.data_ptr())
        for name in self._outputs:
            binding.bind_output(name, self._device)
        if self._device == "cuda":
            torch.cuda.synchronize()  # ONNX Runtime works on a stream of its own
        self._session.run_with_iobinding(binding)
        results = map(torch.from_dlpack, binding.get_outputs())  # type: ignore[attr-defined]
        return tree_unflatten([next(results) if each is TENSOR else each for each in self._leaves], self._nesting)
