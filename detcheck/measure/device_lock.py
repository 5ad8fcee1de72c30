"""The lock by which runs on one machine take turns at a device."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.locks import held
from detcheck.measure.hardware import Device, slug


@contextlib.contextmanager
def device_lock(device: Device, while_waiting: Callable[[], None]) -> Iterator[None]:
    # Not TMPDIR, which differs between the very jobs that have to meet here.
    common = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir())
    folder = Path(os.environ.get("DETCHECK_LOCKS") or common / "detcheck-locks")
    with contextlib.ExitStack() as stack:
        try:
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o777)  # runners often work under different accounts
            name = slug(device.uuid or device.kind + device.selector)
            stack.enter_context(held(folder / f"{name}.lock", lambda _: while_waiting()))
        except OSError as error:
            raise DetcheckError(f"Cannot lock the device: {error}. Set DETCHECK_LOCKS to a writable folder.") from None
        yield
