"""`detcheck submit` on a real Slurm, which scripts/test_on_slurm.sh starts."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("DETCHECK_TEST_SLURM_PIDS" not in os.environ, reason="run scripts/test_on_slurm.sh"),
]

MODEL = """
import os, subprocess, time
from pathlib import Path
from squares import Squares

class Watched(Squares):
    def __init__(self, device, name):
        super().__init__(device)
        self.name, self.job = name, os.environ.get("SLURM_JOB_ID")
        if not self.job:
            Path(f"{name}.fetched").touch()
        assert Path(f"{name}.fetched").exists(), "a node has no network"

    def __call__(self, images):
        with open("calls.txt", "a") as calls:
            print(self.name, len(images), os.environ.get("SLURM_JOB_PARTITION"), file=calls)
        if (self.name, len(images)) == ("b", 2) and Path("doomed").exists():
            subprocess.run(["scancel", self.job])
            time.sleep(60)
        while Path("hold").exists():
            time.sleep(0.1)
        return super().__call__(images)
"""
SUBMIT = [sys.executable, "-m", "detcheck", "submit"]


@pytest.fixture
def cluster(project):
    (project.root / "watched.py").write_text(MODEL)
    second = (
        'batch_sizes = [1, 2]\noptions.name = "a"\n[models.b]\nsource = "python:watched:Watched"\nbatch_sizes = [1, 2]'
    )
    project.suite(second, name="a", source="python:watched:Watched")
    suite = project.root / "benchmarks" / "suite.toml"
    suite.write_text(f'{suite.read_text()}options.name = "b"')
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    for each in [*project.root.glob("*.fetched"), project.root / "calls.txt"]:
        each.unlink()
    return project


def submit(*options, chosen="accuracy"):
    return subprocess.run([*SUBMIT, *options, "--", "benchmarks", "-k", chosen], capture_output=True, text=True)


def verdicts(project):
    return [(each["case"], each["verdict"]) for each in json.loads((project.root / "run.json").read_text())["results"]]


def calls(project):
    made = set((path := project.root / "calls.txt").read_text().splitlines())
    path.unlink()
    return made


def test_the_cluster_listens_on_loopback_alone():
    daemons = [psutil.Process(int(each)) for each in os.environ["DETCHECK_TEST_SLURM_PIDS"].split()]
    addresses = {each.laddr.ip for daemon in daemons for each in daemon.net_connections() if each.status == "LISTEN"}
    assert {each.partition(".")[0] for each in addresses} == {"127"}


def test_each_partition_runs_the_suite_after_the_weights_were_fetched(cluster):
    done = submit("--partition=first", "--partition=second")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [verdict for _, verdict in verdicts(cluster)] == ["pass"] * 8
    assert calls(cluster) == {
        f"{name} {size} {place}" for name in "ab" for size in (1, 2) for place in ("first", "second")
    }


def test_a_lost_jobs_cases_are_errors_and_resuming_runs_only_those(cluster):
    (cluster.root / "doomed").touch()
    done = submit()
    assert done.returncode == 1, done.stdout + done.stderr
    assert verdicts(cluster) == [
        ("a-b1-cpu", "pass"),
        ("a-b2-cpu", "pass"),
        ("b-b1-cpu", "pass"),
        ("b-b2-cpu", "error"),
    ]
    log = done.stdout.partition("ended before this case did. Its log is ")[2].splitlines()[0].removesuffix(".")
    assert os.path.exists(log)  # noqa: PTH110
    (cluster.root / "doomed").unlink()
    calls(cluster)
    assert "have changed since" in submit("--resume", chosen="speed").stderr
    assert submit("--resume").returncode == 0
    assert (calls(cluster), {verdict for _, verdict in verdicts(cluster)}) == ({"b 2 first"}, {"pass"})


def test_a_second_test_of_a_case_is_sent_and_its_failure_outlives_a_resume(cluster):
    tests = cluster.root / "benchmarks" / "test_detectors.py"
    tests.write_text(f"def test_accuracy_floor(gate):\n    assert gate.model == 'a'\n\n{tests.read_text()}")
    (cluster.root / "doomed").touch()
    submit()
    (cluster.root / "doomed").unlink()
    done = submit("--resume")
    assert ({verdict for _, verdict in verdicts(cluster)}, done.returncode) == ({"pass"}, 1)
    assert "test_accuracy_floor[b-b1-cpu]" in done.stdout


def test_an_interrupted_submission_is_rejoined_and_not_sent_twice(cluster):
    (cluster.root / "hold").touch()
    with subprocess.Popen([*SUBMIT, "--", "benchmarks", "-k", "accuracy"]) as waiting:
        while (
            not (cluster.root / "calls.txt").exists() or len(subprocess.check_output(["squeue", "-h"]).splitlines()) < 2
        ):
            assert waiting.poll() is None
            time.sleep(0.5)
        waiting.send_signal(signal.SIGINT)
    assert "still queued" in submit().stderr
    with subprocess.Popen([*SUBMIT, "--resume", "--", "benchmarks", "-k", "accuracy"]) as resumed:
        time.sleep(8)
        (cluster.root / "hold").unlink()
    assert resumed.returncode == 0
    assert len(json.loads((cluster.root / ".detcheck-jobs" / "ledger.json").read_text())["jobs"]) == 2


def test_the_merged_run_can_be_accepted(cluster):
    assert submit(chosen="speed and a-b1").returncode == 1
    assert verdicts(cluster) == [("a-b1-cpu", "no-baseline")]
    subprocess.run([sys.executable, "-m", "detcheck", "accept", "run.json"], check=True)
    assert any(name.startswith("speed-b1") for name in cluster.stored())


@pytest.mark.parametrize(("option", "cause"), [("--partition=absent", "nvalid partition"), ("--gpu-type=a100", "gres")])
def test_what_slurm_refuses_is_bad_input(cluster, option, cause):
    done = submit(option)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)
