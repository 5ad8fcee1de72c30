"""`compare` and `report --check` are green only where something was compared and held."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from repositories import commit, detcheck, write

from detcheck.store.checks import Verdict
from detcheck.store.folder import Store
from detcheck.store.run import read_run, stored_run, write_run

JSON = "--detcheck-json=run.json"


def verdicts(first, second):
    status, output = detcheck("compare", first, second, "--json")
    (case,) = (found := json.loads(output))["cases"]
    assert found["regressed"] == bool(status)
    return status, case["speed"], case["accuracy"]


@pytest.fixture
def pair(recorded):
    """Compares the baselines with a run that repeats them, after `edit` has had its speed and accuracy results."""

    def pair(edit, edit_first=lambda *results: results):
        run = stored_run(Store(recorded.baselines))
        for name, change in (("a.json", edit_first), ("b.json", edit)):
            write_run(replace(run, results=list(change(*run.results))), Path(name))
        return verdicts("a.json", "b.json")

    return pair


def measured(result, **fields):
    return replace(result, measured=replace(result.measured, **fields))


def with_times(speed, factors):
    trials = [replace(speed.measured.trials[0], batch_ms=(15 * factor,)) for factor in factors]
    return measured(speed, trials=trials)


@pytest.mark.parametrize(("lines", "options"), [("", ["--detcheck-hardware=b"]), ("threads = 2", [])])
def test_a_folder_gates_accuracy_on_any_runner_and_thread_count(recorded, lines, options):
    recorded.suite(lines, fault="shifted")
    recorded.run(JSON, *options, "--detcheck-baselines=elsewhere", only="accuracy").assert_red("no-baseline")
    assert recorded.regressed_in() == ["mAP"]


def test_the_same_measurements_pass(pair):
    assert pair(lambda *results: results) == (0, "pass", "pass")


def test_whatever_was_not_compared_or_failed_on_its_own_is_red(pair):
    def blind(speed, accuracy):
        return speed, measured(accuracy, scores={"mAP": 0.0}, ap_by_class={"red": 0.0, "green": 0.0})

    assert pair(lambda speed, accuracy: (with_times(speed, [0.5, 1, 1, 2]), accuracy)) == (1, "inconclusive", "pass")
    assert pair(lambda speed, accuracy: (speed, measured(accuracy, protocol={}))) == (1, "pass", "not-comparable")
    assert pair(lambda speed, accuracy: (speed,)) == (1, "pass", "dropped")
    assert pair(blind, blind) == (1, "pass", "error")
    assert pair(lambda speed, accuracy: (speed, replace(accuracy, verdict=Verdict.REGRESSED))) == (
        1,
        "pass",
        "regressed",
    )
    assert "In B's own run it is `regressed`" in detcheck("compare", "a.json", "b.json")[1]


def test_a_second_card_of_one_kind_hides_no_regression_on_the_first(pair):
    assert pair(lambda speed, accuracy: (with_times(speed, [2] * 9), speed, accuracy))[:2] == (1, "regressed")


def test_slower_times_without_a_control_are_inconclusive(pair):
    def slower(speed, accuracy):
        return replace(speed, measured=None, figures=replace(speed.figures, mean_ms=99)), accuracy

    assert pair(slower) == (1, "inconclusive", "pass")
    assert pair(lambda speed, accuracy: (replace(speed, measured=None), accuracy)) == (0, None, "pass")


def test_a_run_in_which_every_case_ran_out_of_memory_fails_the_check(project):
    project.suite("expect_out_of_memory.cpu = [2]", most=1)
    assert project.run(JSON).status == 0
    status, output = detcheck("report", "run.json", "--check")
    assert (status, "every case ran out of memory" in output) == (1, True)


@pytest.mark.parametrize("with_git", [True, False])
def test_runs_of_different_code_do_not_add_up(project, with_git):
    project.suite("batch_sizes = [1]\naccuracy_batch_sizes = [1, 2]")
    project.run("--detcheck-save=new", only="accuracy")
    if with_git:
        commit(project.root)
    for name, case, edit in (("a", "b1", ""), ("b", "b2", ""), ("c", "b2", "# edited")):
        write(Path("squares.py"), Path("squares.py").read_text() + edit)
        project.run(f"--detcheck-json={name}.json", "-k", case, only="accuracy").assert_green("pass")
        run = read_run(Path(f"{name}.json"))
        write_run(replace(run, left_out=[each for each in run.left_out if "speed" not in each]), Path(f"{name}.json"))
    assert detcheck("report", "a.json", "b.json", "--check")[0] == 0
    status, output = detcheck("report", "a.json", "c.json", "--check")
    assert (status, "The runs are of different code" in output) == (1, True)
