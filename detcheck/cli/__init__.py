"""The `detcheck` command. Each subcommand imports what it needs, so that starting is quick."""

import io
import sys

import typer

from detcheck.cli import accuracy, runs

app = typer.Typer(
    help="Speed and accuracy gates for object detectors. The gate itself runs in pytest: pytest benchmarks",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _print_any_name() -> None:
    # A pipe on Windows takes only one code page.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


app.command()(runs.init)
app.command("eval")(accuracy.evaluate)
for command in (accuracy.diff, runs.compare, runs.report, runs.accept, accuracy.download, runs.doctor, runs.submit):
    app.command()(command)
