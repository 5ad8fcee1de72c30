import json
import re

import pytest


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("xywh", "xywh, but are read as xyxy"), ("normalised", "normalised"), ("halved", "0.50 times their true size")],
)
def test_a_failure_names_its_cause_the_kinds_of_error_and_the_images(recorded, fault, cause):
    recorded.suite(fault=fault)
    recorded.run(only="accuracy").assert_red(
        "regressed", "Likely cause: The boxes", cause, "95% interval", "each kind of error", "0.png: ", "found 2 -> 0"
    )


def test_a_first_baseline_near_zero_is_refused_with_its_cause(project):
    project.suite(fault="normalised")
    project.run("--detcheck-save=new", only="accuracy").assert_red("error", "Nothing was saved", "are normalised")


def test_labels_are_mended_as_the_model_numbers_them_even_where_the_data_lacks_the_class(recorded):
    recorded.suite('classes = ["background", "red", "green"]')
    recorded.run(only="accuracy").assert_red("regressed", "shifted by one: each is one too low")


@pytest.mark.parametrize("keep", ["true", "false"])
def test_a_collapsed_class_fails_inside_the_map_budget(project, keep):
    def repeat_images(coco):
        coco["images"] += [each | {"id": each["id"] + 5} for each in coco["images"]]
        coco["annotations"] += [
            each | {"id": each["id"] + 10, "image_id": each["image_id"] + 5} for each in coco["annotations"]
        ]

    project.edit_annotations(repeat_images)
    settings = f"max_map_drop = 60\nkeep_detections = {keep}"
    project.suite(settings)
    run = project.run("--detcheck-save=new", only="accuracy")
    assert not re.search("too small|unrepeatable", run.output)
    project.suite(settings, fault="no green")
    run = project.run("--detcheck-json=run.json", only="accuracy")
    run.assert_red("regressed", "1 class collapsed", "green 100.00 -> 0.00 on 10 objects")
    assert project.regressed_in() == ["AP of green"]


def test_rounding_passes_with_its_interval_also_after_the_classes_were_renumbered(recorded):
    def renumber(coco):
        for each in coco["categories"] + coco["annotations"]:
            key = "category_id" if "bbox" in each else "id"
            each[key] = 10 - each[key]

    recorded.edit_annotations(renumber)
    recorded.suite(fault="rounding")
    run = recorded.run(only="accuracy")
    run.assert_green("pass")
    assert "+0.00 (+0.00 to +0.00)" in run.output


def test_saving_says_what_the_budget_cannot_bear(project):
    project.suite(fault="unrepeatable")
    run = project.run("--detcheck-save=new", only="accuracy")
    run.assert_green("recorded")
    assert "The data is too small for a budget of 0.3: missing one more red, of 5 objects, can cost 10.00" in run.output
    assert re.search(r"too unrepeatable for a budget of 0.3: it scored 100.00 and then \d\d\.", run.output)


def test_dependence_on_the_batch_size_is_shown(project):
    project.suite("batch_sizes = [1, 2]", fault="padding")
    output = project.run("--detcheck-save=new", only="accuracy").output
    assert re.search(r"mAP of squares on cpu depends on the batch size: 100.00 at 1, \d\d.\d\d at 2", output)
    project.suite("batch_sizes = [1, 2]")
    assert "depends on the batch size" not in project.run(only="accuracy").output


@pytest.mark.parametrize(
    ("setting", "field", "key"),
    [
        ("images = 2", "images", "AR100"),
        ('protocol = "voc"', "metric", "mAP_11_point"),
        ("max_detections = 300", "metric", "AR300"),
    ],
)
def test_the_subset_and_the_metric_belong_to_the_protocol(recorded, setting, field, key):
    recorded.suite(setting)
    recorded.run(only="accuracy").assert_red("not-comparable", f"other {field}")
    recorded.run("--detcheck-save=all", only="accuracy").assert_green("recorded")
    assert json.loads(recorded.stored()["accuracy-b2.json"])["scores"][key] == 1
    recorded.run(only="accuracy").assert_green("pass")
