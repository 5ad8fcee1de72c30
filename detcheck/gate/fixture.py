"""The object behind the `gate` fixture."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
import pytest
from rich.console import Console

from detcheck.errors import DetcheckError, OutOfMemoryError
from detcheck.files import relative
from detcheck.gate.accuracy import AccuracyGate
from detcheck.gate.cases import Case
from detcheck.gate.finding import Finding
from detcheck.gate.memory import out_of_memory
from detcheck.gate.replay import CLOCK
from detcheck.gate.session import Session
from detcheck.gate.speed import SpeedGate
from detcheck.measure.turns import turn_at
from detcheck.report.gallery import save_pictures
from detcheck.report.progress import Update, progress
from detcheck.report.results import AccuracyResult, AnyResult, ErrorResult, SpeedResult
from detcheck.verdict import Verdict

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

        def measure(update: Update) -> AnyResult:
            benchmark.skipped = True  # an error needs no warning that the fixture went unused
            if benchmark.disabled:
                raise DetcheckError(
                    "Timing is switched off, by xdist or --benchmark-disable, so speed cannot be gated. Run without "
                    "-n (or with -n 0) and without --benchmark-disable, or choose only accuracy with -k accuracy."
                )
            result, samples_ms = SpeedGate(self._session, self._case, self._command(), update).run()
            if isinstance(result, SpeedResult):
                benchmark.name += " (untrained)" * result.untrained
                CLOCK.replay(benchmark, samples_ms)
                extra = {"verdict": str(result.verdict), "untrained": result.untrained}
                benchmark.extra_info.update(msgspec.to_builtins(result.figures), **extra)
            return result

        return self._conclude("speed", SpeedResult, measure)

    def assert_accuracy(self) -> AccuracyResult:
        """Fail unless this case's mAP was compared and is within budget, or was recorded on request."""
        return self._conclude(
            "accuracy",
            AccuracyResult,
            lambda update: AccuracyGate(self._session, self._case, self._command(), update).run(),
        )

    def _conclude(self, kind: str, passing: type[R], measure: Callable[[Update], AnyResult]) -> R:
        case = self._case
        try:
            with (
                self._progress(f"{kind} {case.id}") as update,
                turn_at(case.device, lambda: update("waiting for another run to leave the device")),
            ):
                update("loading")
                try:
                    result = measure(update)
                    if isinstance(result, AccuracyResult) and (folder := self._session.options.pictures):
                        save_pictures(result, folder / case.id)
                except OutOfMemoryError as error:
                    result = self._unmeasured(kind, out_of_memory(self._session, case, error), error.role == "now")
        except DetcheckError as error:
            result = self._unmeasured(kind, Finding(Verdict.ERROR, [str(error)]))
        self.results.append(result)
        self._item.user_properties.append(("verdict", str(result.verdict)))
        if result.verdict == Verdict.OUT_OF_MEMORY:
            pytest.xfail(result.explanation[0])
        if not result.verdict.passes:
            pytest.fail(f"{result.verdict}: " + "\n".join(result.explanation), pytrace=False)
        assert isinstance(result, passing)
        return result

    def _unmeasured(self, kind: str, finding: Finding, out_of_memory: bool = False) -> ErrorResult:
        return ErrorResult(
            kind=kind,
            verdict=finding.verdict,
            explanation=tuple(finding.lines),
            out_of_memory=out_of_memory,
            **self._session.identity(self._case),
        )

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
