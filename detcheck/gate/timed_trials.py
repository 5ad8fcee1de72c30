"""Trials for as long as a time budget lasts."""

import time
from collections.abc import Callable
from typing import Protocol

import msgspec

from detcheck.measure.speed import Trial

DEFAULT_SECONDS = 120
DEFAULT_TRIALS = 19  # with no budget set, a slow model gets this many, however long they take
SAVING_SHARE = 0.5
LATE_RETRIES = 2  # of a disturbed trial, once time is up: a card that stays hot must not hold the run for ever


class TrialSource(Protocol):
    def run(self) -> Trial | None: ...

    def restart(self) -> None: ...


class TimedTrials:
    def __init__(
        self,
        source: TrialSource,
        seconds: float,
        least_trials: int,
        on_trial: Callable[[int], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._source, self._least_trials, self._on_trial, self._clock = source, least_trials, on_trial, clock
        self._deadline = clock() + seconds
        self.drawn: list[Trial] = []
        self._imports = 0

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._deadline - self._clock())

    def draw(self, needed: bool) -> Trial | None:
        if not (needed or len(self.drawn) < self._least_trials or self.seconds_left):
            return None
        retries = LATE_RETRIES if needed else 0
        while (trial := self._source.run()) is None:
            if not self.seconds_left and (retries := retries - 1) < 0:
                return None
        self.drawn.append(msgspec.structs.replace(trial, imports=self._imports))
        self._on_trial(len(self.drawn))
        return self.drawn[-1]

    def draw_up_to(self, count: int) -> None:
        while len(self.drawn) < count and self.draw(needed=True):
            pass

    def restart(self) -> None:
        self._imports += 1
        self._source.restart()
