"""Variants that detcheck makes of a built detector: compiled, exported to ONNX, or quantised."""

from typing import Any

from detcheck.errors import DetcheckError


def networks_of(detector: Any, to_export: bool = False) -> list[Any]:
    """The torch modules that a variant replaces."""
    names = ("exportable", "networks") if to_export else ("networks",)
    listed = next(filter(None, (getattr(detector, name, None) for name in names)), None)
    networks = list(listed or [getattr(detector, "module", detector)])
    if not all(hasattr(each, "register_forward_hook") for each in networks):
        raise DetcheckError(
            "`compile`, `export` and INT8 need the detector's torch network, as its `module` attribute, or its "
            "parts as `networks`."
        )
    return networks


def compile_networks(detector: Any, mode: str | None) -> None:
    networks = networks_of(detector)
    import torch

    for network in networks:
        network.forward = torch.compile(network.forward, mode=mode)
