import dataclasses

import pytest

from detcheck.data.classes import join_classes
from detcheck.data.dataset import open_dataset
from detcheck.errors import DetcheckError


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
