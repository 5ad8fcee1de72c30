"""What the gate's assertions return, and what the closing tables are made from."""

import msgspec

from detcheck.measure.figures import SpeedFigures
from detcheck.metrics.comparison import Comparison
from detcheck.report.crowds import CrowdResult
from detcheck.report.pictures import Picture
from detcheck.verdict import Verdict
from detcheck.verdict.change import Change


class Result(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    case: str
    verdict: Verdict
    explanation: tuple[str, ...] = ()
    untrained: bool = False

    @property
    def shown_name(self) -> str:
        return f"{self.case} (untrained)" if self.untrained else self.case


class ErrorResult(Result, frozen=True, kw_only=True):
    kind: str
    out_of_memory: bool = False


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
    figures: SpeedFigures
    baseline_ms: float | None = None
    change: Change | None = None
    parent: ParentSpeed | None = None


class AccuracyResult(Result, frozen=True, kw_only=True):
    model: str
    batch_size: int
    device: str
    scores: dict[str, float | None]
    ap_by_class: dict[str, float | None]
    baseline_map: float | None = None
    comparison: Comparison | None = None
    classes_left_out: tuple[str, ...] = ()
    detections_left_out: int = 0
    classes_missing: tuple[str, ...] = ()
    images: int
    size_mib: float | None = None
    mask_scores: dict[str, float | None] | None = None
    baseline_mask_map: float | None = None
    published: dict[str, float] = {}  # of `boxes` and of `masks`
    unlike_published: tuple[str, ...] = ()
    parent: ParentAccuracy | None = None
    crowds: CrowdResult | None = None
    pictures: tuple[Picture, ...] = ()


AnyResult = ErrorResult | SpeedResult | AccuracyResult
