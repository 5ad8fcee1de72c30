"""Starting workers, and talking to them."""

import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar, TypeVarTuple

import psutil

from detcheck.errors import DetcheckError, OutOfMemoryError
from detcheck.measure.deaths import cause_of_death, last_output, was_killed
from detcheck.measure.janitor import Janitor
from detcheck.measure.watchdog import Activity, Watchdog
from detcheck.measure.worker.server import ENDED, GREETING
from detcheck.measure.worker.service import Service

Arguments = TypeVarTuple("Arguments")
Reply = TypeVar("Reply")

ENTRY = Path(__file__).with_name("worker") / "__main__.py"
WATCH = ENTRY.with_name("watch")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Left to itself, glibc hands memory back between calls or not, by the luck of the heap's layout. That luck is
# worth a tenth of a call, and every worker of one server shares it.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}  # ONNX Runtime would report to Microsoft from every process
POLL_S = 0.2
KEPT_SERVERS = 5
_CLOSED = object()


@dataclass(frozen=True)
class Launch:
    """All that shapes a worker before it builds a model. Equal launches share a server."""

    source: str
    python: str
    root: Path  # the working directory, and first on the import path
    import_paths: tuple[Path, ...]
    threads: int
    visible_gpu: str
    swap: tuple[str, str] | None = None  # a working tree, and the checkout whose code stands in for it
    watch: tuple[str, ...] = ()  # a log for the files that it uses, and then the folders of the project's code


