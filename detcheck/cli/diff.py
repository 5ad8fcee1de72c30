"""`detcheck diff`: the gate's verdict and explanation, for two files of detections."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from detcheck.cli.scoring import Request, read_detections, score_miss_rates, score_precision
from detcheck.diagnose.accuracy import Scored, diagnose
from detcheck.errors import DetcheckError
from detcheck.measure.hardware import NO_HARDWARE
from detcheck.metrics.bootstrap import plain_shifts
from detcheck.metrics.crowds.scores import crowd_shifts
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.metrics.scores import Evaluation
from detcheck.report import accuracy as say
from detcheck.report import crowds, operating
from detcheck.report.checks import sentences
from detcheck.report.console import Terminal
from detcheck.report.scores import points, signed, span, table
from detcheck.store.baselines import AccuracyBaseline, CrowdScores
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.store.results import CrowdResult, OperatingResult
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import worst
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference


def diff(request: Request, old: Path, new: Path, budgets: Budgets, resamples: int) -> Verdict:
    return (_miss_rates if request.miss_rates else _precision)(request, old, new, budgets.or_defaults(), resamples)


def _precision(request: Request, old: Path, new: Path, budgets: Budgets, resamples: int) -> Verdict:
    truth, protocol = request.for_precision()
    # Parsing needs the most memory, so both files are read before anything else is held.
    files = [earlier := read_detections(old, truth), reported := read_detections(new, truth, like=earlier)]
    before, after = (_scored(score_precision(file, truth, protocol)) for file in files)
    old_side, new_side = (
        Outcomes(side.boxes.matches, file.others(), request.threshold)
        for side, file in zip((before, after), files, strict=True)
    )
    del files, earlier
    with Console(stderr=True).status("Comparing"):
        pair = OperatingPair.of(old_side, new_side, {})
        verdict = worst(checks := judge(Reference("stored", before.record, budgets, operating=pair), after.record))
        diagnosis = diagnose(checks, before, dataclasses.replace(after, reported=reported), True, resamples)
    causes = say.causes_of(checks, after.boxes, diagnosis)
    _require_comparison(checks, causes)
    assert diagnosis.boxes is not None
    if request.as_json:
        fields: dict[str, Any] = dataclasses.asdict(diagnosis.boxes) | _at_threshold(operating.result_of(pair, truth))
        fields["regressed_in"] = [check.name for check in checks if check.verdict == Verdict.REGRESSED]
        collapsed = [check.subjects[0] for check in checks if check.rule == Rule.CLASS_AP]
        print(
            json.dumps(
                fields.pop("summary")
                | fields
                | {"verdict": verdict, "collapsed": collapsed, "causes": diagnosis.causes}
            )
        )
        return verdict
    rows = (
        (key, points(shift.before), points(shift.after), signed(shift.delta), span(shift))
        for key, shift in diagnosis.boxes.summary.items()
    )
    details = say.details(before.boxes.scores, after.boxes.scores, diagnosis.boxes)
    first, *rest = *sentences(checks), *say.held_map(checks, budgets), *causes
    console = Terminal()
    console.print(table("", ["metric", "before", "after", "change", "95% interval"], rows), "")
    console.out(*details, *operating.explanation(checks, pair, truth), "", f"{verdict}: {first}", *rest, sep="\n")
    return verdict


def _miss_rates(request: Request, old: Path, new: Path, budgets: Budgets, resamples: int) -> Verdict:
    truth, scenes = request.for_miss_rates()
    before, after = (score_miss_rates(path, truth, scenes) for path in (old, new))
    with Console(stderr=True).status("Comparing"):
        shifts = crowd_shifts(before, after, resamples)
    theirs, own = (CrowdScores(subsets=scenes.name, nms_thresholds=(), scores=run.scores) for run in (before, after))
    verdict = worst(checks := judge(Reference("stored", theirs, budgets, crowd_intervals=shifts), own))
    _require_comparison(checks)
    result = CrowdResult.of(after, shifts, before)
    causes = list(crowds.explanation(checks, result, after, before))
    request.draw(result)
    deciding = [check for check in checks if check.verdict == verdict != Verdict.PASS]
    if request.as_json:
        fields = {name: dataclasses.asdict(shift) for name, shift in shifts.items()}
        print(
            json.dumps(fields | {"verdict": verdict, "decided_by": [each.name for each in deciding], "causes": causes})
        )
        return verdict
    first, *rest = sentences(deciding) or [f"The miss rates are within the budget of {budgets.crowds[0].general:g}."]
    console = Terminal()
    console.print(*crowds.crowd_tables("", result), "")
    console.out(f"{verdict}: {first}", *rest, *causes, sep="\n")
    return verdict


def _at_threshold(result: OperatingResult) -> dict[str, object]:
    """Return the figures at the threshold, each with `before`, `after` and `delta`, and the objects that differ."""
    assert result.before is not None
    shifts = {name: dataclasses.asdict(shift) for name, shift in plain_shifts(result.before, result.now).items()}
    objects = {name: getattr(result, name) for name in ("lost", "gained", "lost_objects", "gained_objects")}
    return shifts | objects | {"threshold": result.now["threshold"]}


def _scored(boxes: Evaluation) -> Scored:
    return Scored(AccuracyBaseline.of(boxes, hardware=NO_HARDWARE, protocol={}, under_test={}), boxes)


def _require_comparison(checks: Sequence[Check], causes: Sequence[str] = ()) -> None:
    """Files that cannot be judged are bad input, and not a regression."""
    if worst(checks) == Verdict.ERROR:
        errors = sentences([check for check in checks if check.verdict == Verdict.ERROR])
        raise DetcheckError("\n".join([*errors, *causes, "Nothing was compared."]))
