"""The stopwatch."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, process_time
from typing import NamedTuple, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Lap(NamedTuple):
    ms: float
    cpu_ms: float  # of all the process's threads
    lost_ms: float  # the part of `ms` that went to other programs or the host's other guests; 0 if it `waited`
    waited: bool = False  # it may have waited for something, so only `queued_ms` tells what it lost
    queued_ms: float = 0.0  # ready to run, while other programs had the cores

    @property
    def others_ms(self) -> float:
        return max(self.lost_ms, self.queued_ms)


def timed(work: Callable[[In], Out], argument: In, synchronize: Callable[[], None]) -> tuple[Out, Lap]:
    """Time `work` until the device has finished it, with the device's earlier work kept out."""
    synchronize()
    queued, sleeps, cpu_start = _queued_ms(), _sleeps(), process_time()
    start = perf_counter()
    result = work(argument)
    synchronize()
    ms = (perf_counter() - start) * 1000
    cpu_ms = (process_time() - cpu_start) * 1000
    # A thread that never slept was ready to run throughout, so the time that it did not get went elsewhere.
    waited = sleeps is None or sleeps != _sleeps() or cpu_ms <= 0
    # Queueing behind its own threads is the model's doing.
    queued_ms = min(_queued_ms() - queued, ms - cpu_ms / _cores())
    return result, Lap(ms, cpu_ms, 0.0 if waited else max(0.0, ms - cpu_ms), waited, max(0.0, queued_ms))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _queued_ms() -> float:
    """How long this thread has waited for a core so far, where the kernel says."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e6
    return 0.0


def _sleeps() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    # Every process has slept at least once by now. Sandboxes that do not count report 0.
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw or None
