"""Against a revision, a model is never compared with itself, nor an upgrade with itself."""

import zipfile

import numpy as np
import onnx.parser
import pytest
from repositories import AGAINST, OFFSET_MODEL, commit, detcheck, write

HELPER = "int(__import__('subprocess').check_output([__import__('sys').executable, '-P', {}]))"
GRAPH = '<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) { y = Identity(x) }'


def model(project, offset, lines="", before=""):
    write(project.root / "vision.py", before + OFFSET_MODEL.format(offset=offset))
    project.suite(lines, source="python:vision:Offset")


def test_a_helper_process_imports_its_own_sides_code_through_pythonpath(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.root / "src"))
    write(recipe := project.root / "src/recipe.py", "print(0)")
    model(project, HELPER.format("'-m', 'recipe'"))
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_green("pass")
    write(recipe, "print(3)")
    project.run(AGAINST, only="accuracy").assert_red("regressed", "mAP fell from 100.00")


@pytest.mark.parametrize("arguments", ["{script!r}", "'-I', {script!r}", "'-c', 'exec(open(%r).read())' % {script!r}"])
def test_a_helper_that_reaches_into_the_working_tree_is_refused(project, arguments):
    write(script := project.root / "recipe.py", "print(0)")
    model(project, HELPER.format(arguments.format(script=str(script))))
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", "recipe.py", "compared with itself")


@pytest.mark.parametrize("how", ["by path", "through a link", "on import", "in a helper", "in a C++ runtime"])
def test_both_sides_may_open_one_file_outside_the_tree_only_if_it_is_declared(project, tmp_path, how):
    write(weights := tmp_path / "offset.txt", "0")
    read = f"int(open({str(weights)!r}).read())"
    if how == "in a C++ runtime":
        onnx.save(onnx.parser.parse_model(GRAPH), weights := tmp_path / "graph.onnx")
        read = f"0 * id(onnxruntime.InferenceSession(Path({str(tmp_path)!r}) / 'graph.onnx'))"
    (project.root / "link").symlink_to(weights)
    offset, before = {
        "through a link": ("int(open('link').read())", ""),
        "on import": ("OFFSET", f"OFFSET = {read}"),
        "in a helper": (HELPER.format(f"'-c', {f'print({read})'!r}"), ""),
        "in a C++ runtime": (read, "import onnxruntime"),
    }.get(how, (read, ""))
    model(project, offset, before=before)
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", str(weights), "compared with itself", "shared_files")
    model(project, offset, f'shared_files = ["{weights}"]', before)
    project.run(AGAINST, only="accuracy").assert_green("pass")


def test_outside_files_that_differ_or_are_published_or_are_scratch_need_no_declaration(project, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "hub"))
    for name, offset in (("v1.pt", "0"), ("v2.pt", "3"), ("hub/backbone.pth", "0")):
        write(tmp_path / name, offset)
    before = f"from pathlib import Path\nHERE = Path({str(tmp_path)!r})\n(HERE / 'scratch').write_text('0')"
    offset = "sum(int((HERE / name).read_text()) for name in ({!r}, 'scratch', 'hub/backbone.pth'))"
    model(project, offset.format("v1.pt"), before=before)
    commit(project.root)
    model(project, offset.format("v2.pt"), before=before)
    project.run(AGAINST, only="accuracy").assert_red("regressed", "mAP fell from 100.00")


@pytest.fixture
def wheels(tmp_path):
    """Two versions of the library `shifter`, of which the second moves the boxes."""
    for version, offset in (("1.0", 0), ("2.0", 3)):
        with zipfile.ZipFile(tmp_path / f"shifter-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("shifter.py", f"OFFSET = {offset}")
            info = f"shifter-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: shifter\nVersion: {version}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
            wheel.writestr(f"{info}/RECORD", "shifter.py,,")
    return tmp_path


def test_a_change_that_only_bumps_a_library_is_compared_across_environments_or_not_at_all(project, wheels, environment):
    python, packages = environment
    zipfile.ZipFile(wheels / "shifter-2.0-py3-none-any.whl").extractall(packages)
    pins = f"--no-index\n--find-links {wheels}\nshifter=={{}}  # a comment\nunused-linter=={{}}\n"
    write(requirements := project.root / "requirements.txt", pins.format("1.0", "1"))
    model(project, "shifter.OFFSET", f'python = "{python}"', "import shifter")
    commit(project.root)

    write(requirements, pins.format("1.0", "2"))
    project.run(AGAINST, only="accuracy").assert_green("pass")
    write(requirements, pins.format("2.0", "2"))
    for options in ([], [f"--detcheck-against-python={python}"]):
        project.run(AGAINST, *options, only="accuracy").assert_red(
            "not-comparable", "asks for shifter==1.0", "run on 2.0"
        )
    before = set(packages.iterdir())
    run = project.run(AGAINST, "--detcheck-against-install", "--detcheck-json=run.json", only="accuracy")
    run.assert_red("regressed", "mAP fell from 100.00")
    assert set(packages.iterdir()) == before
    assert detcheck("report", "run.json", "--check")[0] == 1


def test_a_pin_that_is_not_installed_is_not_compared(project):
    version = np.__version__
    write(project.root / "pyproject.toml", f'[project]\ndependencies = ["numpy=={version}"]')
    commit(project.root)
    write(project.root / "pyproject.toml", '[project]\ndependencies = ["NumPy >= 1"]')
    project.run(AGAINST, only="accuracy").assert_green("pass")
    write(project.root / "pyproject.toml", '[project]\ndependencies = ["numpy==99"]')
    project.run(AGAINST, only="accuracy").assert_red(
        "not-comparable", f"asks for numpy==99, but the model ran on {version}"
    )


def test_a_change_that_names_a_new_interpreter_leaves_the_revision_its_own(project, environment):
    python, _ = environment
    offset = f"3 * (__import__('sys').executable == {str(python)!r})"
    model(project, offset)
    commit(project.root)
    model(project, offset, f'python = "{python}"')
    project.run(AGAINST, only="accuracy").assert_red("regressed", "mAP fell from 100.00")


def test_a_helper_that_is_given_its_own_pythonpath_is_still_watched(project):
    write(project.root / "src/recipe.py", "print(0)")
    model(project, HELPER.format("'-m', 'recipe'")[:-2] + f", env={{'PYTHONPATH': {str(project.root / 'src')!r}}}))")
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", "recipe.py", "compared with itself")


@pytest.mark.parametrize(
    "read",
    [
        "int(Path(FILE).read_text())",
        "0 * Path(FILE).write_text(Path(FILE).read_text())",
        "int(__import__('subprocess').check_output('cat ' + FILE + ' -', shell=True))",
    ],
    ids=["read", "read and rewritten", "read by a shell"],
)
def test_weights_in_a_cache_folder_must_be_declared(project, tmp_path, monkeypatch, read):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    write(weights := tmp_path / "model.pth.tar", "0")
    model(project, read, before=f"FILE = {str(weights)!r}")
    commit(project.root)
    project.run(AGAINST, only="accuracy").assert_red("error", str(weights), "compared with itself")
