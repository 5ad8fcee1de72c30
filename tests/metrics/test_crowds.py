import json
import math

import numpy as np
import pytest
import torch
from streets import log_average_miss_rate, overlap, streets
from typer.testing import CliRunner

from detcheck import ops
from detcheck.cli import app
from detcheck.data.dataset import open_dataset
from detcheck.data.formats import read_annotations
from detcheck.data.results import read_results
from detcheck.errors import DetcheckError
from detcheck.metrics.bootstrap import Shift
from detcheck.metrics.crowds.scores import Scenes
from detcheck.metrics.crowds.sweep import survivors
from detcheck.store.baselines import CrowdScores
from detcheck.verdict.budgets import Budgets, CrowdBudgets
from detcheck.verdict.checks import worst
from detcheck.verdict.judge import judge
from detcheck.verdict.reference import Reference

RANGES = {
    "reasonable": (50, math.inf, 0.65, 9),
    "small": (50, 75, 0.65, 9),
    "bare": (50, math.inf, 0.9, 9),
    "partial": (50, math.inf, 0.65, 0.9),
    "heavy": (50, math.inf, 0, 0.65),
    "heavy_20_65": (50, math.inf, 0.2, 0.65),
    "all": (20, math.inf, 0.2, 9),
    "every": (0, math.inf, 0, 9),
}


@pytest.fixture
def command(tmp_path):
    def command(name, *contents, options=("--json",)):
        paths = [tmp_path / f"{at}.json" if isinstance(each, dict | list) else each for at, each in enumerate(contents)]
        for path, each in zip(paths, contents, strict=True):
            if path is not each:
                path.write_text(json.dumps(each))
        result = CliRunner().invoke(app, [name, *map(str, paths), "--protocol", "citypersons", *options])
        return result.exit_code, json.loads(result.stdout) if result.stdout.startswith("{") else result.output

    return command


def scene(boxes, found, images=1, **fields):
    annotations = [{"image_id": 0, "category_id": 1, "bbox": box, **fields} for box in boxes]
    truth = {
        "images": [{"id": at} for at in range(images)],
        "categories": [{"id": 1, "name": "cow"}],
        "annotations": annotations,
    }
    return truth, [
        {"image_id": 0, "category_id": 1, "bbox": box, "score": 1 - at / 2000} for at, box in enumerate(found)
    ]


def test_the_miss_rates_equal_the_official_scripts(command, real_data):
    _, scores = command("eval", real_data / "crowd" / "truth.json", real_data / "crowd" / "detections.json")
    expected = json.loads((real_data / "crowd" / "expected.json").read_text())
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_every_subset_equals_a_plain_reading_of_the_protocol(command, seed):
    truth, results = streets(seed, images=(7, 30, 100)[seed % 3])

    def overlapping(one):
        others = (each for each in truth["annotations"] if each is not one and each["image_id"] == one["image_id"])
        return any(overlap(one["bbox"], each["bbox"]) > 0.1 for each in others if not each["ignore"])

    def within(low, high, least, most):
        return lambda each: low <= each["bbox"][3] <= high and least <= each["vis_ratio"] <= most

    expected = {name: log_average_miss_rate(truth, results, within(*each), each[:2]) for name, each in RANGES.items()}
    expected["overlapping"] = log_average_miss_rate(truth, results, overlapping)
    expected["crowd"] = log_average_miss_rate(
        truth, results, lambda each: each["vis_ratio"] < 0.9 and overlapping(each)
    )
    _, scores = command("eval", truth, results)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_a_resample_scores_as_its_images_repeated(tmp_path):
    truth, results = streets(0, images=40)
    results = [each | {"score": each["score"] + at * 1e-6} for at, each in enumerate(results)]
    (tmp_path / "t.json").write_text(json.dumps(truth))
    (tmp_path / "r.json").write_text(json.dumps(results))
    read = read_annotations(tmp_path / "t.json").truth
    run = Scenes(read, 0).score(read_results(tmp_path / "r.json", read).joined())
    drawn = np.random.default_rng(0).integers(40, size=(3, 40))
    rates = run.rankings["every"].averages(
        np.array([np.bincount(each, minlength=40) for each in drawn], np.uint8).T.copy()
    )
    for images, rate in zip(drawn + 1, rates[0], strict=True):
        objects, found = (
            [
                each | {"image_id": at}
                for at, image in enumerate(images)
                for each in records
                if each["image_id"] == image
            ]
            for records in (truth["annotations"], results)
        )
        assert rate == pytest.approx(log_average_miss_rate(truth | {"annotations": objects}, found, lambda _: True))


