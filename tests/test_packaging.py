"""A stranger's first minutes, from each kind of distribution. Each installs torch into a new environment."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that both are checked."""
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", out := tmp_path_factory.mktemp("dist"), REPOSITORY], check=True
    )
    assert len(list(out.glob("*.tar.gz"))) == 1
    return str(next(out.glob("*.whl")))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_gates_an_empty_project(request, tmp_path, origin):
    source = request.getfixturevalue("wheel") if origin == "wheel" else f"git+{REPOSITORY.as_uri()}"
    venv.create(home := tmp_path / "environment", with_pip=True)
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    (project := tmp_path / "projet d'été").mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
    for program, *arguments in (
        ["python", "-m", "pip", "install", "--quiet", source],
        ["detcheck", "init"],
        ["pytest", "benchmarks", "--detcheck-save=new"],
        ["pytest", "benchmarks", "-k", "accuracy", "--detcheck-json=run.json"],
        ["detcheck", "report", "run.json", "--html", "report.html"],
    ):
        subprocess.run([programs / program, *arguments], cwd=project, env=variables, check=True)
    assert len(list(project.glob("baselines/tiny/*.json"))) == 2
    assert any(home.rglob("site-packages/detcheck/py.typed"))
    shutil.rmtree(home)  # several gigabytes
