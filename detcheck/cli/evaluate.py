"""`detcheck eval`: the scores of saved detections."""

import json
from pathlib import Path

from rich.console import Console

from detcheck.cli.scoring import Request, note, read_detections, score_miss_rates, score_precision
from detcheck.data.columns import Truth
from detcheck.diagnose.mistakes import SUSPICIOUS_MAP, likely_causes
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.report.scores import causes, points, table
from detcheck.text import listing


def evaluate(request: Request, path: Path) -> None:
    (_miss_rates if request.miss_rates else _precision)(request, path)


def _precision(request: Request, path: Path) -> None:
    truth, protocol = request.for_precision()
    run = score_precision(reported := read_detections(path, truth), truth, protocol)
    scores = run.scores
    for line in causes(likely_causes(run, reported) if scores.mAP < SUSPICIOUS_MAP else []):
        note(line)
    figures = {}
    if request.threshold is not None:
        figures = Outcomes(run.matches, reported.others()).curve.figures(request.threshold)
    if request.as_json:
        print(json.dumps(scores.summary | figures | {"ap_by_class": scores.ap_by_class}))
        return
    by_class = [(name, points(ap)) for name, ap in scores.ap_by_class.items() if ap is not None]
    summary = [(key, points(value)) for key, value in scores.summary.items()]
    Console().print(table("", ["class", "AP"], by_class), "", table("", ["metric", "value"], summary))
    if figures:
        from detcheck.report.operating import figures_table

        Console().print("", figures_table("", "", [("", figures)]))


def _miss_rates(request: Request, path: Path) -> None:
    # Imported here, since the usual command has no use for them and would start more slowly.
    from detcheck.metrics.crowds.scores import CURVE_POINTS
    from detcheck.report.crowds import crowd_tables
    from detcheck.store.results import CrowdResult

    truth, scenes = request.for_miss_rates()
    result = CrowdResult.of(score_miss_rates(path, truth, scenes))
    if truth.visibility is None:
        note("The annotations do not say what is visible, so CityPersons' subsets and `crowd` cannot be scored.")
    else:
        _note_other_regions(truth, scenes.name)
    request.draw(result)
    if request.as_json:
        curves = {"fppi": CURVE_POINTS.tolist(), **result.curves}
        print(json.dumps(result.scores | {"objects": result.objects, "counts": result.counts, "curves": curves}))
    else:
        Console().print(*crowd_tables("", result))


def _note_other_regions(truth: Truth, name: str) -> None:
    if others := sorted(set(truth.label[truth.regions].tolist()) - set(truth.label[~truth.regions].tolist())):
        note(
            f"As in CityPersons' script, the ignored boxes of {listing([truth.classes[label] for label in others])} "
            f"absorb no detection of {name}. If they should, give them that category."
        )
