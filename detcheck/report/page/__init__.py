"""The report as one HTML file that works offline."""

import base64
from collections.abc import Iterator
from importlib import resources

import jinja2

from detcheck.report import charts
from detcheck.report.page import cases, fleet
from detcheck.report.summary import Summary
from detcheck.report.terminal import verdict_row
from detcheck.store.results import AccuracyResult, AnyResult, SpeedResult, label
from detcheck.verdict.checks import is_green, passes

SHOWN_FAILURES = 6


def page(summary: Summary) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.globals |= {"passes": passes, "is_green": is_green}
    return environment.get_template("report.html").render(
        summary=summary,
        shown=SHOWN_FAILURES,
        fleet=fleet,
        case_figures=_case_figures,
        label=label,
        verdict_row=verdict_row,
        plotly=(resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )


def _case_figures(result: AnyResult) -> Iterator[charts.Figure]:
    if isinstance(result, SpeedResult):
        yield from cases.speed_figures(result)
    if isinstance(result, AccuracyResult):
        yield from cases.accuracy_figures(result)
        if result.crowds:
            yield charts.miss_rate_figure(result.crowds)
