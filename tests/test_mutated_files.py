"""A damaged file of any kind gives a result or a message, and never a traceback."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from streets import streets
from typer.testing import CliRunner

from detcheck.cli import app
from detcheck.data.dataset import open_dataset
from detcheck.data.images import ImageFile, decode
from detcheck.errors import DetcheckError
from detcheck.suite import load_suite

TESTS = Path(__file__).parent
EXAMPLES = 600 if os.environ.get("DETCHECK_CONTRACTS") == "long" else 25
ODD_VALUES = b"0 -1 0.5 1e308 -1e308 1e999 1e-320 99999999999999999999 NaN null true [] {} [[]] \xff".split()
ODD_VALUES += rb'"" "x" "\ud800" "\u0000"'.split()
VALUE = re.compile(rb'-?\d[\d.e-]*|"[^"]{0,40}"|null|true|false|\[[^\[\]]{0,60}\]|\w+')
VOC = "<annotation><filename>a.png</filename><size><width>9</width><height>8</height></size><object><name>cat</name>"
VOC += "<difficult>0</difficult><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>6</ymax></bndbox>"
VOC += "</object></annotation>"
ODGT = (
    '{"ID": "a", "gtboxes": [{"tag": "person", "fbox": [0, 0, 20, 60], "vbox": [0, 0, 9, 9], "extra": {"ignore": 0}}]}'
)
SUITE = '[models.a]\nsource = "mmdet:b"\nbatch_sizes = [1, 2]\nclasses = "coco80"\n'
SUITE += '[models.b]\nparent = "a"\nprecision = "int8"\noptions = {c = 1}'


@st.composite
def mutations(draw, content):
    for _ in range(draw(st.integers(1, 2))):
        if draw(st.integers(0, 3)) and (values := list(VALUE.finditer(content))):
            start, end, new = *draw(st.sampled_from(values)).span(), draw(st.sampled_from(ODD_VALUES))
        else:
            start = draw(st.integers(0, len(content)))
            end, new = start + draw(st.sampled_from([0, 1, 9, len(content)])), draw(st.binary(max_size=3))
        content = content[:start] + new + content[end:]
    return content


def command(line):
    return lambda: CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code


def opened(path):
    return lambda: open_dataset(Path(path)).annotation_digests and 0


READERS = {
    "truth.json": command("eval truth.json found.json --iou-type segm"),
    "found.json": command("diff truth.json found.json found.json --resamples 40"),
    "streets.json": command("diff streets.json people.json people.json --protocol citypersons --resamples 40"),
    "people.json": command("eval streets.json people.json --protocol citypersons --json"),
    "a.odgt": command("eval a.odgt none.json --protocol citypersons"),
    "voc/a.xml": opened("voc"),
    "yolo/data.yaml": opened("yolo"),
    "yolo/labels/a.txt": opened("yolo"),
    "a.png": lambda: decode(ImageFile("a.png", None)).size and 0,
    "a.jpg": lambda: decode(ImageFile("a.jpg", None)).size and 0,
    "suite.toml": lambda: [each.declared_files for each in load_suite(Path("suite.toml")).values()] and 0,
    "stored/tiny/accuracy-b16.json": command("compare stored stored"),
    "stored/tiny/speed-b16.epyc-2core.json": command("compare stored stored"),
    "run.json": command("report run.json --html a.html --markdown a.md --csv a.csv"),
    "./run.json": command("accept run.json --baselines absent --dry-run --reset-anchor"),
}


def small_run():
    """So that few mutations fall into its long lists of numbers."""
    run = json.loads((TESTS / "commands" / "run-version-1.json").read_text())
    speed, accuracy = run["results"]
    speed["measured"]["trials"] = speed["measured"]["trials"][:4]
    speed |= {"samples_ms": [1, 2], "warmup_ms": [3], "replaces": None}
    accuracy |= {"pictures": [], "detections": None, "precision": {"IoU 0.5": [1, 0]}, "replaces": None}
    return run


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TESTS / "store" / "version-1", "stored")
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 5], "segmentation": [[1, 1, 5, 1, 5, 6]]}
    images, categories = [{"id": 1, "file_name": "a.png", "width": 9, "height": 8}], [{"id": 1, "name": "cat"}]
    street, people = streets(1, images=2)
    texts = {"voc/a.xml": VOC, "a.odgt": ODGT, "suite.toml": SUITE, "yolo/labels/a.txt": "0 0.5 0.5 0.2 0.2\n"}
    texts["yolo/data.yaml"] = "path: .\nval: images\nnc: 1\nnames: {0: cat}"
    documents = {
        "truth.json": {"images": images, "categories": categories, "annotations": [box | {"id": 1, "area": 10}]}
    }
    documents |= {"found.json": [box | {"score": 0.5}], "streets.json": street, "people.json": people, "none.json": []}
    for name, text in (
        texts | {name: json.dumps(each) for name, each in (documents | {"run.json": small_run()}).items()}
    ).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("yolo/images").mkdir()
    for name in ("a.png", "a.jpg", "voc/a.png", "yolo/images/a.png"):
        Image.effect_noise((9, 8), 50).save(name)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", READERS)
def test_a_mutated_file_gives_a_result_or_a_message(files, name):
    assert READERS[name]() == 0

    @settings(
        max_examples=EXAMPLES, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(mutations(Path(name).read_bytes()))
    def read(content):
        Path(name).write_bytes(content)
        with contextlib.suppress(DetcheckError):
            assert READERS[name]() in (0, 1, 2)

    read()
