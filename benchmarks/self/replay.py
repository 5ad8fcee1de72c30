"""Replay recorded traces, in time order, through the gate's own decision code and through its peers' rules."""

import argparse
import collections
import itertools
import json
import math
import random
import statistics
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from asv.commands.compare import _is_result_better
from asv_runner.statistics import compute_stats
from pytest_benchmark.utils import parse_compare_fail
from rates import print_table, rate
from subjects import MODELS, SLOWDOWNS

from detcheck.gate.timed_trials import DEFAULT_SECONDS, DEFAULT_TRIALS, SAVING_SHARE, TimedTrials
from detcheck.measure.speed import to_trial
from detcheck.measure.worker.timing import Lap
from detcheck.verdict.change import paired_change, stored_change
from detcheck.verdict.sequential import FIRST_STORED_LOOK, LOOKS, decide, gather_baseline

TOLERANCE = 0.05
LEVELS = (0, *SLOWDOWNS)
ROWS = [("revision", "quiet"), ("revision", "busy"), ("stored", "quiet"), ("stored", "busy")]
RESTART_SECONDS = 6
SUITE_CASES = 50
ASV_PROCESSES = 2  # its default number of rounds


class Process:
    def __init__(self, trace):
        sides = {level: [[lap[index] for lap in batch] for batch in trace["now"]] for index, level in enumerate(LEVELS)}
        sides |= {"stored": trace["control"], "revision": trace["copy"]}
        laps = {name: [[Lap(*lap) for lap in batch] for batch in side] for name, side in sides.items()}
        self.block, self.seconds = trace["block"], trace["seconds"]
        self.samples = {name: [lap.ms for batch in side for lap in batch] for name, side in laps.items()}
        recordings = {name: SimpleNamespace(laps=side, serial=True) for name, side in laps.items()}
        self.trials = {
            (level, mode): to_trial(recordings[level], recordings[mode])
            for level, mode in itertools.product(LEVELS, ("stored", "revision"))
        }


class Tape:
    """Serves recorded trials as a live run would measure them, and keeps the time that they took."""

    def __init__(self, processes, start, level, mode):
        self.processes, self.position, self.key = processes, start, (level, mode)
        self.seconds, self.used = RESTART_SECONDS, 0

    def at(self, offset=0):
        return self.processes[(self.position + offset) % len(self.processes)]

    def run(self):
        process = self.at()
        self.position, self.used, self.seconds = self.position + 1, self.used + 1, self.seconds + process.seconds
        return process.trials[self.key]

    def restart(self):
        """Go on to the next block, whose servers were started anew."""
        block = self.at(-1).block
        while self.at().block == block:
            self.position += 1

    def budgeted(self, seconds, least_trials):
        return TimedTrials(self, seconds, least_trials, lambda _: None, clock=lambda: self.seconds)


def replay(traces, model, mode, load, level):
    """Yield detcheck's verdict, each peer's alarm and the processes used, for a run from each recorded process."""
    processes, quiet = traces[model, load], traces[model, "quiet"]
    first_look = FIRST_STORED_LOOK if mode == "stored" else LOOKS[0]
    for start in range(len(processes)):
        tape = Tape(processes, start, level, mode)
        if mode == "stored":  # a new baseline for each run, from another quiet stretch
            distance = random.Random(start).uniform(0.25, 0.75)
            recording = Tape(quiet, int((start / len(processes) + distance) * len(quiet)), 0, mode)
            before = [recording.at(offset).samples[0] for offset in range(ASV_PROCESSES)]
            baseline = gather_baseline(recording.budgeted(SAVING_SHARE * DEFAULT_SECONDS, 0), TOLERANCE)
            compare = partial(stored_change, baseline, corrected=True)
            after = [tape.at(offset).samples[level] for offset in range(ASV_PROCESSES)]
        else:  # the peers alternate whole processes
            before = [tape.at(2 * offset).samples["revision"] for offset in range(ASV_PROCESSES)]
            after = [tape.at(2 * offset + 1).samples[level] for offset in range(ASV_PROCESSES)]
            compare = paired_change
        verdict = decide(
            tape.budgeted(DEFAULT_SECONDS, DEFAULT_TRIALS), compare, {"mean": TOLERANCE}, first_look
        ).verdict
        yield verdict, pytest_benchmark_fails(before[0], after[0]), asv_fails(before, after), tape.used


