"""The charts of one case."""

from collections.abc import Iterator, Mapping
from typing import Any

from detcheck.metrics.precision import RECALLS
from detcheck.report.charts import COLOURS, Figure, axis, figure, plain
from detcheck.report.scores import VISIBLE
from detcheck.store.results import AccuracyResult, SpeedResult

NOW, WORSE, BETTER, BEFORE = *COLOURS[:3], "#b4bcc6"
MOST_CLASSES = 15
CATEGORIES = {"type": "category", "autorange": "reversed", "dtick": 1}


def speed_figures(result: SpeedResult) -> Iterator[Figure]:
    if result.samples_ms:
        warm = {
            "type": "box",
            "x": result.warmup_ms,
            "name": "warm-up",
            "boxpoints": "all",
            "marker": {"color": COLOURS[4]},
        }
        timed = {
            "type": "box",
            "x": result.samples_ms,
            "name": "timed",
            "boxpoints": "all",
            "marker": {"color": NOW, "size": 3},
        }
        traces = [each | {"pointpos": 0, "jitter": 0.8} for each in (timed, warm)]
        wide = max(calls := result.samples_ms + result.warmup_ms) > 8 * min(calls)
        yield figure("Latency, with the warm-up apart", traces, axis("ms a batch", wide), {}, showlegend=False)
    if stages := result.figures.stages:
        yield _before_and_now("Time by stage", "ms", result.baseline_stages, stages)


def accuracy_figures(result: AccuracyResult) -> Iterator[Figure]:
    if result.precision:
        traces = [
            {
                "x0": 0,
                "dx": float(RECALLS[1]),
                "y": curve,
                "name": plain(name),
                "mode": "lines",
                "line": {"color": COLOURS[2 * ("0.75" in name)], "dash": "dot" if "before" in name else "solid"},
            }
            for name, curve in result.precision.items()
        ]
        yield figure("Precision, averaged over the classes", traces, axis("recall"), axis("precision", range=[0, 1.02]))
    pairs = ((name, old, result.ap_by_class.get(name)) for name, old in result.baseline_ap_by_class.items())
    moved = {
        name: new - old for name, old, new in pairs if old is not None and new is not None and abs(new - old) >= VISIBLE
    }
    if moved:
        yield _class_changes(
            result,
            sorted(sorted(moved, key=lambda name: -abs(moved[name]))[:MOST_CLASSES], key=moved.__getitem__),
            moved,
        )
    if result.comparison:
        errors = result.comparison.errors.items()
        before, now = (
            {kind: 100 * getattr(each, side).ap_lost for kind, each in errors} for side in ("before", "after")
        )
        yield _before_and_now(
            "AP lost to each kind of error", f"points, at IoU {result.comparison.error_iou:g}", before, now
        )


def _class_changes(result: AccuracyResult, names: list[str], moved: Mapping[str, float]) -> Figure:
    bars: dict[str, Any] = {
        "type": "bar",
        "orientation": "h",
        "y": list(map(plain, names)),
        "x": [100 * moved[each] for each in names],
    }
    bars["marker"] = {"color": [WORSE if moved[each] < 0 else BETTER for each in names]}
    if result.comparison and all(each in result.comparison.ap_by_class for each in names):
        shifts = [(result.comparison.ap_by_class[each], moved[each]) for each in names]
        bars["error_x"] = {
            "array": [100 * ((each.high or 0) - delta) for each, delta in shifts],
            "arrayminus": [100 * (delta - (each.low or 0)) for each, delta in shifts],
            "thickness": 1,
            "color": "#333",
        }
    return figure(
        "Classes that changed most",
        [bars],
        axis("AP points" + ", with 95% intervals" * ("error_x" in bars)),
        CATEGORIES,
    )


def _before_and_now(title: str, unit: str, before: Mapping[str, float], now: Mapping[str, float]) -> Figure:
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": list(map(plain, values)),
            "x": list(values.values()),
            "marker": {"color": colour},
        }
        for name, values, colour in (("before", before, BEFORE), ("now", now, NOW))
        if values
    ]
    return figure(title, traces, axis(unit), CATEGORIES)
