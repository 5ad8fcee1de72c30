"""Runs on one machine take turns at a device."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from detcheck.errors import DetcheckError
from detcheck.measure.hardware import Device, slug


@contextlib.contextmanager
def turn_at(device: Device, while_waiting: Callable[[], None]) -> Iterator[None]:
    # Not TMPDIR, which differs between the very jobs that have to meet here.
    common = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir())
    folder = Path(os.environ.get("DETCHECK_LOCKS") or common / "detcheck-locks")
    lock = filelock.FileLock(folder / f"{slug(device.uuid or device.kind + device.selector)}.lock", mode=0o666)
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)  # runners often work under different accounts
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except filelock.Timeout:
                while_waiting()
    except OSError as error:
        raise DetcheckError(f"Cannot lock the device: {error}. Set DETCHECK_LOCKS to a writable folder.") from None
    try:
        yield
    finally:
        lock.release()
