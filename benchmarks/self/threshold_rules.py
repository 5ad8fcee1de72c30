"""Count how often the checks at the score threshold, on slices and without labels fire on noise in real detections."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from class_rule import FILES
from rates import print_table

from detcheck.data.formats import read_annotations
from detcheck.data.results import read_results
from detcheck.metrics.agreement import METRIC, Boxes, agree
from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Rule, Verdict
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference

BLANK = {"hardware": None, "protocol": {}, "under_test": {}}
UNLABELLED = AccuracyBaseline(scores={}, ap_by_class={}, **BLANK | {"protocol": {"metric": METRIC}})
COLUMNS = ("mAP", "F1", "at 0.5", "false alarms", "26 slices", "without labels", "its 26 slices")


def failures(truth, old, new):
    """Return the columns in which the new detections fail against the old."""
    slices = {str(at): np.arange(len(truth.images)) // 5 == at for at in range(len(truth.images) // 5)}
    runs, budgets = [evaluate(truth, each, Coco()) for each in (old, new)], Budgets().or_defaults()
    before, now = (AccuracyBaseline.of(run, **BLANK) for run in runs)
    for threshold, column in ((None, "F1"), (0.5, "at 0.5")):
        pair = OperatingPair.of(*(Outcomes(run.matches, None, threshold) for run in runs), slices)
        columns = {Rule.MAP: "mAP", Rule.AT_THRESHOLD: column, Rule.SLICE: "26 slices"}
        columns |= dict.fromkeys((Rule.FALSE_ALARMS, Rule.COPIES), "false alarms")
        checks = judge(Reference("stored", before, budgets, operating=pair), now)
        yield from (columns.get(check.rule) for check in checks if check.verdict == Verdict.REGRESSED)
    sides = (Boxes(each, truth.classes) for each in (old, new))
    agreement = agree(*sides, [image.name for image in truth.images], slices)
    for check in judge(Reference("stored", UNLABELLED, budgets, agreement=agreement), UNLABELLED):
        if check.verdict == Verdict.REGRESSED:
            yield "its 26 slices" if "slice" in check.name else "without labels"


def noisy(found, share, rng):
    xywh = found.xywh + rng.normal(0, share, found.xywh.shape) * np.tile(found.xywh[:, 2:], 2)
    return replace(found, xywh=xywh, score=(found.score * rng.normal(1, share, len(found))).clip(0, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=100, help="for each detector")
    arguments = parser.parse_args()
    truth, rng = read_annotations(arguments.data / "coco130").truth, np.random.default_rng(0)
    found = {name: read_results(arguments.data / file, truth).joined() for name, file in FILES.items()}
    counts = Counter(set(failures(truth, found["DETR"], found["DETR in BF16"])))
    rows = [["DETR, FP32 -> BF16", 1, *(counts[column] for column in COLUMNS)]]
    for share in (0.001, 0.003, 0.01):
        originals = [found[name] for name in ("DETR", "YOLOX-nano", "FastestDet")] * arguments.draws
        counts = Counter(each for old in originals for each in set(failures(truth, old, noisy(old, share, rng))))
        rows.append([f"noise of {share:.1%} on boxes and scores", len(originals), *(counts[each] for each in COLUMNS)])
    print_table(["harmless change", "comparisons", *COLUMNS], rows)


if __name__ == "__main__":
    main()
