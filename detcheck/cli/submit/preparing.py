"""What happens before any job starts: listing the cases, and fetching the weights."""

import contextlib
import dataclasses
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.measure.hardware import Device
from detcheck.measure.processes import Servers
from detcheck.measure.side import Side, python_of
from detcheck.measure.worker.service import Service
from detcheck.report.progress import Update
from detcheck.store.run import Run, read_run
from detcheck.suite import Model

PYTEST = (sys.executable, "-m", "pytest")
PUBLISHED = ("hf:", "torchvision:", "mmdet:")


def collect(arguments: Sequence[str], file: Path) -> Run:
    """The run in which nothing has finished. It needs no GPU."""
    file.unlink(missing_ok=True)  # the last submission's plan
    done = subprocess.run(
        [*PYTEST, *arguments, "--collect-only", "-qq", f"--detcheck-json={file}"], capture_output=True, text=True
    )
    if done.returncode or not file.exists() or not (planned := read_run(file)).results:
        output = "\n".join((done.stdout + done.stderr).strip().splitlines()[-15:])
        raise DetcheckError(f"pytest found no case to send. Run this from pytest's root directory.\n{output}")
    return planned


def fetch_weights(models: Collection[Model], root: Path, update: Update) -> list[str]:
    """Build each model once on this machine's CPU, which fills its framework's cache. Return notes."""
    notes = []
    for done, model in enumerate(models):
        update("fetching weights", done, len(models))
        side = Side(model, root, Device("cpu"), python_of(model))
        try:
            with (
                contextlib.closing(Servers()) as servers,
                side.server(servers).worker(model.settings.hang_timeout) as worker,
            ):
                worker.ask(Service.load, dataclasses.replace(side.spec, compile_mode=None), "cpu")
        except DetcheckError as error:
            if model.settings.source.startswith(PUBLISHED) and not model.settings.build:
                raise DetcheckError(f"Nothing was sent, since {model.name} cannot be loaded here: {error}") from None
            # It may need a GPU, or its `build`.
            cause = str(error).splitlines()[0]
            notes.append(f"{model.name} could not be loaded here, so nothing was fetched for it: {cause}")
    return notes
