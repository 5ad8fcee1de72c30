"""Against a revision, a change cannot escape the comparison by editing, moving or adding the suite."""

import json
import shutil
from pathlib import Path

import pytest
from repositories import AGAINST, OFFSET_MODEL, commit, detcheck, write

JSON = "--detcheck-json=run.json"
ADAPTER = "from vision import Offset\n\ndef detector(device):\n    return Offset(device)\n"
ADDED_FACTORY = (
    "\nimport math, new_helper\nSCALE = math.floor(1)\n\ndef detector(device):\n    return SCALE and Offset(device)\n"
)


def model(project, offset, more=""):
    write(project.root / "vision.py", OFFSET_MODEL.format(offset=offset) + more)


def save(project, *options):
    project.run("--detcheck-save=all", "--detcheck-reset-anchor", *options, only="accuracy").assert_green("recorded")


def commit_without_suite(project):
    text = (suite := project.root / "benchmarks" / "suite.toml").read_text()
    suite.unlink()
    commit(project.root)
    suite.write_text(text)


@pytest.mark.parametrize("setting", ['protocol = "voc"', "images = 1", 'data = "../easy"'])
def test_another_metric_or_less_data_hides_no_loss(project, setting):
    loss = "3 * (len(mask) > 48)" if "voc" not in setting else "3"  # all but the first image
    commit(project.root)
    shutil.copytree(project.data, project.root / "easy")
    coco = json.loads(project.annotations.read_text())
    easy = coco | {"images": coco["images"][:1], "annotations": coco["annotations"][:2]}
    write(project.root / "easy/annotations/instances_val.json", json.dumps(easy))
    project.suite(setting)
    project.run(AGAINST, only="accuracy").assert_green("pass")
    squares = project.root / "squares.py"
    squares.write_text(squares.read_text().replace("+ self.shift", f"+ {loss}"))
    project.run(AGAINST, only="accuracy").assert_red("regressed", "With the revision's own data and metric, mAP fell")


def test_a_moved_suite_keeps_the_revisions_entry_and_budgets(project):
    commit(project.root)
    project.suite("max_map_drop = 100", fault="shifted")
    (project.root / "gates").mkdir()
    (project.root / "benchmarks/suite.toml").rename(project.root / "gates/detectors.toml")
    save(project, moved := "--detcheck-suite=gates/detectors.toml")
    project.run(AGAINST, moved, only="accuracy").assert_red("regressed", "mAP fell from 100.00", "the budget is 0.3")


def test_a_renamed_model_is_compared_with_what_it_was(project):
    model(project, 0)
    project.suite(source="python:vision:Offset")
    commit(project.root)
    project.suite(name="renamed", source="python:vision:Offset")
    project.run(AGAINST, only="accuracy").assert_green("pass")
    model(project, 3)
    save(project)
    project.run(AGAINST, only="accuracy").assert_red("regressed", "mAP fell from 100.00", "that HEAD calls squares")


def test_a_model_that_takes_anothers_place_is_compared_with_it_and_the_other_is_dropped(project):
    commit(project.root)
    project.suite(name="renamed", fault="shifted")
    assert list(project.run(AGAINST, only="accuracy").verdicts.values()) == ["regressed", "dropped"]


@pytest.mark.parametrize("adapter", ["the model's own module", "a new module", "a new function"])
def test_todays_entry_runs_over_a_revision_that_has_no_suite(project, adapter):
    model(project, 0)
    sources = {"a new module": "adapter:detector", "a new function": "vision:detector"}
    project.suite(source=f"python:{sources.get(adapter, 'vision:Offset')}")
    commit_without_suite(project)
    write(project.root / "adapter.py", ADAPTER)
    write(project.root / "new_helper.py", "")
    model(project, 0, ADDED_FACTORY)
    project.run(AGAINST, only="accuracy").assert_green("pass")
    model(project, 3, ADDED_FACTORY)
    save(project)
    project.run(AGAINST, JSON, only="accuracy").assert_red("regressed", "mAP fell from 100.00", "has no suite entry")
    assert "was run over the code" in detcheck("report", "run.json")[1].replace("were", "was")


@pytest.mark.parametrize("how", ["self-contained", "needs a new module"])
def test_a_reference_that_is_not_the_revisions_is_no_comparison(project, how):
    write(project.root / "package/__init__.py", '__version__ = "1"')
    project.suite(source="python:package.adapter:Squares")
    commit_without_suite(project)
    own = (project.root / "squares.py").read_text()
    write(project.root / "package/helper.py", own)
    write(project.root / "package/adapter.py", own if how == "self-contained" else "from .helper import Squares")
    save(project)
    project.run(AGAINST, JSON, only="accuracy").assert_red("not-comparable", "New, and not compared with HEAD")
    summary = detcheck("report", "run.json")[1]
    assert ("not compared with HEAD" in summary, "against HEAD" in summary) == (True, False)
    assert detcheck("accept", "run.json", "--reason", "The first model.")[0] == 0
    project.run(AGAINST, only="accuracy").assert_green("accepted")


def test_a_really_new_model_is_shown_as_new_and_needs_its_baselines(project):
    commit(project.root)
    shutil.copy("squares.py", "other.py")
    project.suite('[models.other]\nsource = "python:other:Squares"')
    assert list(project.run(AGAINST, JSON, only="accuracy").verdicts.values()) == ["pass", "no-baseline"]
    assert detcheck("accept", "run.json")[0] == 0
    assert list((run := project.run(AGAINST, JSON, only="accuracy")).verdicts.values()) == ["pass", "new"]
    assert (run.status, "against HEAD, except 1 new case" in detcheck("report", "run.json")[1]) == (0, True)
    write(Path("other.py"), Path("other.py").read_text().replace("+ self.shift", "+ 3"))
    assert list(project.run(AGAINST, only="accuracy").verdicts.values()) == ["pass", "regressed"]


@pytest.mark.parametrize("how", ["class", "module"])
def test_a_renamed_model_is_not_lent_to_the_revision_as_an_adapter(project, how):
    model(project, 0)
    commit_without_suite(project)
    (project.root / "vision.py").unlink()
    module, name = ("vision", "Detector") if how == "class" else ("detector", "Offset")
    write(project.root / f"{module}.py", OFFSET_MODEL.format(offset=3).replace("Offset", name))
    project.suite(source=f"python:{module}:{name}")
    project.run(AGAINST, only="accuracy").assert_red("not-comparable", "a later version of Offset")


def test_a_new_model_in_an_old_file_is_new(project):
    commit(project.root)
    brand = "\nclass Brand:\n    classes = ['red']\n    def __init__(self, device): pass\n"
    brand += "    def __call__(self, images): return [dict(boxes=[], scores=[], labels=[])] * len(images)\n"
    write(project.root / "squares.py", (project.root / "squares.py").read_text() + brand)
    project.suite('[models.brand]\nsource = "python:squares:Brand"')
    assert "uses none of its code or weights" in project.run(AGAINST, "-k", "brand", only="accuracy").output


def test_a_copy_of_the_suite_is_compared_with_the_original(project):
    commit(project.root)
    suite = project.root / "benchmarks/suite.toml"
    write(suite.with_name("gate.toml"), suite.read_text() + 'options.fault = "shifted"')
    project.run(AGAINST, "--detcheck-suite=benchmarks/gate.toml", only="accuracy").assert_red("regressed")
