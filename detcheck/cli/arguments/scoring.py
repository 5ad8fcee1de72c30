"""The subcommands for annotations and detections."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from detcheck.cli.arguments.shared import AsJson, a_number, bad_input_exits, exit_with
from detcheck.errors import DetcheckError
from detcheck.limits import (
    DEFAULT_BOX_SHARE,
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
Threshold = Annotated[
    float | None, typer.Option(min=0, max=1, callback=a_number, help="The score at which the detector is used.")
]
Drop = Annotated[
    float | None,
    typer.Option(min=0, max=100, callback=a_number, help="In points, at the score threshold. [default: 1]"),
]
Share = Annotated[
    float | None,
    typer.Option(
        min=0, callback=a_number, help=f"Without TRUTH: a share of BEFORE's boxes. [default: {DEFAULT_BOX_SHARE}]"
    ),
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
    threshold: Threshold = None,
) -> None:
    """Score saved detections."""
    with bad_input_exits():
        from detcheck.cli.evaluate import evaluate
        from detcheck.cli.scoring import Request

        masks = iou_type == IouType.SEGM
        evaluate(
            Request(truth, split, masks, protocol, max_detections, iou, as_json, class_name, plot, threshold),
            detections,
        )


def diff(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="[TRUTH] BEFORE AFTER", help="The annotations, if any, and two files of detections."),
    ],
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
    max_f1_drop: Drop = None,
    max_precision_drop: Drop = None,
    max_recall_drop: Drop = None,
    max_boxes_lost: Share = None,
    max_boxes_new: Share = None,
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
    threshold: Threshold = None,
) -> None:
    """Compare two runs. Exits 1 if AFTER is worse than a budget allows."""
    with bad_input_exits():
        from detcheck.cli.diff import diff
        from detcheck.cli.diff_unlabelled import diff_unlabelled
        from detcheck.cli.scoring import Request
        from detcheck.verdict.budgets import Budgets, CrowdBudgets
        from detcheck.verdict.checks import is_green

        if len(files) not in (2, 3):
            raise DetcheckError("Give TRUTH BEFORE AFTER, or only BEFORE AFTER to compare without labels.")
        masks = iou_type == IouType.SEGM
        if len(files) == 2:
            labelled = (max_map_drop, max_f1_drop, max_precision_drop, max_recall_drop, max_miss_rate_rise, split)
            if masks or any(each is not None for each in (*labelled, protocol, max_detections, iou, class_name, plot)):
                raise DetcheckError("One of these options needs annotations. Give TRUTH before the two files.")
            shares = Budgets(max_boxes_lost=max_boxes_lost, max_boxes_new=max_boxes_new, max_class_drop=max_class_drop)
            exit_with(is_green(diff_unlabelled(files[0], files[1], threshold, shares, as_json)))
        if max_boxes_lost is not None or max_boxes_new is not None:
            raise DetcheckError("--max-boxes-lost and --max-boxes-new are for two files without annotations.")
        truth, before, after = files
        request = Request(truth, split, masks, protocol, max_detections, iou, as_json, class_name, plot, threshold)
        drops = {"max_map_drop": max_map_drop, "max_class_drop": max_class_drop, "max_f1_drop": max_f1_drop}
        drops |= {"max_precision_drop": max_precision_drop, "max_recall_drop": max_recall_drop}
        misplaced = drops.values() if request.miss_rates else (max_miss_rate_rise,)
        if any(budget is not None for budget in misplaced):
            raise DetcheckError(
                "--protocol citypersons takes --max-miss-rate-rise, and the others budgets such as --max-map-drop."
            )
        crowds = () if max_miss_rate_rise is None else (CrowdBudgets(max_miss_rate_rise, {}),)
        budgets = Budgets(**drops, crowds=crowds)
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
