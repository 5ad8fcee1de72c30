"""Progress of long work: a bar on a terminal, and an occasional line in a log."""

import contextlib
import time
from collections.abc import Iterator
from typing import Protocol

from rich.console import Console
from rich.control import Control
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

LOG_EVERY_S = 30
REDRAW_EVERY_S = 0.2


class Update(Protocol):
    def __call__(self, activity: str, done: int = 0, total: int | None = None) -> None: ...


@contextlib.contextmanager
def progress(console: Console, label: str, column: int) -> Iterator[Update]:
    """`column` is where the cursor stands on a line that pytest is still writing."""
    text = TextColumn("{task.description}", markup=False)
    # No thread redraws it: nothing else may run while a call is timed.
    bar = Progress(
        text,
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
    )
    task = bar.add_task(label, total=None)
    shown, shown_activity = time.monotonic(), ""

    def update(activity: str, done: int = 0, total: int | None = None) -> None:
        nonlocal shown, shown_activity
        waited = time.monotonic() - shown
        if console.is_interactive and (waited > REDRAW_EVERY_S or activity != shown_activity):
            bar.update(task, description=f"{label}: {activity}", completed=done, total=total, refresh=True)
        elif waited > LOG_EVERY_S:
            console.out(f"\n{label}: {activity} {done}/{total or '?'} ", end="", highlight=False)
        else:
            return
        shown, shown_activity = time.monotonic(), activity

    if not console.is_interactive:
        yield update
        return
    console.line()
    try:
        with bar:
            yield update
    finally:
        console.control(Control.move_to_column(column, y=-1))
