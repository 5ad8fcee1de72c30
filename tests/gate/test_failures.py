"""Whatever prevents a valid comparison, or breaks a budget, is a failed test that names its cause."""

import re
import shlex

import psutil
import pytest
from PIL import Image

from detcheck.measure import trial

REAL_TURNS = trial.TURNS


def advised(run):
    """The arguments of the command that a failure says to type next."""
    failure = next(outcome.failure for outcome in run.tests.values() if outcome.failure)
    return shlex.split(re.search(r": pytest (.*)", failure)[1])


def test_unchanged_code_passes_and_leaves_the_baselines_alone(recorded):
    before = recorded.stored()
    run = recorded.run("--detcheck-save=new")
    run.assert_green()
    assert recorded.stored() == before
    assert re.search(r"case +baseline +now +change +verdict", run.output)
    assert re.search(r"accuracy squares-b2-cpu +100.00 mAP +100.00 mAP +\+0.00 +pass", run.output)


def test_a_model_twice_as_slow_regresses_and_the_advice_accepts_it(recorded):
    recorded.suite(fault="slow postprocess")
    run = recorded.run(only="speed")
    run.assert_red("regressed", "is slower", "slowed down most is postprocess", "fault: none -> slow postprocess")
    accepted = recorded.run(*advised(run))
    accepted.assert_green("recorded")
    assert "overrode the verdict `regressed`" in accepted.output
    recorded.suite()
    faster = recorded.run(only="speed")
    faster.assert_green("improved")
    assert "baseline is stale" in faster.output


def test_a_stall_on_one_call_in_ten_regresses(recorded, monkeypatch):
    monkeypatch.setattr(trial, "TURNS", REAL_TURNS)
    recorded.suite("max_p95_slowdown = 0.2", fault="stalls")
    recorded.run("--detcheck-json=run.json", only="speed").assert_red("regressed", "Some calls stall")
    assert "p95" in recorded.regressed_in()


def test_growing_memory_regresses_where_it_has_a_budget(recorded):
    recorded.suite("max_memory_growth = 0.2", fault="hungry")
    recorded.run("--detcheck-json=run.json", only="speed").assert_red("regressed", "Peak memory grew")
    assert "memory" in recorded.regressed_in()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("shifted", "centres moved by (+3.0, +3.0) and their sizes by (+0.0, +0.0)"), ("nothing", "no detections")],
)
def test_worse_boxes_regress(recorded, fault, cause):
    recorded.suite(fault=fault)
    recorded.run(only="accuracy").assert_red("regressed", "mAP fell from 100.00", cause)


@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        ("nan", ["non-finite boxes", "0.png"]),
        ("fewer", ["1 result for a batch of 2 images"]),
        ("raises", ["ValueError: the anchors do not fit", 'squares.py", line']),
        ("killed", ["killed by SIGKILL"]),
        ("hangs", ["hung", "hang_timeout", "in postprocess"]),
    ],
)
def test_a_broken_model_is_an_error_and_is_never_saved(recorded, fault, causes):
    before, children = recorded.stored(), psutil.Process().children(recursive=True)
    recorded.suite("hang_timeout = 3", fault=fault)
    recorded.run("--detcheck-save=all").assert_red("error", *causes)
    assert recorded.stored() == before
    assert psutil.Process().children(recursive=True) == children


@pytest.mark.parametrize(
    ("fault", "cause"), [("segfault", "SIGSEGV"), ("exits", "exited with status 0"), ("out of memory", "out of memory")]
)
def test_other_deaths_are_named(project, fault, cause):
    project.suite(fault=fault)
    project.run(only="accuracy").assert_red("error", cause)


