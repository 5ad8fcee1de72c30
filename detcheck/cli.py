"""The `detcheck` command. Each subcommand imports what it needs, so that starting is quick."""

import contextlib
import math
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detcheck.errors import DetcheckError
from detcheck.limits import DEFAULT_MAP_DROP, DEFAULT_RESAMPLES, MAX_BOXES_AN_IMAGE, MAX_RESAMPLES

if TYPE_CHECKING:
    from detcheck.scoring import Scoring

REGRESSION = 1
BAD_INPUT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


class IouType(StrEnum):
    BBOX = "bbox"
    SEGM = "segm"


class ProtocolName(StrEnum):
    COCO = "coco"
    VOC = "voc"


def _a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise typer.BadParameter("it is not a number.")
    return value


Truth = Annotated[Path, typer.Argument(help="The annotations: a COCO file, a data.yaml, or a data set's folder.")]
Results = Annotated[Path, typer.Argument(help="A COCO results file.")]
Split = Annotated[str | None, typer.Option(help="Which split, such as val2017.")]
Overlap = Annotated[IouType, typer.Option(help="Score boxes or masks.")]
Rules = Annotated[ProtocolName, typer.Option(help="COCO's twelve numbers, or Pascal VOC's mAP.")]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_BOXES_AN_IMAGE, help="For each class in an image. [default: 100 for coco, all for voc]"
    ),
]
Iou = Annotated[
    float | None, typer.Option(min=0.01, max=1, callback=_a_number, help="The threshold for voc. [default: 0.5]")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one object, with fractions from 0 to 1.")]


@app.callback()
def main() -> None:
    """Speed and accuracy gates for object detectors. The gate itself runs in pytest: pytest benchmarks"""


@app.command("eval")
def evaluate(
    truth: Truth,
    detections: Results,
    split: Split = None,
    iou_type: Overlap = IouType.BBOX,
    protocol: Rules = ProtocolName.COCO,
    max_detections: Limit = None,
    iou: Iou = None,
    as_json: AsJson = False,
) -> None:
    """Score saved detections."""
    with _bad_input_exits():
        _scoring(truth, split, iou_type, protocol, max_detections, iou, as_json).show_scores(detections)


@app.command()
def diff(
    truth: Truth,
    before: Results,
    after: Results,
    max_map_drop: Annotated[
        float, typer.Option(min=0, max=100, callback=_a_number, help="The budget, in AP points.")
    ] = DEFAULT_MAP_DROP,
    resamples: Annotated[
        int, typer.Option(min=40, max=MAX_RESAMPLES, help="Of the images, for intervals.")
    ] = DEFAULT_RESAMPLES,
    split: Split = None,
    iou_type: Overlap = IouType.BBOX,
    protocol: Rules = ProtocolName.COCO,
    max_detections: Limit = None,
    iou: Iou = None,
    as_json: AsJson = False,
) -> None:
    """Compare two runs. Exits 1 if mAP fell past the budget or a class collapsed."""
    with _bad_input_exits():
        scoring = _scoring(truth, split, iou_type, protocol, max_detections, iou, as_json)
        if not scoring.show_change(before, after, max_map_drop, resamples).passes:
            raise typer.Exit(REGRESSION)


@app.command()
def download(
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path("data/coco"),
    images: Annotated[int | None, typer.Option(min=1, help="Only the subset that `images = N` chooses.")] = None,
    mirror: Annotated[str | None, typer.Option(help="Another server with COCO's own files and paths.")] = None,
) -> None:
    """Fetch COCO val2017. Run it again to resume."""
    from rich.console import Console

    from detcheck.download import HOME, download
    from detcheck.report.progress import progress
    from detcheck.text import counted

    with _bad_input_exits(), progress(Console(stderr=True), "COCO", 0) as update:
        count = download(folder, images, mirror or HOME, update)
    typer.echo(f"{folder} holds {counted(count, 'image')} of COCO val2017. Set it as `data` in the suite.")


def _scoring(
    truth: Path,
    split: str | None,
    iou_type: IouType,
    protocol: str,
    limit: int | None,
    iou: float | None,
    as_json: bool,
) -> "Scoring":
    from detcheck.data.formats import read_annotations
    from detcheck.metrics.protocols import protocol_named
    from detcheck.scoring import Scoring

    rules = protocol_named(protocol, limit, iou)
    return Scoring(read_annotations(truth, split, masks=iou_type == IouType.SEGM).truth, rules, as_json)


@contextlib.contextmanager
def _bad_input_exits() -> Iterator[None]:
    try:
        yield
    except (DetcheckError, OSError, MemoryError) as error:  # uncaught, these would exit as a regression does
        typer.echo(str(error) or "There is not enough memory.", err=True)
        raise typer.Exit(BAD_INPUT) from None
