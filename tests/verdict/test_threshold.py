"""What mAP cannot see, on real detections: shifted scores, false alarms and duplicates."""

import json
import math

import numpy as np
import pytest
from coco_scenes import plain_scenes, saved, scored
from repositories import invoke

from detcheck.metrics.operating.outcomes import Outcomes
from detcheck.metrics.operating.pair import OperatingPair
from detcheck.store.baselines import AccuracyBaseline, OperatingScores
from detcheck.store.checks import Rule
from detcheck.verdict.budgets import Budgets
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference


def rescored(change):
    return lambda found, _: [each | {"score": change(each["score"])} for each in found]


def on_empty_images(found, truth):
    empty = {each["id"] for each in truth["images"]} - {each["image_id"] for each in truth["annotations"]}
    return found + [{"image_id": image, "category_id": 1, "bbox": [9, 9, 50, 90], "score": 0.6} for image in empty]


HARMFUL = {
    "scores x 0.6": (rescored(lambda score: 0.6 * score), "F1"),
    "square roots": (rescored(math.sqrt), "F1"),
    "scores above 1": (rescored(lambda score: score + 0.5 * (score > 0.8)), "the range of scores"),
    "another class": (
        lambda found, _: found + [each | {"category_id": 500, "score": 0.9} for each in found[:500:100]],
        "false positives of classes that the data lacks",
    ),
    "duplicates": (
        lambda found, _: found + [each | {"score": each["score"] / 1e4} for each in found],
        "duplicate boxes",
    ),
    "empty images": (on_empty_images, "false positives on images without objects"),
}


def diff(*arguments):
    return json.loads(invoke("diff", *arguments, "--json").stdout)


def test_the_figures_at_a_threshold_are_those_of_pycocotools_matching(real_data):
    for name, expected in json.loads((real_data / "detectors/expected.json").read_text()).items():
        found = invoke("eval", real_data / "coco130", real_data / "detectors" / name, "--threshold", 0.5, "--json")
        assert {key: json.loads(found.stdout)[key] for key in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", HARMFUL)
def test_a_harm_that_map_misses_is_regressed(real_data, tmp_path, name):
    (change, check), before = HARMFUL[name], real_data / "detectors/yolox_nano.json"
    truth = json.loads(next(real_data.glob("coco130/annotations/instances*")).read_text())
    after = saved(tmp_path, "after.json", change(json.loads(before.read_text()), truth))
    found = diff(real_data / "coco130", before, after)
    assert (found["verdict"], check in found["regressed_in"], "mAP" in found["regressed_in"]) == (
        "regressed",
        True,
        False,
    )


def test_a_shift_is_told_from_a_loss_and_its_remedy_works(real_data, tmp_path):
    truth, before = real_data / "coco130", real_data / "coco130/detections/detr_fp32.json"
    after = saved(tmp_path, "after.json", rescored(lambda score: 0.9 * score)(json.loads(before.read_text()), None))
    threshold = float(invoke("diff", truth, before, after).stdout.partition("a threshold of ")[2].split()[0])
    restored = json.loads(invoke("eval", truth, after, "--threshold", threshold, "--json").stdout)
    assert restored["f1"] == pytest.approx(diff(truth, before, after)["f1"]["before"], abs=0.002)
    assert "not merely shifted" in invoke("diff", truth, before, before.with_name("detr_bgr.json")).stdout


def test_real_harmless_changes_pass(real_data, tmp_path):
    truth, detr = real_data / "coco130", real_data / "coco130/detections/detr_fp32.json"
    assert (
        diff(truth, *(real_data / f"detectors/fastestdet_{each}.json" for each in ("before", "after")))["verdict"]
        == "improved"
    )
    for options in ([], ["--threshold", 0.5]):
        assert diff(truth, detr, detr.with_name("detr_bf16.json"), *options)["regressed_in"] == ["mAP"]
    cut = saved(tmp_path, "cut.json", [each for each in json.loads(detr.read_text()) if each["score"] > 0.2])
    assert (diff(truth, cut, detr)["verdict"], diff(cut, detr)["verdict"]) == ("improved", "pass")


def test_without_labels_bf16_agrees_and_bgr_does_not(real_data):
    fp32, bf16, bgr = (real_data / f"coco130/detections/detr_{name}.json" for name in ("fp32", "bf16", "bgr"))
    assert [invoke("diff", fp32, each).exit_code for each in (bf16, bgr)] == [0, 1]
    assert "mAP" not in invoke("diff", fp32, bgr).output


def row(count, score=0.9, label=1, y=0):
    return [{"image_id": 1, "category_id": label, "bbox": [20 * at, y, 10, 10], "score": score} for at in range(count)]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (row(10, 0.49), {"verdict": "pass", "kept": 10}),
        (row(8, 0.51), {"verdict": "regressed", "lost": 2}),
        (row(12, 0.51), {"verdict": "regressed", "new": 2, "lost": 0}),
        (row(10, 0.51, label=2), {"verdict": "regressed", "relabelled": 10, "new": 0}),
        (row(10, 0.51, y=2), {"verdict": "regressed", "moved": 10}),
        (row(10, 0.8), {"regressed_in": ["score drift"]}),
        ([], {"verdict": "regressed", "lost": 10}),
    ],
)
def test_what_becomes_of_the_references_boxes(tmp_path, after, expected):
    found = diff(saved(tmp_path, "a.json", row(10, 0.51)), saved(tmp_path, "b.json", after), "--threshold", 0.5)
    assert {key: found[key] for key in expected} == expected


