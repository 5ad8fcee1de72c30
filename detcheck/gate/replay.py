"""Samples measured in workers, handed to pytest-benchmark, which has no public call for that."""

import time
from collections.abc import Sequence
from typing import Any


class VirtualClock:
    """The real clock, except during a replay."""

    def __init__(self) -> None:
        self._virtual: float | None = None

    def read(self) -> float:
        return time.perf_counter() if self._virtual is None else self._virtual

    def replay(self, benchmark: Any, samples_ms: Sequence[float]) -> None:
        """`benchmark` must have been made with `read` as its timer. Each sample becomes one round."""
        remaining = iter(samples_ms)

        def rewind() -> None:
            self._virtual = 0.0

        def advance() -> None:
            self._virtual = next(remaining, 0.0) / 1000  # --benchmark-cprofile calls once more

        try:
            benchmark.pedantic(advance, setup=rewind, rounds=len(samples_ms))
        finally:
            self._virtual = None


CLOCK = VirtualClock()
