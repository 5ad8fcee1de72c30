"""Gathering a run's results, and keeping its file up to date, so that those of a killed run survive."""

import contextlib
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from detcheck.errors import DetcheckError
from detcheck.files import relative
from detcheck.gate.session import Session
from detcheck.measure.git import head_of
from detcheck.store.earlier_runs import discard, set_aside
from detcheck.store.results import AnyResult, ErrorResult
from detcheck.store.run import GateTest, Run, is_whole, write_run
from detcheck.suite.model import KINDS
from detcheck.verdict.checks import FAILED

UNFINISHED = "The test never reached a verdict: it was skipped, or the run ended first."
WRITING_SHARE = 0.05  # of the time, at most


def plan(session: Session, items: list[pytest.Item]) -> Run:
    """The run in which none of these tests has finished."""
    options, tests, selected = session.options, {}, {}
    cases = {kind: session.catalogue.cases(kind) for kind in KINDS}
    for item in items:
        name = getattr(getattr(item, "callspec", None), "params", {}).get("detcheck_case")
        kind = "speed" if "benchmark" in getattr(item, "fixturenames", ()) else "accuracy"
        if name in cases[kind]:  # where there are none, pytest makes one skipped test
            selected[kind, name] = case = cases[kind][name]
            tests[item.nodeid] = GateTest(case.model.name)
    dropped = [case for kind in cases for case in cases[kind].values() if case.dropped]
    return Run(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=head_of(options.root, ignoring=options.baselines),
        reference=options.against or options.against_python,
        suite=session.suite_name,
        baselines=Path(relative(options.baselines, options.root)).as_posix(),
        left_out=[f"{kind} {name}" for kind in cases for name in cases[kind] if (kind, name) not in selected],
        orphans=session.store.orphans(session.models),
        dropped=sorted({f"{each.model.name}/{each.kind}-b{each.batch_size}" for each in dropped}),
        tests=tests,
        results=[
            ErrorResult(
                kind=kind, verdict=FAILED.verdict, explanation=(UNFINISHED,), unfinished=True, **session.identity(case)
            )
            for (kind, _), case in selected.items()
        ],
    )


class Recorder:
    def __init__(self, planned: Run, path: Path | None, asked_for: bool) -> None:
        self.run, self.path, self._asked_for = planned, path, asked_for
        self.fault: str | None = None
        self._next_write = 0.0
        self.write()

    def add(self, test: str, outcome: str, encoded: str) -> None:
        if test not in self.run.tests:
            return
        self.run.tests[test].outcome = outcome
        for result in msgspec.json.decode(encoded, type=list[AnyResult]):
            self.run.add(result)
        if time.monotonic() >= self._next_write:
            self.write()

    def finish(self, status: int) -> None:
        self.run.status = status
        self.write()
        if self.path and not self.fault and is_whole(self.run):
            discard(self.path)

    def write(self) -> None:
        if self.path is None:
            return
        start = time.monotonic()
        try:
            write_run(self.run, self.path)
            self.fault = None
        except DetcheckError as error:
            with contextlib.suppress(DetcheckError):
                set_aside(self.path)  # what is there is not this run
            self.fault, self.path = (str(error), self.path) if self._asked_for else (None, None)
        self._next_write = start + (time.monotonic() - start) / WRITING_SHARE
