import json

import numpy as np
import pytest
from coco_scenes import plain_scenes, scored

from detcheck.metrics.scores import Scores
from detcheck.verdict.accuracy import dearest_object, judge_accuracy


def judged(before, after, budget=0.3):
    return judge_accuracy(before.scores, after.scores, after.objects_by_class, budget)


@pytest.mark.parametrize(
    ("objects", "before", "after", "collapsed"),
    [
        (10, (0.8, 0.9), (0.3, 0.9), True),
        (9, (0.8, 0.9), (0.0, 0.0), False),
        (10, (0.8, 0.9), (0.5, 0.6), False),
        (10, (0.05, 0.3), (0.0, 0.0), True),
        (10, (11 / 101, 0.1), (0.0, 0.0), False),  # its only hit fell under the score threshold
        (10, (11 / 101, 0.1), (5.5 / 101, 0.1), False),  # its only hit swapped ranks with a false positive
        (1000, (0.004, 0.05), (0.001, 0.01), False),
    ],
)
def test_what_counts_as_a_collapse(objects, before, after, collapsed):
    old, new = (Scores({"mAP": 0.5}, {"cat": ap}, {"cat": recall}) for ap, recall in (before, after))
    assert judge_accuracy(old, new, {"cat": objects}, 0.3) == (("regressed", ["cat"]) if collapsed else ("pass", []))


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
