"""Record fresh-process traces for replay.py: the model, the control and an unchanged copy, in the same trial.

After each call the model does extra work in steps, so one trace holds every slowdown as real work.
"""

import argparse
import collections
import dataclasses
import itertools
import json
import sys
import time
from pathlib import Path

from neighbour import machine
from subjects import MODELS, calibrate, time_calls_and_extra_work

from detcheck.data.dataset import SAMPLE, open_dataset
from detcheck.measure.hardware import Device
from detcheck.measure.health import GpuHealth
from detcheck.measure.processes import Server, Servers
from detcheck.measure.side import Side
from detcheck.measure.speed import timed_batches
from detcheck.measure.trial import CardLog, run_trial
from detcheck.measure.worker.service import Service
from detcheck.measure.worker.timing import Lap
from detcheck.suite import Model, Settings

HERE = Path(__file__).resolve().parent
BLOCK_SECONDS = 40
BLOCKS_IN_A_ROW = 2
CPU = Device("cpu")
FILES = open_dataset(SAMPLE).files
BATCHES = timed_batches(open_dataset(SAMPLE), 1)


class LapWithExtras(Lap):
    slowed: list[Lap]


class WithExtraWork:
    """Stands in for `Servers`, and makes the model's timed calls do the extra work as well."""

    def __init__(self, servers, units):
        self.servers, self.units = servers, units

    def get(self, launch, role):
        server = self.servers.get(launch, role)
        if role != "control":
            server.ask = lambda method, *arguments: self.ask(server, method, *arguments)
        return server

    def ask(self, server, method, *arguments):
        if method is not Service.time_calls:
            return Server.ask(server, method, *arguments)
        laps = []
        for plain, *slowed in Server.ask(server, time_calls_and_extra_work, *arguments, self.units):
            laps.append(LapWithExtras(*plain))
            laps[-1].slowed = slowed
        return laps


def side(name):
    settings = Settings(source="python:subjects:Slowed", options={"model": name, "units": 0})
    return Side(Model(name, settings, HERE), HERE, CPU, sys.executable)


def units_of_work(name):
    servers, model = Servers(), side(name)
    with model.server(servers).worker(120) as worker:
        worker.ask(Service.load, model.spec, "cpu")
        for batch in BATCHES:
            worker.ask(Service.hold, batch)
        units = worker.ask(calibrate, 12)
    servers.close()
    return units


def record_block(name, units, seconds):
    """Trials that share their servers, as those of one live run do."""
    model, servers = side(name), Servers()
    sides = [model, model.control(), dataclasses.replace(model, role="copy")]
    end = time.monotonic() + seconds
    for step in itertools.cycle((1, -1)):
        if time.monotonic() > end:
            break
        started = time.monotonic()
        trial = run_trial(sides[::step], BATCHES, WithExtraWork(servers, units), GpuHealth(CPU), CardLog(), False)
        now, control, copy = trial[::step]
        yield {
            "seconds": time.monotonic() - started,
            "now": [[[lap, *lap.slowed] for lap in batch] for batch in now.laps],
            "control": control.laps,
            "copy": copy.laps,
        }
    servers.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="a JSON-lines file; an interrupted recording carries on")
    parser.add_argument("--minutes", type=float, default=60)
    arguments = parser.parse_args()
    arguments.traces.touch()
    earlier = [json.loads(line) for line in arguments.traces.read_text().splitlines()]
    units = {trial["model"]: trial["units"] for trial in earlier}
    units |= {name: units_of_work(name) for name in MODELS if name not in units}
    recorded = collections.Counter(dict.fromkeys(itertools.product(("quiet", "busy"), MODELS), 0))
    for trial in earlier:
        recorded[trial["load"], trial["model"]] += trial["seconds"]
    with arguments.traces.open("a") as traces:
        while recorded.total() < 60 * arguments.minutes:
            load, name = min(recorded, key=recorded.get)
            with machine(load):
                for _ in range(BLOCKS_IN_A_ROW):
                    about = {"model": name, "load": load, "units": units[name], "block": time.time()}
                    for trial in record_block(name, units[name], BLOCK_SECONDS):
                        print(json.dumps(about | trial), file=traces, flush=True)
                        recorded[load, name] += trial["seconds"]


if __name__ == "__main__":
    main()
