"""What the harness adds to a call: the time that it reports, less the time that the model itself saw pass."""

import statistics
import time

import torch

from detcheck.data.dataset import SAMPLE, open_dataset
from detcheck.measure.worker.service import Service
from detcheck.models.spec import ModelSpec
from detcheck.models.tiny import TinyDetector

inside_ms = []


class SelfTimed(TinyDetector):
    def __call__(self, images):
        start = time.perf_counter()
        found = super().__call__(images)
        inside_ms.append(1000 * (time.perf_counter() - start))
        return found


if __name__ == "__main__":
    torch.set_num_threads(1)  # as in a worker
    service = Service(SelfTimed, import_s=0)
    service.load(ModelSpec("python:overhead:SelfTimed"), "cpu")
    service.hold(list(open_dataset(SAMPLE).files[:1]))
    laps = service.time_calls([0] * 1000)
    added = statistics.fmean(lap.ms - inside for lap, inside in zip(laps, inside_ms, strict=True))
    print(f"{1000 * added:.0f} microseconds a call, {added / 5:.2%} of a 5 ms model")
