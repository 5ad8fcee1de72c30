import shutil
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from detcheck.data.dataset import open_dataset
from detcheck.errors import DetcheckError
from detcheck.measure.device_lock import device_lock
from detcheck.measure.hardware import Device
from detcheck.measure.processes import Server, Servers
from detcheck.measure.side import Side
from detcheck.measure.speed import Trials, timed_batches, to_trial
from detcheck.measure.watchdog import Activity, Watchdog
from detcheck.measure.worker import ahead, timing
from detcheck.measure.worker.service import Service
from detcheck.measure.worker.timing import Lap, timed
from detcheck.suite import Model, Settings

CPU = Device("cpu")


@pytest.fixture
def servers():
    servers = Servers()
    yield servers
    servers.close()


@pytest.fixture
def side(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fakes" / "squares.py", tmp_path)

    def side(code="", role="now", **options):
        (tmp_path / f"{role}.py").write_text(f"from squares import *\nModel = Squares\n{code}")
        model = Model("model", Settings(source=f"python:{role}:Model", options=options), tmp_path)
        return Side(model, tmp_path, CPU, sys.executable, role=role)

    return side


@pytest.fixture
def trials(squares, servers):
    return lambda model, reference: Trials(model, reference, timed_batches(open_dataset(squares), 1), servers)


class AsynchronousDevice:
    done_at = 0.0

    def launch(self, seconds):
        self.done_at = max(self.done_at, time.perf_counter()) + seconds

    def synchronize(self):
        time.sleep(max(0, self.done_at - time.perf_counter()))


def test_only_a_synchronised_call_shows_the_devices_time():
    device = AsynchronousDevice()
    assert timed(device.launch, 0.2, device.synchronize)[1].ms >= 200
    assert timed(device.launch, 0.2, synchronize=lambda: None)[1].ms < 200
    assert timed(device.launch, 0, device.synchronize)[1].ms < 100  # the queued work is not this call's


def test_a_models_own_sleep_is_never_put_down_to_other_programs():
    assert timed(time.sleep, 0.02, lambda: None)[1].lost_ms == 0


@pytest.mark.parametrize(("images", "batch_size"), [(5000, 1), (5000, 32), (48, 32), (1, 16)])
def test_the_timed_batches_are_few_and_full(images, batch_size):
    batches = timed_batches(SimpleNamespace(files=range(images)), batch_size)
    assert 2 <= len(batches) <= 6
    assert {len(batch) for batch in batches} == {batch_size}
    assert len({image for batch in batches for image in batch}) == min(images, len(batches) * batch_size)


@pytest.mark.parametrize(("code", "imports"), [("", 1), ("threading.Timer(600, print).start()", 2)])
def test_every_worker_is_new_and_seeded_and_only_a_lone_thread_is_forked(side, servers, tmp_path, code, imports):
    drawing = "def Model(device):\n    print(os.getpid(), np.random.rand(), file=open('drawn', 'a'))\n    return print"
    model = side(f"print(file=open('imports', 'a'))\n{code}\n{drawing}")
    for _ in range(2):
        with model.server(servers).worker(30) as worker:
            worker.ask(Service.load, model.spec, "cpu")
    pids, numbers = zip(*map(str.split, (tmp_path / "drawn").read_text().splitlines()), strict=True)
    assert (len(set(pids)), len(set(numbers))) == (2, 1)
    assert len((tmp_path / "imports").read_text()) == imports


def test_a_long_load_that_shows_progress_is_no_hang(side, servers):
    model = side("def Model(device):\n    for _ in range(25): print('.'); time.sleep(0.1)\n    return print")
    model.server(servers).wait_for_imports(30)
    with model.server(servers).worker(1) as worker:
        assert worker.ask(Service.load, model.spec, "cpu").build_s > 2


@pytest.mark.parametrize(
    ("cpu_share", "prints", "loading", "patience"),
    [(0, 0, False, 60), (0.001, 0, False, 60), (0, 1, False, 60), (1, 0, False, 600), (0, 1, True, 3600)],
)
def test_a_hang_is_a_lack_of_progress_but_an_endless_loop_ends_too(cpu_share, prints, loading, patience):
    now = 0
    watch = Watchdog(60, loading, lambda: Activity(cpu_share * now, prints * now), clock=lambda: now)
    while not watch.complaint():
        now += 1
    assert now == patience


def test_a_busy_thread_is_frozen_during_the_other_sides_turn(side, trials, monkeypatch):
    ask, stopped = Server.ask, []

    def watching(server, method, *arguments):
        reply = ask(server, method, *arguments)
        if method is Service.time_calls and len(arguments[0]) > 1:
            others = [each for each in psutil.Process().children(recursive=True) if each != server._worker]
            stopped.append(any(each.status() == psutil.STATUS_STOPPED for each in others))
        return reply

    monkeypatch.setattr(Server, "ask", watching)
    trials(side(fault="busy thread", ms=2), side(role="reference", ms=2)).run()
    assert stopped
    assert all(stopped)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the kernel does not say who had the core")
@pytest.mark.parametrize("pause", ["", "time.sleep(0.0002)"])
def test_time_taken_by_another_program_is_left_out(side, trials, pause):
    computing = f"class Model(Squares):\n def forward(self, masks):\n  sum(range(600_000)); {pause}\n  return masks"
    measured, everywhere = trials(side(computing), side(computing, "reference")), psutil.Process().cpu_affinity()
    psutil.Process().cpu_affinity(everywhere[:1])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            trial = measured.run()
        finally:
            neighbour.kill()
            psutil.Process().cpu_affinity(everywhere)
    assert trial.cpu_share > 0.9
    assert statistics.fmean(lap.ms for batch in measured.model[0].laps for lap in batch) > 1.3 * trial.mean_ms


@pytest.mark.parametrize(
    ("waited", "serial", "ms", "lost_share"), [(False, True, 10, 0.5), (True, True, 14, 0.4), (True, False, 20, 0.4)]
)
def test_lost_time_comes_off_both_sides_by_one_measure_or_off_neither(waited, serial, ms, lost_share):
    model = SimpleNamespace(laps=[[Lap(20, 10, 0 if waited else 10, waited, queued_ms=6)]], serial=serial)
    trial = to_trial(model, SimpleNamespace(laps=[[Lap(20, 10, 10, queued_ms=6)]], serial=True))
    assert (trial.mean_ms, trial.reference_ms, trial.lost_share) == (ms, ms, lost_share)


def test_queueing_behind_its_own_threads_is_never_put_down_to_other_programs(monkeypatch):
    readings = {"_queued_ms": [0, 8], "perf_counter": [0, 0.02], "process_time": [0, 0.038], "_cores": [2]}
    for name, values in readings.items():
        monkeypatch.setattr(timing, name, iter(values).__next__)
    assert timed(id, 0, lambda: None)[1].others_ms == pytest.approx(1)


def test_a_model_that_hands_work_to_threads_keeps_every_core(side, trials):
    pooled = (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "class Model(Squares):\n"
        "    def forward(self, masks):\n"
        f"        assert len(os.sched_getaffinity(0)) == {len(psutil.Process().cpu_affinity())}\n"
        "        with ThreadPoolExecutor(2) as pool: list(pool.map(time.sleep, [0.002] * 2))\n"
        "        return masks\n"
    )
    assert trials(side(pooled), side(role="reference")).run().mean_ms >= 2


def test_a_wrapper_with_its_own_conventions_and_helper_processes_is_timed(side, trials):
    unusual = (
        "import multiprocessing\n"
        "class Model(Squares):\n"
        "    buffers = []\n"
        "    def __init__(self, device): self.pool = multiprocessing.get_context('spawn').Pool(1)\n"
        "    def forward(self, masks, extra): return self.pool.apply(list, [masks])\n"
        "    def __call__(self, images): return [self.find(m) for m in self.forward(self.preprocess(images), 0)]\n"
    )
    measured = trials(side(unusual), side(role="reference"))
    assert measured.run() is not None
    assert (measured.model[0].stage_ms, measured.model[0].footprint.size_mib) == ([], None)


def test_models_that_do_not_fit_together_take_turns_as_whole_processes(side, trials):
    exclusive = (
        "import fcntl\n"
        "class Model(Squares):\n"
        "    def __init__(self, device, ms):\n"
        "        super().__init__(device, ms=ms)\n"
        "        self.card = open('card', 'w')\n"
        "        try: fcntl.flock(self.card, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "        except OSError: raise RuntimeError('CUDA out of memory')\n"
    )
    measured = trials(side(exclusive, ms=20), side(exclusive, "reference", ms=1))
    for trial in (measured.run(), measured.run()):
        assert trial.mean_ms >= 20 > trial.reference_ms
    assert not measured.together


def test_compiling_inside_the_timed_window_is_an_error(side, trials):
    recompiling = (
        "import torch._dynamo\n"
        "double = torch.compile(lambda x: x * 2, backend='eager', dynamic=False)\n"
        "class Model(Squares):\n"
        "    def forward(self, masks):\n"
        "        double(torch.ones(2 if self.calls < 20 else 3))\n"
        "        return super().forward(masks)\n"
    )
    with pytest.raises(DetcheckError, match="compiled again inside the timed window"):
        trials(side(recompiling), side(role="reference")).run()


def test_two_runs_take_turns_at_a_device():
    waiting, order = threading.Event(), []

    def second_run():
        with device_lock(CPU, waiting.set):
            order.append("second")

    with device_lock(CPU, pytest.fail), device_lock(Device("cuda0", "A100", "GPU-1"), pytest.fail):
        (thread := threading.Thread(target=second_run)).start()
        assert waiting.wait(30)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_images_are_decoded_ahead_in_order_but_only_a_few(monkeypatch):
    decoded = []
    monkeypatch.setattr(ahead, "decode", lambda file: decoded.append(file) or file)
    batches = ahead.decoded_batches(range(101), 4)
    assert next(batches) == ([0, 1, 2, 3], range(4))
    time.sleep(0.2)
    assert sorted(decoded) == list(range(12))
    assert [image for images, _ in batches for image in images] == list(range(4, 101))
