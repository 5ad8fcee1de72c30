"""Kills, Ctrl-C and a full disk leave whole baselines, and nothing else behind."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from detcheck.measure.hardware import Hardware
from detcheck.store import detections
from detcheck.store.folder import Store
from detcheck.store.run import read_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks and sends signals")

FROZEN = Path(__file__).parent / "store" / "version-1"
RUNNER = Hardware("AMD EPYC 26-2", 1, None, "epyc-2core")
# It forks a saver for each line of input, so that each need not import detcheck.
SAVER = f"""
import os, resource, signal, sys
from pathlib import Path
import msgspec
from detcheck.errors import DetcheckError
from detcheck.measure.hardware import Hardware
from detcheck.store import detections
from detcheck.store.folder import Store

store = Store(Path(sys.argv[1]))
def save():
    slot, packed = store.accuracy("tiny", 16, {RUNNER!r}), os.urandom(200_000)
    store.save(slot, msgspec.structs.replace(slot.baseline, detections=detections.file_name(packed)), packed)

for line in sys.stdin:
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(line), int(line)))
        print(os.getpid(), flush=True)
        try:
            while True:
                save()
        except DetcheckError as error:
            print(error, end=" ", flush=True)
            os._exit(0)
    os.waitpid(child, 0)
    print("ended", flush=True)
save()
"""


@pytest.fixture
def saver(tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "baselines")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", SAVER, folder], **pipes) as process:
        yield process, Store(folder)


def test_a_hundred_kills_while_saving_each_leave_a_whole_baseline(saver):
    (process, store), rng, names = saver, random.Random(0), set()
    for _ in range(100):
        print(2**30, file=process.stdin)
        child = int(process.stdout.readline())
        time.sleep(rng.uniform(0, 0.03))
        os.kill(child, signal.SIGKILL)
        assert process.stdout.readline() == "ended\n"
        names.add(name := store.accuracy("tiny", 16, RUNNER).baseline.detections)
        assert detections.file_name((store.folder / "tiny" / name).read_bytes()) == name
    assert len(names) > 10, "few of the kills came while it was saving"
    process.communicate()  # one save that ends
    assert sorted(path.suffix for path in store.folder.rglob("*") if path.is_file()) == [".json", ".json", ".npz"]


def test_a_write_that_runs_out_of_room_changes_nothing(saver):
    process, store = saver
    before = {path: path.read_bytes() for path in store.folder.rglob("*.*")}
    print(100_000, file=process.stdin)
    process.stdout.readline()
    assert "Cannot save" in process.stdout.readline()
    assert {path: path.read_bytes() for path in store.folder.rglob("*.*")} == before


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_keeps_its_results_and_leaves_no_worker_or_checkout(project, tmp_path, stop):
    project.suite('[models.stuck]\nsource = "python:squares:Squares"\noptions.fault = "hangs"')
    root = shutil.copytree(project.root, tmp_path / "mon détecteur (v2)")
    for command in (
        ["init"],
        ["add", "-A"],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "a"],
    ):
        subprocess.run(["git", *command], cwd=root, check=True)
    (temporary := tmp_path / "temporary files").mkdir()
    (run := root / "run.json").write_text('{"run_version": 1}')
    command = [
        sys.executable,
        "-m",
        "pytest",
        "benchmarks",
        "-k",
        "accuracy",
        "--detcheck-against=HEAD",
        f"--detcheck-json={run}",
    ]
    variables = os.environ | {"TMPDIR": str(temporary), "DETCHECK_LOCKS": str(tmp_path / "locks")}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs inherit it as ignored
    with psutil.Popen(command, cwd=root, env=variables, start_new_session=True, preexec_fn=heed) as running:
        while True:
            assert running.poll() is None
            with contextlib.suppress(FileNotFoundError):
                if b'"pass"' in run.read_bytes():
                    break
            time.sleep(0.05)
        time.sleep(0.5)
        family = running.children(recursive=True)
        assert family
        assert any(temporary.glob("detcheck-*"))
        if stop == "SIGINT":
            os.killpg(running.pid, signal.SIGINT)  # as a terminal does
        else:
            running.kill()
    _, alive = psutil.wait_procs(family, timeout=2)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    assert list(temporary.glob("detcheck-*")) == []
    assert stop == "SIGKILL" or not any((tmp_path / "locks").iterdir())
    assert [each.verdict for each in read_run(run).results] == ["pass", "error"]
    assert read_run(run).status == (pytest.ExitCode.INTERRUPTED if stop == "SIGINT" else None)


POOLED = """
import multiprocessing, squares
def detector(device):
    made = squares.Squares(device)
    made.pool = multiprocessing.get_context("fork").Pool(2)
    return made
"""


@pytest.mark.parametrize("kill", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_a_cancelled_run_leaves_no_suspended_helper(project, kill):
    (project.root / "pooled.py").write_text(POOLED)
    project.suite(source="python:pooled:detector")
    command = [sys.executable, "-m", "pytest", "benchmarks", "-k", "speed", "--detcheck-save=all"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
        family, stopped = [], 0
        while stopped < 3:  # the worker and its pool, while the control is timed
            assert run.poll() is None
            with contextlib.suppress(psutil.NoSuchProcess):
                run.suspend()
                family = run.children(recursive=True)
                stopped = sum(each.status() == psutil.STATUS_STOPPED for each in family)
            if stopped < 3:
                run.resume()
                time.sleep(0.01)
        run.send_signal(kill)
        run.resume()
    _, alive = psutil.wait_procs(family, timeout=5)
    left = [each for each in alive if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    for each in left:
        each.kill()
    assert not left
