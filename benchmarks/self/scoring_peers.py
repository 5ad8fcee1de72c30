"""Scoring, side by side with its peers. Each job runs in a process of its own, one at a time."""

import argparse
import contextlib
import io
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from rates import print_table

PEERS = {
    "pycocotools": ("pycocotools.coco", "pycocotools.cocoeval", "COCOeval"),
    "faster-coco-eval": ("faster_coco_eval", "faster_coco_eval", "COCOeval_faster"),
    "hotcoco": ("hotcoco", "hotcoco", "COCOeval"),
    "ultrafast-pycocotools": ("ultrafast_pycocotools.coco", "ultrafast_pycocotools.cocoeval", "COCOeval"),
}
QUICK = ["detcheck", "hotcoco", "ultrafast-pycocotools", "vernier"]
JOBS = {"compare": ["detcheck", "hotcoco"], "arrays": QUICK, "files": [*QUICK, "faster-coco-eval", "pycocotools"]}
REPEATS, REPEAT_SECONDS = 9, 8


def write_inputs(coco130, folder, images):
    """Copies of the real images' objects and detections, each copy of a detection jittered anew."""
    coco, rng = json.loads((coco130 / "annotations/instances_val2017.json").read_text()), np.random.default_rng(0)
    sources = [coco["images"][number % len(coco["images"])] for number in range(images)]

    def tiled(records):
        by_image = {image["id"]: [] for image in coco["images"]}
        for each in records:
            by_image[each["image_id"]].append(each)
        return ((new, each) for new, image in enumerate(sources, start=1) for each in by_image[image["id"]])

    kept = ("category_id", "bbox", "area", "iscrowd")
    annotations = [
        {key: each[key] for key in kept} | {"id": number, "image_id": new}
        for number, (new, each) in enumerate(tiled(coco["annotations"]), start=1)
    ]
    pictures = [image | {"id": new, "file_name": f"{new}.jpg"} for new, image in enumerate(sources, start=1)]
    (folder / "truth.json").write_text(json.dumps(coco | {"images": pictures, "annotations": annotations}))
    for name, source in (("before", "detr_fp32"), ("after", "detr_bf16")):
        results = json.loads((coco130 / f"detections/{source}.json").read_text())
        table = np.array([(new, *each["bbox"], each["score"], each["category_id"]) for new, each in tiled(results)])
        table[:, 1:5] += np.tile(table[:, 3:5], 2) * rng.normal(0, 0.01, (len(table), 4))
        table[:, 5] *= rng.uniform(0.98, 1, len(table))
        np.save(folder / f"{name}.npy", table)
        row = '{"image_id": %d, "bbox": [%.2f, %.2f, %.2f, %.2f], "score": %.6f, "category_id": %d}'
        (folder / f"{name}.json").write_text(f"[{', '.join(row % tuple(each) for each in table)}]")


def detcheck_job(job, folder):
    from typer.testing import CliRunner

    from detcheck.cli import app
    from detcheck.data.coco import read_truth
    from detcheck.data.columns import Detections, Reported
    from detcheck.metrics.protocols import Coco
    from detcheck.metrics.scores import evaluate

    def command(name, *runs):
        files = [str(folder / f"{each}.json") for each in ("truth", *runs)]
        return json.loads(CliRunner().invoke(app, [name, *files, "--json"]).stdout)["mAP"]

    if job == "files":
        return lambda: command("eval", "before")
    if job == "compare":
        return lambda: command("diff", "before", "after")["before"]
    truth, table = read_truth(folder / "truth.json"), np.load(folder / "before.npy")
    meaning = {str(number): label for label, number in enumerate(truth.class_ids)}

    def from_arrays():
        numbered = Detections(table[:, 0].astype(int) - 1, table[:, 6].astype(int), table[:, 1:5], table[:, 5])
        return evaluate(truth, Reported(numbered, range(92), meaning).joined(), Coco()).scores.mAP

    return from_arrays


def vernier_job(job, folder):
    from vernier.instance import CocoDataset, Evaluator

    def score(truth, found):
        return Evaluator().evaluate(truth, found, num_threads=os.cpu_count()).stats[0]

    if job == "files":
        return lambda: score((folder / "truth.json").read_bytes(), (folder / "before.json").read_bytes())
    truth, table = CocoDataset.from_json((folder / "truth.json").read_bytes()), np.load(folder / "before.npy")
    return lambda: score(truth, table)


