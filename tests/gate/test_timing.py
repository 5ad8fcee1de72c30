import json
import re
import sys

import pytest

from detcheck.gate.timed_trials import TimedTrials


def test_five_slow_first_calls_never_enter_the_samples_that_reach_pytest_benchmark(project):
    (project.root / "benchmarks" / "test_detectors.py").write_text(
        "import pytest\n"
        "@pytest.mark.benchmark(group='mine')\n"
        "def test_speed(gate, benchmark):\n"
        "    assert gate.assert_speed(benchmark).figures.first_call_ms >= 150\n"
    )
    project.suite("time_budget = 1", fault="slow start")
    run = project.run("--detcheck-save=new", "--benchmark-json=out.json", "--benchmark-only")
    run.assert_green("recorded")
    (benchmark,) = json.loads((project.root / "out.json").read_text())["benchmarks"]
    samples, figures = [1000 * each for each in benchmark["stats"]["data"]], benchmark["extra_info"]
    assert 15 <= min(samples) <= max(samples) < 150
    assert figures["warmup_ms"] >= 5 * 150
    assert (figures["samples"], figures["processes"], benchmark["group"]) == (len(samples), 8, "mine")
    assert figures["mean_ms"] == pytest.approx(sum(samples) / len(samples), rel=1e-4)
    assert figures["images_per_second"] == pytest.approx(2000 / figures["mean_ms"], rel=1e-3)
    assert figures["sustained_fps"] == pytest.approx(2000 / figures["p95_ms"], rel=1e-3)
    assert figures["image_ms"] == pytest.approx(figures["mean_ms"] / 2, rel=1e-3)
    assert figures["forward_ms"] >= 15 > figures["preprocess_ms"] > 0
    assert figures["size_mib"] is None
    assert "p99_ms" in figures["undersampled"]
    assert "UNSERIALIZABLE" not in json.dumps(benchmark)
    assert re.search(rf"test_speed\[squares-b2-cpu\] .* {len(samples)} +1\n", run.output)


def test_time_that_a_clear_case_leaves_goes_to_the_next(project, monkeypatch):
    allowed = []

    def watching(source, seconds, *rest):
        allowed.append(seconds)
        return TimedTrials(source, seconds, *rest)

    monkeypatch.setattr("detcheck.gate.speed.TimedTrials", watching)
    project.suite("batch_sizes = [1, 2]\ntime_budget = 1000\nmax_slowdown = 0.5")
    project.run(f"--detcheck-against-python={sys.executable}", only="speed").assert_green()
    assert allowed[0] == 1000
    assert 1800 < allowed[1] < 2000


def test_a_model_may_print(recorded):
    recorded.suite(fault="chatty")
    recorded.run(only="accuracy").assert_green("pass")


def test_pytests_pythonpath_reaches_the_worker(recorded):
    (recorded.root / "squares.py").rename(recorded.pytester.mkdir("src") / "squares.py")
    recorded.pytester.makeini("[pytest]\npythonpath = src")
    recorded.run(only="accuracy").assert_green("pass")


def test_cases_follow_the_suite(project):
    untrained = '[models.bare]\nsource = "python:squares:Squares"\nweights = "none"'
    project.suite(f"batch_sizes = [1, 16]\naccuracy_batch_sizes = [16]\n{untrained}")
    assert re.findall(r"::test_(\S+)", project.run("--collect-only", "-q").output) == [
        "speed[squares-b1-cpu]",
        "speed[squares-b16-cpu]",
        "speed[bare-b2-cpu]",
        "accuracy[squares-b16-cpu]",
    ]


@pytest.mark.as_shipped
def test_the_shipped_speed_path_saves_then_passes_then_regresses(project):
    project.run("--detcheck-save=new", only="speed").assert_green("recorded")
    (baseline,) = map(json.loads, project.stored().values())
    assert "torch" in baseline["control"]
    assert baseline["figures"]["samples"] == 12 * baseline["figures"]["processes"]
    project.run(only="speed").assert_green("pass")
    project.suite(ms=30)  # far more than the other tests' load could explain
    project.run(only="speed").assert_red("regressed", "The mean call is slower")
