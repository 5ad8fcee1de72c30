"""Import a model's code once, then fork a process for each measurement and answer requests in it."""

import contextlib
import ctypes
import faulthandler
import io
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from detcheck.errors import NO_ROOM, DetcheckError, DeviceBusyError, LfsPointerError, OutOfMemoryError
from detcheck.files import refuse_lfs_pointer
from detcheck.measure.worker.device import gpu_driver_is_open
from detcheck.measure.worker.redirect import redirect_imports
from detcheck.measure.worker.service import Service
from detcheck.models.spec import import_factory

GREETING = b"detcheck worker\n"
ENDED = b"the worker has ended"
PACKAGE = str(Path(__file__).parents[2]) + os.sep
PR_SET_PDEATHSIG = 1
LONGEST_PATH = 4096


class Pipe:
    """Takes over the standard streams, so that nothing a model prints or reads can reach the protocol."""

    def __init__(self) -> None:
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._replies.write(GREETING)

    def receive(self) -> Any:
        try:
            return pickle.load(self._requests)
        except EOFError:
            os._exit(0)

    def send(self, reply: object) -> None:
        self._replies.write(pickle.dumps(reply))
        self._replies.flush()

    def attempt(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except BaseException as error:
            self.send(_explain(error))
            os._exit(1)


def main() -> None:
    pipe = Pipe()
    _die_with_parent()
    faulthandler.enable()
    if sys.platform != "win32":
        faulthandler.register(signal.SIGUSR1)
    source, import_paths, swap, started = pipe.receive()
    sys.path[:0] = import_paths
    if swap:
        redirect_imports(*map(Path, swap))
    del sys.argv[1:]
    factory = pipe.attempt(partial(import_factory, source))
    import_s = time.time() - started
    forks = _can_fork()
    pipe.send(forks)
    while True:
        pipe.receive()
        if not forks or (child := os.fork()) == 0:
            _serve(pipe, Service(factory, import_s))
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            os._exit(128 - status if status < 0 else status)
        pipe.send(ENDED)


def _serve(pipe: Pipe, service: Service) -> None:
    _die_with_parent()
    with contextlib.suppress(OSError):  # when memory runs out, Linux should end this process and not pytest
        Path("/proc/self/oom_score_adj").write_text("1000")
    pipe.send(os.getpid())
    while (request := pipe.receive()) is not None:
        method, arguments = request
        pipe.send(pipe.attempt(partial(method, service, *arguments)))
    os._exit(0)


def _can_fork() -> bool:
    """A copy of this process would lack its other threads, and could not use a GPU driver that is open."""
    if sys.platform != "linux":
        return False
    # A trial fork makes OpenBLAS stop its pool, which it restarts on demand. Any thread left is real.
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return len(list(Path("/proc/self/task").iterdir())) == 1 and not gpu_driver_is_open()


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _paths_in_use(error: BaseException) -> Iterator[Path]:
    """Yield what may be a file's path among the variables of the frames that failed, whichever library they are in."""
    for each in filter(None, (error, error.__context__)):
        for frame, _ in traceback.walk_tb(each.__traceback__):
            for value in list(frame.f_locals.values()):
                path = value.name if isinstance(value, io.BufferedReader) else value
                if isinstance(path, Path) or (isinstance(path, str) and len(path) < LONGEST_PATH):
                    yield Path(path)


def _explain(error: BaseException) -> DetcheckError:
    """The error with the model's own frames, and none of detcheck's."""
    try:
        for path in _paths_in_use(error):
            refuse_lfs_pointer(path)
    except LfsPointerError as pointer:
        cause = "" if isinstance(error, LfsPointerError) else f"\nThe model then raised {type(error).__name__}."
        return DetcheckError(f"{pointer}{cause}")
    if isinstance(error, DetcheckError):
        return error
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((PACKAGE, "<frozen")) and "importlib" not in frame.filename
    ]
    summary = "".join(traceback.format_exception_only(error)).strip()
    details = f"{summary}\n{''.join(traceback.format_list(frames[-8:]))}".rstrip()
    if isinstance(error, MemoryError) or NO_ROOM.search(summary):
        return OutOfMemoryError(f"The model ran out of memory: {details}")
    return (DeviceBusyError if "busy or unavailable" in summary else DetcheckError)(f"The model raised {details}")