def peer_job(tool, job, folder):
    coco_module, eval_module, name = PEERS[tool]
    coco, evaluator = (
        __import__(coco_module, fromlist=["COCO"]).COCO,
        getattr(__import__(eval_module, fromlist=[name]), name),
    )

    def matched(truth, found):
        run = evaluator(truth, truth.loadRes(found), "bbox")
        run.evaluate()
        return run

    def score(run):
        run.accumulate()
        run.summarize()
        return run.stats[0]

    def compared():
        truth = coco(str(folder / "truth.json"))
        runs = [matched(truth, str(folder / each)) for each in ("before.json", "after.json")]
        return sys.modules["hotcoco"].compare(*runs, n_bootstrap=1000)["metrics_a"]["AP"]

    if job == "arrays":
        truth, table = coco(str(folder / "truth.json")), np.load(folder / "before.npy")
        return lambda: score(matched(truth, table))
    if job == "files":
        return lambda: score(matched(coco(str(folder / "truth.json")), str(folder / "before.json")))
    return compared


def work(tool, job, folder):
    """In the child. The first call includes the imports, and for detcheck the loading of compiled code."""
    seconds, start = [], time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        special = {"detcheck": detcheck_job, "vernier": vernier_job}
        call = special[tool](job, folder) if tool in special else peer_job(tool, job, folder)
        while len(seconds) <= REPEATS and (not seconds or sum(seconds) < REPEAT_SECONDS):
            value = call()
            seconds.append(time.perf_counter() - start)
            if len(seconds) == 1:
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
            start = time.perf_counter()
    print("\n" + json.dumps([seconds[0], statistics.median(seconds[1:] or seconds), peak, value]))


def in_child(*arguments, **variables):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def measure(tool, job, folder, **variables):
    first, later, peak, value = json.loads(in_child("work", tool, job, folder, **variables).splitlines()[-1])
    return [job, tool, f"{later:.3g}", f"{first:.3g}", f"{peak:.0f}", f"{value:.9f}"]


def stored_megabytes(folder):
    from types import SimpleNamespace

    from detcheck.data.coco import read_truth
    from detcheck.data.columns import Detections, Reported
    from detcheck.files import digest
    from detcheck.store.detections import pack

    truth, table = read_truth(folder / "truth.json"), np.load(folder / "before.npy")
    digests = [digest(str(number).encode()) for number in range(2 * len(truth.images))]
    dataset = SimpleNamespace(truth=truth, image_digests=digests[::2], annotation_digests=digests[1::2])
    numbers, label = np.unique(table[:, 6], return_inverse=True)
    found = Detections(table[:, 0], label, table[:, 1:5], table[:, 5])
    return len(pack(Reported(found, numbers, {str(each): int(each) for each in numbers}), dataset)) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco130", type=Path, help="real images' annotations, with DETR's detections")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--tools", nargs="+", default=JOBS["files"])
    parser.add_argument("--jobs", nargs="+", default=list(JOBS))
    parser.add_argument("--tenfold", action="store_true", help="also run detcheck on ten times the images")
    arguments = parser.parse_args()
    headers = ["job", "tool", "seconds", "first call with imports", "peak MB", "mAP"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cache = {"NUMBA_CACHE_DIR": str(folder / "compiled")}
        in_child("write", arguments.coco130, folder, arguments.images)  # a child would inherit this one's peak
        cold = measure("detcheck", "compare", folder, **cache)
        print(f"The first comparison after installation, which compiles: {cold[3]} s and {cold[4]} MB\n")
        tools = [(tool, job) for job in arguments.jobs for tool in JOBS[job] if tool in arguments.tools]
        print_table(headers, [measure(tool, job, folder, **cache) for tool, job in tools])
        print(f"Stored detections: {in_child('store', folder).strip()} MB\n")
        if arguments.tenfold:
            in_child("write", arguments.coco130, folder, 10 * arguments.images)
            print_table(headers, [measure("detcheck", job, folder, **cache) for job in arguments.jobs])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["work", tool, job, folder]:
            work(tool, job, Path(folder))
        case ["write", coco130, folder, images]:
            write_inputs(Path(coco130), Path(folder), int(images))
        case ["store", folder]:
            print(f"{stored_megabytes(Path(folder)):.1f}")
        case _:
            main()
