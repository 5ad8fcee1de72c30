"""The baseline files' format. Every version that was released must stay readable."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType

from detcheck.errors import DetcheckError
from detcheck.files import read_json
from detcheck.limits import MAX_DETECTIONS
from detcheck.measure.figures import SpeedFigures
from detcheck.measure.hardware import Hardware
from detcheck.measure.speed import Trial
from detcheck.metrics import agreement
from detcheck.metrics.bootstrap import Shift, plain_shifts
from detcheck.metrics.operating.curve import Curve, Tally, knots
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.metrics.operating.thresholds import Threshold, general
from detcheck.metrics.scores import Evaluation, Scores

VERSION = 1
MIN_TRIALS = 4  # fewer give no interval

Count = Annotated[int, Meta(ge=0, le=10**9)]
Score = Annotated[float, Meta(ge=0, le=1)] | None


class Anchor(msgspec.Struct, frozen=True):
    """Where one number stood when it was first saved, and how much worse the saves since have made it."""

    value: float
    drift: Annotated[float, Meta(ge=-100, le=1e12)] = 0.0  # a share of a time, or points of a score


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    hardware: Hardware
    protocol: dict[str, str]
    under_test: dict[str, str]
    suite: str | None = None  # its file, from pytest's root directory
    budgets: dict[str, Annotated[float, Meta(ge=0, le=1e6)]] = {}
    anchors: dict[str, Anchor] = {}  # one without any is its own anchor


class SpeedBaseline(Baseline, frozen=True, kw_only=True):
    control: dict[str, str]  # what the control ran on; it corrects only while this is unchanged
    figures: SpeedFigures
    trials: Annotated[list[Trial], Meta(min_length=MIN_TRIALS)]
    timed_images: tuple[str, ...] | UnsetType = UNSET  # by name, so that later runs find them in changed data


# Digests of data follow the order of the images' ids. Where their names have another order, a second digest follows
# that one, so that renumbering the images changes at most one of the two.
DigestByName = str | UnsetType


class MaskScores(msgspec.Struct, frozen=True, kw_only=True):
    outlines: str  # a digest of the annotated masks
    outlines_by_name: DigestByName = UNSET
    scores: dict[str, Score]
    ap_by_class: dict[str, Score]
    recall_by_class: dict[str, Score]

    def __post_init__(self) -> None:
        _require_map(self.scores)

    def as_scores(self) -> Scores:
        return Scores(self.scores, self.ap_by_class, self.recall_by_class)


class CrowdScores(msgspec.Struct, frozen=True, kw_only=True):
    subsets: str  # a digest of the class and of what each subset holds
    subsets_by_name: DigestByName = UNSET
    name: str | UnsetType = UNSET  # of the class
    best_swept_map: float | UnsetType = UNSET  # of the boxes before NMS, at any of the thresholds
    nms_thresholds: tuple[float, ...]
    scores: dict[str, Annotated[float, Meta(ge=0, le=1e6)] | None]

    def shifts_to(self, later: "CrowdScores") -> dict[str, Shift]:
        """Of the numbers that both measured alike."""
        shifts, same_sweep = plain_shifts(self.scores, later.scores), self.nms_thresholds == later.nms_thresholds
        return {name: each for name, each in shifts.items() if same_sweep or not name.startswith("nms_")}


class OperatingScores(msgspec.Struct, frozen=True, kw_only=True):
    """Enough of a pass to judge it at a score threshold without its detections."""

    outline: dict[str, str]  # see `Curve.outline`
    objects: Count
    images: Annotated[int, Meta(ge=1, le=10**9)]
    empty_images: Count
    extremes: tuple[float, float]
    by_class: dict[str, Tally] = {}  # at the deployed threshold

    @classmethod
    def of(cls, outcomes: Outcomes) -> Self:
        curve, deployed = outcomes.curve, outcomes.deployed
        return cls(
            outline=curve.outline(),
            objects=curve.objects,
            images=curve.images,
            empty_images=curve.empty_images,
            extremes=curve.extremes,
            by_class={} if deployed is None else outcomes.by_class(general(deployed)),
        )

    def __post_init__(self) -> None:
        if not all(
            ((ranks := knots(words)[:, 0]) >= 1).all() and (ranks <= MAX_DETECTIONS).all()
            for words in self.outline.values()
        ):
            raise ValueError("`outline` has a rank that is out of range")

    def as_curve(self) -> Curve:
        return Curve({}, self.objects, self.images, self.empty_images, self.extremes).with_outline(self.outline)


class AccuracyBaseline(Baseline, frozen=True, kw_only=True):
    scores: dict[str, Score]
    ap_by_class: dict[str, Score]
    recall_by_class: dict[str, Score] | UnsetType = UNSET
    objects_by_class: dict[str, Count] | UnsetType = UNSET
    undetected_classes: tuple[str, ...] | UnsetType = UNSET  # those with objects but with no detection at all
    detections: Annotated[str, Meta(pattern=r"^detections-[0-9a-f]+\.npz$")] | None = None
    masks: MaskScores | UnsetType = UNSET
    no_masks: Literal["switched off", "not annotated"] | UnsetType = UNSET  # why a model's masks were not scored
    crowds: CrowdScores | UnsetType = UNSET
    operating: OperatingScores | UnsetType = UNSET
    deploy_threshold: float | Annotated[dict[str, float], Meta(min_length=1)] | UnsetType = UNSET
    confident_boxes: Count | UnsetType = UNSET  # only without labels, where there are no scores
    protocol_by_name: dict[str, str] | UnsetType = UNSET

    @classmethod
    def of(cls, boxes: Evaluation, **fields: Any) -> Self:
        """Make the record of these scored boxes."""
        scores = boxes.scores
        return cls(
            scores=scores.summary,
            ap_by_class=scores.ap_by_class,
            recall_by_class=scores.recall_by_class,
            objects_by_class=boxes.objects_by_class,
            undetected_classes=boxes.undetected_classes,
            **fields,
        )

    def __post_init__(self) -> None:
        if not self.unlabelled:
            _require_map(self.scores)

    @property
    def unlabelled(self) -> bool:
        return self.protocol.get("metric") == agreement.METRIC

    def as_scores(self) -> Scores:
        return Scores(self.scores, self.ap_by_class, self.recall_by_class or {})

    @property
    def deployed(self) -> Threshold | None:
        return None if self.deploy_threshold is UNSET else self.deploy_threshold

    def paired_with(self, later: "AccuracyBaseline") -> OperatingPair | None:
        """Pair two records at the score threshold, as closely as their outlines allow."""
        old, new = self.operating, later.operating
        if not (old and new):
            return None
        first, second = (None if side.deployed is None else general(side.deployed) for side in (self, later))
        if None in (first, second) and any(isinstance(side.deployed, dict) for side in (self, later)):
            return None  # only one side's scores were shifted by class
        pair = OperatingPair.of_curves((old.as_curve(), new.as_curve()), (first, second))
        return replace(
            pair, before=pair.before._replace(by_class=old.by_class), now=pair.now._replace(by_class=new.by_class)
        )


def _require_map(scores: dict[str, Score]) -> None:
    if scores.get("mAP") is None:
        raise ValueError("`scores` does not hold mAP")


B = TypeVar("B", bound=Baseline)


def encode(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record, order="sorted"), indent=2) + b"\n"


def decode(path: Path, kind: type[B]) -> B:
    advice = "It was left as it is. Restore it from version control, or delete it and record it again."
    try:
        parsed = read_json(path)
    except DetcheckError as error:
        raise DetcheckError(f"Damaged baseline: {error}\n{advice}") from None
    if not isinstance(parsed, dict) or "version" not in parsed:
        raise DetcheckError(f"Damaged baseline: {path} has no format version.\n{advice}")
    if parsed["version"] != VERSION:
        raise DetcheckError(
            f"The baseline {path} has the unknown format version {parsed['version']!r}; this detcheck reads "
            f"version {VERSION}. It was left as it is. Upgrade detcheck."
        )
    try:
        return msgspec.convert(parsed, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DetcheckError(f"Damaged baseline: {path}: {error}.\n{advice}") from None
