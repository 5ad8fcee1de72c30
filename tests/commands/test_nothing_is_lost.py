"""No command destroys a run or a baseline, leaks an image, or hands a file's text to the terminal."""

import json
import subprocess

import pytest
from repositories import detcheck, git

from detcheck.errors import DetcheckError
from detcheck.store.run import read_run
from detcheck.suite.reading import load_suite

JSON = "--detcheck-json=run.json"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
ESCAPE = "\x1b]0;title\x07\x1b[2J"


@pytest.fixture
def run(project):
    project.run("--detcheck-save=all", JSON, only="accuracy").assert_green("recorded")
    return project.root / "run.json"


def test_a_report_whose_name_was_forgotten_overwrites_no_run_or_baseline(project, run):
    other = project.root / "other"
    other.write_text(run.read_text(), "utf-16")
    for victim in (other, *project.baselines.glob("*/*"), project.annotations):
        before = victim.read_bytes()
        for option in ("--html", "--markdown", "--csv"):
            status, output = detcheck("report", option, victim, run)
            assert (status, "would overwrite" in output, victim.read_bytes()) == (2, True, before)
    assert [detcheck("report", "--html", "a.html", run)[0] for _ in range(2)] == [0, 0]


def test_listing_the_tests_leaves_the_run_alone(project, run):
    before = run.read_bytes()
    project.run(JSON, "--collect-only")
    assert run.read_bytes() == before


def test_an_earlier_run_is_kept_until_a_whole_one_replaces_it_but_cannot_pass_for_it(project, run):
    before, kept = run.read_bytes(), project.root / "run.json.earlier"
    for arguments in (["benchmarks/typo.py::test"], ["-k", "nothing"], ["-k", "nothing"]):
        project.run(JSON, *arguments)
        assert kept.read_bytes() == before
        assert detcheck("report", run, "--check")[0] != 0
    project.suite(source="python:squares:Missing")
    assert "kept as" in project.run(JSON, only="accuracy").output
    assert kept.read_bytes() == before
    project.suite()
    project.run(JSON, only="accuracy").assert_green()
    assert list(project.root.glob("run.json*")) == [run]


def test_an_earlier_run_cannot_pass_for_one_that_a_broken_conftest_stopped(project, run, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    before = run.read_bytes()
    (project.root / "conftest.py").write_text("import missing")
    project.run(JSON)
    assert (run.exists(), run.with_name("run.json.earlier").read_bytes()) == (False, before)


def test_a_merge_conflict_in_a_baseline_is_named(project, run):
    (path,) = project.baselines.glob("*/*.json")
    first, second, *rest = path.read_text().splitlines()
    path.write_text("\n".join([first, "<<<<<<< HEAD", second, "=======", second, ">>>>>>> topic", *rest]))
    project.run(only="accuracy").assert_red("error", "unresolved merge conflict at line 2")


@pytest.mark.parametrize("loading", ["pickle.load(open('weights.pt', 'rb'))", "numpy.load('weights.pt')"])
def test_weights_that_are_a_git_lfs_pointer_are_named(project, loading):
    (project.root / "weights.pt").write_text(POINTER)
    name = "file = " + loading.partition("(")[2][:-1]
    code = f"import numpy, pickle\ndef detector(device):\n    {name}\n    {loading.partition('(')[0]}(file)\n"
    (project.root / "mine.py").write_text(code)
    project.suite(source="python:mine:detector")
    project.run("--detcheck-save=all", only="accuracy").assert_red("error", "weights.pt is a Git LFS pointer")


@pytest.mark.parametrize(
    ("source", "lines", "file"),
    [
        ("onnx:model.onnx", 'classes = ["red"]', "model.onnx"),
        ("python:detcheck.models.tiny:TinyDetector", 'weights = "model.pt"', "model.pt"),
    ],
)
def test_a_built_in_source_names_a_git_lfs_pointer(project, source, lines, file):
    (project.root / "benchmarks" / file).write_text(POINTER)
    project.suite(lines, source=source)
    project.run("--detcheck-save=all", only="accuracy").assert_red("error", f"{file} is a Git LFS pointer")


def test_pictures_can_be_kept_out_of_the_run_and_stay_out_of_git(project, run):
    git(project.root, "init")
    detcheck("init")
    project.suite(shift=3)
    project.run(JSON, only="accuracy")
    assert read_run(run).results[0].pictures
    detcheck("report", run, "--html", "report.html")
    project.run(JSON, "--detcheck-no-run-pictures", "--detcheck-pictures=seen", only="accuracy")
    assert not read_run(run).results[0].pictures
    files = ["run.json", "report.html", str(next(project.root.glob("seen/*/*.jpg")))]
    assert subprocess.run(["git", "check-ignore", *files], capture_output=True, text=True).stdout.splitlines() == files


def test_an_escape_character_in_a_class_name_is_spelt_out_everywhere(project):
    name = f"green{ESCAPE}"
    project.edit_annotations(lambda data: data["categories"][1].update(name=name))
    settings = f"classes = {json.dumps(['red', name])}"
    project.suite(settings)
    outputs = [project.run("--detcheck-save=all", only="accuracy").output]
    project.suite('classes = ["red", "other"]')
    outputs.append(project.run(JSON, only="accuracy").output)
    perfect = [each | {"score": 1} for each in json.loads(project.annotations.read_text())["annotations"]]
    (project.root / "a.json").write_text(json.dumps(perfect))
    (project.root / "b.json").write_text(json.dumps(perfect[:1]))
    commands = (
        ["eval", "data", "a.json"],
        ["diff", "data", "a.json", "b.json"],
        ["eval", "data", "a.json", "--protocol", "citypersons"],
        ["compare", "baselines", "run.json"],
        ["report", "run.json"],
        ["accept", "run.json"],
    )
    outputs += [detcheck(*command)[1] for command in commands]
    assert all("x1b]0;title" in output.replace("\\", "") for output in outputs[1:4])
    assert not [output for output in outputs if "\x1b]" in output or "\x07" in output]


@pytest.mark.parametrize("value", ["a = " + "[" * 5000 + "]" * 5000, "a." * 900 + "a = 1"], ids=["lists", "tables"])
def test_a_deeply_nested_suite_is_refused(tmp_path, value):
    (path := tmp_path / "suite.toml").write_text(f'[models.m]\nsource = "python:a:b"\noptions.{value}')
    with pytest.raises(DetcheckError, match="nests its values too deeply"):
        load_suite(path)
