import dataclasses

import numpy as np
import pytest

from detcheck.data.columns import Detections
from detcheck.data.dataset import open_dataset
from detcheck.errors import DetcheckError
from detcheck.metrics.classes import join_classes
from detcheck.metrics.coco import coco_scores


@pytest.fixture
def truth(squares):
    return open_dataset(squares).truth


def test_perfect_detections_score_one_even_on_the_annotation_with_id_0(truth):
    scores = coco_scores(truth, Detections(truth.image, truth.label, truth.xywh, np.ones(10)))
    assert scores.mAP == pytest.approx(1)
    assert scores.summary["APl"] is None


def test_no_detections_score_zero(truth):
    scores = coco_scores(truth, Detections(truth.image[:0], truth.label[:0], truth.xywh[:0], np.ones(0)))
    assert (scores.summary["mAP"], scores.ap_by_class) == (0, {"red": 0, "green": 0})


def test_an_inverted_box_is_a_false_positive(truth):
    boxes = np.vstack([truth.xywh, truth.xywh * [1, 1, -1, 1]])
    found = Detections(np.tile(truth.image, 2), np.tile(truth.label, 2), boxes, np.repeat([0.5, 0.9], 10))
    assert coco_scores(truth, found).mAP == pytest.approx(0.5)
    assert boxes[-1, 2] == -20


def test_classes_meet_by_name_whatever_their_numbers(truth):
    truth = dataclasses.replace(truth, classes=("traffic light", "couch"))
    joined = join_classes({0: "N/A", 5: "sofa", 9: "Traffic_Light"}, truth, {"sofa": "couch"})
    assert (joined.labels, joined.model_only, joined.data_only) == ({5: 1, 9: 0}, ["N/A"], [])


def test_an_empty_parent_class_does_not_shadow_the_real_one(truth):
    truth = dataclasses.replace(truth, classes=("red", "red", "green"), class_ids=(0, 1, 2), label=truth.label + 1)
    assert join_classes({0: "red"}, truth, {}).labels == {0: 1}


@pytest.mark.parametrize(("class_map", "cause"), [({"rd": "red"}, "the model has"), ({"red": "rd"}, "the data set")])
def test_a_misspelt_class_map_is_refused(truth, class_map, cause):
    with pytest.raises(DetcheckError, match=cause):
        join_classes({0: "red"}, truth, class_map)
