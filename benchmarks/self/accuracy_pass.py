"""How busy an accuracy pass keeps the model, and the memory that it takes, as the images grow in number.

python benchmarks/self/accuracy_pass.py COCO130_FOLDER
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

HERE = Path(__file__).resolve().parent


class Clocked:
    """It notes its own busy share, and its process's peak memory, whenever its size is asked for."""

    def __init__(self, device, model, log):
        self.log, self.calls = log, []
        if model == "tiny":
            from detcheck.models.tiny import TinyDetector

            self.detector = TinyDetector(device)
            self.classes = self.detector.classes
        else:  # waits as a GPU model does, and finds 100 boxes
            import numpy as np

            found = {"boxes": np.tile([0.0, 0, 9, 9], (100, 1)), "scores": np.ones(100), "labels": np.zeros(100, int)}
            self.detector = lambda images: time.sleep(float(model) / 1000 * len(images)) or [found] * len(images)
            self.classes = ["person"]

    def __call__(self, images):
        start, found = time.perf_counter(), self.detector(images)
        self.calls.append((start, time.perf_counter()))
        return found

    @property
    def size_mib(self):
        busy, wall = sum(end - start for start, end in self.calls), self.calls[-1][1] - self.calls[0][0]
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        Path(self.log).write_text(f"busy {busy / wall:.1%} of {wall:.1f} s, worker {int(peak) / 1024:.0f} MiB")


if __name__ == "__main__":
    from detcheck.data.dataset import open_dataset
    from detcheck.measure.accuracy import Request, run_model
    from detcheck.measure.hardware import Device
    from detcheck.measure.processes import Servers
    from detcheck.measure.side import Side
    from detcheck.suite import Model, Settings

    data, servers, log = open_dataset(Path(sys.argv[1])), Servers(), Path(tempfile.mkdtemp()) / "log"
    for model, batch_size, repeats in (("tiny", 1, 4), ("tiny", 16, 4), ("10", 1, 4), ("5", 16, 4), ("5", 16, 40)):
        settings = Settings(source="python:accuracy_pass:Clocked", options={"model": model, "log": str(log)})
        side = Side(Model("clocked", settings, HERE), HERE, Device("cpu"), sys.executable)
        run_model(side, replace(data, files=data.files * repeats), Request(batch_size), servers, lambda *_: None)
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{model}, batch {batch_size}, {repeats * len(data.files)} images: {log.read_text()}, here {own:.0f} MiB")
    servers.close()
