"""Locks between processes. The system frees one whose holder dies."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

TRY_S = 1


@contextlib.contextmanager
def held(path: Path, while_waiting: Callable[[int], None]) -> Iterator[None]:
    """`while_waiting` gets the seconds so far, and may raise to give up."""
    lock, waited = filelock.FileLock(path, mode=0o666), 0
    while not lock.is_locked:
        try:
            lock.acquire(timeout=TRY_S)
        except filelock.Timeout:
            while_waiting(waited := waited + TRY_S)
    try:
        yield
    finally:
        # While it is still held, so that filelock sends any waiter to a new file. Windows removes it on release.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()
