"""LVIS's protocol, with the lvis package as the oracle."""

import copy
import json

import numpy as np
import pytest
from coco_scenes import hard_scenes, saved, scored
from repositories import invoke

from detcheck.data.coco import read_truth
from detcheck.errors import DetcheckError
from detcheck.metrics.protocols import Lvis


@pytest.fixture
def oracle(tmp_path, monkeypatch):
    lvis = pytest.importorskip("lvis")
    monkeypatch.setattr(np, "float", float, raising=False)  # which NumPy has since removed

    def run(truth, results, limit=300, iou_type="bbox"):
        objects = lvis.LVIS(str(saved(tmp_path, "oracle.json", truth)))
        found = lvis.LVISResults(objects, str(saved(tmp_path, "found.json", results)), max_dets=limit)
        evaluation = lvis.LVISEval(objects, found, iou_type)
        evaluation.run()
        names = {key: "mAP" if key == "AP" else key.replace("@300", "") for key in evaluation.results}
        names["AR@300"] = f"AR{limit}"
        return {names[key]: None if value == -1 else float(value) for key, value in evaluation.results.items()}

    return run


def federated(truth, seed):
    """Give COCO data LVIS's fields, at random."""
    rng, truth = np.random.default_rng(seed), copy.deepcopy(truth)
    for category in truth["categories"]:
        category["frequency"] = str(rng.choice(list("rcf")))
    for image in truth["images"]:
        present = {each["category_id"] for each in truth["annotations"] if each["image_id"] == image["id"]}
        others = [each["id"] for each in truth["categories"] if each["id"] not in present]
        image["neg_category_ids"] = [each for each in others if rng.random() < 0.5]
        image["not_exhaustive_category_ids"] = [each for each in sorted(present) if rng.random() < 0.3]
    return truth


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_the_numbers_are_those_of_the_lvis_package(tmp_path, oracle, seed, masks):
    truth, results = hard_scenes(seed, masks)
    for each in truth["annotations"]:
        each["ignore"] = int(each["id"] % 9 == 0)
        each["area"] *= each["id"] % 11 > 0
    truth, limit = federated(truth, seed), (300, 40)[seed % 3 > 0]
    ours = scored(tmp_path, truth, results, Lvis(limit), masks).scores.summary
    assert ours == pytest.approx(oracle(truth, results, limit, "segm" if masks else "bbox"), abs=1e-9)


def test_real_detections_score_as_in_the_lvis_package(tmp_path, oracle, real_data):
    truth = federated(json.loads(next(real_data.glob("coco130/annotations/instances*.json")).read_text()), seed=0)
    files = sorted(real_data.glob("coco130/detections/*.json"))
    assert files
    for path in files[:3]:
        ours = json.loads(invoke("eval", saved(tmp_path, "lvis.json", truth), path, "--json").stdout)
        del ours["ap_by_class"]
        assert ours == pytest.approx(oracle(truth, json.loads(path.read_text())), abs=1e-9)


def test_the_files_fields_choose_the_protocol_unless_one_is_named(tmp_path):
    plain, results = hard_scenes(1)
    lvis, found = saved(tmp_path, "lvis.json", federated(plain, 1)), saved(tmp_path, "found.json", results)
    assert "APr" in json.loads(invoke("eval", lvis, found, "--json").stdout)
    assert "APr" in invoke("diff", lvis, found, found).stdout
    as_coco = invoke("eval", lvis, found, "--json", "--protocol", "coco").stdout
    assert as_coco == invoke("eval", saved(tmp_path, "coco.json", plain), found, "--json").stdout
    assert "neg_category_ids" in invoke("eval", tmp_path / "coco.json", found, "--protocol", "lvis").stderr


def test_an_image_is_named_by_its_address_and_must_have_both_lists(tmp_path):
    truth = federated(hard_scenes(1)[0], 1)
    truth["images"][1]["coco_url"] = "http://images.cocodataset.org/train2017/000000000002.jpg"
    assert read_truth(saved(tmp_path, "lvis.json", truth)).images[0].name == "train2017/000000000002.jpg"
    del truth["images"][0]["neg_category_ids"]
    with pytest.raises(DetcheckError, match="image 9 lacks `neg_category_ids`"):
        read_truth(saved(tmp_path, "lvis.json", truth))


def test_a_baseline_that_was_scored_as_coco_still_gates(project):
    project.suite()
    project.run("--detcheck-save=all", only="accuracy").assert_green("recorded")
    project.edit_annotations(lambda data: data.update(federated(data, 0)))
    outcome = project.run(only="accuracy")
    outcome.assert_green("pass")
    project.suite(shift=3)
    project.run(only="accuracy").assert_red("regressed", "LVIS boxes")
