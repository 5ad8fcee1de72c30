"""What users wait for: every command and pytest mode from the shell, on a small and a large input.

python benchmarks/self/waits.py DATA_FOLDER [--only TEXT]

DATA_FOLDER is the one that DETCHECK_TEST_DATA names.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from crowds import detections, street
from rates import print_table
from scoring_peers import write_inputs

PROGRAMS, REPOSITORY = Path(sys.executable).parent, Path(__file__).resolve().parents[2]
IMAGES, REPEATS, REPEAT_SECONDS = 5000, 5, 10
TINY = 'source = "python:detcheck.models.tiny:TinyDetector"\n'
LARGE = "--detcheck-suite=large.toml --detcheck-baselines=large-baselines"
MANY = "--detcheck-suite=many.toml"
RUNS = " ".join(f"fleet/run-{number}.json" for number in range(5))
# In order, since later rows use what earlier ones record. Each has a small and a large command.
ROWS = {
    "`--help`": ("detcheck --help", None),
    "`init`": ("detcheck init", None),
    "`eval`": ("detcheck eval data/coco130 fp32.json", "detcheck eval truth.json before.json"),
    "`diff`": ("detcheck diff data/coco130 fp32.json bf16.json", "detcheck diff truth.json before.json after.json"),
    "`eval --iou-type segm`": (
        "detcheck eval data/cocoapi/truth.json data/cocoapi/segm_results.json --iou-type segm",
        "detcheck eval outlines.json masks.json --iou-type segm",
    ),
    "`eval --protocol voc`": (
        "detcheck eval data/coco130 fp32.json --protocol voc",
        "detcheck eval truth.json before.json --protocol voc",
    ),
    "`eval --protocol citypersons`": (
        "detcheck eval data/crowd/truth.json data/crowd/detections.json --protocol citypersons",
        "detcheck eval street.json people-0.json --protocol citypersons",
    ),
    "`diff --protocol citypersons`": (
        "detcheck diff data/crowd/truth.json data/crowd/detections.json fewer.json --protocol citypersons",
        "detcheck diff street.json people-0.json people-1.json --protocol citypersons",
    ),
    "pytest, collecting": ("pytest benchmarks --collect-only", f"pytest benchmarks --collect-only {MANY}"),
    **{
        f"pytest, {kind}, {mode}": tuple(f"pytest benchmarks -k {kind} {options} {size}" for size in ("", LARGE))
        for kind in ("accuracy", "speed")
        for mode, options in {
            "saving": "--detcheck-save=all --detcheck-reset-anchor",
            "stored": "",
            "against a revision": "--detcheck-against=HEAD",
            "against an environment": f"--detcheck-against-python={sys.executable}",
        }.items()
    },
    "pytest, the contracts": (f"pytest {REPOSITORY}/benchmarks/test_contracts.py --rootdir=.", None),
    "`report --html`": ("detcheck report run.json --html a.html", f"detcheck report {RUNS} --html a.html"),
    "`compare`": ("detcheck compare run.json run.json", "detcheck compare fleet/run-0.json fleet/run-1.json"),
    "`accept`": tuple(
        f"detcheck accept {runs} --all --reset-anchor --baselines accepted" for runs in ("run.json", RUNS)
    ),
    "`doctor`": ("detcheck doctor", None),
}


def write_streets(folder):
    truth = street(IMAGES, rng := np.random.default_rng(1))
    columns = (each.tolist() for each in (truth.image, truth.xywh.round(), truth.visibility, truth.crowd))
    people = [
        {"image_id": image, "category_id": 1, "bbox": box, "vis_ratio": visible, "ignore": int(ignored)}
        for image, box, visible, ignored in zip(*columns, strict=True)
    ]
    lists = {"images": [{"id": each} for each in range(IMAGES)], "categories": [{"id": 1, "name": "pedestrian"}]}
    (folder / "street.json").write_text(json.dumps(lists | {"annotations": people}))
    for number in range(2):
        found = detections(truth, rng)
        rows = zip(found.image.tolist(), found.xywh.round(2).tolist(), found.score.round(6).tolist(), strict=True)
        results = [{"image_id": image, "category_id": 1, "bbox": box, "score": score} for image, box, score in rows]
        (folder / f"people-{number}.json").write_text(json.dumps(results))


def tiled(coco, results=()):
    """Copies of a data set and its results under new ids, to at least IMAGES images."""
    copies = range(-(-IMAGES // len(coco["images"])))

    def moved(records, *keys):
        return [each | {key: f"{copy}-{each[key]}" for key in keys} for copy in copies for each in records]

    lists = {"images": moved(coco["images"], "id"), "annotations": moved(coco["annotations"], "id", "image_id")}
    return json.dumps(coco | lists), json.dumps(moved(results, "image_id"))


def write_project(data, folder):
    def load(name):
        return json.loads((data / name).read_text())

    (folder / "data").symlink_to(data)
    write_inputs(data / "coco130", folder, IMAGES)
    write_streets(folder)
    texts = {f"{name}.json": json.dumps(load(f"coco130/detections/detr_{name}.json")) for name in ("fp32", "bf16")}
    texts["fewer.json"] = json.dumps(load("crowd/detections.json")[::2])
    texts["outlines.json"], texts["masks.json"] = tiled(load("cocoapi/truth.json"), load("cocoapi/segm_results.json"))
    sample = REPOSITORY / "detcheck" / "data" / "sample"
    (folder / "images").symlink_to(sample / "images")
    texts["sample.json"], _ = tiled(json.loads((sample / "annotations.json").read_text()))
    texts["large.toml"] = f'data = "sample.json"\nbatch_sizes = [16]\n[models.tiny]\n{TINY}'
    texts["many.toml"] = f"batch_sizes = [1, 2, 4, 8]\n{TINY}" + "".join(f"[models.m{each}]\n" for each in range(50))
    for name, text in texts.items():
        (folder / name).write_text(text)
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for command in (
        [sys.executable, REPOSITORY / "tests" / "support" / "fleet.py", "fleet"],
        [PROGRAMS / "detcheck", "init"],
        [*git, "init"],
        [*git, "add", "benchmarks", "*.toml"],
        [*git, "commit", "-m", "The suites"],
    ):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    run = json.loads((REPOSITORY / "tests" / "commands" / "run-version-1.json").read_text())
    for path, each in [(folder / "run.json", run), *((path, load(path)) for path in folder.glob("fleet/*"))]:
        each["results"] = [result | {"replaces": None} for result in each["results"]]  # for an empty folder
        path.write_text(json.dumps(each))


def seconds(command, folder):
    program, *arguments = command.split()
    times = []
    while len(times) < REPEATS and sum(times) < REPEAT_SECONDS:
        shutil.rmtree(folder / "accepted", ignore_errors=True)
        start = time.perf_counter()
        done = subprocess.run([PROGRAMS / program, *arguments], cwd=folder, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if done.returncode > 1 or "error:" in done.stdout or "no-baseline" in done.stdout * (program == "pytest"):
            sys.exit(f"{command}\n{done.stdout}{done.stderr}")
    print(command, np.round(times, 2), f"exit {done.returncode}", file=sys.stderr)
    return f"{statistics.median(times):.3g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_project(options.data.resolve(), Path(scratch))
        table = [
            [name, *("" if each is None else seconds(each, Path(scratch)) for each in commands)]
            for name, commands in ROWS.items()
            if options.only in name
        ]
    print_table(["what", "small, s", "large, s"], table)