def test_where_no_fppi_is_low_enough_nothing_counts_as_found(command):
    people = [[0, 0, 20, 60], [100, 0, 20, 60]]
    _, scores = command("eval", *scene(people, [[500, 0, 20, 60], people[0]]))
    assert scores["every"] == pytest.approx(0.5 ** (1 / 9))  # the official script gives 0.5
    assert command("eval", *scene(people, []))[1]["every"] == 1


def test_only_the_best_thousand_of_an_image_count(command):
    people = [[0, 0, 20, 60], [100, 0, 20, 60]]
    truth, found = scene(people, [[500, 0, 20, 60]] * 999 + people, images=100_000)
    assert command("eval", truth, found)[1]["every"] == pytest.approx(0.5)


def test_errors_are_counted_by_kind_and_data_without_visibility_has_only_the_overlap_rule(command):
    pair, alone = [[0, 0, 30, 60], [20, 0, 30, 60]], [200, 0, 30, 60]
    found = [pair[0], alone, [500, 0, 30, 60], alone, [215, 0, 30, 60], [10, 30, 30, 60]]
    _, scores = command("eval", *scene([*pair, alone], found, images=2))
    false = {"false_background": [1, 2], "false_localisation": [2, 2], "false_crowd": [1, 2]}
    assert scores["counts"] == false | {"missed_overlapping": [1, 2], "missed_isolated": [0, 1]}
    assert (scores["false_localisation"], scores["missed_overlapping"], scores["objects"]) == (
        1,
        0.5,
        {"overlapping": 2, "every": 3},
    )
    assert [scores[name] for name in ("reasonable", "crowd", "missed_heavy")] == [None] * 3
    _, scores = command("eval", *scene([*pair, alone], found, vis_bbox=[0, 0, 30, 30]))
    assert [scores["counts"][f"missed_{name}"] for name in ("bare", "heavy", "crowd")] == [[0, 0], [1, 3], [1, 2]]


def test_diff_knows_that_lower_is_better(command, tmp_path):
    truth, results = streets(2, images=200)
    hidden = {(each["image_id"], *each["bbox"]) for each in truth["annotations"] if each["vis_ratio"] < 0.9}
    fewer = [each for each in results if (each["image_id"], *each["bbox"]) not in hidden]
    status, worse = command("diff", truth, results, fewer)
    assert (status, worse["verdict"], worse["causes"][0][:32]) == (1, "regressed", "More occluded objects are missed")
    assert 0 < worse["missed_heavy"]["low"] < worse["missed_heavy"]["delta"] < worse["missed_heavy"]["high"]
    assert command("diff", truth, fewer, results)[1]["verdict"] == "improved"
    status, text = command(
        "diff", truth, results, fewer, options=["--max-miss-rate-rise=50", f"--plot={tmp_path}/a.html"]
    )
    assert (status, "pass: The miss rates are within" in text, '"type":"log"' in (tmp_path / "a.html").read_text()) == (
        0,
        True,
        True,
    )
    assert command("diff", truth, results, fewer, options=["--max-map-drop=1"])[0] == 2
    assert "could never fail" in command("diff", truth, [], [])[1]


