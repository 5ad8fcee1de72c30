"""What the gate's assertions return, and what the closing tables are made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from detcheck.measure.figures import SpeedFigures
from detcheck.measure.hardware import Hardware
from detcheck.metrics.agreement import Agreement
from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.comparison import Comparison
from detcheck.metrics.crowds.scores import CrowdRun
from detcheck.metrics.crowds.sweep import Sensitivity
from detcheck.store.acceptances import Acceptance
from detcheck.store.baselines import AccuracyBaseline, SpeedBaseline
from detcheck.store.checks import Change, Check, Verdict
from detcheck.suite.model import NAME


@dataclass(frozen=True)
class Picture:
    kind: str  # why it was chosen
    image: str
    jpeg: bytes


@dataclass(frozen=True)
class CrowdResult:
    name: str  # of the class
    scores: dict[str, float | None]
    counts: dict[str, tuple[int, int]]  # errors, and the objects or images that they are out of
    objects: dict[str, int]
    curves: dict[str, list[float]]
    shifts: dict[str, Shift]
    baseline_curves: dict[str, list[float]]
    sensitivity: Sensitivity | None = None

    @classmethod
    def of(
        cls, run: CrowdRun, shifts: Mapping[str, Shift] | None = None, before: CrowdRun | None = None
    ) -> "CrowdResult":
        earlier = before.curves if before else {}
        return cls(run.scenes.name, run.scores, run.counts, run.objects, run.curves, dict(shifts or {}), earlier)


@dataclass(frozen=True)
class OperatingResult:
    """Precision, recall, F1 and false positives at the score threshold."""

    now: dict[str, float | None]
    before: dict[str, float | None] | None = None
    deployed: bool = False  # or the threshold is that of the best F1
    slices: dict[str, tuple[float, float]] = field(default_factory=dict)  # F1 before and now
    lost: int | None = None  # objects that only the reference finds
    gained: int | None = None
    # The first of those, each as its image, its class and its xywh box.
    lost_objects: list[tuple[str, str, list[float]]] = field(default_factory=list)
    gained_objects: list[tuple[str, str, list[float]]] = field(default_factory=list)


class Result(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    case: str
    model: Annotated[str, Meta(pattern=rf"\A{NAME}\Z")]
    batch_size: Annotated[int, Meta(ge=1)]
    device: str
    hardware: Hardware
    verdict: Verdict
    checks: tuple[Check, ...] = ()
    explanation: tuple[str, ...] = ()
    gist: tuple[str, ...] = ()  # the finding and its cause, in a few lines
    notice: str | None = None  # how it was compared, if that is not simply with the run's reference
    reason: str | None = None  # for which its loss was accepted
    acceptance: Acceptance | None = None  # what `detcheck accept --reason` would write
    untrained: bool = False
    looser_budgets: tuple[str, ...] = ()  # than the baseline's
    replaces: str | None = None  # a digest of the baseline that it met
    acceptable: bool = False  # whether what it measured may become the baseline

    @property
    def shown_name(self) -> str:
        return f"{self.case} (untrained)" if self.untrained else self.case

    @property
    def machine(self) -> str:
        return self.hardware.speed_key


class ErrorResult(Result, frozen=True, kw_only=True):
    """Of a case that has no measurement."""

    kind: str
    out_of_memory: bool = False
    unfinished: bool = False  # its test never reached a verdict


class ParentSpeed(msgspec.Struct, frozen=True, kw_only=True):
    """Measured side by side."""

    name: str
    parent_ms: float
    own_ms: float
    speedup: float
    low: float
    high: float
    size_mib: float | None


class ParentAccuracy(msgspec.Struct, frozen=True, kw_only=True):
    """On the images that the variant was scored on."""

    name: str
    mAP: float
    mask_map: float | None
    size_mib: float | None


class SpeedResult(Result, frozen=True, kw_only=True):
    kind: ClassVar[str] = "speed"

    figures: SpeedFigures
    baseline_ms: float | None = None
    change: Change | None = None
    parent: ParentSpeed | None = None
    baseline_stages: dict[str, float] = {}
    samples_ms: tuple[float, ...] = ()  # thinned evenly
    warmup_ms: tuple[float, ...] = ()  # of the first process
    elsewhere_ms: dict[str, float] = {}  # on each stored machine, if this one has no baseline
    measured: SpeedBaseline | None = None


class AccuracyResult(Result, frozen=True, kw_only=True):
    kind: ClassVar[str] = "accuracy"

    scores: dict[str, float | None]
    ap_by_class: dict[str, float | None]
    baseline_map: float | None = None
    comparison: Comparison | None = None
    classes_left_out: tuple[str, ...] = ()
    detections_left_out: int = 0
    classes_missing: tuple[str, ...] = ()
    images: int | None = None
    size_mib: float | None = None
    mask_scores: dict[str, float | None] | None = None
    baseline_mask_map: float | None = None
    published: dict[str, float] = {}  # of `boxes` and of `masks`
    unlike_published: tuple[str, ...] = ()
    parent: ParentAccuracy | None = None
    crowds: CrowdResult | None = None
    operating: OperatingResult | None = None
    agreement: Agreement | None = None  # without labels, where `scores` is empty
    pictures: tuple[Picture, ...] = ()
    precision: dict[str, list[float]] = {}  # at 101 recalls, by the curve's name
    baseline_ap_by_class: dict[str, float | None] = {}
    measured: AccuracyBaseline | None = None
    detections: bytes | None = None  # packed, unless the baseline holds the same


AnyResult = ErrorResult | SpeedResult | AccuracyResult


def label(result: AnyResult) -> str:
    return f"{result.kind} {result.shown_name}"
