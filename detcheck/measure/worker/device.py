"""The device as a worker sees it. torch is used only where the model imported it."""

import contextlib
import ctypes
import sys
from pathlib import Path
from typing import Any

from detcheck.errors import DetcheckError

MIB = 2**20


class Cpu:
    name = "cpu"

    def synchronize(self) -> None:
        """Work on the CPU is done when the call returns."""

    def peak_memory_mib(self) -> float | None:
        return None

    def confirm(self, module: Any) -> None:
        """Refuse a model that ran somewhere else."""
        places = {tensor.device.type for tensor in tensors(module)}
        if places and self.name not in places:
            raise DetcheckError(f"Wrong device: the model was asked for {self.name}, but is on {min(places)}.")


class Cuda(Cpu):
    """A worker sees one card only, so `cuda` names it whatever its index outside."""

    name = "cuda"

    def synchronize(self) -> None:
        if cuda := _torch_cuda():
            cuda.synchronize()

    def peak_memory_mib(self) -> float | None:
        cuda = _torch_cuda()
        return (cuda and cuda.max_memory_allocated() / MIB) or None

    def confirm(self, module: Any) -> None:
        super().confirm(module)
        if not (self.peak_memory_mib() or _has_cuda_context()):
            raise DetcheckError("Wrong device: the model was asked for cuda, but never used the GPU.")


DEVICES = {"cpu": Cpu, "cuda": Cuda}


def tensors(module: Any) -> list[Any]:
    network = getattr(sys.modules.get("torch.nn"), "Module", ())
    return [*module.parameters(), *module.buffers()] if isinstance(module, network) else []


def gpu_driver_is_open() -> bool:
    for descriptor in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):  # the listing's own descriptor is gone by now
            if str(descriptor.readlink()).startswith(("/dev/nvidia", "/dev/dxg")):
                return True
    return False


def peak_host_memory_mib() -> float | None:
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # getrusage would report the peak of the process that started this one
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024 if "VmHWM:" in status else None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MIB


def _has_cuda_context() -> bool:
    """Whether any framework has put work on the card. Merely asking if there is one makes no context."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    flags, primary_is_active, current = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
    driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(primary_is_active))
    driver.cuCtxGetCurrent(ctypes.byref(current))
    return bool(primary_is_active.value or current.value)


def _torch_cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None
