"""Stands in for torch on a machine with two cards whose work is asynchronous. It computes nothing."""

import os
import time
from types import SimpleNamespace

__version__ = "0.0+fake"
NAMES = ("NVIDIA Fake A100", "NVIDIA Fake T4")


class Anything:
    def __call__(self, *arguments, **options):
        return self

    __getitem__ = __mul__ = __enter__ = __call__

    def __iter__(self):
        return iter([self] * 3)

    def __exit__(self, *error):
        return False

    def __getattr__(self, name):
        return self


class Cuda:
    busy_until = 0.0
    used = False

    def launch(self, seconds):
        self.used, self.busy_until = True, max(self.busy_until, time.perf_counter()) + seconds

    def synchronize(self):
        time.sleep(max(0, self.busy_until - time.perf_counter()))

    def visible(self):
        return [int(index) for index in os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",") if index]

    def is_available(self):
        return bool(self.visible())

    def is_initialized(self):
        return self.used

    def device_count(self):
        return len(self.visible())

    def get_device_properties(self, index):
        card = self.visible()[index]
        return SimpleNamespace(name=NAMES[card], uuid=f"fake-{card}")

    def max_memory_allocated(self):
        return 64 * 2**20


cuda = Cuda()
add = nn = no_grad = manual_seed = Anything()
version = SimpleNamespace(cuda="13.0")
backends = SimpleNamespace(
    cuda=SimpleNamespace(is_built=lambda: True, matmul=SimpleNamespace(allow_tf32=False)),
    cudnn=SimpleNamespace(version=lambda: 9, benchmark=False, allow_tf32=True),
)


def rand(*shape, device):
    cuda.used |= device == "cuda"
    return Anything()


def get_num_threads():
    return 1
