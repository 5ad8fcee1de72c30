"""The `detcheck` command. Each subcommand imports what it needs, so that starting is quick."""

import json
from pathlib import Path
from typing import Annotated

import typer

from detcheck.errors import DetcheckError

BAD_INPUT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Speed and accuracy gates for object detectors. The gate itself runs in pytest: pytest benchmarks"""


@app.command("eval")
def evaluate(
    truth: Annotated[Path, typer.Argument(help="COCO annotations: a JSON file or the data set's folder.")],
    detections: Annotated[Path, typer.Argument(help="A COCO results file.")],
    split: Annotated[str | None, typer.Option(help="Which split of a folder, such as val2017.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object, with fractions from 0 to 1.")] = False,
) -> None:
    """Score saved detections: COCO's twelve numbers, and AP by class."""
    from rich.console import Console

    from detcheck.data.coco import read_detections, read_truth
    from detcheck.data.dataset import find_annotations
    from detcheck.metrics.coco import coco_scores
    from detcheck.report.scores import points, table
    from detcheck.text import counted

    try:
        with Console(stderr=True).status("Scoring"):
            objects = read_truth(find_annotations(truth, split))
            found, left_out = read_detections(detections, objects)
            scores = coco_scores(objects, found)
    except DetcheckError as error:
        typer.echo(error, err=True)
        raise typer.Exit(BAD_INPUT) from None
    if left_out:
        typer.echo(f"Left out {counted(left_out, 'detection')} of categories that the annotations lack.", err=True)
    if as_json:
        typer.echo(json.dumps(scores.summary | {"ap_by_class": scores.ap_by_class}))
        return
    by_class = [(name, points(ap)) for name, ap in scores.ap_by_class.items() if ap is not None]
    summary = [(key, points(value)) for key, value in scores.summary.items()]
    Console().print(table("", ["class", "AP"], by_class), "", table("", ["metric", "value"], summary))
