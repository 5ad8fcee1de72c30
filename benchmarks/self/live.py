"""Run the real gate, through pytest, on unchanged and on slowed code, and count its verdicts."""

import argparse
import collections
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from neighbour import machine
from rates import print_table

HERE = Path(__file__).resolve().parent
TEN_PERCENT = 3  # its place among the slowdowns in a trace's `units`
MODELS = ("tiny", "rcnn")
ROWS = {"stored-quiet": ("stored", "quiet"), "stored-busy": ("stored", "busy"), "revision": ("revision", None)}
RUNS_A_BASELINE = 3
PEER = ["--benchmark-compare", "--benchmark-compare-fail=median:5%"]


class Project:
    def __init__(self, folder, model, names):
        self.folder, self.model = folder, model
        (folder / "benchmarks").mkdir(parents=True)
        shutil.copy(HERE / "subjects.py", folder)
        shutil.copy(HERE.parent / "test_detectors.py", folder / "benchmarks")
        self.write_suite(dict.fromkeys(names, 0))
        for command in ("init", "add -A", "-c user.name=live -c user.email=live@example.com commit -m unchanged"):
            subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)

    def write_suite(self, units):
        tables = [f'[models.{name}]\noptions = {{ model = "{self.model}", units = {units[name]} }}' for name in units]
        (self.folder / "benchmarks" / "suite.toml").write_text(
            "\n".join(['source = "python:subjects:Slowed"', *tables])
        )

    def record(self):
        """One baseline, under both cases' names."""
        self.write_suite({"unchanged": 0})
        shutil.rmtree(self.folder / "baselines", ignore_errors=True)
        list(self.gate("--detcheck-save=new", "--benchmark-autosave"))
        shutil.copytree(self.folder / "baselines" / "unchanged", self.folder / "baselines" / "slowed")
        saved = max(self.folder.glob(".benchmarks/*/*.json"))
        run = json.loads(saved.read_text())
        run["benchmarks"] += json.loads(json.dumps(run["benchmarks"]).replace("unchanged", "slowed"))
        saved.write_text(json.dumps(run))

    def gate(self, *options):
        command = [sys.executable, "-m", "pytest", "benchmarks", "-k", "speed", "--junitxml=run.xml", *options]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        flagged = (done.stdout + done.stderr).partition("Performance has regressed:")[2]
        for case in ElementTree.parse(self.folder / "run.xml").iter("testcase"):
            yield {
                "case": case.get("name").partition("[")[2].partition("-")[0],
                "verdict": case.find(".//property[@name='verdict']").get("value"),
                "seconds": float(case.get("time")),
                "peer fails": f"{case.get('name')} " in flagged if PEER[0] in options else None,
                "failure": case.findtext("failure"),
            }


def run_rounds(folder, units, rounds, rows):
    projects = {model: Project(folder / model, model, ["unchanged", "slowed"]) for model in MODELS}
    for number in range(rounds):
        for turn, (model, project) in enumerate(projects.items()):
            if number % RUNS_A_BASELINE == 0:
                project.record()
            project.write_suite({"unchanged": 0, "slowed": units[model][TEN_PERCENT]})
            for mode, load in rows:
                load = load or ("quiet", "busy")[(number + turn) % 2]
                with machine(load):
                    results = list(project.gate(*(PEER if mode == "stored" else ["--detcheck-against=HEAD"])))
                yield from ({"mode": mode, "load": load, "model": model} | result for result in results)


def run_suite_of_50(folder):
    for result in Project(folder / "suite", "tiny", [f"m{n}" for n in range(50)]).gate("--detcheck-against=HEAD"):
        yield result | {"mode": "revision, suite of 50", "load": "quiet", "model": "tiny", "case": "unchanged"}


def summarise(results):
    groups = collections.defaultdict(list)
    for result in results:
        groups[result["mode"], result["load"], result["case"]].append(result)
    rows = []
    for key, group in sorted(groups.items()):
        verdicts = collections.Counter(result["verdict"] for result in group)
        peer = [result["peer fails"] for result in group if result["peer fails"] is not None]
        seconds = [[each["seconds"] for each in group if each["model"] == model] for model in MODELS]
        medians = " / ".join(f"{statistics.median(each):.0f}" if each else "-" for each in seconds)
        counts = ", ".join(f"{count} `{verdict}`" for verdict, count in verdicts.most_common())
        rows.append([*key, counts, f"{sum(peer)} of {len(peer)}" if peer else "-", medians])
    print_table(
        ["mode", "machine", "code", "verdicts", "pytest-benchmark fails", f"median s, {' / '.join(MODELS)}"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="from record_traces.py, for its calibration of the extra work")
    parser.add_argument("results", type=Path, help="a JSON-lines file to append to")
    parser.add_argument("--rounds", type=int, default=10, help="each runs both models in every row")
    parser.add_argument("--suites", type=int, default=0, help="runs of an unchanged suite of 50 cases")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    rows = [ROWS[name] for name in arguments.rows]
    units = {trace["model"]: trace["units"] for trace in map(json.loads, arguments.traces.read_text().splitlines())}
    with tempfile.TemporaryDirectory() as scratch, arguments.results.open("a") as log:
        runs = [run_suite_of_50(Path(scratch) / str(number)) for number in range(arguments.suites)]
        for run in (run_rounds(Path(scratch), units, arguments.rounds, rows), *runs):
            for result in run:
                print(json.dumps(result), file=log, flush=True)
    summarise(map(json.loads, arguments.results.read_text().splitlines()))


if __name__ == "__main__":
    main()
