import compileall
import gc
import json
import os
import re
import shutil
import sysconfig
import venv
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import coco_scenes
import pytest
from PIL import Image
from typer.testing import CliRunner

# pytester forgets the modules that a run imports, and compiled ones cannot be imported twice.
import detcheck.cli.accept
import detcheck.cli.compare
import detcheck.cli.diff
import detcheck.cli.evaluate
import detcheck.cli.report
import detcheck.gate.contracts
import detcheck.gate.fixture
import detcheck.gate.recorder  # noqa: F401
from detcheck.cli import app
from detcheck.measure.side import Side
from detcheck.metrics.comparison import compare
from detcheck.suite import Settings

# Before torch is imported: xdist's workers with two threads each would only wait for one another.
os.environ.setdefault("OMP_NUM_THREADS", "1")

REPOSITORY = Path(__file__).parents[1]
FAKES = Path(__file__).with_name("fakes")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through torch and transformers again


@dataclass
class Outcome:
    verdict: str | None
    failure: str | None


@dataclass
class Run:
    status: int
    output: str
    tests: dict[str, Outcome]

    @property
    def verdicts(self):
        return {name: outcome.verdict for name, outcome in self.tests.items()}

    def assert_green(self, verdict=None):
        assert self.status == 0, self.output
        assert set(self.verdicts.values()) <= ({verdict} if verdict else {"pass", "improved"}), self.output
        assert self.tests

    def assert_red(self, verdict, *causes):
        """Every test failed in the JUnit file, with this verdict and these causes, and no frame of detcheck's."""
        assert self.status != 0, self.output
        assert self.tests, self.output
        for outcome in self.tests.values():
            assert outcome.verdict == verdict, self.output
            assert outcome.failure is not None
            for cause in causes:
                assert cause in outcome.failure
        assert not re.search(r"detcheck[/\\][\w/\\]+\.py\b(\", line|:\d)", self.output)


class Project:
    """A user's project: a data set of squares, a detector for them, and the two tests."""

    def __init__(self, pytester):
        self.pytester, self.root = pytester, pytester.path
        self.baselines, self.data = self.root / "baselines", self.root / "data"
        self.annotations = self.data / "annotations" / "instances_val.json"
        (self.root / "benchmarks").mkdir()
        for name in ("conftest.py", "benchmarks/test_detectors.py"):
            shutil.copy(REPOSITORY / name, self.root / name)
        shutil.copy(FAKES / "squares.py", self.root)
        pytester.makeini("[pytest]")
        write_squares(self.data)
        self.suite()

    def suite(self, lines="", name="squares", source="python:squares:Squares", **options):
        table = "".join(f"options.{key} = {json.dumps(value)}\n" for key, value in options.items())
        text = f'data = "../data"\nbatch_sizes = [2]\n[models.{name}]\nsource = "{source}"\n{lines}\n{table}'
        (self.root / "benchmarks" / "suite.toml").write_text(text)

    def edit_annotations(self, edit):
        coco = json.loads(self.annotations.read_text())
        edit(coco)
        self.annotations.write_text(json.dumps(coco))

    def regressed_in(self, run="run.json"):
        """What `detcheck compare` finds between the baselines and a run's only case."""
        done = CliRunner().invoke(app, ["compare", str(self.baselines), run, "--json"], catch_exceptions=False)
        (case,) = json.loads(done.stdout)["cases"]
        assert done.exit_code == bool(case["regressed_in"])
        return case["regressed_in"]

    def stored(self):
        return {path.name: path.read_bytes() for path in self.baselines.glob("*/*")}

    def run(self, *arguments, only=None):
        report = self.root.parent / f"{self.root.name}.xml"
        target = "benchmarks" if only is None else f"benchmarks/test_detectors.py::test_{only}"
        targets = [] if any("::" in each for each in arguments) else [target]
        result = self.pytester.runpytest(*targets, *arguments, f"--junitxml={report}")
        tests = {}
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            verdict, failures = case.find(".//property[@name='verdict']"), [*case.iter("failure"), *case.iter("error")]
            tests[case.get("name")] = Outcome(
                None if verdict is None else verdict.get("value"), failures[0].text if failures else None
            )
        return Run(result.ret, f"{result.stdout}\n{result.stderr}", tests)


