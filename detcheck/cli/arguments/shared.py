"""What the subcommands have in common."""

import contextlib
import math
from collections.abc import Iterator
from typing import Annotated

import typer

from detcheck.errors import DetcheckError
from detcheck.text import printable

REGRESSION = 1
BAD_INPUT = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print one object, with fractions from 0 to 1.")]


def a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("it is not a number.")
    return value


def exit_with(green: bool) -> None:
    raise typer.Exit(0 if green else REGRESSION)


@contextlib.contextmanager
def bad_input_exits() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # as from `| head`; Typer ends quietly
        raise
    except (DetcheckError, OSError, MemoryError) as error:  # uncaught, these would exit as a regression does
        typer.echo(printable(str(error)) or "There is not enough memory.", err=True)
        raise typer.Exit(BAD_INPUT) from None
