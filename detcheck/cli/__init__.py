"""The `detcheck` command. Each subcommand imports what it needs, so that starting is quick."""

import typer

from detcheck.cli import accuracy, runs

app = typer.Typer(
    help="Speed and accuracy gates for object detectors. The gate itself runs in pytest: pytest benchmarks",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("eval")(accuracy.evaluate)
for command in (accuracy.diff, runs.compare, runs.report, runs.accept, accuracy.download, runs.doctor, runs.submit):
    app.command()(command)
