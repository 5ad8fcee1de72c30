import pytest
from typer.testing import CliRunner

import detcheck.cli.init  # noqa: F401  (pytester would forget it)
from detcheck.cli import app

OWN_OPTION = "def pytest_addoption(parser):\n    parser.addoption('--own', action='store_true')"
PROBE = "def test(pytestconfig):\n    assert pytestconfig.option.own and pytestconfig.option.detcheck_device == 'cuda'"


def init():
    result = CliRunner().invoke(app, ["init"], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_second_init_changes_nothing(pytester):
    init()
    (pytester.path / "benchmarks" / "suite.toml").write_text("# mine")
    before = files(pytester.path)
    assert init().count("Kept") == 4
    assert files(pytester.path) == before


@pytest.mark.parametrize(
    "content",
    [
        OWN_OPTION.encode(),
        f"{OWN_OPTION}\n".replace("\n", "\r\n").encode("utf-8-sig"),
        f"# coding: latin-1\n# é\n{OWN_OPTION}".encode("latin-1"),
    ],
)
def test_an_existing_conftest_keeps_its_own_options_and_bytes(pytester, content):
    (conftest := pytester.path / "conftest.py").write_bytes(content)
    init()
    assert conftest.read_bytes().startswith(content)
    assert conftest.read_bytes().count(b"\r") in (0, conftest.read_bytes().count(b"\n"))
    pytester.runpytest(pytester.makepyfile(PROBE), "--own", "--gpu").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [("conftest.py", "def broken("), *((each, "OPTION = '--gpu'") for each in ("conftest.py", "tests/conftest.py"))],
)
def test_a_conftest_that_cannot_be_joined_is_left_alone(pytester, name, content):
    (path := pytester.path / name).parent.mkdir(exist_ok=True)
    path.write_text(content)
    assert "use --detcheck-device=cuda" in init()
    assert {each.read_text() for each in pytester.path.rglob("conftest.py")} == {content}


@pytest.mark.parametrize("folder", ["benchmarks", "tests/unit"])
def test_a_projects_own_test_detectors_stays_and_is_not_taken_for_a_gate(pytester, folder):
    (own := pytester.path / folder / "test_detectors.py").parent.mkdir(parents=True)
    own.write_text("def test_own(): ...")
    (pytester.path / "setup.cfg").write_text("[flake8]")
    assert "compared nothing" in str(pytester.runpytest("--detcheck-against=main").stderr)
    assert pytester.runpytest("-o", "addopts=--detcheck-against=main").ret == 0
    assert "Wrote pytest.ini" in init()
    assert "Wrote" not in init()
    assert "3 tests collected" in str(pytester.runpytest("--collect-only").stdout)


def test_mps_is_refused_with_its_reason(pytester):
    assert "Apple's mps is not supported" in str(pytester.runpytest("--detcheck-device=mps").stderr)
