"""A bursty busy neighbour: on each core, work and rest take turns, each for 0.05 to 3 s."""

import contextlib
import multiprocessing
import os
import random
import time

import numpy as np


def _pester(seed, parent):
    rng, large = random.Random(seed), np.ones(4_000_000)
    while os.getppid() == parent:
        end = time.monotonic() + rng.uniform(0.05, 3)
        while time.monotonic() < end:
            large *= 1.0  # sweeps the shared cache
            sum(range(100_000))
        time.sleep(rng.uniform(0.05, 3))


@contextlib.contextmanager
def machine(load):
    """Keep the machine `quiet` or `busy` for the length of the block."""
    context = multiprocessing.get_context("spawn")
    count = os.cpu_count() if load == "busy" else 0
    neighbours = [context.Process(target=_pester, args=(os.urandom(8), os.getpid())) for _ in range(count)]
    for neighbour in neighbours:
        neighbour.start()
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.join()
