"""One trial: a fresh process for each side, warmed up and then timed in alternating turns."""

import contextlib
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from detcheck.data.images import ImageFile
from detcheck.errors import DetcheckError
from detcheck.measure.health import GpuHealth
from detcheck.measure.processes import Server, Servers
from detcheck.measure.side import Side
from detcheck.measure.worker.service import Footprint, Loaded, Service
from detcheck.measure.worker.timing import Lap

TURNS = 12  # more than ten, so that a stall on one call in ten shows in every process
TURN_MS = 15  # short, so that both sides meet the machine in the same state
MAX_CALLS_A_TURN = 24
LEAD_IN_MS = 3  # untimed calls that refill the caches after the other side's turn, for calls under SHORT_MS
SHORT_MS = 15
CHEAP_WARMUP_MS = 500
CONTROL_SHARE = 0.15  # of a long turn's time


@dataclass
class Recording:
    """What one process of one side did."""

    loaded: Loaded
    decode_ms: list[float]
    warmup_ms: list[float]
    laps: list[list[Lap]]  # by batch
    serial: bool = False  # one thread on the CPU, so whatever holds that thread up delays the call as much
    stage_ms: list[list[float]] = field(default_factory=list)  # by batch, then stage
    footprint: Footprint = field(default_factory=lambda: Footprint(None, None, None))
    gpu_memory_mib: float | None = None
    under_test: dict[str, str] = field(default_factory=dict)


@dataclass
class CardLog:
    disturbances: set[str] = field(default_factory=set)
    clocks_mhz: list[int] = field(default_factory=list)
    at_power_cap: bool = False


def run_trial(
    sides: Sequence[Side],
    batches: list[list[ImageFile]],
    servers: Servers,
    health: GpuHealth,
    card: CardLog,
    in_depth: bool,
) -> list[Recording]:
    """`in_depth` adds what need not be repeated in each process: stage times and what is under test."""
    with contextlib.ExitStack() as stack:
        starting = [side.server(servers) for side in sides]  # their imports run side by side
        for side, server in zip(sides, starting, strict=True):
            server.wait_for_imports(side.model.settings.hang_timeout)
        runners: list[_Runner] = []
        for side, server in zip(sides, starting, strict=True):
            worker = stack.enter_context(server.worker(side.model.settings.hang_timeout))
            runners.append(_Runner(side, worker, batches, health))
        # The cores of a shared machine run at different speeds from moment to moment.
        if all(runner.works_alone for runner in runners):
            core = None
            for server in starting:
                core = server.pin(core)
        _take_turns(runners, len(batches), health, card)
        return [runner.finish(in_depth) for runner in runners]


def _take_turns(runners: list["_Runner"], batches: int, health: GpuHealth, card: CardLog) -> None:
    call_ms = max((each.call_ms for each in runners if not each.is_control), default=TURN_MS)
    calls = min(math.ceil(TURN_MS / call_ms), MAX_CALLS_A_TURN)
    total = batches * math.ceil(TURNS * calls / batches)  # each batch equally often
    order = [call % batches for call in range(total)]
    processes = health.processes()
    for start in range(0, total, calls):
        for runner in runners:
            if runner.is_control:
                runner.take_turn([0] * max(1, round(CONTROL_SHARE * call_ms / runner.call_ms)))
            else:
                runner.take_turn(order[start : start + calls])
            card.disturbances |= health.throttling()
            card.at_power_cap |= health.at_power_cap()
        if clock := health.clock_mhz():
            card.clocks_mhz.append(clock)
        if health.processes() > processes:
            card.disturbances.add("another program on the GPU")


class _Runner:
    """A worker that is frozen between its turns, so that no thread it leaves busy reaches the other side."""

    def __init__(self, side: Side, worker: Server, batches: list[list[ImageFile]], health: GpuHealth) -> None:
        self._side, self._worker = side, worker
        self.is_control = side.role == "control"
        batches = [[]] if self.is_control else batches
        memory_before = health.memory_used_mib()
        loaded = worker.ask(Service.load, side.spec, side.device.kind)
        decode_ms = [worker.ask(Service.hold, batch) for batch in batches]
        warmup = self._warm_up(len(batches))
        warmup_ms = [lap.ms for lap in warmup]
        worker.ask(Service.confirm_device)
        serial = worker.count_helpers() == 0 and side.device.gpu is None and side.model.settings.threads == 1
        self.recording = Recording(loaded, decode_ms, warmup_ms, [[] for _ in batches], serial)
        if memory_before is not None and (memory := health.memory_used_mib()) is not None:
            self.recording.gpu_memory_mib = memory - memory_before
        self.call_ms = max(statistics.median_low(warmup_ms[-3:]), 1e-3)
        self._compilations = worker.ask(Service.compilations)
        # Only one thread that does all the work itself can be pinned unharmed.
        self.works_alone = serial and (self.is_control or not all(lap.waited for lap in warmup[-3:]))
        worker.freeze()

    def take_turn(self, batches: list[int]) -> None:
        lead_in = 0
        if self.call_ms < SHORT_MS and not self.is_control:
            # The random extra call keeps a periodic stall from always falling on an untimed one.
            lead_in = min(math.ceil(LEAD_IN_MS / self.call_ms), MAX_CALLS_A_TURN) + random.getrandbits(1)
        self._worker.thaw()
        laps = self._worker.ask(Service.time_calls, [batches[-1]] * lead_in + batches)
        self._worker.freeze()
        for batch, lap in zip(batches, laps[lead_in:], strict=True):
            self.recording.laps[batch].append(lap)

    def finish(self, in_depth: bool) -> Recording:
        worker, recording = self._worker, self.recording
        worker.thaw()
        if worker.ask(Service.compilations) > self._compilations:
            raise DetcheckError(
                f"torch.compile compiled again inside the timed window, after {len(recording.warmup_ms)} warm-up "
                "calls. TORCH_LOGS=recompiles shows why. If the model settles later, raise `warmup_calls`."
            )
        recording.footprint = worker.ask(Service.footprint)
        if in_depth:
            passes = (worker.ask(Service.time_stages, batch) for batch in range(len(recording.laps)))
            recording.stage_ms = [stages for stages in passes if stages is not None]
            recording.under_test = self._side.under_test(worker)
        worker.freeze()
        return recording

    def _warm_up(self, batches: int) -> list[Lap]:
        """Every batch at least once, since each new shape has its own first call; more where that is cheap."""
        passes = 1 if self._side.device.gpu is None else 2  # CUDA graphs are captured on a shape's second call
        least = max(self._side.model.settings.warmup_calls, passes * batches)
        laps: list[Lap] = []
        while len(laps) < least or (len(laps) < 2 * batches and sum(lap.ms for lap in laps) < CHEAP_WARMUP_MS):
            laps += self._worker.ask(Service.time_calls, [len(laps) % batches])
        return laps
