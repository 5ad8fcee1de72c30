import json
import re

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from detcheck.models.masks import run_lengths


def outline(coco, inset=0):
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        each["segmentation"] = [[x + inset, y, x + width, y, x + width, y + height, x + inset, y + height]]


@pytest.fixture
def outlined(project):
    project.edit_annotations(outline)
    project.suite(masks="whole")
    run = project.run("--detcheck-save=new", only="accuracy")
    run.assert_green("recorded")
    assert re.search(r"Accuracy of masks\n(.*\n){2}squares-b2-cpu +100.00", run.output)
    return project


def test_run_lengths_equal_pycocotools():
    masks = np.random.default_rng(0).random((200, 3, 4)) < np.linspace(0, 1, 200)[:, None, None]
    for mask, counts in zip(masks, run_lengths(masks[:, None] * 0.9, 200, 3, 4), strict=True):
        assert coco_mask.frPyObjects({"size": [3, 4], "counts": counts}, 3, 4) == coco_mask.encode(
            mask.astype("u1", order="F")
        )


def test_worse_masks_regress_although_the_boxes_are_the_same(outlined):
    outlined.run("--detcheck-json=run.json", only="accuracy").assert_green("pass")
    assert outlined.regressed_in() == []
    outlined.suite(masks="eroded")  # to 14 of 20 rows, which passes five of the ten IoU thresholds
    run = outlined.run("--detcheck-json=run.json", only="accuracy")
    run.assert_red("regressed", "Mask mAP fell from 100.00 to 50.00", "masks: whole -> eroded")
    assert outlined.regressed_in() == ["mask mAP"]
    outlined.suite()
    outlined.run("--detcheck-json=run.json", only="accuracy").assert_red("regressed", "no longer gives masks")
    assert outlined.regressed_in() == ["masks"]


def test_gated_masks_cannot_be_dropped_or_redrawn_unseen(outlined):
    outlined.suite("masks = false", masks="whole")
    outlined.run(only="accuracy").assert_red("not-comparable", "masks = false")
    outlined.suite(masks="whole")
    outlined.edit_annotations(lambda coco: outline(coco, inset=2))
    outlined.run(only="accuracy").assert_red("not-comparable", "other annotated masks")


def test_a_variant_is_held_to_its_parents_masks(outlined):
    outlined.suite('options.masks = "whole"\n[models.variant]\nparent = "squares"\noptions.masks = "eroded"')
    run = outlined.run("-k", "variant", only="accuracy")
    run.assert_red("regressed", "mask mAP fell from 100.00 to 50.00")
    assert re.search(r"100.0% +100.00 -> 50.00", run.output)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("small", "(2, 24, 32), not (2, 48, 64)"), ("logits", "not probabilities"), ("empty", "near zero")],
)
def test_masks_that_cannot_be_scored_are_an_error_only_where_the_data_has_masks(recorded, kind, cause):
    recorded.suite(masks=kind)
    run = recorded.run(only="accuracy")
    run.assert_green("pass")
    assert "annotations have none" in run.output
    recorded.edit_annotations(outline)
    recorded.run("--detcheck-save=all", only="accuracy").assert_red("error", cause, "masks = false")


def test_a_baseline_without_masks_still_gates_boxes_and_says_what_it_lacks(recorded):
    assert "masks" not in json.loads(recorded.stored()["accuracy-b2.json"])
    recorded.edit_annotations(outline)
    recorded.suite(masks="whole")
    run = recorded.run(only="accuracy")
    run.assert_green("pass")
    assert "masks were not compared" in run.output
