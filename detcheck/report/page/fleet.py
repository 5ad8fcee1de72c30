"""The charts that compare models."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from detcheck.report.charts import COLOURS, Figure, axis, figure, plain
from detcheck.report.entries import Entry

DASHES = ("solid", "dash", "dot", "dashdot")
MOST_NAMED, LABEL_LENGTH = 6, 22
FRONT, REST = COLOURS[0], "#6f7a87"


def pareto_front(entries: Sequence[Entry]) -> list[Entry]:
    """Those that no other beats in both time and mAP, fastest first."""
    front: list[Entry] = []
    for each in sorted(entries, key=lambda each: (each.ms, -(each.mAP or 0))):
        if not front or (each.mAP or 0) > (front[-1].mAP or 0):
            front.append(each)
    return front


def trade_offs(entries: Sequence[Entry], machine: str) -> Iterator[Figure]:
    """Accuracy against speed, for each batch size. A front is drawn only among models scored on the same data."""
    usable = [each for each in entries if each.machine == machine and each.ms and each.mAP is not None]
    # Many names would cover one another, so those points take their rows' numbers in the table.
    models = list(dict.fromkeys(each.model for each in entries if each.machine == machine))
    named = len(models) <= MOST_NAMED and all(len(each) <= LABEL_LENGTH for each in models)
    labels = {model: model if named else str(row) for row, model in enumerate(models, start=1)}
    for size in sorted({each.batch_size for each in usable}):
        by_data: dict[object, list[Entry]] = {}
        for each in (each for each in usable if each.batch_size == size):
            protocol = each.accuracy.measured.protocol if each.accuracy and each.accuracy.measured else {}
            by_data.setdefault((protocol.get("annotations"), protocol.get("metric")), []).append(each)
        traces = []
        for own in by_data.values():
            front = pareto_front(own)
            rest = [each for each in own if each not in front]
            traces += [
                _points(rest, REST, labels),
                _points(front, FRONT, labels) | {"line": {"shape": "hv", "width": 1}},
            ]
            traces[-1]["mode"] += "+lines"
        yield figure(
            f"Batch {size}: the Pareto front is blue", traces, axis("ms a batch", True), axis("mAP"), showlegend=False
        )


def scaling(entries: Sequence[Entry], machine: str) -> Iterator[Figure]:
    own = sorted((each for each in entries if each.machine == machine and each.speed), key=lambda each: each.batch_size)
    sizes, traces = sorted({each.batch_size for each in own}), []
    styles = itertools.cycle(itertools.product(DASHES, COLOURS))
    for name, (dash, colour) in zip(dict.fromkeys(each.name for each in own), styles, strict=False):
        timed = [
            (each.batch_size, each.speed.figures.images_per_second) for each in own if each.name == name and each.speed
        ]
        line = {
            "mode": "lines+markers",
            "name": plain(name),
            "line": {"color": colour, "dash": dash, "width": 1.5},
            "hoverlabel": {"namelength": -1},
        }
        traces.append({"x": [each[0] for each in timed], "y": [each[1] for each in timed], **line})
    if len(sizes) > 1:
        x = {"title": {"text": "batch size"}, "type": "log", "tickvals": sizes}
        yield figure(
            "Scaling with batch size", traces, x, axis("images a second", True), height=max(340, 100 + 20 * len(traces))
        )


def stages(entries: Sequence[Entry], machine: str) -> Iterator[Figure]:
    """At each model's smallest batch size."""
    own = sorted((each for each in entries if each.machine == machine), key=lambda each: -each.batch_size)
    times = {each.model: (each, each.speed.figures.stages) for each in own if each.speed and each.speed.figures.stages}
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": stage,
            "y": [plain(each.name) for each, _ in times.values()],
            "x": [100 * ms.get(stage, 0) / sum(ms.values()) for _, ms in times.values()],
            "hovertext": [f"{ms.get(stage, 0):.3g} ms at batch {each.batch_size}" for each, ms in times.values()],
            "marker": {"color": colour},
        }
        for stage, colour in zip(("preprocess", "forward", "postprocess"), (COLOURS[4], FRONT, COLOURS[2]), strict=True)
    ]
    if times:
        y = {"type": "category", "autorange": "reversed", "dtick": 1}
        yield figure(
            "Time by stage",
            traces,
            axis("% of a call"),
            y,
            barmode="stack",
            legend={"traceorder": "normal"},
            height=max(190, 120 + 20 * len(times)),
        )


def _points(entries: Sequence[Entry], colour: str, labels: Mapping[str, str]) -> dict[str, Any]:
    return {
        "x": [each.ms for each in entries],
        "y": [100 * (each.mAP or 0) for each in entries],
        "mode": "markers+text",
        "text": [plain(labels[each.model]) for each in entries],
        "hovertext": [plain(each.name) for each in entries],
        "hovertemplate": "%{hovertext}<br>%{x:.3~r} ms, %{y:.2f} mAP<extra></extra>",
        "textposition": "top left",
        "textfont": {"size": 11, "color": colour},
        "cliponaxis": False,
        "marker": {"color": colour, "size": 8},
    }
