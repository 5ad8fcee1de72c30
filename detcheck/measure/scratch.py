"""A temporary folder that goes away however this process ends."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Its input ends when this process does, even by SIGKILL.
JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="detcheck-", ignore_cleanup_errors=True) as folder:
        command, silent = [sys.executable, "-I", "-S", "-c", JANITOR, folder], subprocess.DEVNULL
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True):
            yield Path(folder).resolve()
