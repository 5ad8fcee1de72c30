"""Scores and tables as people see them. Kept light, because the command line imports it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from detcheck.metrics.bootstrap import Shift
from detcheck.text import printable

VISIBLE = 5e-5  # the least change that shows in two decimals of a point


def points(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:z.2f}"


def signed(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:+z.2f}"


def span(shift: "Shift") -> str:
    return "-" if shift.low is None else f"{signed(shift.low)} to {signed(shift.high)}"


def causes(found: Sequence[str]) -> list[str]:
    return [f"Likely cause: {cause}" for cause in found]


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str | Text]], caption: str = "") -> Table:
    built = Table(
        title=Text(printable(title), "table.title"),
        caption=Text(printable(caption), "table.caption"),
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        min_width=min(max(len(title), len(caption)), 100),
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for position, header in enumerate(headers):
        built.add_column(Text(printable(header)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        built.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))  # never markup
    return built
