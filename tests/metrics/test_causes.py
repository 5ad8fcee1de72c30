import json

import numpy as np
import pytest
from coco_scenes import COCO_IDS, plain_scenes, saved

from detcheck.data.coco import read_truth
from detcheck.data.results import read_results
from detcheck.diagnose.mistakes import likely_causes
from detcheck.metrics.protocols import Coco
from detcheck.metrics.scores import evaluate


def label(change):
    return lambda each, size: {"category_id": change(each["category_id"])}


def box(change):
    return lambda each, size: {"bbox": np.hstack(change(*np.reshape(each["bbox"], (2, 2)), size)).tolist()}


def letterboxed(corner, extent, size):
    scale = 640 / size.max()
    return corner * scale + (640 - size * scale) / 2, extent * scale


MISTAKES = {
    "one too high": label(lambda number: number + 1),
    "one too low": label(lambda number: number - 1),
    "80 classes from 0": label(COCO_IDS.index),
    "80 classes from 1": label(lambda number: COCO_IDS.index(number) + 1),
    "xywh, but are read as xyxy": box(lambda corner, extent, size: (corner, extent - corner)),
    "xyxy, but are read as xywh": box(lambda corner, extent, size: (corner, extent + corner)),
    "centre and size": box(lambda corner, extent, size: (corner + extent / 2, extent)),
    "y before x": box(lambda corner, extent, size: (corner[::-1], extent[::-1])),
    "The boxes are normalised": box(lambda corner, extent, size: (corner / size, extent / size)),
    "also normalised": box(lambda corner, extent, size: ((corner + extent / 2) / size, extent / size)),
    "times their true size": box(lambda corner, extent, size: (corner * 0.37, extent * 0.37)),
    "stretched": box(lambda corner, extent, size: (corner * 300 / size, extent * 300 / size)),
    "shorter side": box(lambda corner, extent, size: (corner * 800 / size.min(), extent * 800 / size.min())),
    "letterboxed": box(letterboxed),
}


@pytest.fixture(params=["generated", "real"])
def causes_of(request, tmp_path):
    if request.param == "real":
        folder = request.getfixturevalue("real_data") / "coco130"
        files = ("annotations/instances_val2017.json", "detections/detr_fp32.json")
        coco, results = (json.loads((folder / name).read_text()) for name in files)
        results = [each for each in results if each["category_id"] in COCO_IDS and each["score"] > 0.05]
    else:
        coco, results = plain_scenes()
    truth = read_truth(saved(tmp_path, "truth.json", coco))
    sizes = {each["id"]: np.array([each["width"], each["height"]]) for each in coco["images"]}

    def causes(change=lambda each, size: {}, keep=lambda each: True):
        changed = [each | change(each, sizes[each["image_id"]]) for each in results if keep(each)]
        old, new = (read_results(saved(tmp_path, "found.json", each), truth) for each in (results, changed))
        return likely_causes(evaluate(truth, new.joined(), Coco()), new, evaluate(truth, old.joined(), Coco()))

    return causes


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_usual_mistake_is_named(causes_of, mistake):
    (cause,) = causes_of(MISTAKES[mistake])
    assert mistake in cause


def test_a_raised_score_threshold_is_named(causes_of):
    (cause,) = causes_of(keep=lambda each: each["score"] > 0.7)
    assert "score threshold was raised" in cause


def test_other_losses_get_no_invented_cause(causes_of):
    rng = np.random.default_rng(0)
    noisy = box(lambda corner, extent, size: (corner + rng.normal(0, 0.15, 2) * extent, extent))
    assert causes_of(noisy) == []
    assert causes_of(keep=lambda each: rng.random() < 0.5) == []
    assert causes_of(lambda each, size: noisy(each, size) | {"score": 0.9 + each["score"] / 10}) == []
    assert causes_of(keep=lambda each: False) == []


def test_cocos_ids_against_data_that_counts_from_zero_are_named(tmp_path):
    coco, results = plain_scenes(class_ids=list(range(80)))
    truth = read_truth(saved(tmp_path, "truth.json", coco))
    renumbered = [each | {"category_id": COCO_IDS[each["category_id"]]} for each in results]
    reported = read_results(saved(tmp_path, "found.json", renumbered), truth)
    (cause,) = likely_causes(evaluate(truth, reported.joined(), Coco()), reported)
    assert "The labels are COCO's ids" in cause
