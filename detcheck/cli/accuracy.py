"""The subcommands for annotations and detections."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detcheck.cli.shared import REGRESSION, AsJson, a_number, bad_input_exits
from detcheck.errors import DetcheckError
from detcheck.limits import (
    DEFAULT_MAP_DROP,
    DEFAULT_MISS_RATE_RISE,
    DEFAULT_RESAMPLES,
    MAX_BOXES_AN_IMAGE,
    MAX_RESAMPLES,
)

if TYPE_CHECKING:
    from detcheck.scoring.crowds import CrowdScoring
    from detcheck.scoring.precision import Scoring


class IouType(StrEnum):
    BBOX = "bbox"
    SEGM = "segm"


class ProtocolName(StrEnum):
    COCO = "coco"
    VOC = "voc"
    CITYPERSONS = "citypersons"


Truth = Annotated[
    Path, typer.Argument(help="The annotations: a COCO file, a data.yaml, an .odgt, or a data set's folder.")
]
Results = Annotated[Path, typer.Argument(help="A COCO results file.")]
Split = Annotated[str | None, typer.Option(help="Which split, such as val2017.")]
Overlap = Annotated[IouType, typer.Option(help="Score boxes or masks.")]
Rules = Annotated[ProtocolName, typer.Option(help="COCO's twelve numbers, Pascal VOC's mAP, or miss rates.")]
Limit = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_BOXES_AN_IMAGE,
        help="For each class in an image. [default: 100 for coco, all for voc, 1000 for citypersons]",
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
    protocol: Rules = ProtocolName.COCO,
    max_detections: Limit = None,
    iou: Iou = None,
    as_json: AsJson = False,
    class_name: ClassName = None,
    plot: Plot = None,
) -> None:
    """Score saved detections."""
    with bad_input_exits():
        _scoring(truth, split, iou_type, protocol, max_detections, iou, as_json, class_name, plot).show_scores(
            detections
        )


def diff(
    truth: Truth,
    before: Results,
    after: Results,
    max_map_drop: Annotated[
        float | None,
        typer.Option(min=0, max=100, callback=a_number, help=f"In AP points. [default: {DEFAULT_MAP_DROP}]"),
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
    protocol: Rules = ProtocolName.COCO,
    max_detections: Limit = None,
    iou: Iou = None,
    as_json: AsJson = False,
    class_name: ClassName = None,
    plot: Plot = None,
) -> None:
    """Compare two runs. Exits 1 past the budget, or if a class collapsed."""
    budget, default, misplaced = max_map_drop, DEFAULT_MAP_DROP, max_miss_rate_rise
    if protocol == ProtocolName.CITYPERSONS:
        budget, default, misplaced = max_miss_rate_rise, DEFAULT_MISS_RATE_RISE, max_map_drop
    with bad_input_exits():
        if misplaced is not None:
            raise DetcheckError("--protocol citypersons takes --max-miss-rate-rise, and the others --max-map-drop.")
        scoring = _scoring(truth, split, iou_type, protocol, max_detections, iou, as_json, class_name, plot)
        if not scoring.show_change(before, after, default if budget is None else budget, resamples).passes:
            raise typer.Exit(REGRESSION)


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

    with bad_input_exits(), progress(Console(stderr=True), "COCO", 0) as update:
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
    class_name: str | None,
    plot: Path | None,
) -> "Scoring | CrowdScoring":
    from detcheck.data.formats import read_annotations

    masks = iou_type == IouType.SEGM
    if protocol == ProtocolName.CITYPERSONS:
        from detcheck.metrics.crowds.scores import Scenes
        from detcheck.metrics.crowds.subsets import crowd_label
        from detcheck.scoring.crowds import CrowdScoring

        if masks:
            raise DetcheckError("Miss rates are of boxes, so drop --iou-type segm.")
        if plot is not None and plot.suffix.lower() not in ("", ".htm", ".html"):
            raise DetcheckError(f"--plot writes HTML, so name the file {plot.stem}.html.")
        annotated = read_annotations(truth, split).truth
        return CrowdScoring(
            annotated, Scenes(annotated, crowd_label(annotated, class_name, "--class"), iou, limit), as_json, plot
        )
    from detcheck.metrics.protocols import protocol_named
    from detcheck.scoring.precision import Scoring

    if class_name is not None or plot is not None:
        raise DetcheckError("--class and --plot are for miss rates. Add --protocol citypersons.")
    rules = protocol_named(protocol, limit, iou)
    return Scoring(read_annotations(truth, split, masks).truth, rules, as_json)
