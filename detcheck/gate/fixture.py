"""The object behind the `gate` fixture."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import pytest
from rich.console import Console

from detcheck.errors import DetcheckError, OutOfMemoryError
from detcheck.files import relative
from detcheck.gate.accuracy import gate_accuracy
from detcheck.gate.cases import Case
from detcheck.gate.conclusion import Concluding
from detcheck.gate.replay import CLOCK
from detcheck.gate.session import Session
from detcheck.gate.speed import gate_speed
from detcheck.gate.unmeasured import dropped, ran_out_of_memory, unmeasured
from detcheck.measure.device_lock import device_lock
from detcheck.report.gallery import save_pictures
from detcheck.report.progress import Update, progress
from detcheck.store.results import AccuracyResult, AnyResult, SpeedResult
from detcheck.text import printable
from detcheck.verdict.checks import FAILED, is_green

R = TypeVar("R", SpeedResult, AccuracyResult)

REPEATED_OPTIONS = ("device", "suite", "data", "baselines", "hardware")


class Gate:
    def __init__(self, session: Session, case: Case, item: pytest.Item) -> None:
        self.model = case.model.name
        self.batch_size = case.batch_size
        self.device = case.device.label
        self.results: list[AnyResult] = []
        self._session, self._case, self._item = session, case, item

    def assert_speed(self, benchmark: Any) -> SpeedResult:
        """Fail unless this case's speed was compared and is within budget, or was recorded on request."""

        def measure(end: Concluding, update: Update) -> AnyResult:
            if benchmark.disabled:
                raise DetcheckError(
                    "Timing is switched off, by xdist or --benchmark-disable, so speed cannot be gated. Run without "
                    "-n (or with -n 0) and without --benchmark-disable, or choose only accuracy with -k accuracy."
                )
            result, samples_ms = gate_speed(end, update)
            if isinstance(result, SpeedResult):
                benchmark.name += " (untrained)" if result.untrained else ""
                CLOCK.replay(benchmark, samples_ms)
                extra = {"verdict": str(result.verdict), "untrained": result.untrained}
                benchmark.extra_info.update(msgspec.to_builtins(result.figures), **extra)
            return result

        benchmark.skipped = True  # a case without times needs no warning that the fixture went unused
        return self._conclude("speed", SpeedResult, measure)

    def assert_accuracy(self) -> AccuracyResult:
        """Fail unless this case's mAP was compared and is within budget, or was recorded on request."""
        return self._conclude("accuracy", AccuracyResult, gate_accuracy)

    def _conclude(self, kind: str, passing: type[R], measure: Callable[[Concluding, Update], AnyResult]) -> R:
        end = Concluding(self._session, replace(self._case, kind=kind), self._command())
        try:
            result = dropped(end) if self._case.dropped else self._measured(end, measure)
        except DetcheckError as error:
            result = unmeasured(end, [FAILED], [str(error)])
        self.results.append(result)
        self._item.user_properties.append(("verdict", str(result.verdict)))
        if result.reason:
            self._item.user_properties.append(("reason", result.reason))
        if not is_green(result.verdict):
            pytest.fail(printable(f"{result.verdict}: " + "\n".join(result.explanation)), pytrace=False)
        if not isinstance(result, passing):  # the test's own assertions have no measurement to look at
            pytest.xfail(printable(" ".join(result.gist)))
        return result

    def _measured(self, end: Concluding, measure: Callable[[Concluding, Update], AnyResult]) -> AnyResult:
        case = end.case
        with (
            self._progress(f"{case.kind} {case.id}") as update,
            device_lock(case.device, lambda: update("waiting for another run to leave the device")),
        ):
            update("loading")
            try:
                result = measure(end, update)
            except OutOfMemoryError as error:
                return ran_out_of_memory(end, error)
        if isinstance(result, AccuracyResult) and (folder := self._session.options.pictures):
            save_pictures(result, folder / case.id)
            if not self._session.options.run_pictures:
                return msgspec.structs.replace(result, pictures=())
        return result

    @contextlib.contextmanager
    def _progress(self, label: str) -> Iterator[Update]:
        config = self._item.config
        capture = config.pluginmanager.get_plugin("capturemanager")
        on_screen = config.pluginmanager.has_plugin("terminalreporter") and not hasattr(config, "workerinput")
        with capture.global_and_fixture_disabled() if capture and on_screen else contextlib.nullcontext():
            column = config.get_terminal_writer().width_of_current_line if on_screen else 0
            with progress(Console(quiet=not on_screen), label, column) as update:
                yield update

    def _command(self) -> str:
        """What runs this test alone, as this run did."""
        config = self._item.config
        given = {name: config.getoption(f"detcheck_{name}") for name in REPEATED_OPTIONS}
        flags = [f"--detcheck-{name}={value}" for name, value in given.items() if value is not None]
        file = relative(self._item.path, config.invocation_params.dir)
        return shlex.join(["pytest", f"{file}::{str(self._item.nodeid).partition('::')[2]}", *flags])
