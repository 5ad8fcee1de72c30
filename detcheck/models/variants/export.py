"""Exporting a detector's networks to ONNX, from the arguments that it really calls them with."""

import pickle
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from detcheck.data.images import Pixels
from detcheck.errors import DetcheckError
from detcheck.models.spec import Detector
from detcheck.models.variants.exported import TENSOR, Signature, input_name, split

PLAIN = (Tensor, type(None), bool, int, float, str)


class _Reached(BaseException):
    """Ends a call whose rest is not needed."""


def arguments_of(network: nn.Module, detector: Detector, images: list[Pixels]) -> tuple[Any, ...]:
    def stop(_: nn.Module, args: Any, kwargs: Any) -> None:
        raise _Reached(args, kwargs)

    with network.register_forward_pre_hook(stop, with_kwargs=True):
        try:
            detector(images)
        except _Reached as reached:
            return reached.args
    raise DetcheckError(f"The detector never calls its network {type(network).__name__}. Does it call `.forward`?")


def export(network: nn.Module, detector: Detector, images: list[Pixels], path: Path) -> None:
    """Two images, since the exporter takes an axis of length one for fixed."""
    if find_spec("onnxscript") is None:
        raise DetcheckError("Exporting needs onnxscript. Install it: pip install onnxscript")
    arguments, name = arguments_of(network, detector, images), type(network).__name__
    tensors, constants = split(arguments)
    tensors = [each.clone() for each in tensors]  # ordinary ones, whatever mode the detector runs in
    flat = _Flat(network, arguments)
    with torch.no_grad():
        outputs = flat.call(tensors)
    if odd := [each for each in tree_flatten((arguments, outputs))[0] if not isinstance(each, PLAIN)]:
        raise DetcheckError(f"{name} takes or gives a {type(odd[0]).__name__}. List tensor-only parts as `networks`.")
    try:
        torch.onnx.export(
            flat,
            tuple(tensors),
            path,
            input_names=[input_name(at) for at in range(len(tensors))],
            dynamic_shapes=(tuple(dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO) for each in tensors),),
            dynamo=True,
            external_data=False,
            verbose=False,
        )
    except Exception as error:  # each stage of the exporter has its own
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise DetcheckError(f"torch cannot export {name} to ONNX: {cause}") from None
    signature = Signature(constants, tree_map_only(Tensor, lambda _: TENSOR, outputs))
    path.with_suffix(".signature").write_bytes(pickle.dumps(signature))


class _Flat(nn.Module):
    """A network from tensors to tensors, without their nesting."""

    def __init__(self, network: nn.Module, arguments: Any) -> None:
        super().__init__()
        self.network, self.training = network, network.training
        self._leaves, self._nesting = split(arguments)[1], tree_flatten(arguments)[1]

    def call(self, tensors: Any) -> Any:
        given = iter(tensors)
        args, kwargs = tree_unflatten([next(given) if each is TENSOR else each for each in self._leaves], self._nesting)
        return self.network(*args, **kwargs)

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return split(self.call(tensors))[0]
