"""A card's state through NVML. It only reads, so it needs no root and changes nothing."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import pynvml

from detcheck.measure.hardware import Device

# NVML's clock event reasons. The software power cap (0x4) is absent: a busy model reaches it by itself.
THROTTLES = {
    0x08: "hardware slowdown",
    0x20: "thermal throttling",
    0x40: "thermal throttling",
    0x80: "power brake throttling",
}
POWER_CAP = 0x04
UTILISATION_WINDOW_S = 1.1  # NVML averages over up to a second
BUSY_PERCENT = 5
RESERVED_MIB = 1024  # the driver holds less than this on an empty card


class GpuHealth:
    """Every reading is None or empty on a CPU, and wherever NVML or this card does not offer it."""

    def __init__(self, device: Device) -> None:
        self._handle: Any = None
        self.driver: str | None = None
        if device.gpu is not None:
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                self.driver = pynvml.nvmlSystemGetDriverVersion()
                self._handle = device.uuid and pynvml.nvmlDeviceGetHandleByUUID(device.uuid)

    @property
    def available(self) -> bool:
        return self._handle is not None

    def memory_used_mib(self) -> float | None:
        memory = self._read(pynvml.nvmlDeviceGetMemoryInfo)
        return None if memory is None else memory.used / 2**20

    def clock_mhz(self) -> int | None:
        clock: int | None = self._read(lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM))
        return clock

    def throttling(self) -> set[str]:
        reasons = self._clock_reasons()
        return {name for bit, name in THROTTLES.items() if reasons & bit}

    def at_power_cap(self) -> bool:
        return bool(self._clock_reasons() & POWER_CAP)

    def processes(self) -> int:
        # Only the count means anything: inside a container the ids belong to another namespace.
        return len(self._read(pynvml.nvmlDeviceGetComputeRunningProcesses) or ())

    def others_are_working(self) -> bool:
        """To be asked while no worker is on the card. A process that only holds memory is no disturbance."""
        # Some containers list no processes at all, but their memory shows.
        if not self.processes() and (self.memory_used_mib() or 0) < RESERVED_MIB:
            return False
        time.sleep(UTILISATION_WINDOW_S)
        rates = self._read(pynvml.nvmlDeviceGetUtilizationRates)
        return rates is not None and rates.gpu > BUSY_PERCENT

    def _clock_reasons(self) -> int:
        return self._read(pynvml.nvmlDeviceGetCurrentClocksEventReasons) or 0

    def _read(self, query: Callable[[Any], Any]) -> Any:
        try:
            return query(self._handle) if self.available else None
        except pynvml.NVMLError:
            return None
