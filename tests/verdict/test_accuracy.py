import json
from typing import NamedTuple

import numpy as np
import pytest
from coco_scenes import plain_scenes, scored

from detcheck.metrics.scores import Scores, dearest_object
from detcheck.store.baselines import AccuracyBaseline
from detcheck.store.checks import Rule
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.checks import worst
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference

BLANK = {"hardware": None, "protocol": {}, "under_test": {}}


class Judgement(NamedTuple):
    verdict: str
    collapsed: list


def judged(before, after, budget=0.3, **budgets):
    old, new = (
        side if isinstance(side, AccuracyBaseline) else AccuracyBaseline.of(side, **BLANK) for side in (before, after)
    )
    checks = judge(Reference("stored", old, Budgets(max_map_drop=budget, **budgets).or_defaults()), new)
    return Judgement(worst(checks), [check.subjects[0] for check in checks if check.rule == Rule.CLASS_AP])


def record(objects, **ap_by_class):
    scores = {"mAP": sum(ap_by_class.values()) / len(ap_by_class)}
    counts = dict.fromkeys(ap_by_class, objects)
    return AccuracyBaseline(scores=scores, ap_by_class=ap_by_class, objects_by_class=counts, **BLANK)


@pytest.mark.parametrize(
    ("objects", "before", "after", "share", "collapsed"),
    [
        (10, 0.8, 0.3, None, True),
        (9, 0.8, 0.0, None, False),
        (10, 0.8, 0.5, None, False),
        (10, 0.15, 0.0, None, True),
        (10, 11 / 101, 0.0, None, False),  # its only hit was lost, and it still has detections,
        (10, 11 / 101, 5.5 / 101, None, False),  # its only hit swapped ranks with a false positive
        (10, 0.3, 0.1, None, False),  # two objects' worth
        (100, 0.3, 0.1, None, True),
        (20, 0.0124, 0.0, None, False),
        (1000, 0.0124, 0.0, None, True),
        (1000, 0.004, 0.001, None, False),
        (100, 0.8, 0.6, None, False),
        (100, 0.8, 0.6, 0.2, True),
        (100, 0.8, 0.0, 1, False),
    ],
)
def test_what_counts_as_a_collapse(objects, before, after, share, collapsed):
    old, new = (record(objects, cat=ap, dog=0.9) for ap in (before, after))
    assert judged(old, new, 100, max_class_drop=share) == (("regressed", ["cat"]) if collapsed else ("pass", []))


@pytest.mark.parametrize("objects", [4, 5, 500])
@pytest.mark.parametrize("start", [0, 0.05])
def test_a_class_that_starts_to_work_pays_for_no_loss_in_another(objects, start):
    before = record(objects, cat=1.0, dog=start)
    assert judged(before, record(objects, cat=0.6, dog=0.9)).verdict == "regressed"
    assert judged(before, record(objects, cat=1.0, dog=0.9)).verdict == "improved"


def test_a_dead_class_of_two_objects_that_starts_to_work_pays_for_no_loss():
    before, after = record(20, a=1.0, b=0.0), record(20, a=0.6, b=1.0)
    after.objects_by_class["b"] = 2
    assert judged(before, after).verdict == "regressed"


def test_a_real_improvement_is_improved_and_no_class_collapses_either_way(real_data, tmp_path):
    truth = json.loads((real_data / "coco130/annotations/instances_val2017.json").read_text())
    files = (real_data / "detectors" / f"fastestdet_{side}.json" for side in ("before", "after"))
    before, after = (scored(tmp_path, truth, json.loads(file.read_text())) for file in files)
    assert (judged(before, after), judged(after, before)) == (("improved", []), ("regressed", []))


def test_a_collapse_fails_even_when_map_rose(tmp_path):
    truth, results = plain_scenes(class_ids=list(range(1, 21)))
    before = scored(tmp_path, truth, [each for each in results if each["category_id"] > 2])
    after = scored(tmp_path, truth, [each for each in results if each["category_id"] != 3])
    assert after.scores.mAP > before.scores.mAP
    assert judged(before, after) == ("regressed", ["c3"])


def test_on_real_data_each_lost_class_fails_and_rounding_never_does(real_data, tmp_path):
    files = ("annotations/instances_val2017.json", "detections/detr_fp32.json", "detections/detr_bf16.json")
    truth, results, bf16 = (json.loads((real_data / "coco130" / name).read_text()) for name in files)
    before, rng = scored(tmp_path, truth, results), np.random.default_rng(0)
    frequent = [each for each in truth["categories"] if before.objects_by_class[each["name"]] >= 10]
    assert len(frequent) > 20
    for lost in frequent:
        after = scored(tmp_path, truth, [each for each in results if each["category_id"] != lost["id"]])
        assert judged(before, after, budget=100).collapsed == [lost["name"]], before.scores.ap_by_class[lost["name"]]
    for _ in range(5):
        noise = rng.normal(1, 1e-5, (len(results), 5))
        jittered = [
            each | {"bbox": (each["bbox"] * row[:4]).tolist(), "score": each["score"] * row[4]}
            for each, row in zip(results, noise, strict=True)
        ]
        assert judged(before, scored(tmp_path, truth, jittered)).verdict == "pass"
    assert judged(before, scored(tmp_path, truth, bf16)).collapsed == []


def test_the_dearest_object_is_of_the_rarest_class_that_is_found():
    scores = Scores({}, {"cat": 0.9, "dog": 0.5, "elk": 0.0, "fox": None}, {})
    assert dearest_object(scores, {"cat": 50, "dog": 4, "elk": 1, "fox": 0}) == (pytest.approx(1 / 12), "dog")
