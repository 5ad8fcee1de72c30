"""The run that a new one is about to replace. It is kept until then, under a name that cannot pass for the new one."""

import contextlib
import glob
import itertools
import re
from pathlib import Path

from detcheck.errors import DetcheckError

SUFFIX = ".earlier"


def set_aside(path: Path) -> Path | None:
    """Rename the run at this path, if there is one, and return where it now is."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            start = file.read(100).replace(b"\0", b"")
        if not start.strip():
            return None
        if b'"run_version"' not in start:
            raise DetcheckError(f"The new run would replace {path}, which is not a run. Name another file.")
        path = path.resolve()
        names = (f"{path.name}{SUFFIX}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
        return path.rename(next(each for each in map(path.with_name, names) if not each.exists()))
    except OSError as error:
        raise DetcheckError(f"Cannot replace {path}: {error.strerror}.") from None


def discard(path: Path) -> None:
    """Delete the runs that were set aside for this one."""
    path = path.resolve()
    for each in path.parent.glob(f"{glob.escape(path.name)}{SUFFIX}*"):
        if re.fullmatch(r"(-\d+)?", each.name.removeprefix(path.name + SUFFIX)):
            with contextlib.suppress(OSError):
                each.unlink()