@pytest.mark.parametrize(
    ("name", "low", "named", "verdict"),
    [
        ("reasonable", -0.01, {}, "regressed"),
        ("small", -0.01, {}, "pass"),
        ("small", 0.01, {}, "regressed"),
        ("small", None, {}, "regressed"),
        ("small", -0.01, {"small": 1}, "regressed"),
        ("reasonable", 0.01, {"reasonable": 5}, "pass"),
        ("false_crowd", 0.01, {}, "pass"),
        ("false_crowd", -0.01, {"false_crowd": 4}, "regressed"),
    ],
)
def test_a_small_subset_needs_a_clear_rise_unless_it_has_a_budget_of_its_own(name, low, named, verdict):
    shifts = {"reasonable": Shift(0.2, 0.2, 0, 0, 0), name: Shift(0.1, 0.15, 0.05, low, low and 0.1)}
    assert judged(shifts, CrowdBudgets(1, named)) == verdict


def judged(shifts, *suites):
    before, now = (
        CrowdScores(
            subsets="a", nms_thresholds=(), scores={name: getattr(shift, side) for name, shift in shifts.items()}
        )
        for side in ("before", "after")
    )
    budgets = Budgets(crowds=suites[:1]).stricter(Budgets(crowds=suites[1:]))
    return worst(judge(Reference("stored", before, budgets, crowd_intervals=shifts), now))


def test_two_suites_are_no_stricter_together_than_either_alone():
    shifts = {"every": Shift(0.2, 0.2, 0, 0, 0), "heavy": Shift(0.1, 0.12, 0.02, -0.01, 0.05)}
    assert judged(shifts, CrowdBudgets(1, {"heavy": 5}), CrowdBudgets(1, {})) == "pass"


def test_confident_false_positives_fail_even_while_the_log_average_stays_zero(command):
    person = [0, 0, 20, 60]
    (truth, before), (_, after) = scene([person], [person], images=2), scene([person], [[90, 0, 20, 60], person])
    status, found = command("diff", truth, before, after)
    assert (status, found["every"]["after"], found["decided_by"]) == (1, 0, ["mean_every"])


def test_a_faint_tail_of_false_positives_is_not_blamed_for_missed_objects(command):
    people = [[100 * at, 0, 20, 60] for at in range(4)]
    (truth, before), (_, after) = scene(people, people[:3]), scene(people, people[:2])
    after += [after[0] | {"bbox": [900, 0, 20, 60], "score": 1e-7}] * 50
    assert (
        command("diff", truth, before, after)[1]["causes"][0]
        == "More objects in plain view are missed: 1 more than before."
    )


