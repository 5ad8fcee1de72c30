"""New hardware, `compare`, `accept`, anchors and `doctor`, as users meet them."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import msgspec
import pytest
from repositories import detcheck

from detcheck.cli import accept, app, compare, doctor, report  # noqa: F401  (pytester would forget them)
from detcheck.report.ratios import unlike_the_rest
from detcheck.store.baselines import SpeedBaseline, decode
from detcheck.store.checks import Check, Rule, Verdict
from detcheck.verdict import anchors

JSON = "--detcheck-json=run.json"
STEADY = "max_slowdown = 0.3"  # where the subject is not what the gate resolves, beside other tests
FROZEN = Path(__file__).parents[1] / "store" / "version-1"


def printed(run, lead):
    return shlex.split(re.search(f"{lead}.*?: detcheck (.*)", run.output)[1])


def test_new_hardware_is_gated_on_accuracy_shown_as_ratios_and_adopted_by_one_command(recorded):
    (old,) = (name.split(".")[1] for name in recorded.stored() if name.startswith("speed"))
    recorded.suite(STEADY, ms=36)
    run = recorded.run("--detcheck-hardware=Runner B")
    assert list(run.verdicts.values()) == ["no-baseline", "pass"]
    assert 1.8 < float(re.search(rf"ms here +{old}\n.*\nsquares-b2-cpu +[\d.]+ +([\d.]+)x", run.output)[1]) < 3.2
    before, adopt = recorded.stored(), printed(run, "To adopt")
    assert (detcheck(*adopt, "--dry-run")[0], recorded.stored()) == (0, before)
    status, output = detcheck(*adopt)
    assert (status, recorded.stored().keys() - before.keys()) == (0, {"speed-b2.runner-b.json"})
    assert re.search(r"no-baseline +new +squares/speed-b2.runner-b.json", output)
    assert "nothing to accept" in detcheck(*adopt)[1]
    recorded.run("--detcheck-hardware=Runner B").assert_green()

    status, output = detcheck("compare", old, "Runner B", "--json")
    (row,) = json.loads(output)["cases"]
    assert (status, row["ratio"] > 1.8, row["speed"], row["accuracy"], row["mAP"]) == (0, True, None, "pass", [1, 1])
    assert "not judged" in detcheck("compare", old, adopt[1])[1]
    assert f"which has: {old}, runner-b" in detcheck("compare", old, "runner-c")[1]


def test_regressions_are_accepted_only_onto_the_baselines_that_the_run_met(recorded):
    shutil.copytree(recorded.baselines, recorded.root / "old")
    recorded.suite(fault="shifted", ms=36)
    (run := recorded.run(JSON)).assert_red("regressed", "--detcheck-reset-anchor")
    status, output = detcheck("compare", "old", "run.json")
    assert (status, len(re.findall("regressed(?! in)", output)), "time, mAP" in output) == (1, 2, True)
    before = recorded.stored()
    status, output = detcheck("accept", "run.json")
    assert (status, "add --reset-anchor" in output, recorded.stored()) == (2, True, before)

    path = recorded.baselines / "squares" / "accuracy-b2.json"
    path.write_text(path.read_text().replace('"AP50": 1.0', '"AP50": 0.9'))
    edited = recorded.stored()
    status, output = detcheck("accept", "run.json", "--reset-anchor")
    assert (status, "changed since the run" in output, recorded.stored()) == (2, True, edited)

    path.write_bytes(before[path.name].replace(b"\n", b"\r\n"))  # as git may check it out
    assert detcheck(*printed(run, "To adopt"))[0] == 0
    recorded.suite(STEADY, fault="shifted", ms=36)
    recorded.run().assert_green()
    assert json.loads(path.read_text())["detections"] in recorded.stored()


def test_a_matrix_is_accepted_whole_whatever_its_order(project):
    project.run("--detcheck-save=new", "--detcheck-hardware=a", only="accuracy")
    for runner, shift in (("b", 0), ("a", 1)):
        project.suite("max_map_drop = 5", shift=shift)
        project.run(f"--detcheck-json={runner}.json", f"--detcheck-hardware={runner}", only="accuracy")
    shutil.copytree(project.baselines, "copy")
    assert (
        detcheck("accept", "b.json", "a.json")[0]
        == detcheck("accept", "a.json", "b.json", "--all", "--baselines=copy")[0]
        == 0
    )
    assert json.loads(project.stored()["accuracy-b2.json"])["scores"]["mAP"] == pytest.approx(0.9)
    assert sorted(path.suffix for path in Path("copy/squares").iterdir()) == [".json", ".json", ".npz", ".npz"]
    assert "anchor" in detcheck("accept", "a.json", "--reset-anchor")[1]
    assert json.loads(project.stored()["accuracy-b2.json"])["anchors"]["mAP"]["drift"] == 0


def test_the_advice_works_from_a_subfolder_and_a_crash_does_not_compare_as_green(project, monkeypatch):
    monkeypatch.chdir("benchmarks")
    run = project.run("test_detectors.py::test_accuracy", JSON)
    assert (detcheck(*printed(run, "To adopt"))[0], "accuracy-b2.json" in project.stored()) == (0, True)
    project.suite(fault="raises")
    project.run("test_detectors.py::test_accuracy", JSON)
    assert detcheck("compare", "../baselines", "run.json")[0] == 1


def test_what_could_not_be_saved_cannot_be_accepted(project):
    project.suite(
        '[models.variant]\nparent = "squares"\noptions.fault = "no green"\n'
        '[models.blind]\nsource = "python:squares:Squares"\noptions.fault = "nothing"'
    )
    project.run(JSON, only="accuracy")
    status, output = detcheck("accept", "run.json")
    assert (status, [path.parent.name for path in project.baselines.glob("*/*.json")]) == (0, ["squares"])
    assert output.count("Not accepted") == 2
    project.run(JSON, f"--detcheck-against-python={sys.executable}", "-k", "squares-b2", only="accuracy")
    assert "measures no baselines" in detcheck("accept", "run.json")[1]


def test_ten_accepted_slowdowns_of_4_percent_do_not_add_up_unseen():
    first = decode(next(FROZEN.glob("*/speed-*.json")), SpeedBaseline)
    baseline, past = first, []
    for step in range(10):
        figures = msgspec.structs.replace(first.figures, mean_ms=first.figures.mean_ms * 1.04 ** (step + 1))
        measured = msgspec.structs.replace(first, figures=figures, budgets={"max_total_slowdown": 0.15})
        baseline = anchors.carried(baseline, measured, [Check(Rule.TIME, "time", Verdict.PASS, loss=0.04)])
        past.append(any(anchors.past_totals(baseline)))
    assert past == [False] * 3 + [True] * 7
    assert msgspec.structs.astuple(baseline.anchors["mean_ms"]) == (first.figures.mean_ms, pytest.approx(1.04**10 - 1))
    assert not any(anchors.past_totals(anchors.reset(baseline)))


def test_saves_within_the_budget_stop_at_the_total_until_the_anchor_is_reset(project):
    def shifted(pixels, *options):  # from 100 to 90, 70 and 50
        project.suite("max_map_drop = 25\nmax_total_map_drop = 28", shift=pixels)
        return project.run(*options, only="accuracy")

    shifted(0, "--detcheck-save=all").assert_green("recorded")
    shifted(1, "--detcheck-save=all").assert_green("recorded")
    before = project.stored()
    cause = "Since its anchor of 100.00, mAP is 30.00 points worse in all; `max_total_map_drop` allows 28."
    shifted(2).assert_red("regressed", cause, "--detcheck-save=all --detcheck-reset-anchor")
    shifted(2, "--detcheck-save=all").assert_red("regressed", cause, "Nothing was saved.")
    assert project.stored() == before
    shifted(2, "--detcheck-save=all", "--detcheck-reset-anchor").assert_green("recorded")
    shifted(3).assert_green("pass")


def test_a_looser_budget_and_a_model_that_left_are_reported_until_accepted(recorded):
    shutil.copytree(FROZEN / "tiny", recorded.baselines / "older")
    for name in ("gone", "elsewhere"):
        shutil.copytree(recorded.baselines / "squares", recorded.baselines / name)
    for path in (recorded.baselines / "elsewhere").glob("*.json"):
        path.write_text(path.read_text().replace("benchmarks/suite.toml", "other/suite.toml"))
    (recorded.baselines / "gone" / "notes.txt").touch()
    recorded.suite("max_map_drop = 5")
    run = recorded.run(only="accuracy")
    run.assert_green("pass")
    assert "Looser than the stored budgets: max_f1_drop 1 -> 10, max_map_drop 0.3 -> 5, " in run.output
    assert "have left the suite: gone, older." in run.output
    assert detcheck(*printed(run, "To adopt"))[0] == 0
    run = recorded.run(only="accuracy")
    assert ("Looser" in run.output, "left the suite" in run.output) == (False, True)
    assert detcheck(*printed(run, "To also delete"))[0] == 0
    assert "left the suite: older." in recorded.run(only="accuracy").output
    assert [len(list((recorded.baselines / name).iterdir())) for name in ("gone", "elsewhere", "older")] == [1, 3, 3]


def test_a_case_that_left_is_reported_and_removed_only_while_it_stays_out(recorded):
    recorded.suite("accuracy_batch_sizes = [1]")
    run, before = recorded.run(JSON, "--detcheck-save=new", only="accuracy"), recorded.stored()
    assert "have left the suite: squares/accuracy-b2." in run.output
    recorded.suite()
    status, output = detcheck(*printed(run, "To also delete"))
    assert (status, "is back in benchmarks/suite.toml" in output, recorded.stored()) == (2, True, before)
    recorded.suite("accuracy_batch_sizes = [1]")
    assert detcheck(*printed(run, "To also delete"))[0] == 0
    assert before.keys() - recorded.stored().keys() == {"accuracy-b2.json"}


def test_a_suite_that_is_only_timed_makes_a_whole_run(project):
    project.suite("accuracy_batch_sizes = []")
    assert project.run(JSON, "--collect-only").status == 0
    assert [each["kind"] for each in json.loads(Path("run.json").read_text())["results"]] == ["speed"]


def test_two_runs_of_different_code_are_not_accepted_together_and_baselines_may_be_a_link(project, tmp_path):
    project.baselines.symlink_to(tmp_path)
    for shift in (0, 1):
        project.suite(shift=shift)
        run = project.run(f"--detcheck-json={shift}.json", only="accuracy")
    status, output = detcheck("accept", "0.json", "1.json")
    assert (status, "they differ in: shift" in output, project.stored()) == (2, True, {})
    assert (detcheck(*printed(run, "To adopt"))[0], "accuracy-b2.json" in project.stored()) == (0, True)


def test_a_run_replaces_no_other_kind_of_file(project):
    before = project.annotations.read_bytes()
    run = project.run(f"--detcheck-json={project.annotations}")
    assert (run.status, "is not a run" in run.output, project.annotations.read_bytes()) == (4, True, before)


def test_a_run_that_never_ended_is_not_green(recorded):
    recorded.run(JSON, "--collect-only")
    (path := recorded.root / "run.json").write_text(path.read_text().replace('"status":0', '"status":null'))
    status, output = detcheck("report", "run.json", "--check")
    assert (status, "did not reach its end" in output, output.count("never reached a verdict")) == (1, True, 2)


def test_the_check_wants_every_case_of_the_suite_and_runs_add_up(recorded):
    recorded.suite(STEADY)
    recorded.run("--detcheck-json=a.json", "-n1", only="accuracy").assert_green()
    status, output = detcheck("report", "a.json", "--check")
    assert (status, "Not selected" in output, detcheck("report", "a.json")[0]) == (1, True, 0)
    recorded.run("--detcheck-json=b.json", only="speed").assert_green()
    assert detcheck("report", "a.json", "b.json", "--check")[0] == 0
    assert recorded.run("--detcheck-json=data", only="accuracy").status == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not a whole run"),
        ("{}", "is not a run"),
        ('{"run_version": 2}', "format version 2"),
        ('{"run_version": 1, "results": [{}]}', "not a whole run"),
    ],
)
@pytest.mark.parametrize("command", [["report"], ["accept"], ["compare", "a.json"]])
def test_a_file_that_is_no_run_is_bad_input(tmp_path, monkeypatch, command, content, cause):
    monkeypatch.chdir(tmp_path)
    Path("a.json").write_text(content)
    status, output = detcheck(*command, "a.json")
    assert (status, cause in output) == (2, True)


def test_a_run_cannot_lead_a_write_outside_the_baselines(project):
    project.run(JSON, only="accuracy")
    text = (path := project.root / "run.json").read_text()
    for old, new, cause in (
        ('"model":"squares"', '"model":"../up"', "matching regex"),
        ('"baselines":"baselines"', '"baselines":"../up"', "Name the folder"),
    ):
        path.write_text(text.replace(old, new))
        status, output = detcheck("accept", "run.json")
        assert (status, cause in output) == (2, True)


def test_a_model_that_scales_unlike_the_rest_is_pointed_out():
    ratios = {("a", 1): 0.5, ("b", 1): 0.55, ("c", 1): 0.9, ("a", 16): 0.2, ("b", 16): 0.22, ("c", 16): 0.19}
    assert unlike_the_rest(ratios) == {("c", 1)}
    assert unlike_the_rest({("a", 1): 0.5, ("b", 1): 5}) == set()


def test_the_doctor_measures_what_the_machine_resolves_and_refuses_an_absent_gpu(project, monkeypatch, use_fake_cuda):
    monkeypatch.setattr("detcheck.verdict.sequential.BASELINE_TRIALS_AN_IMPORT", 100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, output = detcheck("doctor", "--device=cpu", "--seconds=0", "--max-slowdown=0.001", "--json")
    (cpu,) = (found := json.loads(output))["devices"]
    assert (status, found["fit"], "too coarse" in cpu["problems"][-1], "torch" in found["versions"]) == (
        1,
        False,
        True,
        True,
    )
    assert 0.004 < cpu["resolution"] < 2
    use_fake_cuda()
    status, output = detcheck("doctor", "--device=cuda")
    assert (status, "not fit" in output, "sees no GPU" in output) == (1, True, True)
