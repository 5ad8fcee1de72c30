"""Plotly figures, as plain data. Plotly reads a subset of HTML in any text, so names are escaped."""

import html
from typing import Any

from detcheck.metrics.crowds.scores import CURVE_POINTS
from detcheck.report.scores import points
from detcheck.store.results import CrowdResult

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b", "#7f7f7f", "#7b3294")

Figure = dict[str, Any]


def plain(name: str) -> str:
    return html.escape(name, quote=False)


def axis(title: str, logarithmic: bool = False, **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": title},
        **({"type": "log", "dtick": "D2", "minorloglabels": "complete"} if logarithmic else {}),
        **more,
    }


def figure(title: str, traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    return {"data": traces, "layout": {"title": {"text": plain(title)}, "xaxis": x, "yaxis": y, **layout}}


def miss_rate_figure(result: CrowdResult) -> Figure:
    traces = []
    for (name, curve), colour in zip(result.curves.items(), COLOURS, strict=False):
        for rates, dash in ((curve, "solid"), (result.baseline_curves.get(name), "dot")):
            if rates is not None:
                traces.append(
                    {
                        "x": CURVE_POINTS.tolist(),
                        "y": [100 * each for each in rates],
                        "name": f"{plain(name)} {points(result.scores[name])}"
                        if dash == "solid"
                        else f"{plain(name)} before",
                        "mode": "lines",
                        "line": {"color": colour, "dash": dash, "shape": "hv"},
                        "legendgroup": name,
                        "showlegend": dash == "solid",
                    }
                )
    title = f"Miss rate of {result.name}" + " (dotted: before)" * bool(result.baseline_curves)
    x, y = axis("false positives an image", True, dtick=1), axis("miss rate, %", True)
    return figure(title, traces, x, y, legend={"title": {"text": "MR-2"}})


def page(drawn: Figure) -> str:
    """One figure, in a file that works offline."""
    import plotly.io

    text: str = plotly.io.to_html(drawn, validate=False, config={"displaylogo": False})
    return text
