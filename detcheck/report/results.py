"""What the gate's assertions return, and what the closing tables are made from."""

import msgspec

from detcheck.measure.figures import SpeedFigures
from detcheck.metrics.comparison import Comparison
from detcheck.verdict import Verdict
from detcheck.verdict.change import Change


class Result(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    case: str
    verdict: Verdict
    explanation: tuple[str, ...] = ()
    untrained: bool = False


class ErrorResult(Result, frozen=True, kw_only=True):
    kind: str


class SpeedResult(Result, frozen=True, kw_only=True):
    figures: SpeedFigures
    baseline_ms: float | None = None
    change: Change | None = None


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


AnyResult = ErrorResult | SpeedResult | AccuracyResult
