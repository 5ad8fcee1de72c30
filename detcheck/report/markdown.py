"""The report as Markdown, for a job's summary."""

import re
from collections.abc import Iterator

from detcheck.report.summary import Grid, Summary
from detcheck.store.results import label

MOST_FAILURES = 20
MOST_ROWS = 1000  # GitHub drops a summary of over 1 MiB


def markdown(summary: Summary) -> str:
    return "\n\n".join(_blocks(summary)) + "\n"


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"## detcheck: {summary.headline}"
    yield _text("; ".join(summary.origins))
    yield from (f"> {_text(line)}" for line in summary.notices)
    for each in summary.failures[:MOST_FAILURES]:
        yield f"**{each.verdict}**: {_text(label(each))} on {_text(each.machine)}"
        yield "\n".join(f"- {_text(line)}" for line in each.gist)
    for title, grid in [
        ("All verdicts", summary.verdicts()),
        *((f"Models on {each}", summary.models_on(each)) for each in summary.machines),
    ]:
        yield f"### {_text(title)}"
        yield _table(grid)


def _table(grid: Grid) -> str:
    header, *rows = (f"| {' | '.join(map(_text, row))} |" for row in [grid.headers, *grid.rows[:MOST_ROWS]])
    rest = [f"\nAnd {len(grid.rows) - MOST_ROWS:,} more."] if len(grid.rows) > MOST_ROWS else []
    return "\n".join([header, "|:--" + "|--:" * (len(grid.headers) - 1) + "|", *rows, *rest])


def _text(words: str) -> str:
    """Nothing in it becomes markup. GitHub links addresses and mentions even when escaped, so those become code."""
    pieces = re.split(r"([^\s`|\\]*(?:://|www\.|@|#\d)[^\s`|\\]*)", " ".join(words.split())[:2000])
    return "".join(
        f"`{each}`" if at % 2 else re.sub(r"[\\`*_\[\]<>|&~$#!]|:(?=[a-z_+-]+:)|^[-+]|(?<=^\d)\.", r"\\\g<0>", each)
        for at, each in enumerate(pieces)
    )
