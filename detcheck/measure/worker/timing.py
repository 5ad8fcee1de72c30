"""The stopwatch."""

import sys
from collections.abc import Callable
from time import perf_counter, process_time
from typing import NamedTuple, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Lap(NamedTuple):
    ms: float
    cpu_ms: float  # of all the process's threads
    lost_ms: float  # the part of `ms` that is known to have gone to other programs
    waited: bool = False  # it may have waited for something, so what it lost cannot be told


def timed(work: Callable[[In], Out], argument: In, synchronize: Callable[[], None]) -> tuple[Out, Lap]:
    """Time `work` until the device has finished it, with the device's earlier work kept out."""
    synchronize()
    sleeps, cpu_start = _sleeps(), process_time()
    start = perf_counter()
    result = work(argument)
    synchronize()
    ms = (perf_counter() - start) * 1000
    cpu_ms = (process_time() - cpu_start) * 1000
    # A thread that never slept was ready to run throughout, so the time that it did not get went elsewhere.
    waited = sleeps is None or sleeps != _sleeps() or cpu_ms <= 0
    return result, Lap(ms, cpu_ms, 0.0 if waited else max(0.0, ms - cpu_ms), waited)


def _sleeps() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    # Every process has slept at least once by now. Sandboxes that do not count report 0.
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw or None
