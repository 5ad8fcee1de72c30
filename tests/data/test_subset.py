import numpy as np
import pytest

from detcheck.data.columns import ImageRecord
from detcheck.data.formats import read_annotations
from detcheck.data.records import Box, assemble
from detcheck.data.subset import balanced_subset

CONTENTS = ["person"] * 85 + ["cat"] * 3 + ["dog"] * 2 + [None] * 10


def chosen(count, order=range(100), classes=("person", "cat", "dog", "unused")):
    images = [ImageRecord(at, f"{each}.jpg", None) for at, each in enumerate(order)]
    boxes = [Box(at, classes.index(CONTENTS[each]), (0, 0, 1, 1)) for at, each in enumerate(order) if CONTENTS[each]]
    return sorted(order[at] for at in balanced_subset(assemble("", images, classes, range(4), boxes, str), count))


def test_rare_classes_get_their_turn_and_empty_images_keep_their_share():
    kinds = [CONTENTS[each] for each in chosen(10)]
    assert [kinds.count(each) for each in ("person", "cat", "dog", None)] == [4, 3, 2, 1]


@pytest.mark.parametrize("count", [1, 7, 50, 95, 99, 100, 500])
def test_the_subset_has_its_size_and_ignores_ids_and_order(count):
    assert len(set(chosen(count))) == min(count, 100)
    assert chosen(count) == chosen(count, range(99, -1, -1), ("dog", "unused", "person", "cat"))


def test_the_subset_is_the_same_in_every_release():
    """Users' baselines name these images."""
    assert chosen(10) == [26, 34, 36, 38, 85, 86, 87, 88, 89, 96]


def test_a_third_of_the_real_images_keeps_more_classes_than_any_random_third(real_data):
    truth, rng = read_annotations(real_data / "coco130").truth, np.random.default_rng(0)
    random = [len(set(truth.on_images(np.sort(rng.permutation(130)[:43])).label)) for _ in range(50)]
    assert len(set(truth.on_images(balanced_subset(truth, 43)).label)) > max(random)
