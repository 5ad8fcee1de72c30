import numpy as np
import pytest
from coco_scenes import hard_scenes, oracle, plain_scenes, scored

from detcheck.metrics.bootstrap import resampled
from detcheck.metrics.comparison import compare
from detcheck.metrics.error_kinds import error_costs

LEFT, RIGHT = [0, 0, 100, 100], [300, 0, 100, 100]
TWO_OBJECTS = {
    "images": [{"id": 1}],
    "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": LEFT}, {"image_id": 1, "category_id": 2, "bbox": RIGHT}],
}


def ranking(*found):
    return [
        {"image_id": 1, "category_id": label, "bbox": box, "score": 1 - at / 10}
        for at, (label, box) in enumerate(found)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_a_resample_scores_what_pycocotools_gives_the_drawn_images(tmp_path, seed):
    truth, results = hard_scenes(seed)
    results = [each | {"score": each["score"] + number * 1e-6} for number, each in enumerate(results)]
    run, weights = scored(tmp_path, truth, results), resampled(4, seed, 20)
    summary = np.array(list(run.protocol.numbers(run.matches, weights).summary.values()))
    assert set(weights.sum(axis=0)) == {4}
    for column in np.flatnonzero(weights[2])[:4]:  # pycocotools cannot score a draw without detections
        drawn = list(enumerate(np.repeat([2, 4, 9, 30], weights[:, column]).tolist()))
        objects, found = (
            [each | {"image_id": new} for new, old in drawn for each in listed if each["image_id"] == old]
            for listed in (truth["annotations"], results)
        )
        annotations = [each | {"id": number} for number, each in enumerate(objects, start=1)]
        expected = oracle(truth | {"images": [{"id": new} for new, _ in drawn], "annotations": annotations}, found)
        assert summary[:, column] == pytest.approx(np.array(expected, float), abs=1e-12, nan_ok=True)


def test_identical_runs_differ_in_nothing(tmp_path):
    run = scored(tmp_path, *plain_scenes())
    comparison = compare(run, run, 200)
    assert {(each.delta, each.low, each.high) for each in comparison.summary.values()} == {(0, 0, 0), (None,) * 3}
    assert comparison.changed_images == []


def test_a_loss_everywhere_is_clear_and_one_in_a_single_image_is_not(tmp_path):
    truth, results = plain_scenes(class_ids=[1, 2, 3])
    before = scored(tmp_path, truth, results)
    everywhere, once = (compare(before, scored(tmp_path, truth, each)) for each in (results[::2], results[4:]))
    assert everywhere.summary["mAP"].low < everywhere.summary["mAP"].delta < everywhere.summary["mAP"].high < 0
    assert once.summary["mAP"].delta < 0
    assert not once.summary["mAP"].is_clear
    assert compare(before, scored(tmp_path, truth, results[4:])) == once


def test_a_class_in_one_image_never_counts_as_clear(tmp_path):
    truth, results = plain_scenes(images=20)
    change = compare(scored(tmp_path, truth, results), scored(tmp_path, truth, results[1:])).ap_by_class["c1"]
    assert (change.after, change.high) == (0, 0)


@pytest.mark.parametrize(
    ("kind", "found", "lost"),
    [
        ("class", [(1, LEFT), (1, RIGHT)], 0.5),
        ("location", [(1, LEFT), (2, [360, 0, 100, 100])], 0.5),
        ("both", [(1, [360, 0, 100, 100]), (1, LEFT), (2, RIGHT)], 0.25),
        ("duplicate", [(1, LEFT), (1, LEFT), (2, RIGHT)], 0),
        ("background", [(1, [700, 0, 100, 100]), (1, LEFT), (2, RIGHT)], 0.25),
        ("missed", [(1, LEFT)], 0.5),
    ],
)
def test_each_kind_of_error_is_told_from_the_others(tmp_path, kind, found, lost):
    costs = error_costs(scored(tmp_path, TWO_OBJECTS, ranking(*found)))
    assert {name: (cost.count, cost.ap_lost) for name, cost in costs.items() if cost.count or cost.ap_lost} == {
        kind: (1, pytest.approx(lost))
    }


def test_two_near_misses_of_one_object_are_mended_into_one_hit(tmp_path):
    truth = TWO_OBJECTS | {"annotations": [each | {"category_id": 1} for each in TWO_OBJECTS["annotations"]]}
    run = scored(tmp_path, truth, ranking((1, [60, 0, 100, 100]), (1, [0, 60, 100, 100])))
    assert error_costs(run)["location"].ap_lost == pytest.approx(51 / 101)


def test_changed_images_are_ranked_and_described_whatever_the_order_of_the_detections(tmp_path):
    truth, results = plain_scenes(class_ids=[1, 2], images=10)
    results = [each | {"score": 0.9} for each in results]
    changed = [dict(each) for each in results]
    changed[4]["category_id"] = 2
    changed[5]["bbox"] = (np.array(changed[5]["bbox"]) * [1, 1, 0.8, 1]).tolist()
    changed[20]["score"] = 0.7
    del changed[8:11]
    images = compare(scored(tmp_path, truth, results), scored(tmp_path, truth, changed[::-1]), 40).changed_images
    assert [(each.image, each.lost, each.new, each.relabelled, each.moved, each.found_after) for each in images] == [
        ("3.jpg", 3, 0, 0, 0, 1),
        ("2.jpg", 0, 0, 1, 1, 3),
        ("6.jpg", 0, 0, 0, 0, 4),
    ]
