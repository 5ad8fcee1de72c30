"""`detcheck diff BEFORE AFTER`: the gate's verdict on two files of detections, without labels."""

import dataclasses
import json
from pathlib import Path

from detcheck.data.unlabelled_results import read_without_truth
from detcheck.errors import DetcheckError
from detcheck.measure.hardware import NO_HARDWARE
from detcheck.metrics.agreement import METRIC, Boxes, agree
from detcheck.report import agreement as say
from detcheck.report.checks import sentences
from detcheck.report.console import Terminal
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Verdict
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import worst
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference


def diff_unlabelled(old: Path, new: Path, threshold: float | None, budgets: Budgets, as_json: bool) -> Verdict:
    truth, files = read_without_truth([old, new])
    before, after = (Boxes(found, truth.classes, threshold) for found in files)
    agreement = agree(before, after, [image.name for image in truth.images], {})
    record = AccuracyBaseline(
        hardware=NO_HARDWARE, protocol={"metric": METRIC}, under_test={}, scores={}, ap_by_class={}
    )
    verdict = worst(checks := judge(Reference("stored", record, budgets.or_defaults(), agreement=agreement), record))
    if verdict == Verdict.ERROR:
        raise DetcheckError("\n".join([*sentences(checks), "Nothing was compared."]))
    if as_json:
        fields = dataclasses.asdict(agreement)
        failed = [check.name for check in checks if check.verdict == Verdict.REGRESSED]
        print(
            json.dumps(
                fields.pop("whole")
                | {"kept": agreement.whole.kept, "verdict": verdict, "regressed_in": failed}
                | fields
            )
        )
    else:
        first, *rest = sentences(checks) or ["The two agree within the budgets."]
        Terminal().out(*say.details(agreement), "", f"{verdict}: {first}", *rest, sep="\n")
    return verdict