def red_suites(processes):
    """For an unchanged suite against a revision from each recorded process: whether it is red, and its length."""
    for start in range(len(processes)):
        tape, red = Tape(processes, start, 0, "revision"), False
        for _ in range(SUITE_CASES):
            evidence = tape.budgeted(DEFAULT_SECONDS, DEFAULT_TRIALS)
            red |= not decide(evidence, paired_change, {"mean": TOLERANCE}).verdict.passes
        yield red, tape.used


def pytest_benchmark_fails(before, after):
    medians = [{"median": statistics.median(samples)} for samples in (after, before)]
    return bool(parse_compare_fail(f"median:{TOLERANCE:.0%}").fails(*medians))


def asv_fails(before, after):
    sides = [list(itertools.chain(*processes)) for processes in (before, after)]
    (old, old_stats), (new, new_stats) = (compute_stats(samples, 1) for samples in sides)
    return bool(_is_result_better(old, new, (old_stats, sides[0]), (new_stats, sides[1]), 1 + TOLERANCE))


def read_traces(path):
    traces = collections.defaultdict(list)
    for trace in map(json.loads, path.read_text().splitlines()):
        traces[trace["model"], trace["load"]].append(Process(trace))
    return traces


def describe(traces):
    """The injected slowdowns as measured, and how much of the noise a whole server shares."""
    rows = []
    for (model, load), processes in sorted(traces.items()):
        sizes = [
            statistics.fmean(
                each.trials[level, "stored"].mean_ms / each.trials[0, "stored"].mean_ms for each in processes
            )
            for level in SLOWDOWNS
        ]
        spreads = [spread(processes, mode) for mode in ("revision", "stored")]
        minutes = sum(each.seconds for each in processes) / 60
        rows.append([model, load, len(processes), f"{minutes:.0f}", " ".join(f"{s - 1:.1%}" for s in sizes), *spreads])
    headers = ["model", "machine", "trials", "minutes", "slowdowns as measured"]
    print_table([*headers, "to a copy: process / server", "to the control: process / server"], rows)


def spread(processes, mode):
    blocks = collections.defaultdict(list)
    for each in processes:
        blocks[each.block].append(math.log(each.trials[0, mode].mean_ms / each.trials[0, mode].reference_ms))
    ratios = [block for block in blocks.values() if len(block) >= 5]
    within = statistics.fmean(map(statistics.variance, ratios))
    between = statistics.variance(map(statistics.fmean, ratios)) - statistics.fmean(within / len(b) for b in ratios)
    return f"{math.sqrt(within):.1%} / {math.sqrt(max(between, 0)):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="recorded after the gate's constants were chosen")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    traces = read_traces(arguments.traces)
    describe({key: processes for key, processes in traces.items() if key[0] in arguments.models})
    errors, power, peers = [], [], []
    for (mode, load), model in itertools.product(ROWS, arguments.models):
        runs = {level: list(replay(traces, model, mode, load, level)) for level in LEVELS}

        def share(level, column, value, runs=runs):
            used = statistics.fmean(run[3] for run in runs[level]) if column == 0 else 2 * ASV_PROCESSES
            return rate(sum(run[column] == value for run in runs[level]), len(runs[level]), len(runs[level]) / used)

        row = [f"{mode}, {load}", model]
        cells = [(0, "regressed"), (0, "inconclusive"), (0.1, "regressed"), (0.1, "pass")]
        used = [f"{statistics.median(run[3] for run in runs[level]):.0f}" for level in (0, 0.1)]
        errors.append([*row, *(share(level, 0, verdict) for level, verdict in cells), " / ".join(used)])
        power.append([*row, *(share(level, 0, "regressed") for level in SLOWDOWNS if level != 0.1)])
        peers.append([*row, *(share(level, column, not level) for column in (1, 2) for level in (0, 0.1))])
    start = ["mode, machine", "model"]
    wrong = ["unchanged `regressed`", "unchanged `inconclusive`", "10% `regressed`", "10% passes"]
    print_table([*start, *wrong, "median trials, unchanged / 10%"], errors)
    print_table([*start, *(f"{level:.0%} `regressed`" for level in SLOWDOWNS if level != 0.1)], power)
    outcomes = itertools.product(("pytest-benchmark", "asv"), ("unchanged fails", "10% passes"))
    print_table([*start, *(f"{peer}: {outcome}" for peer, outcome in outcomes)], peers)
    suites = []
    for (model, load), processes in sorted(traces.items()):
        if model in arguments.models:
            red, used = zip(*red_suites(processes), strict=True)
            suites.append([model, load, f"{sum(red)} of {len(red)}", f"{statistics.median(used):.0f}"])
    print_table(["model", "machine", f"unchanged suites of {SUITE_CASES} that are red", "median trials"], suites)


if __name__ == "__main__":
    main()
