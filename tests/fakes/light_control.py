"""A control without torch, whose import would otherwise take most of each test of a small model."""

import numpy as np


def control(device):
    values = np.random.default_rng(0).random(100_000)

    def work(images):
        np.sin(values)
        return []

    return work
