"""The docs' examples run, and what they name exists."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from detcheck.cli import accept, app, init, report  # noqa: F401  (pytester would forget them)
from detcheck.suite import Settings, load_suite

REPOSITORY = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").glob("*.md")]}
MY_PROJECT = """
from pathlib import Path
from squares import Squares

class Network(Squares):
    def predict(self, image):
        return self([image])[0].values()

def load_network(weights, device):
    return Network(device, shift=int(Path(weights).read_text()))
"""


def blocks(language, name="*"):
    pages = (text for path, text in sorted(PAGES.items()) if path.match(name))
    return [
        code
        for text in pages
        for kind, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)
        if language in (kind, None)
    ]


def commands(script):
    """Each with whether the docs say that it fails."""
    return [
        (shlex.split(part, comments=True), line.endswith("# fails"))
        for line in script.splitlines()
        for part in line.split("&&")
    ]


def as_yolo(project):
    coco = json.loads(project.annotations.read_text())
    shutil.rmtree(project.annotations.parent)
    (project.data / "val").rename(project.data / "images")
    (project.data / "labels").mkdir()
    for each in coco["annotations"]:
        (x, y, width, height), image = each["bbox"], coco["images"][each["image_id"]]
        numbers = (x + width / 2) / 64, (y + height / 2) / image["height"], width / 64, height / image["height"]
        with (project.data / "labels" / f"{image['id']}.txt").open("a") as file:
            print(int(each["category_id"] == 3), *numbers, file=file)
    (project.data / "data.yaml").write_text("val: images\nnames: [green, red]")


def test_the_tutorial_works_as_written(project, monkeypatch):
    shutil.rmtree(project.root / "benchmarks")
    (project.root / "conftest.py").unlink()
    as_yolo(project)
    own = {"my_project.py": MY_PROJECT, "weights.bin": "0", "retrain.py": "open('weights.bin', 'w').write('3')"}
    for name, text in own.items():
        (project.root / name).write_text(text)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    subprocess.run(["git", "init", "--initial-branch=main"], check=True)
    for code in blocks(None, "tutorial.md"):
        if named := re.match(r"# (\S+)\n", code):
            (project.root / named[1]).write_text(code)
            continue
        for (program, *arguments), fails in commands(code):
            if program == "pytest":
                status = project.pytester.runpytest(*arguments).ret
            elif program == "detcheck":
                status = CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code
            else:
                status = subprocess.call([sys.executable if program == "python" else program, *arguments])
            assert status == fails, (program, arguments)
    first_screen = (project.root / "report.html").read_text("utf-8").partition('id="models"')[0]
    assert re.search(r"mAP fell from 100.00.*file ../weights.bin", first_screen, re.S)
    assert len([line for line in (project.root / "my_model.py").read_text().splitlines()[1:] if line]) <= 10


@pytest.mark.parametrize("code", blocks("toml"), ids=lambda code: code.splitlines()[0])
def test_every_suite_in_the_docs_loads(tmp_path, code):
    source = "" if "source =" in code else 'source = "python:a:b"\n'
    (tmp_path / "suite.toml").write_text(source + code, "utf-8")
    assert load_suite(tmp_path / "suite.toml")


def test_the_example_of_your_own_assertions_runs(recorded):
    (code,) = (each for each in blocks("python", "suite.md") if "result =" in each)
    (recorded.root / "benchmarks" / "test_detectors.py").write_text(code.replace('"person"', '"red"'))
    recorded.run(only="accuracy").assert_green("pass")


def test_every_option_and_key_exists_and_is_documented(pytester):
    text, subcommands = "\n".join(PAGES.values()), typer.main.get_command(app).commands
    known = set(re.findall(r"--detcheck-[a-z-]+", str(pytester.runpytest("--help").stdout)))
    assert set(re.findall(r"--detcheck-[a-z-]+", text)) == known
    assert [key for key in Settings.__struct_fields__ if not re.search(rf"`{key}\b", text)] == []
    for name, rest in re.findall(r"^detcheck (\w+)([^#\n]*)", "".join(blocks("sh")), re.M):
        assert set(re.findall(r"--[\w-]+", rest)) <= {
            option for each in subcommands[name].params for option in each.opts
        }


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), (path.name, file)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ], (path.name, anchor)