def test_a_reference_that_finds_next_to_nothing_is_no_comparison(tmp_path):
    file = saved(tmp_path, "a.json", row(2) + row(50, 0.01))
    result = invoke("diff", file, file)
    assert (result.exit_code, "finds only 2 boxes" in result.output) == (2, True)


def record(run):
    return AccuracyBaseline.of(
        run, hardware=None, protocol={}, under_test={}, operating=OperatingScores.of(Outcomes(run.matches, None))
    )


def test_records_alone_give_nearly_the_loss_that_the_detections_do(real_data, tmp_path):
    truth = json.loads(next(real_data.glob("coco130/annotations/instances*")).read_text())
    found = json.loads((real_data / "detectors/yolox_nano.json").read_text())
    before, after = (scored(tmp_path, truth, each) for each in (found, HARMFUL["scores x 0.6"][0](found, None)))
    exact = OperatingPair.of(Outcomes(before.matches, None), Outcomes(after.matches, None), {})
    outlined = record(before).paired_with(record(after))
    losses = [pair.before.tally.f1 - pair.now.tally.f1 for pair in (exact, outlined)]
    assert losses == pytest.approx([0.064, 0.064], abs=0.01)


def test_many_small_slices_do_not_fail_by_chance_but_a_broken_one_does(tmp_path):
    truth, found = plain_scenes([1, 2], images=200)
    slices = {str(at): np.arange(200) // 4 == at for at in range(50)}

    def noisy(seed):
        rng = np.random.default_rng(seed)
        return [each | {"bbox": (each["bbox"] + rng.normal(0, 1, 4)).tolist()} for each in found if rng.random() > 0.01]

    def failed(before, after):
        old, new = (scored(tmp_path, truth, each) for each in (before, after))
        pair = OperatingPair.of(Outcomes(old.matches, None), Outcomes(new.matches, None), slices)
        checks = judge(Reference("stored", record(old), Budgets().or_defaults(), operating=pair), record(new))
        return [check.subjects[0] for check in checks if check.rule == Rule.SLICE]

    assert [failed(noisy(seed), noisy(seed + 100)) for seed in range(20)] == [[]] * 20
    assert failed(found, [each for each in found if each["image_id"] > 3]) == ["0"]
