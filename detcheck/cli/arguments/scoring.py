"""The subcommands for annotations and detections."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from detcheck.cli.arguments.shared import AsJson, a_number, bad_input_exits, exit_with
from detcheck.errors import DetcheckError
from detcheck.limits import (
    DEFAULT_CLASS_DROP,
    DEFAULT_MAP_DROP,
    DEFAULT_MISS_RATE_RISE,
    DEFAULT_RESAMPLES,
    MAX_BOXES_AN_IMAGE,
    MAX_RESAMPLES,
)


class IouType(StrEnum):
    BBOX = "bbox"
    SEGM = "segm"


class ProtocolName(StrEnum):
    COCO = "coco"
    LVIS = "lvis"
    VOC = "voc"
    CITYPERSONS = "citypersons"


Truth = Annotated[
    Path, typer.Argument(help="The annotations: a COCO file, a data.yaml, an .odgt, or a data set's folder.")
]
Results = Annotated[Path, typer.Argument(help="A COCO results file, or a folder from Ultralytics' save_txt.")]
Split = Annotated[str | None, typer.Option(help="Which split, such as val2017.")]
Overlap = Annotated[IouType, typer.Option(help="Score boxes or masks.")]
Rules = Annotated[
    ProtocolName | None,
    typer.Option(help="Whose rules; citypersons gives miss rates. [default: lvis for an LVIS file, else coco]"),
]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_BOXES_AN_IMAGE,
        help="For each class in an image; for lvis, in all. [default: coco 100, lvis 300, voc all, citypersons 1000]",
    ),
]
Iou = Annotated[
    float | None, typer.Option(min=0.01, max=1, callback=a_number, help="For voc and citypersons. [default: 0.5]")
]
ClassName = Annotated[
    str | None, typer.Option("--class", help="Whose miss rates. [default: the only class, or people]")
]
Plot = Annotated[Path | None, typer.Option(help="Write the miss-rate curves to this HTML file.")]


def evaluate(
    truth: Truth,
    detections: Results,
    split: Split = None,
    iou_type: Overlap = IouType.BBOX,
    protocol: Rules = None,
    max_detections: Limit = None,
    iou: Iou = None,
    as_json: AsJson = False,
    class_name: ClassName = None,
    plot: Plot = None,
) -> None:
    """Score saved detections."""
    with bad_input_exits():
        from detcheck.cli.evaluate import evaluate
        from detcheck.cli.scoring import Request

        masks = iou_type == IouType.SEGM
        evaluate(Request(truth, split, masks, protocol, max_detections, iou, as_json, class_name, plot), detections)


def diff(
    truth: Truth,
    before: Results,
    after: Results,
    max_map_drop: Annotated[
        float | None,
        typer.Option(min=0, max=100, callback=a_number, help=f"In AP points. [default: {DEFAULT_MAP_DROP}]"),
    ] = None,
    max_class_drop: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, callback=a_number, help=f"A share of one class's AP. [default: {DEFAULT_CLASS_DROP}]"
        ),
    ] = None,
    max_miss_rate_rise: Annotated[
        float | None,
        typer.Option(
            min=0, max=100, callback=a_number, help=f"In points, for citypersons. [default: {DEFAULT_MISS_RATE_RISE}]"
        ),
    ] = None,
    resamples: Annotated[
        int, typer.Option(min=40, max=MAX_RESAMPLES, help="Of the images, for intervals.")
    ] = DEFAULT_RESAMPLES,
    split: Split = None,
    iou_type: Overlap = IouType.BBOX,
    protocol: Rules = None,
    max_detections: Limit = None,
    iou: Iou = None,
    as_json: AsJson = False,
    class_name: ClassName = None,
    plot: Plot = None,
) -> None:
    """Compare two runs. Exits 1 past the budget, or if a class collapsed."""
    with bad_input_exits():
        from detcheck.cli.diff import diff
        from detcheck.cli.scoring import Request
        from detcheck.verdict.budgets import Budgets, CrowdBudgets
        from detcheck.verdict.checks import is_green

        masks = iou_type == IouType.SEGM
        request = Request(truth, split, masks, protocol, max_detections, iou, as_json, class_name, plot)
        misplaced = (max_map_drop, max_class_drop) if request.miss_rates else (max_miss_rate_rise,)
        if any(budget is not None for budget in misplaced):
            raise DetcheckError(
                "--protocol citypersons takes --max-miss-rate-rise, and the others --max-map-drop and --max-class-drop."
            )
        crowds = () if max_miss_rate_rise is None else (CrowdBudgets(max_miss_rate_rise, {}),)
        budgets = Budgets(max_map_drop=max_map_drop, max_class_drop=max_class_drop, crowds=crowds)
        exit_with(is_green(diff(request, before, after, budgets, resamples)))


def download(
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path("data/coco"),
    images: Annotated[int | None, typer.Option(min=1, help="Only the subset that `images = N` chooses.")] = None,
    mirror: Annotated[str | None, typer.Option(help="Another server with COCO's own files and paths.")] = None,
) -> None:
    """Fetch COCO val2017. Run it again to resume."""
    from rich.console import Console

    from detcheck.cli.download import HOME, download
    from detcheck.report.progress import progress
    from detcheck.text import counted

    with bad_input_exits(), progress(Console(stderr=True), "COCO", 0) as update:
        count = download(folder, images, mirror or HOME, update)
    typer.echo(f"{folder} holds {counted(count, 'image')} of COCO val2017. Set it as `data` in the suite.")
