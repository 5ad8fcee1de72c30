"""Reading a file of detections for a command, with its notes on standard error."""

from pathlib import Path

from rich.console import Console

from detcheck.data.columns import Reported, Truth
from detcheck.data.results import read_results
from detcheck.text import counted


def read_detections(path: Path, truth: Truth) -> Reported:
    with Console(stderr=True).status("Reading"):
        reported = read_results(path, truth)
    if left_out := reported.left_out:
        note(f"Left out {counted(left_out, 'detection')} of {path}, whose categories the annotations lack.")
    return reported


def note(line: str) -> None:
    Console(stderr=True).out(line, highlight=False)
