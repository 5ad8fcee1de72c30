"""What is under test, as the worker finds it once the model has run."""

import contextlib
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detcheck.files import digest
from detcheck.measure.worker.device import MIB, tensors

LIBRARIES = (
    *("numpy", "PIL", "cv2", "torch", "torchvision", "transformers", "timm", "onnxruntime", "tensorrt"),
    *("mmcv", "mmdet", "mmengine", "mmyolo", "ultralytics"),
)
VARIABLES = (
    *("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS"),
    *(
        "OMP_WAIT_POLICY",
        "OMP_PROC_BIND",
        "KMP_BLOCKTIME",
        "KMP_AFFINITY",
        "PYTHONMALLOC",
        "PYTHONTRACEMALLOC",
    ),
    *("LD_PRELOAD", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "GLIBC_TUNABLES"),
    *("CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"),
)
HARNESS = Path(__file__).parents[2]


def size_mib(module: Any, replaced: Sequence[tuple[Any, Path]]) -> float | None:
    """A network that a graph has replaced counts as that graph's weights."""
    unused = {id(tensor) for network, _ in replaced for tensor in tensors(network)}
    size = sum(tensor.numel() * tensor.element_size() for tensor in tensors(module) if id(tensor) not in unused)
    if replaced:
        from detcheck.models.onnx.runtime import weight_bytes

        size += sum(weight_bytes(path) for _, path in replaced)
    return size / MIB or None


def fingerprint(module: Any, root: str) -> dict[str, str]:
    found = {"python": platform.python_version()}
    found |= {name: str(version) for name in LIBRARIES if (version := _version(name))}
    found |= {name: os.environ[name] for name in VARIABLES if name in os.environ}
    if torch := sys.modules.get("torch"):
        found |= _torch_state(torch, module)
    return found | {f"code {name}": code for name, code in _project_code(Path(root)).items()}


def _version(library: str) -> object:
    return getattr(sys.modules.get(library), "__version__", None)


def _torch_state(torch: Any, module: Any) -> dict[str, str]:
    state = {"torch threads": str(torch.get_num_threads())}
    if weights := tensors(module):
        with contextlib.suppress(RuntimeError, TypeError):  # sparse, packed and meta tensors have no plain bytes
            flat = (
                each.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
                for each in weights
                if not each.is_quantized
            )
            state["network weights"] = digest(*(each.numpy().data for each in flat))
    if torch.cuda.is_initialized():
        backends = torch.backends
        state |= {
            "cuda": str(torch.version.cuda),
            "cudnn": str(backends.cudnn.version()),
            "cudnn.benchmark": str(backends.cudnn.benchmark),
            "tf32 matmul": _tf32(backends.cuda.matmul, backends.cuda.matmul),
            "tf32 convolution": _tf32(getattr(backends.cudnn, "conv", None), backends.cudnn),
        }
    return state


def _tf32(new_flags: Any, old_flags: Any) -> str:
    # Since torch 2.9, reading allow_tf32 raises once fp32_precision has been set.
    precision = getattr(new_flags, "fp32_precision", None)
    return str(old_flags.allow_tf32 if precision is None else precision == "tf32")


def imported_files() -> dict[str, str]:
    modules = {name: getattr(module, "__dict__", {}) for name, module in list(sys.modules.items())}
    return {name: file for name, each in modules.items() if isinstance(file := each.get("__file__"), str)}


def is_harness(path: Path) -> bool:
    """All of detcheck but the bundled detector, which is a model under test like any other."""
    return path.is_relative_to(HARNESS) and not path.is_relative_to(HARNESS / "models" / "tiny")


def is_project_file(path: Path, root: Path) -> bool:
    """Whether a file is the project's own, and not detcheck's or part of an environment kept inside it."""
    environments = [Path(prefix) for prefix in (sys.prefix, sys.base_prefix) if not root.is_relative_to(prefix)]
    return (
        path.is_relative_to(root)
        and not {"site-packages", "dist-packages"} & set(path.relative_to(root).parts)
        and not any(path.is_relative_to(environment) for environment in environments)
        and not is_harness(path)
    )


def _project_code(root: Path) -> dict[str, str]:
    """A digest of each of the project's source files that the model imported."""
    inside = [Path(file) for file in imported_files().values() if file.startswith(f"{root}{os.sep}")]
    return {
        path.relative_to(root).as_posix(): digest(path.read_bytes().replace(b"\r\n", b"\n"))
        for path in sorted(inside)
        if is_project_file(path, root) and path.is_file()
    }
