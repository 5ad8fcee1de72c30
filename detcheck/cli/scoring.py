"""What `detcheck eval` and `detcheck diff` share: reading and scoring files, with notes on standard error."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from detcheck.data.columns import Reported, Truth
from detcheck.data.formats import read_annotations
from detcheck.data.results import read_results
from detcheck.errors import DetcheckError
from detcheck.files import refuse_to_replace_data, write_output
from detcheck.metrics.protocols import Coco, Protocol, protocol_named
from detcheck.metrics.scores import Evaluation, evaluate
from detcheck.report.console import Terminal
from detcheck.text import counted, listing

if TYPE_CHECKING:
    from detcheck.metrics.crowds.scores import CrowdRun, Scenes
    from detcheck.store.results import CrowdResult


@dataclass(frozen=True)
class Request:
    """The options of both commands."""

    truth: Path
    split: str | None
    masks: bool
    protocol: str | None
    limit: int | None
    iou: float | None
    as_json: bool
    class_name: str | None
    plot: Path | None
    threshold: float | None

    @property
    def miss_rates(self) -> bool:
        return self.protocol == "citypersons"

    def for_precision(self) -> tuple[Truth, Protocol]:
        if self.class_name is not None or self.plot is not None:
            raise DetcheckError("--class and --plot are for miss rates. Add --protocol citypersons.")
        truth = self._annotations()
        protocol = protocol_named(self.protocol, truth, self.limit, self.iou)
        if isinstance(protocol, Coco) and self.limit is None and protocol != Coco():
            note(
                f"An image has more than {Coco.limit} objects of one class, so {protocol.limit} detections of a class "
                f"are scored in each image. --max-detections {Coco.limit} gives pycocotools' numbers."
            )
        return truth, protocol

    def for_miss_rates(self) -> tuple[Truth, "Scenes"]:
        from detcheck.metrics.crowds.scores import Scenes
        from detcheck.metrics.crowds.subsets import crowd_label

        if self.threshold is not None:
            raise DetcheckError("Miss rates are read along a curve, so drop --threshold.")
        if self.masks:
            raise DetcheckError("Miss rates are of boxes, so drop --iou-type segm.")
        if self.plot is not None and self.plot.suffix.lower() not in ("", ".htm", ".html"):
            raise DetcheckError(f"--plot writes HTML, so name the file {self.plot.stem}.html.")
        if self.plot is not None:
            refuse_to_replace_data(self.plot)
        truth = self._annotations()
        return truth, Scenes(truth, crowd_label(truth, self.class_name, "--class"), self.iou, self.limit)

    def _annotations(self) -> Truth:
        truth = read_annotations(self.truth, self.split, self.masks).truth
        for line in truth.notes:
            note(line)
        return truth

    def draw(self, result: "CrowdResult") -> None:
        if self.plot is not None:
            from detcheck.report import charts

            write_output(self.plot, charts.page(charts.miss_rate_figure(result)).encode())


def read_detections(path: Path, truth: Truth, like: Reported | None = None) -> Reported:
    with Console(stderr=True).status("Reading"):
        reported = read_results(path, truth, like)
    for line in reported.notes:
        note(line)
    if left_out := reported.left_out:
        note(f"Left out {counted(left_out, 'detection')} of {path}, whose categories the annotations lack.")
    return reported


def score_precision(reported: Reported, truth: Truth, protocol: Protocol) -> Evaluation:
    with Console(stderr=True).status("Scoring"):
        return evaluate(truth, reported.joined(), protocol)


def score_miss_rates(path: Path, truth: Truth, scenes: "Scenes") -> "CrowdRun":
    found = read_detections(path, truth).joined()
    if len(found) and scenes.label not in found.label:
        others = listing([truth.classes[label] for label in sorted(set(found.label.tolist()))])
        note(f"{path} has no {scenes.name}, only: {others}. Are its category ids shifted?")
    with Console(stderr=True).status("Scoring"):
        return scenes.score(found)


def note(line: str) -> None:
    Terminal(stderr=True).out(line)
