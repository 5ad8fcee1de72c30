import dataclasses
import tomllib
from types import SimpleNamespace

import pytest

from detcheck.data.classes import join_classes
from detcheck.data.dataset import open_dataset
from detcheck.errors import DetcheckError
from detcheck.models.spec import class_names


@pytest.fixture
def truth(squares):
    return open_dataset(squares).truth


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


def test_darknets_spellings_meet_cocos_in_both_directions(truth):
    darknet = ("motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor")
    coco = ("motorcycle", "airplane", "couch", "potted plant", "dining table", "tv")
    for model, data in ((darknet, coco), (coco, darknet)):
        joined = join_classes(dict(enumerate(model)), dataclasses.replace(truth, classes=data), {})
        assert joined.labels == {label: label for label in range(6)}


def test_a_synonym_does_not_merge_two_classes_that_the_model_tells_apart(truth):
    joined = join_classes({0: "sofa", 1: "couch"}, dataclasses.replace(truth, classes=("couch", "bed")), {})
    assert joined.labels == {1: 0}


@pytest.mark.parametrize("model", [("red", "greens", "blue", "black"), ("red", 'vert "clair"')])
def test_the_suggested_class_map_can_be_pasted(truth, model):
    suggestion = join_classes(dict(enumerate(model)), truth, {}).suggestion
    class_map = tomllib.loads(suggestion.splitlines()[-1])["class_map"]
    assert join_classes(dict(enumerate(model)), truth, class_map).labels == {0: 0, 1: 1}


def test_with_no_class_in_common_the_map_follows_the_order(truth):
    with pytest.raises(DetcheckError, match=r'class_map = { "class_0" = "red", "class_1" = "green" }'):
        join_classes({0: "class_0", 1: "class_1"}, truth, {})


def test_a_detector_may_name_a_numbering_but_no_other_text():
    spec = SimpleNamespace(classes=None)
    assert class_names(SimpleNamespace(classes="coco80"), spec)[79] == "toothbrush"
    with pytest.raises(DetcheckError, match="is the text 'person'"):
        class_names(SimpleNamespace(classes="person"), spec)
