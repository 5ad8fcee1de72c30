import json

import pytest


def test_a_partial_run_keeps_every_other_entry(recorded):
    before = recorded.stored()
    recorded.suite(fault="shifted")
    run = recorded.run("--detcheck-save=all", "--detcheck-reset-anchor", only="accuracy")
    run.assert_green("recorded")
    assert "overrode the verdict `regressed`. mAP fell" in run.output
    after = recorded.stored()
    assert [after[name] for name in after if "speed" in name] == [before[name] for name in before if "speed" in name]
    assert {name for name in after if "detections" in name} == {json.loads(after["accuracy-b2.json"])["detections"]}
    recorded.run(only="accuracy").assert_green("pass")


def test_saving_new_still_gates_what_has_a_baseline(recorded):
    before = recorded.stored()
    recorded.suite(fault="shifted")
    recorded.run("--detcheck-save=new", only="accuracy").assert_red("regressed")
    assert recorded.stored() == before


def test_other_hardware_shares_the_accuracy_baseline_and_never_replaces_it(recorded):
    shared = recorded.stored()["accuracy-b2.json"]
    run = recorded.run("--detcheck-hardware=Runner B")
    assert run.verdicts == {"test_speed[squares-b2-cpu]": "no-baseline", "test_accuracy[squares-b2-cpu]": "pass"}
    recorded.suite(fault="shifted")
    saving = "--detcheck-hardware=Runner B", "--detcheck-save=all"
    recorded.run(*saving, only="accuracy").assert_red("regressed", "Since its anchor")
    recorded.run(*saving, "--detcheck-reset-anchor", only="accuracy").assert_green("recorded")
    assert recorded.stored()["accuracy-b2.json"] == shared
    assert "accuracy-b2.runner-b.json" in recorded.stored()
    recorded.run("--detcheck-hardware=Runner B", only="accuracy").assert_green("pass")
    recorded.run(only="accuracy").assert_red("regressed")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "Damaged baseline"),
        (lambda text: f"<<<<<<< HEAD\n{text}", "Damaged baseline"),
        (lambda text: text.replace('"protocol"', '"protocl"'), "Damaged baseline"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "unknown format version 99"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name_and_left_alone(recorded, damage, cause):
    for path in recorded.baselines.glob("*/*.json"):
        path.write_text(damage(path.read_text()))
    before = recorded.stored()
    run = recorded.run("--detcheck-save=all")
    run.assert_red("error", cause, str(recorded.baselines / "squares"))
    assert "accuracy-b2.json" in run.output
    assert recorded.stored() == before


def test_a_baseline_gates_without_its_detections(project):
    project.suite("keep_detections = false")
    project.run("--detcheck-save=new", only="accuracy").assert_green("recorded")
    assert list(project.stored()) == ["accuracy-b2.json"]
    project.suite(fault="shifted")
    project.run(only="accuracy").assert_red("regressed")


def test_classes_on_one_side_only_are_counted_or_named(project):
    project.suite('classes = ["red", "blue"]')
    run = project.run("--detcheck-save=new", only="accuracy")
    assert "score zero, because the model lacks them: green" in run.output
    assert "1 class of the model, with 5 detections" in run.output
    stored = json.loads(project.stored()["accuracy-b2.json"])
    assert stored["ap_by_class"] == pytest.approx({"red": 1, "green": 0})
    assert stored["scores"]["mAP"] == pytest.approx(0.5)
