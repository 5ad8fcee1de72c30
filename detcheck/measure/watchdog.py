"""Telling a hang from long work."""

import time
from collections.abc import Callable
from typing import NamedTuple

WORKING_SHARE = 0.02  # of one core: a download uses more, a polling loop less
# An endless loop looks like work, so work gets only so many timeouts.
CALL_TIMEOUTS = 10
LOADING_TIMEOUTS = 60


class Activity(NamedTuple):
    cpu_s: float
    printed: int


class Watchdog:
    """Watches the wait for one reply. It looks at the worker only every half timeout, so no timing is disturbed."""

    def __init__(
        self, timeout: float, loading: bool, look: Callable[[], Activity], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._timeout, self._loading, self._look, self._clock = timeout, loading, look, clock
        self._started = self._looked = clock()
        self._seen: Activity | None = None

    def complaint(self) -> str | None:
        now, doing = self._clock(), "loading" if self._loading else "one call"
        if now - self._looked < self._timeout / 2:
            return None
        before, self._seen, self._looked = self._seen, self._look(), now
        if before is not None:
            computed = self._seen.cpu_s - before.cpu_s > WORKING_SHARE * self._timeout / 2
            if not (computed or (self._loading and self._seen.printed > before.printed)):
                return f"{doing} stood still after {now - self._started:.0f} s"
        if now - self._started >= self._timeout * (LOADING_TIMEOUTS if self._loading else CALL_TIMEOUTS):
            return f"{doing} was still running after {now - self._started:.0f} s"
        return None