def write_squares(folder):
    (folder / "val").mkdir(parents=True)
    (folder / "annotations").mkdir()
    coco = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "red"}, {"id": 7, "name": "green"}]}
    for number in range(5):
        image = Image.new("RGB", (64, 48 + number))
        for category, colour, left in ((3, "#f00", 2 + number), (7, "#0f0", 34)):
            image.paste(colour, (left, 10, left + 20, 30))
            box = {"image_id": number, "category_id": category, "bbox": [left, 10, 20, 20]}
            coco["annotations"].append({"id": len(coco["annotations"]), **box})
        image.save(folder / "val" / f"{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png", "width": 64, "height": 48 + number})
    (folder / "annotations" / "instances_val.json").write_text(json.dumps(coco))


@pytest.fixture(autouse=True)
def _own_device_locks(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("DETCHECK_LOCKS", str(tmp_path_factory.getbasetemp() / "locks"))


@pytest.fixture(scope="session")
def compiled_code(tmp_path_factory):
    """Numba imports more of itself on each function's first call, which pytester must not see and forget."""
    run = coco_scenes.scored(tmp_path_factory.mktemp("warm"), *coco_scenes.plain_scenes())
    compare(run, run, 40)
    compileall.compile_dir(REPOSITORY / "detcheck", quiet=2)  # for hundreds of workers, which write no bytecode


@pytest.fixture
def project(compiled_code, pytester, monkeypatch, request):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # tests rewrite a module within one second
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would switch timing off in the inner run
    if request.node.get_closest_marker("gpu") or request.node.get_closest_marker("as_shipped"):
        return Project(pytester)
    monkeypatch.setattr("detcheck.measure.trial.TURNS", 6)  # sleeping needs no long trial, and no warming up
    monkeypatch.setattr("detcheck.measure.trial.CHEAP_WARMUP_MS", 0)
    real_control = Side.control

    def control(side):
        real = real_control(side)
        if side.device.gpu or not side.model.settings.source.startswith("python:"):
            return real
        light = replace(real.model, settings=Settings(source="python:light_control:control"))
        return replace(real, model=light, import_paths=(FAKES,))

    monkeypatch.setattr(Side, "control", control)
    return Project(pytester)


@pytest.fixture
def recorded(project, tmp_path_factory):
    """The project with its baselines, which are measured once for all tests."""
    kept = tmp_path_factory.getbasetemp() / "baselines"
    if not kept.exists():
        project.run("--detcheck-save=new").assert_green("recorded")
        shutil.copytree(project.baselines, kept)
    shutil.copytree(kept, project.baselines, dirs_exist_ok=True)
    return project


@pytest.fixture
def environment(tmp_path):
    """Another environment with only NumPy and Pillow: its Python, and its site-packages."""
    venv.create(tmp_path / "env", symlinks=True)
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    for entry in os.scandir(sysconfig.get_path("platlib")):
        if entry.name.lower().startswith(("numpy", "pil")):
            (packages / entry.name).symlink_to(entry.path)
    return tmp_path / "env" / "bin" / "python", packages


@pytest.fixture
def use_fake_cuda(monkeypatch):
    """Once it is called, new workers import the stand-in for torch."""
    return lambda: monkeypatch.setenv("PYTHONPATH", str(FAKES / "cuda"))


@pytest.fixture
def squares(tmp_path):
    write_squares(tmp_path / "squares")
    return tmp_path / "squares"


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("DETCHECK_TEST_DATA")):
        pytest.skip("DETCHECK_TEST_DATA is not set")
    return Path(folder).resolve()
