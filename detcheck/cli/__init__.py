"""The `detcheck` command. Each subcommand imports what it needs, so that starting is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from detcheck.cli.arguments import runs, scoring

app = typer.Typer(
    help="Speed and accuracy gates for object detectors. The gate itself runs in pytest: pytest benchmarks",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"detcheck {version('detcheck')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show it and exit.")] = False,
) -> None:
    # A pipe on Windows takes only one code page.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


app.command()(runs.init)
app.command("eval")(scoring.evaluate)
for command in (scoring.diff, runs.compare, runs.report, runs.accept, scoring.download, runs.doctor, runs.submit):
    app.command()(command)


def main() -> None:
    # Searching Numba's modules for garbage, as they load and again at exit, would be a third of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="detcheck")