@pytest.mark.parametrize(
    ("source", "lines", "cause"),
    [
        ("python:squares:Square", "", "no function or class named 'Square'"),
        ("python:squares:spin", "", "cannot be called with (device)"),
        ("python:squares:Squares", 'weights = "absent.pt"', "absent.pt"),
        ("python:squares:Squares", 'python = "no-such-python"', "Cannot start the Python"),
        ("python:squares:Squares", 'classes = ["cat", "dog"]', "no class in common"),
        ("python:squares:Squares", 'classes = ["red"]', "the label 1"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(project, source, lines, cause):
    project.suite(lines, source=source)
    project.run(only="accuracy").assert_red("error", cause)


def test_swapped_classes_are_among_what_changed_and_no_save_is_advised(recorded):
    recorded.suite('classes = ["green", "red"]')
    run = recorded.run(only="accuracy")
    run.assert_red("regressed", "classes: none -> green, red")
    assert "--detcheck-save" not in run.output


def test_a_missing_baseline_fails_and_the_advice_records_it(project):
    run = project.run()
    run.assert_red("no-baseline", "There is no baseline", "--detcheck-save=new")
    assert not project.baselines.exists()
    project.run(*advised(project.run(only="accuracy"))).assert_green("recorded")
    project.run(only="accuracy").assert_green("pass")


def test_a_renamed_case_fails_until_its_baselines_are_moved(recorded):
    recorded.suite(name="boxes")
    recorded.run().assert_red("no-baseline", "squares has baselines but is not in the suite")
    (recorded.baselines / "squares").rename(recorded.baselines / "boxes")
    recorded.run(only="accuracy").assert_green("pass")


def test_a_changed_image_is_left_out_of_accuracy_and_cannot_be_timed_against_the_old_one(recorded):
    with Image.open(recorded.data / "val" / "3.png") as image:
        image.putpixel((0, 0), (9, 9, 9))
        image.save(recorded.data / "val" / "3.png")
    run = recorded.run()
    assert list(run.verdicts.values()) == ["not-comparable", "pass"]
    assert "other timed images" in run.output
    assert "on the 4 images that both have" in run.output
    assert "Changed images: 3.png." in run.output


def test_a_missing_image_is_named(recorded):
    (recorded.data / "val" / "3.png").unlink()
    recorded.run().assert_red("error", "3.png is missing")


def test_a_truncated_image_is_named(recorded):
    image = recorded.data / "val" / "3.png"
    image.write_bytes(image.read_bytes()[:70])
    recorded.run().assert_red("error", "3.png", "truncated")


@pytest.mark.parametrize("fault", ["nothing", None])
def test_a_first_baseline_near_zero_is_refused(project, fault):
    project.suite('classes = ["green", "red"]', **({"fault": fault} if fault else {}))
    project.run("--detcheck-save=new", only="accuracy").assert_red("error", "near zero")
    assert not project.stored()


def test_asking_for_a_gpu_where_there_is_none_fails_every_case(recorded, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = recorded.run("--gpu")
    run.assert_red("error", "sees no GPU")
    assert len(run.tests) == 2


def test_a_misspelt_suite_key_is_refused(recorded):
    recorded.suite("max_slowdwn = 0.1")
    recorded.run().assert_red(None, "unknown key `max_slowdwn`", "Did you mean `max_slowdown`?")


@pytest.mark.parametrize("switch", ["-n1", "--benchmark-disable"])
def test_timing_that_is_switched_off_is_refused(recorded, switch):
    run = recorded.run(switch, only="speed")
    run.assert_red("error", "Timing is switched off", "xdist")
    assert re.search(r"speed squares-b2-cpu .* error", run.output)


@pytest.mark.parametrize(("flag", "gate"), [("--benchmark-skip", "speed"), ("--benchmark-only", "accuracy")])
def test_skipping_a_gate_by_configuration_is_refused(recorded, flag, gate):
    recorded.pytester.makeini(f"[pytest]\naddopts = {flag}")
    recorded.run(only=gate).assert_red("error", f"{flag} in addopts")


def test_a_failed_import_is_explained_to_every_case(project):
    project.suite("batch_sizes = [1, 2]", source="python:sqares:Squares")
    project.run().assert_red("error", "no module 'sqares'")
