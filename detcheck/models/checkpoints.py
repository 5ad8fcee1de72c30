"""Fetching and reading weights. No code in a checkpoint is run, and one that does not fit is an error."""

import collections
import hashlib
import itertools
import pickle
import re
import tarfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from http.client import HTTPException
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlparse

import torch
from torch import Tensor, nn

from detcheck.errors import DetcheckError
from detcheck.text import counted

CONTAINERS = ("state_dict", "model_state_dict", "model")
WRAPPERS = ("module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning
# Counters, mmdet's older pixel statistics and its moving averages play no part in inference.
IRRELEVANT = re.compile(r"num_batches_tracked$|^data_preprocessor\.|^ema_")
TENSOR_PARTS: dict[tuple[str, str], Callable[..., Any]] = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): torch._utils._rebuild_parameter,
}


def download(url: str, check_hash: bool = False) -> Mapping[str, Any]:
    """Return the checkpoint at this address, kept in torch's cache. `check_hash` holds it to the digest in its name."""
    path = Path(torch.hub.get_dir()) / "checkpoints" / _file_name(url)
    if path.exists():
        try:
            return read(path)
        except DetcheckError as error:
            raise DetcheckError(f"{error} It was left as it is. Delete it to download {url} again.") from None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), _digest_in_name(url) if check_hash else None)
    except (OSError, HTTPException, RuntimeError) as error:
        raise DetcheckError(
            f"Cannot download the published weights from {url}: {error}.\n"
            'Set `weights` to a local copy, or to "none" to time an untrained model.'
        ) from None
    try:
        return read(path)
    except DetcheckError as error:
        path.unlink(missing_ok=True)
        raise DetcheckError(f"The download from {url} is damaged, and was removed. {error}") from None


def is_published(path: str, url: str) -> bool:
    """Whether a file has the published one's name, or the digest in that name."""
    if Path(path).name == _file_name(url):
        return True
    named = _digest_in_name(url)
    with Path(path).open("rb") as file:
        return named is not None and hashlib.file_digest(file, "sha256").hexdigest().startswith(named)


def read(path: Path) -> Mapping[str, Any]:
    """torch's `weights_only` refuses the training records of most checkpoints, and is unsafe before torch 2.6."""
    inert = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler, load=lambda file, **_: _Unpickler(file).load())
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        _refuse_programs(path)
        checkpoint = torch.load(path, map_location="cpu", pickle_module=inert, weights_only=False)
    except Exception as error:  # a damaged pickle can raise anything
        raise DetcheckError(f"Cannot read the checkpoint {path}: {str(error) or 'it ends early'}.") from None
    if not isinstance(checkpoint, Mapping) or not tensors_of(checkpoint):
        raise DetcheckError(f"The checkpoint {path} holds no state dict. Save one: torch.save(model.state_dict(), ...)")
    return checkpoint


def tensors_of(checkpoint: Mapping[str, Any], names: Sequence[str] = ()) -> dict[str, Tensor]:
    """The state dict, without any prefix that a wrapper added to the model's own `names`."""
    state = next((checkpoint[key] for key in CONTAINERS if isinstance(checkpoint.get(key), Mapping)), checkpoint)
    tensors = {str(name): each for name, each in state.items() if isinstance(each, Tensor)}
    prefixes = ("".join(each) for depth in range(len(WRAPPERS) + 1) for each in itertools.permutations(WRAPPERS, depth))
    prefix = max(prefixes, key=lambda each: sum(each + name in tensors for name in names))
    ordered = collections.OrderedDict((name.removeprefix(prefix), each) for name, each in tensors.items())
    ordered._metadata = getattr(state, "_metadata", None)  # type: ignore[attr-defined]  # layers rename keys by it
    return ordered


def load_into(module: nn.Module, checkpoint: Mapping[str, Any], origin: str) -> None:
    try:
        missing, unexpected = module.load_state_dict(tensors_of(checkpoint, list(module.state_dict())), strict=False)
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()
        raise DetcheckError(f"The checkpoint {origin} does not fit the model: {first}") from None
    require_fit(origin, missing, unexpected)


def require_fit(origin: str, missing: Sequence[str], unexpected: Sequence[str]) -> None:
    for names, problem in ((missing, "lacks {}"), (unexpected, "has {} that the model lacks")):
        if relevant := sorted(name for name in names if not IRRELEVANT.search(name)):
            found = problem.format(counted(len(relevant), "tensor"))
            raise DetcheckError(f"The checkpoint {origin} {found}, such as {relevant[0]}. It does not fit the model.")


def _digest_in_name(url: str) -> str | None:
    found = re.search(r"-([0-9a-f]{8,})\.\w+$", url)
    return found[1] if found else None


def _file_name(url: str) -> str:
    return Path(urlparse(url).path).name


def _refuse_programs(path: Path) -> None:
    """torch hands these formats to loaders of their own."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("it is a TorchScript program, not a state dict")
    if tarfile.is_tarfile(path):
        raise ValueError("it is a tar archive")


class _Inert(dict[Any, Any]):
    """Stands in for every class and function that a checkpoint names, other than those that make tensors."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()

    def __call__(self, *arguments: Any) -> "_Inert":
        return self

    __setstate__ = append = extend = add = __call__


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return TENSOR_PARTS.get((module, name), _Inert)
