"""Run every change of the catalogue through the real gate at default settings, with labels and without."""

import argparse
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import blind_changes
import changes

from detcheck.data.dataset import SAMPLE, open_dataset
from detcheck.store.checks import Verdict
from detcheck.store.run import read_run
from detcheck.verdict.checks import is_green

HERE = Path(__file__).parent
GRAPHS = {"yolox": "yolox_nano.onnx", "nanodet": "nanodet_m_320.onnx", "bundled": ""}
MODES = ("labels", "none")
PLAIN_LIMIT = 0.003
CHANGES = {
    name: change
    for module in (changes, blind_changes)
    for name, change in vars(module).items()
    if inspect.isclass(change) and change.__module__ == module.__name__ and change.__doc__
}


def gate(folder, network, data, entries, *options):
    """Run the accuracy gate on a suite of {name: (change, mode)}, and return each model's result."""
    labelled = SAMPLE if network == "bundled" else data / "coco130"
    images = Path(open_dataset(labelled).files[0].path).parent
    lines = []
    for name, (change, mode) in entries.items():
        keys = {
            "source": f"python:{change.__module__}:{change.__name__}",
            "data": str(labelled if mode == "labels" else images),
            "weights": str(data / "detectors" / GRAPHS[network]) if GRAPHS[network] else None,
            "batch_sizes": [change.batch_size],
            "threads": change.threads,
            "options.network": network,
            "options.cache": str(folder / "cache"),
        }
        lines += [f"[models.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items() if value)]
    (folder / "benchmarks/suite.toml").write_text("\n".join(lines))
    command = [sys.executable, "-m", "pytest", "benchmarks", "-k", "accuracy", "--detcheck-json=run.json", *options]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE), os.environ.get("PYTHONPATH", "")])}
    subprocess.run([*command, "--detcheck-no-run-pictures"], cwd=folder, env=variables, capture_output=True)
    return {result.model: result for result in read_run(folder / "run.json").results}


def measure(network, data, names):
    """Return, for each change, the verdict in each mode and the change in mAP."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run([sys.executable, "-m", "detcheck", "init"], cwd=folder, check=True, capture_output=True)
        (folder / "cache").mkdir()
        saved = gate(folder, network, data, {mode: (changes.Unchanged, mode) for mode in MODES}, "--detcheck-save=new")
        assert all(result.verdict == Verdict.RECORDED for result in saved.values()), saved
        (folder / "cache/full").touch()
        entries = {f"{name}-{mode}": (CHANGES[name], mode) for name in names for mode in MODES}
        for name, (change, mode) in entries.items():
            home = shutil.copytree(folder / "baselines" / mode, folder / "baselines" / name)
            # The gate keeps a baseline for each batch size, so this one is offered as that of the other size.
            baseline = json.loads((home / "accuracy-b1.json").read_text())
            for key in {"protocol", "protocol_by_name"} & baseline.keys():
                baseline[key]["batch size"] = str(change.batch_size)
            (home / "accuracy-b1.json").unlink()
            (home / f"accuracy-b{change.batch_size}.json").write_text(json.dumps(baseline))
        results = gate(folder, network, data, entries)
    rows = {}
    for name in names:
        labelled, unlabelled = (results[f"{name}-{mode}"] for mode in MODES)
        for result in (labelled, unlabelled):
            assert hasattr(result, "scores"), result.explanation  # a crash is not a catch
        rows[name] = {
            "mAP": labelled.scores["mAP"] - saved["labels"].scores["mAP"],
            **{mode: [each.verdict, *each.gist[:1]] for mode, each in zip(MODES, (labelled, unlabelled), strict=True)},
        }
    return rows


def print_tables(found):
    def failures(name):
        rows = [each[name] for each in found.values()]
        plain = sum(row["mAP"] < -PLAIN_LIMIT for row in rows)
        return [plain, *(sum(not is_green(row[mode][0]) for row in rows) for mode in MODES)]

    header = "| mAP limit of 0.3 | with labels | without |\n|---|---|---|---|"
    for kind in (changes.Harmful, changes.Harmless):
        own = {name: change for name, change in CHANGES.items() if issubclass(change, kind)}
        blind = [name for name, change in own.items() if change.__module__ == blind_changes.__name__]
        print(f"| {kind.__name__.lower()} change {header}")
        for name, change in own.items():
            print(f"| {change.__doc__}{' *' * (name in blind)} | {' | '.join(map(str, failures(name)))} |")
        for title, names in (("marked *", blind), ("all", own)):
            totals = (sum(column) for column in zip(*map(failures, names), strict=True))
            print(f"| **{title}, of {len(names) * len(found)}** | {' | '.join(map(str, totals))} |")
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds coco130 and detectors")
    parser.add_argument("results", type=Path, help="a folder for each network's results, which are not measured twice")
    parser.add_argument("--network", choices=GRAPHS, action="append")
    arguments = parser.parse_args()
    arguments.results.mkdir(exist_ok=True)
    found = {}
    for network in arguments.network or GRAPHS:
        file = arguments.results / f"{network}.json"
        rows = json.loads(file.read_text()) if file.exists() else {}
        if missing := [name for name in CHANGES if name not in rows]:
            file.write_text(json.dumps(rows := rows | measure(network, arguments.data.resolve(), missing), indent=1))
        found[network] = rows
    print_tables(found)


if __name__ == "__main__":
    main()
