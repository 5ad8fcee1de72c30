"""A call's time by stage: preprocess, forward and postprocess."""

import contextlib
from collections.abc import Callable
from time import perf_counter
from typing import Any

from detcheck.data.images import Pixels
from detcheck.measure.worker.timing import timed
from detcheck.models.outputs import to_host


def stage_ms(detector: Any, images: list[Pixels], synchronize: Callable[[], None]) -> list[float] | None:
    try:
        return (_by_methods if hasattr(detector, "preprocess") else _by_networks)(detector, images, synchronize)
    except Exception:  # the whole call works, so these attributes are absent or mean something else
        return None


def _by_methods(detector: Any, images: list[Pixels], synchronize: Callable[[], None]) -> list[float]:
    inputs, preprocess = timed(detector.preprocess, images, synchronize)
    raw, forward = timed(detector.forward, inputs, synchronize)
    _, postprocess = timed(lambda each: to_host(detector.postprocess(each)), raw, synchronize)
    return [preprocess.ms, forward.ms, postprocess.ms]


def _by_networks(detector: Any, images: list[Pixels], synchronize: Callable[[], None]) -> list[float]:
    """What runs between two networks, such as the NMS of proposals, counts as postprocess."""
    marks: list[float] = []

    def mark(*_: Any) -> None:
        synchronize()
        marks.append(perf_counter() * 1000)

    with contextlib.ExitStack() as hooks:
        for network in detector.networks:
            hooks.enter_context(network.register_forward_pre_hook(mark))
            hooks.enter_context(network.register_forward_hook(mark))
        mark()
        to_host(detector(images))
        mark()
    start, first_entry, *_, end = marks
    forward = sum(marks[2::2]) - sum(marks[1:-1:2])
    return [first_entry - start, forward, end - first_entry - forward]
