"""Ends a model's helper processes if this process is killed first. A suspended one could never end by itself."""

import contextlib
import subprocess
import sys
from collections.abc import Iterable

import psutil

# Its input ends when this process does, even by SIGKILL. The start time tells a process from a later one of its id.
SCRIPT = """\
import contextlib, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
listed = set(sys.stdin)
import psutil
for pid, started in map(str.split, listed):
    with contextlib.suppress(psutil.Error):
        if abs((process := psutil.Process(int(pid))).create_time() - float(started)) < 2:
            for each in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.Error):
                    each.kill()
"""


class Janitor:
    """Its own process starts only once there is something to look after."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def look_after(self, processes: Iterable[psutil.Process]) -> None:
        for process in processes:
            if self._process is None:
                command, silent = [sys.executable, "-P", "-c", SCRIPT], subprocess.DEVNULL
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, text=True, start_new_session=True
                )
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                print(process.pid, process.create_time(), file=self._process.stdin, flush=True)

    def close(self) -> None:
        """End whatever is still running."""
        if self._process is not None:
            self._process.communicate()
            self._process = None