class Server:
    """A process that has imported a model's code, and hands out one fresh worker at a time."""

    def __init__(self, launch: Launch, role: str) -> None:
        self._role, self._swapped = role, launch.swap is not None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the server)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._forks: bool | None = None
        self._family: list[psutil.Process] = []
        self._janitor, self._timeout = Janitor(), 0.0
        variables = dict.fromkeys(THREAD_VARIABLES, str(launch.threads))
        variables |= {"CUDA_VISIBLE_DEVICES": launch.visible_gpu, "PYTHONHASHSEED": "0"}
        if launch.watch:
            paths = filter(None, [str(WATCH), os.environ.get("PYTHONPATH")])
            variables |= {"PYTHONPATH": os.pathsep.join(paths), "DETCHECK_WATCH": os.pathsep.join(launch.watch)}
        try:
            self._process = psutil.Popen(
                [launch.python, "-P", "-u", str(ENTRY)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=launch.root,
                env=ALLOCATOR | NO_TELEMETRY | dict(os.environ) | variables,
            )
        except OSError as error:
            self._log.close()
            raise DetcheckError(f"Cannot start the Python at {launch.python}: {error.strerror}.") from None
        self._worker: psutil.Process = self._process
        threading.Thread(target=self._read_replies, daemon=True).start()
        import_paths = [str(path) for path in (launch.root, *launch.import_paths)]
        self._send((launch.source, import_paths, launch.swap, time.time()))

    @property
    def closed(self) -> bool:
        return self._log.closed

    def wait_for_imports(self, hang_timeout: float) -> None:
        self._timeout = hang_timeout
        if self._forks is None:
            with self._closed_on_failure():
                self._forks = self._receive(loading=True)

    @contextlib.contextmanager
    def worker(self, hang_timeout: float) -> Iterator["Server"]:
        self.wait_for_imports(hang_timeout)
        with self._closed_on_failure():
            self._send("fork")
            self._worker = psutil.Process(self._receive())
            yield self
            self.thaw()
            self._family = []
            for helper in self._descendants(self._worker):
                self._signal(helper.kill)
            self._send(None)
            if self._forks:
                self._receive()  # the worker has gone, and its memory with it
        if not self._forks:
            self.close()

    def ask(self, method: Callable[[Service, *Arguments], Reply], *arguments: *Arguments) -> Reply:
        self._send((method, arguments))
        loading = method.__name__ in ("load", "convert")
        reply: Reply = self._receive(loading)
        if reply == ENDED:
            self._fail(cause_of_death(0))
        if loading:
            self._janitor.look_after(self._descendants(self._worker))
        return reply

    def stream(
        self, method: Callable[[Service, *Arguments], Reply], arguments: Callable[[], tuple[*Arguments]]
    ) -> Iterator[Reply]:
        """Ask until the answer is empty. The next request is always waiting, so the worker never is."""
        self._send((method, arguments()))
        while reply := self.ask(method, *arguments()):
            yield reply
        self._receive()

    def count_helpers(self) -> int:
        """Look up the processes that the model has started, so that `freeze` reaches them too."""
        self._family = [self._worker, *self._descendants(self._worker)]
        # On Linux the worker itself dies with its parent.
        self._janitor.look_after(self._family[1:] if sys.platform == "linux" else self._family)
        return len(self._family) - 1

    def pin(self, core: int | None) -> int | None:
        """Keep the worker on a core, by default the one that the system chose for it, and return that core."""
        if sys.platform == "linux":
            with contextlib.suppress(psutil.NoSuchProcess):
                core = self._worker.cpu_num() if core is None else core
                self._worker.cpu_affinity([core])
        return core

    def freeze(self) -> None:
        for process in self._family:
            self._signal(process.suspend)

    def thaw(self) -> None:
        for process in self._family:
            self._signal(process.resume)

    def close(self) -> None:
        for process in [*self._family, *self._descendants(self._process), self._process]:
            self._signal(process.kill)
        self._process.wait()
        self._janitor.close()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._log.close()

    @contextlib.contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _send(self, request: object) -> None:
        with contextlib.suppress(OSError):  # a dead worker is explained where its reply is awaited
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()

    def _read_replies(self) -> None:
        with self._process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            if any(line.endswith(GREETING) for line in pipe):  # site customisations may print first
                while True:
                    self._replies.put(pickle.load(pipe))
        self._replies.put(_CLOSED)

    def _receive(self, loading: bool = False) -> Any:
        watch = Watchdog(self._timeout, loading, self._activity)
        while True:
            try:
                reply = self._replies.get(timeout=POLL_S)
            except queue.Empty:
                if self._process.poll() is not None and self._replies.empty():
                    self._report_death()
                if complaint := watch.complaint():
                    self._report_hang(complaint)
                continue
            if reply is _CLOSED:
                self._report_death()
            if isinstance(reply, DetcheckError):
                raise self._blamed(type(reply), str(reply))
            return reply

    def _report_death(self) -> NoReturn:
        with contextlib.suppress(psutil.TimeoutExpired):
            self._process.wait(self._timeout)
        status = self._process.returncode or 0
        self._fail(cause_of_death(status), OutOfMemoryError if was_killed(status) else DetcheckError)

    def _report_hang(self, complaint: str) -> NoReturn:
        if sys.platform != "win32":
            self._signal(lambda: self._worker.send_signal(signal.SIGUSR1))  # it prints where it stands
            time.sleep(POLL_S)
        self._fail(f"The worker hung: {complaint}. If the model needs that long, raise `hang_timeout` in the suite.")

    def _fail(self, headline: str, kind: type[DetcheckError] = DetcheckError) -> NoReturn:
        self._log.seek(max(0, self._printed() - 8000))
        raise self._blamed(kind, "\n".join([headline, *last_output(self._log.read())]))

    def _blamed(self, kind: type[DetcheckError], message: str) -> DetcheckError:
        if self._swapped and re.search(r"\b(ModuleNotFound|FileNotFound|Import)Error", message):
            message += "\nThe revision has only what git holds. List other files under `shared_files`, or `build` them."
        error = kind(message if self._role == "now" else f"On the {self._role} side: {message}")
        if isinstance(error, OutOfMemoryError):
            error.role = self._role
        return error

    def _activity(self) -> Activity:
        cpu_s = 0.0
        for process in [self._process, *self._descendants(self._process)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                cpu_s += sum(process.cpu_times()[:4])  # its own and its ended children's
        return Activity(cpu_s, self._printed())

    def _printed(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    @staticmethod
    def _descendants(process: psutil.Process) -> list[psutil.Process]:
        try:
            return process.children(recursive=True)
        except psutil.NoSuchProcess:
            return []

    @staticmethod
    def _signal(send: Callable[[], None]) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            send()


class Servers:
    """The most recently used servers, kept so that a model's imports are paid once and not once a process."""

    def __init__(self) -> None:
        self._open: dict[tuple[Launch, str], Server] = {}

    def get(self, launch: Launch, role: str) -> Server:
        server = self._open.pop((launch, role), None)
        self._open[launch, role] = server = Server(launch, role) if server is None or server.closed else server
        if len(self._open) > KEPT_SERVERS:
            self._open.pop(next(iter(self._open))).close()
        return server

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
