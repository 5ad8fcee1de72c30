"""The time that miss rates take from arrays, on generated scenes of 25 people and 300 detections.

python benchmarks/self/crowds.py [IMAGES]
"""

import sys
import time

import numpy as np

from detcheck.data.columns import Detections, ImageRecord, Truth
from detcheck.metrics.crowds.scores import Scenes, crowd_shifts

PEOPLE, DETECTIONS = 25, 300


def street(images, rng):
    count = images * PEOPLE
    height = np.exp(rng.uniform(np.log(25), np.log(300), count))
    xywh = np.column_stack([rng.uniform(0, 1900, count), 500 - 0.3 * height, 0.41 * height, height])
    records, ignored = tuple(ImageRecord(each, "", None) for each in range(images)), rng.random(count) < 0.1
    columns = np.arange(count) // PEOPLE, np.zeros(count, np.int64), xywh, 0.41 * height**2, ignored, ignored
    return Truth(records, ("pedestrian",), (1,), *columns, visibility=rng.uniform(0.1, 1.5, count).clip(max=1))


def detections(truth, rng):
    """Twelve boxes round each person: the further off, the lower the score."""
    near = np.arange(len(truth.image)).repeat(DETECTIONS // PEOPLE)
    stray = np.where(np.arange(len(near)) % (DETECTIONS // PEOPLE), rng.uniform(0.2, 1, len(near)), 0.05)
    xywh = truth.xywh[near] + truth.xywh[near][:, [2, 3, 2, 3]] * stray[:, None] * rng.uniform(-1, 1, (len(near), 4))
    score = truth.visibility[near] * (1 - stray) ** 4 * rng.uniform(0.5, 1, len(near))
    return Detections(truth.image[near], truth.label[near], xywh, score)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    truth = street(int(sys.argv[1]) if sys.argv[1:] else 5000, rng)
    runs = []
    for _ in range(4):
        found, start = detections(truth, rng), time.perf_counter()
        runs.append(Scenes(truth, 0).score(found))
        print(f"reasonable {runs[-1].scores['reasonable']:.4f} in {time.perf_counter() - start:.2f} s")
    start = time.perf_counter()
    crowd_shifts(runs[0], runs[1], 1000)
    print(f"intervals in {time.perf_counter() - start:.2f} s")