def test_the_class_must_be_named_where_there_are_several(command):
    truth, found = scene([[0, 0, 20, 60]], [[0, 0, 20, 60]])
    truth["categories"].append({"id": 2, "name": "sheep"})
    truth["annotations"].append(truth["annotations"][0] | {"category_id": 2})
    assert "Set --class to one of: cow, sheep" in command("eval", truth, found)[1]
    assert [
        command("eval", truth, found, options=["--json", f"--class={each}"])[1]["every"] for each in ("Cow", "sheep")
    ] == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_one_sweep_keeps_what_nms_keeps_at_each_threshold(seed):
    rng = np.random.default_rng(seed)
    xywh, labels, thresholds = (
        rng.integers(1, 12, (200, 4)).astype(float),
        rng.integers(3, size=200),
        np.arange(16) / 16,
    )
    kept = survivors(xywh, labels, thresholds, top_k=40)
    for bit, threshold in enumerate(thresholds):
        expected = ops.nms(
            ops.to_xyxy(torch.tensor(xywh), "xywh"), -torch.arange(200.0), threshold, torch.tensor(labels), top_k=40
        )
        assert np.flatnonzero(kept >> bit & 1).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_crowdhuman_scores_as_the_same_scenes_in_citypersons_format(command, tmp_path, encoding, ending):
    truth, results = streets(1)
    annotated, detected = [], []
    for each in truth["annotations"]:
        each["vis_bbox"] = [0, 0, each["bbox"][2], each["bbox"][3] * each.pop("vis_ratio")]
    for image in (each["id"] for each in truth["images"]):
        people = [
            {"tag": "mask" if each["ignore"] and at % 2 else "person", "fbox": each["bbox"], "vbox": each["vis_bbox"]}
            | ({"extra": {"ignore": 1}} if each["ignore"] and not at % 2 else {})
            for at, each in enumerate(truth["annotations"])
            if each["image_id"] == image
        ]
        found = [
            {"box": each["bbox"], "score": each["score"], "tag": 1} for each in results if each["image_id"] == image
        ]
        annotated.append({"ID": f"273271,{image}c", "gtboxes": people})
        detected.append({"ID": f"273271,{image}c", "dtboxes": found})
    for name, lines in (("annotation_val.odgt", annotated), ("found.odgt", detected)):
        (tmp_path / name).write_bytes(ending.join(map(json.dumps, lines)).encode(encoding))
    as_coco = [each | {"image_id": f"273271,{each['image_id']}c"} for each in results]
    expected = command("eval", truth, results)
    assert command("eval", tmp_path / "annotation_val.odgt", tmp_path / "found.odgt") == expected
    assert command("eval", tmp_path / "annotation_val.odgt", as_coco) == expected
    for each in detected:
        each["dtboxes"] = [box | {"tag": tag} for box in each["dtboxes"] for tag in ("head", 1)]
    (tmp_path / "dump-30.json").write_bytes(ending.join(map(json.dumps, detected)).encode(encoding))
    assert command("eval", tmp_path / "annotation_val.odgt", tmp_path / "dump-30.json") == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"ID": "b", "gtboxes": [', "line 2, is not a CrowdHuman record"),
        ('{"ID": "a", "gtboxes": []}', 'both have the id "a"'),
        ('{"ID": "b", "gtboxes": [{"tag": "person", "fbox": [0, 0, -1, 5]}]}', "'b' has a negative width"),
        (
            '{"ID": "b", "gtboxes": [{"tag": "person", "fbox": [0, 0, 1, 5]}]}',
            "'b' does not say how much of it is visible",
        ),
    ],
)
def test_a_damaged_odgt_file_names_its_fault(tmp_path, line, cause):
    first = '{"ID": "a", "gtboxes": [{"tag": "person", "fbox": [0, 0, 1, 5], "vbox": [0, 0, 1, 2]}]}'
    (tmp_path / "a.odgt").write_text(f"{first}\n{line}")
    with pytest.raises(DetcheckError, match=cause):
        read_annotations(tmp_path)


def test_regions_of_another_category_are_pointed_out_and_a_plot_is_html(command, tmp_path):
    truth, results = scene([[0, 0, 30, 80]], [[0, 0, 30, 80]], vis_ratio=1)
    truth["categories"].append({"id": 0, "name": "ignore region"})
    truth["annotations"].append({"image_id": 0, "category_id": 0, "bbox": [90, 0, 30, 80], "ignore": 1})
    assert "the ignored boxes of ignore region absorb no detection" in command("eval", truth, results, options=[])[1]
    status, output = command("eval", truth, results, options=[f"--plot={tmp_path}/a.png"])
    assert (status, "name the file a.html" in output) == (2, True)


def test_citypersons_images_are_found_in_their_cities_and_ignored_boxes_are_regions_under_coco_too(tmp_path):
    truth, _ = streets(0, images=3)
    (tmp_path / "val_gt.json").write_text(json.dumps(truth))
    (town := tmp_path / "leftImg8bit" / "val" / "town").mkdir(parents=True)
    for each in truth["images"]:
        (town / each["im_name"]).touch()
    dataset = open_dataset(tmp_path)
    assert [each.path for each in dataset.files] == sorted(map(str, town.iterdir()))
    assert dataset.truth.crowd.tolist() == [bool(each["ignore"]) for each in truth["annotations"]]
