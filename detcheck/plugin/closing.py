"""Carrying results from the tests to the run's file and the closing tables."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from detcheck.plugin.state import CATALOGUE, GATE, session_of, typed_path

if TYPE_CHECKING:
    from detcheck.gate.recorder import Recorder
    from detcheck.store.run import Run

PLANNED: pytest.StashKey[bool] = pytest.StashKey()
EARLIER: pytest.StashKey[Path | None] = pytest.StashKey()
ONLY_LISTING = {"--collect-only", "--collectonly", "--co", "--fixtures", "--markers", "--setup-plan", "--help", "-h"}
RESULTS, PLAN = "detcheck_results", "detcheck_plan"  # attributes of reports, which travel back from xdist's workers


def attach_results(item: pytest.Item, report: pytest.TestReport) -> None:
    if report.when == "call" and GATE in item.stash and item.stash[GATE].results:
        import msgspec

        from detcheck.gate.recorder import plan

        # A message may hold a file's name that is not Unicode.
        text = json.dumps(msgspec.to_builtins(item.stash[GATE].results), ensure_ascii=False)
        setattr(report, RESULTS, text.encode(errors="replace").decode())
        item.stash[GATE].results.clear()
        if not item.config.stash.get(PLANNED, False):  # xdist's controller collects nothing, and learns it from here
            setattr(report, PLAN, msgspec.json.encode(plan(session_of(item.config), item.session.items)).decode())
            item.config.stash[PLANNED] = True


def make_way(config: pytest.Config, asked: str) -> bool:
    """Set aside the run that is about to be replaced. Return False if it stays, because the tests are only listed."""
    if not (path := typed_path(config, asked)).is_file():
        return True
    if ONLY_LISTING.intersection(config.invocation_params.args):
        return False
    from detcheck.errors import DetcheckError
    from detcheck.store.earlier_runs import set_aside

    try:
        config.stash[EARLIER] = set_aside(path)
    except DetcheckError as error:
        raise pytest.UsageError(f"--detcheck-json: {error}") from None
    return True


class Closing:
    """Receives the results, in the one process that sees them all."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._asked = config, config.option.detcheck_json
        self._recorder: Recorder | None = None
        if self._asked and not make_way(config, self._asked):
            self._asked = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._asked and CATALOGUE in self._config.stash:
            from detcheck.gate.recorder import plan

            self._start(plan(session_of(self._config), session.items))
            self._config.stash[PLANNED] = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._recorder is None and hasattr(report, PLAN):
            import msgspec

            from detcheck.store.run import Run

            self._start(msgspec.json.decode(getattr(report, PLAN), type=Run))
        if self._recorder is not None and (report.when == "call" or not report.passed):
            self._recorder.add(report.nodeid, report.outcome, vars(report).pop(RESULTS, "[]"))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._recorder is not None:
            self._recorder.finish(int(session.exitstatus))
            if self._recorder.fault:
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if (earlier := self._config.stash.get(EARLIER, None)) and earlier.exists():
            terminalreporter.write_line(f"This is not a whole run, so the earlier one is kept as {earlier}.")
        if (recorder := self._recorder) is None:
            return
        import msgspec

        from detcheck.files import relative
        from detcheck.report.terminal import closing
        from detcheck.store.run import is_unfinished

        config, writer = self._config, self._config.get_terminal_writer()
        if finished := [each for each in recorder.run.results if not is_unfinished(each)]:
            here, accept = config.invocation_params.dir, None
            if recorder.path and not recorder.fault:
                folder = relative(config.rootpath.resolve() / (recorder.run.baselines or ""), here.resolve())
                elsewhere = here.resolve() != config.rootpath.resolve() or folder.startswith("..")
                accept = [relative(recorder.path, here), *["--baselines", folder] * elsewhere]
            terminalreporter.write_sep("=", "detcheck")
            for part in closing(
                msgspec.structs.replace(recorder.run, results=finished), accept, writer.fullwidth, writer.hasmarkup
            ):
                terminalreporter.write_line(part)
        if recorder.fault:
            terminalreporter.write_line(recorder.fault, red=True)

    def _start(self, planned: Run) -> None:
        from detcheck.gate.recorder import Recorder

        path = typed_path(self._config, self._asked) if self._asked else None
        if path is None and hasattr(self._config, "cache"):
            with contextlib.suppress(OSError):
                path = self._config.cache.mkdir("detcheck") / "run.json"
        self._recorder = Recorder(planned, path, asked_for=bool(self._asked))
