"""Whether whole runs are green, for `detcheck report --check` and `detcheck submit`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from detcheck.measure.worker.fingerprint import LIBRARIES
from detcheck.store.baselines import Baseline
from detcheck.store.checks import Verdict
from detcheck.store.results import AnyResult, ErrorResult
from detcheck.store.run import Run, results_of
from detcheck.verdict.checks import differences, is_green


@dataclass(frozen=True)
class Faults:
    """What is wrong with some runs, beyond the verdicts of their cases."""

    empty: bool
    unfinished: bool
    statuses: list[int]  # pytest's, where it failed though every case is green
    idle_machines: list[str]  # on which every case ran out of memory
    other_code: list[str]  # the commits, revisions, files or keys in which the runs differ

    def __bool__(self) -> bool:
        return any(vars(self).values())


def faults(runs: Sequence[Run]) -> Faults:
    results = results_of(runs)
    working = {result.machine for result in results if result.verdict != Verdict.OUT_OF_MEMORY}
    return Faults(
        empty=any(not run.results for run in runs),
        unfinished=any(run.status is None for run in runs),
        statuses=sorted({run.status for run in runs if run.status and all_green(run.results)}),
        idle_machines=sorted({result.machine for result in results} - working),
        other_code=_other_code([run for run in runs if run.started]),
    )


def gaps(runs: Sequence[Run]) -> list[str]:
    """List the suite's cases that no run on their machine selected."""
    ran = {(result.machine, f"{result.kind} {result.case}") for result in results_of(runs)}
    missing = (
        name for run in runs for name in run.left_out if not any((each.machine, name) in ran for each in run.results)
    )
    return list(dict.fromkeys(missing))


def all_green(results: Sequence[AnyResult]) -> bool:
    return all(is_green(result.verdict) for result in results)


def all_compared(runs: Sequence[Run]) -> bool:
    """Say whether every case of the suite was compared and is green."""
    results = results_of(runs)
    recorded = any(result.verdict == Verdict.RECORDED for result in results)
    return all_green(results) and not (recorded or faults(runs) or gaps(runs))


def merged_status(run: Run) -> int:
    """Return the exit status of a run that was merged from jobs."""
    tests_passed = all(test.outcome not in (None, "failed") for test in run.tests.values())
    return int(not (all_green(run.results) and tests_passed) or bool(faults([run]).idle_machines))


def code_differences(first: Baseline, second: Baseline) -> list[str]:
    """List what shows that two measurements of a model are of different code.

    Two machines may differ in anything but the project's own files. A module that only one of two cases imported
    shows nothing.
    """
    same_machine = first.hardware.speed_key == second.hardware.speed_key
    return [
        name
        for name, values in differences(first.under_test, second.under_test).items()
        if (same_machine or name.startswith(("code ", "file ")))
        and not (None in values and (name.startswith("code ") or name in LIBRARIES))
    ]


def _other_code(runs: Sequence[Run]) -> list[str]:
    if len(commits := sorted({run.commit for run in runs if run.commit})) > 1:
        return [f"commit {commit}" for commit in commits]
    measured = [
        {
            (result.measured.suite, result.model, result.machine): result.measured
            for result in run.results
            if not isinstance(result, ErrorResult) and result.measured
        }
        for run in runs
    ]
    names = (
        name
        for first, second in itertools.combinations(measured, 2)
        for (one, old), (other, new) in itertools.product(first.items(), second.items())
        for name in code_differences(old, new)
        if one[:2] == other[:2] or name.startswith("code ")  # two models may share a module
    )
    return list(dict.fromkeys(names))
