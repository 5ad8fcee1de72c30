"""Runs of a made-up fleet, built on the frozen run's results. `python fleet.py FOLDER` writes 26 x 3 x 5 of them."""

import sys
import tomllib
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from detcheck.measure.hardware import Hardware
from detcheck.store.checks import Verdict
from detcheck.store.run import read_run, write_run
from detcheck.verdict.checks import is_green

TESTS = Path(__file__).parents[1]
FROZEN = TESTS / "commands" / "run-version-1.json"
STUDY = list(tomllib.loads((TESTS.parent / "benchmarks" / "suites" / "study.toml").read_text())["models"])


def fleet(models=STUDY, sizes=(1, 16, 32), machines=5):
    frozen, rng = read_run(FROZEN), np.random.default_rng(0)
    speed, accuracy = frozen.results
    costs = np.exp(rng.uniform(1, 5, len(models)))
    scores = 0.18 + 0.065 * np.log(costs) + rng.normal(0, 0.04, len(models))
    for machine in range(machines):
        results, hardware = [], Hardware("a CPU", 1, f"Card {machine}", f"runner-{machine}")
        for model, cost, score in zip(models, costs.tolist(), scores.tolist(), strict=True):
            for size in sizes:
                ms = cost * (1 + machine) * size ** rng.uniform(0.6, 0.9)
                case = {"case": f"{model}-b{size}-cuda0", "model": model, "batch_size": size, "hardware": hardware}
                case |= {} if rng.random() < 0.005 else {"verdict": Verdict.PASS, "explanation": (), "gist": ()}
                figures = replace(speed.figures, mean_ms=ms, images_per_second=1000 * size / ms, size_mib=3 * cost)
                results.append(
                    replace(speed, figures=figures, samples_ms=rng.normal(ms, ms / 30, 300).tolist(), **case)
                )
                pictures = () if "verdict" in case else accuracy.pictures
                results.append(replace(accuracy, scores=accuracy.scores | {"mAP": score}, pictures=pictures, **case))
        yield replace(frozen, results=results, status=int(not all(is_green(each.verdict) for each in results)))


if __name__ == "__main__":
    for number, run in enumerate(fleet()):
        write_run(run, Path(sys.argv[1]) / f"run-{number}.json")
