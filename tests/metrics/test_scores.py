import json

import numpy as np
import pytest
from coco_scenes import hard_scenes, oracle, scored

from detcheck.data.columns import Detections, ImageRecord
from detcheck.data.records import Box, assemble
from detcheck.metrics.matching import match
from detcheck.metrics.protocols import Coco, Voc
from detcheck.metrics.scores import evaluate


def objects(*boxes, difficult=()):
    listed = [Box(0, 0, box, at in difficult) for at, box in enumerate(boxes)]
    return assemble("", [ImageRecord(0, "", None)], ["thing"], [0], listed, str)


def ranking(*boxes):
    zeros = np.zeros(len(boxes), np.int64)
    return Detections(zeros, zeros, np.array(boxes, float).reshape(-1, 4), -np.arange(len(boxes), dtype=float))


@pytest.mark.parametrize(
    ("iou_type", "limit", "seeds"), [("bbox", 100, 40), ("bbox", 300, 5), ("bbox", 11, 5), ("segm", 100, 10)]
)
def test_scores_equal_pycocotools_on_hard_scenes(tmp_path, iou_type, limit, seeds):
    for seed in range(seeds):
        truth, results = hard_scenes(seed, masks=iou_type == "segm")
        summary = scored(tmp_path, truth, results, Coco(limit), masks=iou_type == "segm").scores.summary
        assert list(summary.values()) == pytest.approx(oracle(truth, results, iou_type, limit), abs=1e-12), seed
        assert f"AR{limit}" in summary


def test_classes_matched_in_threads_score_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("detcheck.metrics.matching.ROWS_A_THREAD", 1)
    scenes = hard_scenes(0)
    assert list(scored(tmp_path, *scenes).scores.summary.values()) == pytest.approx(oracle(*scenes), abs=1e-12)


def test_perfect_detections_score_one_and_none_score_zero():
    truth = objects((0, 0, 10, 10))
    perfect, nothing = (evaluate(truth, found, Coco()).scores for found in (ranking((0, 0, 10, 10)), ranking()))
    assert (perfect.mAP, perfect.summary["APl"]) == (1, None)
    assert (nothing.summary["mAP"], nothing.ap_by_class) == (0, {"thing": 0})


@pytest.mark.parametrize("inverted", [(10, 0, -10, 10), (10, 10, -10, -10)])
def test_an_inverted_box_is_a_false_positive(inverted):
    assert evaluate(objects((0, 0, 10, 10)), ranking(inverted, (0, 0, 10, 10)), Coco()).scores.mAP == pytest.approx(0.5)


def test_a_region_absorbs_any_number_and_heights_outside_the_filter_take_no_part():
    truth = objects((0, 0, 20, 50), (100, 0, 200, 200))
    rules = Coco().rules(truth)
    wanted = rules.wanted & [True, False]
    rules = rules._replace(wanted=wanted, regions=np.array([False, True]), heights=(40, 60))
    inside, too_short, too_tall, stray = (110, 0, 20, 50), (0, 0, 20, 39), (0, 0, 20, 60), (400, 0, 20, 40)
    table = match(truth, ranking(inside, inside, too_short, too_tall, stray, (0, 0, 20, 50)), rules).table
    assert (table.counted[0] & 1).tolist() == [0, 0, 0, 0, 1, 1]
    assert (table.hit[0] & 1).tolist() == [0, 0, 0, 0, 0, 1]


def test_voc_ignores_any_number_of_detections_on_a_difficult_object_and_coco_scores_it():
    easy, hard = (0, 0, 10, 10), (50, 0, 10, 10)
    truth = objects(easy, hard, difficult=[1])
    assert evaluate(truth, ranking(hard, hard, easy), Voc()).scores.summary == {"mAP": 1, "mAP_11_point": 1}
    assert evaluate(truth, ranking(easy), Voc()).scores.mAP == 1
    assert evaluate(truth, ranking(easy), Coco()).scores.mAP == pytest.approx(51 / 101)


def test_under_voc_a_second_detection_of_an_object_cannot_take_its_neighbour():
    truth, twice = objects((0, 0, 10, 10), (1, 0, 10, 10)), ranking((0, 0, 10, 10), (0, 0, 10, 10))
    assert evaluate(truth, twice, Voc()).scores.summary == pytest.approx({"mAP": 0.5, "mAP_11_point": 6 / 11})
    assert evaluate(truth, twice, Coco()).scores.summary["AP50"] == 1


def test_voc_counts_both_end_pixels():
    assert evaluate(objects((0, 0, 9, 9)), ranking((0, 0, 4, 9)), Voc()).scores.mAP == 1  # 50 of 100, not 36 of 81


def test_the_textbook_voc_example(real_data, tmp_path):
    folder = real_data / "voc_example"

    def records(kind):
        for path in sorted((folder / kind).glob("*.txt")):
            for _, *values in filter(None, map(str.split, path.read_text().splitlines())):
                yield {"image_id": path.stem, "category_id": 1, "bbox": values[-4:], "score": float(values[0])}

    truth = {
        "images": [{"id": path.stem} for path in (folder / "gts").glob("*.txt")],
        "categories": [{"id": 1, "name": "object"}],
        "annotations": list(records("gts")),
    }
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        run = scored(tmp_path, truth, list(records("dets")), Voc(float(name.removeprefix("iou_"))))
        assert run.scores.summary == pytest.approx(expected, abs=1e-9)
