"""`detcheck accept --reason` lets one measured loss against a revision through, and nothing else."""

import json
from pathlib import Path

import pytest
from repositories import AGAINST, commit, detcheck, git, write

JSON = "--detcheck-json=run.json"
REASON = "Looser boxes, for half the memory"


def accept():
    status, output = detcheck("accept", "run.json", "--reason", REASON)
    assert status == 0, output


@pytest.fixture
def accepted(project):
    write(project.root / ".gitignore", "*.json\n!baselines/**\n!data/**")
    commit(project.root)
    project.suite(shift=2)
    run = project.run(AGAINST, JSON, only="accuracy")
    run.assert_red("regressed", "detcheck accept RUN --reason")
    assert 'detcheck accept run.json --reason "why"' in run.output
    accept()
    return project


def test_an_accepted_loss_is_a_small_file_and_is_shown_in_every_output(accepted):
    (file,) = accepted.baselines.rglob("*.json")
    (loss,) = (stored := json.loads(file.read_text()))["losses"]
    assert (stored["reason"], stored["case"], loss["before"], round(loss["now"], 9)) == (REASON, "accuracy-b2", 1, 0.7)
    assert stored["commit"] == git(accepted.root, "rev-parse", "HEAD").decode().strip()
    (run := accepted.run(AGAINST, JSON, only="accuracy")).assert_green("accepted")
    assert detcheck("report", "run.json", "--html=a.html", "--markdown=a.md", "--csv=a.csv")[0] == 0
    files = [*map(Path, ("run.json", "a.html", "a.md", "a.csv")), accepted.root.parent / f"{accepted.root.name}.xml"]
    for text in (run.output, detcheck("compare", "run.json", "run.json")[1], *(path.read_text() for path in files)):
        assert REASON in text


def test_it_covers_a_smaller_loss_but_no_larger_one_and_no_other_case(accepted):
    for shift, verdict in ((0, "pass"), (1, "accepted")):
        accepted.suite(shift=shift)
        accepted.run(AGAINST, only="accuracy").assert_green(verdict)
    accepted.suite(shift=3)
    accepted.run(AGAINST, only="accuracy").assert_red("regressed", "accepted is 30.00 points, but it is now 50.00")
    accepted.suite("batch_sizes = [2, 1]", shift=2)
    assert list(accepted.run(AGAINST, only="accuracy").verdicts.values()) == ["accepted", "regressed"]


def test_it_outlives_an_unrelated_commit_but_not_another_model(accepted):
    write(accepted.root / "README", "")
    for file, verdict in (("README", "accepted"), ("squares.py", "regressed")):
        with Path(file).open("a") as text:
            text.write("# edited\n")
        git(accepted.root, "add", file)
        git(accepted.root, "commit", "-m", "meanwhile")
        assert list(accepted.run(AGAINST, only="accuracy").verdicts.values()) == [verdict]


def test_once_merged_it_covers_no_later_loss_even_from_the_same_model(accepted):
    commit(accepted.root)
    accepted.suite()
    commit(accepted.root)
    accepted.suite(shift=2)
    accepted.run(AGAINST, JSON, only="accuracy").assert_red("regressed")
    accept()
    accepted.run(AGAINST, only="accuracy").assert_green("accepted")


@pytest.mark.parametrize(("damage", "cause"), [(REASON, "gives no `reason`"), ('"commit"', "is damaged")])
def test_a_damaged_file_accepts_nothing(accepted, damage, cause):
    (file,) = accepted.baselines.rglob("*.json")
    file.write_text(file.read_text().replace(damage, ""))
    accepted.run(AGAINST, only="accuracy").assert_red("error", cause, file.name)


def test_an_accepted_slowdown_covers_no_larger_one(project):
    project.suite(budget := "max_slowdown = 0.2", ms=5)
    commit(project.root)
    project.suite(budget, ms=10)
    project.run(AGAINST, JSON, only="speed").assert_red("regressed")
    accept()
    project.run(AGAINST, only="speed").assert_green("accepted")
    project.suite(budget, ms=20)
    project.run(AGAINST, only="speed").assert_red("regressed", "that was accepted is")


@pytest.mark.parametrize("left", ["", '[models.other]\nsource = "python:squares:Squares"\naccuracy_batch_sizes = []'])
def test_a_case_that_the_change_drops_needs_accepting(project, left):
    project.suite('[models.other]\nsource = "python:squares:Squares"')
    commit(project.root)
    project.suite(left)
    project.run(AGAINST, JSON, "-k", "other", only="accuracy").assert_red("dropped", "would no longer be gated")
    accept()
    run = project.run(AGAINST, only="accuracy")
    assert (run.status, list(run.verdicts.values()), REASON in run.output) == (0, ["pass", "accepted"], True)


def test_a_loss_against_a_parent_is_accepted_only_with_a_budget_that_will_hold_it(project):
    variant = '[models.variant]\nparent = "squares"\n'
    project.suite(variant)
    commit(project.root)
    for budget, verdict in (("", "regressed"), ("max_map_drop_from_parent = 15", "accepted")):
        project.suite(f"{variant}options.shift = 1\n{budget}")
        project.run(AGAINST, JSON, "-k", "variant", only="accuracy").assert_red("regressed", "Against its parent")
        accept()
        assert list(project.run(AGAINST, "-k", "variant", only="accuracy").verdicts.values()) == [verdict]


def test_accepting_needs_a_reason_and_a_measured_loss(project):
    commit(project.root)
    for fault, options, cause in (
        ("shifted", [], "Add --reason"),
        ("shifted", ["--reason= "], "The reason is empty"),
        ("nothing", ["--reason=a"], "none to accept"),
        ("raises", ["--reason=a"], "squares-b2-cpu is error"),
    ):
        project.suite(fault=fault)
        project.run(AGAINST, JSON, only="accuracy")
        status, output = detcheck("accept", "run.json", *options)
        assert (status, cause in output, project.baselines.exists()) == (2, True, False)
