"""`detcheck init`: the files that a project needs."""

import ast
import os
from pathlib import Path

from detcheck.errors import DetcheckError
from detcheck.files import read_bytes

SUITE = """\
# Paths are relative to this file, and a model may override any top-level key.
data = "sample"     # or the folder of a COCO, VOC or YOLO data set
batch_sizes = [1]
max_slowdown = 0.05 # a share of the baseline's time
max_map_drop = 0.3  # AP points, on the 0-100 scale

# It is bundled, so that the gate runs at once. Put your own in its place, and delete baselines/tiny.
[models.tiny]
source = "python:detcheck.models.tiny:TinyDetector"

# [models.mine]
# source = "python:my_model:detector" # or torchvision:NAME, hf:NAME, mmdet:CONFIG, onnx:FILE
"""
TESTS = """\
def test_speed(gate, benchmark):
    gate.assert_speed(benchmark)


def test_accuracy(gate):
    gate.assert_accuracy()
"""
# Under a name of its own, so that it neither replaces the project's pytest_addoption nor is replaced by it.
OPTION = """\
import pytest{late}


@pytest.hookimpl(specname="pytest_addoption")
def pytest_addoption_detcheck(parser):
    parser.addoption("--gpu", action="store_const", const="cuda", dest="detcheck_device", help="gate on every GPU")
"""
# The files by which pytest finds the root, and what each must hold for that.
ROOT_MARKS = dict.fromkeys(("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "setup.py"), b"")
ROOT_MARKS |= {"tox.ini": b"[pytest]", "setup.cfg": b"[tool:pytest]"}
IGNORED = """\
# detcheck's runs and reports hold copies of the data set's images.
run.json
run.json.earlier*
*.run.json*
report.html
fleet.html
"""
INSTEAD = "For GPUs, use --detcheck-device=cuda."


def init(root: Path) -> None:
    if not root.is_dir():
        raise DetcheckError(f"{root} is not a folder.")
    (folder := root / "benchmarks").mkdir(exist_ok=True)
    print(_create(folder / "suite.toml", SUITE))
    print(_create(_tests_file(root), TESTS))
    print(_add_option(root))
    print(_ignore_outputs(root / ".gitignore"))
    above = (root.resolve(), *root.resolve().parents)
    if not any(_holds(each / name, text) for each in above for name, text in ROOT_MARKS.items()):
        print(_create(root / "pytest.ini", "# It marks the project's root, wherever pytest is started.\n[pytest]\n"))
    print("\nNext: pytest benchmarks --detcheck-save=new")


def _tests_file(root: Path) -> Path:
    """pytest cannot import two test files of one name."""
    usual = root / "benchmarks" / "test_detectors.py"
    namesakes = (path for folder in (".", "benchmarks/**", "test*/**") for path in root.glob(f"{folder}/{usual.name}"))
    return usual if _holds(usual, b"gate.assert_") or not any(namesakes) else usual.with_name("test_detcheck.py")


def _holds(path: Path, text: bytes) -> bool:
    return path.is_file() and text in read_bytes(path)


def _create(path: Path, text: str) -> str:
    if os.path.lexists(path):
        return f"Kept {path} as it is."
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return f"Wrote {path}."


def _ignore_outputs(path: Path) -> str:
    if not os.path.lexists(path):
        return _create(path, IGNORED)
    if path.is_symlink() or _holds(path, IGNORED.splitlines()[0].encode()):
        return f"Kept {path} as it is."
    with path.open("ab") as file:
        file.write(_appendix(read_bytes(path), IGNORED, blank_lines=1))
    return f"Added runs and reports to {path}."


def _appendix(source: bytes, text: str, blank_lines: int) -> bytes:
    """Return text to add to a file, with the file's own line ends."""
    gap = "\n" * (blank_lines + (not source.endswith((b"\n", b"\r"))))
    return (gap + text).replace("\n", "\r\n" if b"\r\n" in source else "\n").encode()


def _add_option(root: Path) -> str:
    conftest = root / "conftest.py"
    # pytest reads the options of these before it parses its command line, and refuses one that is added twice.
    for each in [conftest, *root.glob("*/conftest.py"), *root.glob("test*/*/conftest.py")]:
        if _holds(each, b"--gpu"):
            return f"Kept {each} as it is, since it has a --gpu." + f" {INSTEAD}" * (
                not _holds(each, b"detcheck_device")
            )
    if not os.path.lexists(conftest):
        return _create(conftest, OPTION.format(late=""))
    source = read_bytes(conftest)
    appended = _appendix(source, OPTION.format(late="  # noqa: E402, F811"), blank_lines=2)
    try:
        for code in (source, source + appended):
            ast.parse(code)
    except (SyntaxError, ValueError):
        return f"Kept {conftest} as it is, since it is not valid Python. {INSTEAD}"
    if conftest.is_symlink():
        return f"Kept {conftest} as it is, since it is a link to another file. {INSTEAD}"
    with conftest.open("ab") as file:
        file.write(appended)
    return f"Added --gpu to the end of {conftest}."
