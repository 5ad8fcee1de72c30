"""A NumPy-only detector of red and green squares, with a switch for each way of going wrong."""

import ctypes
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np

MS = 15  # a sleep ends some 0.15 ms later on an idle core, which must be small beside a 5% budget
MASKS = {
    "whole": lambda masks: masks,
    "eroded": lambda masks: masks & (np.arange(masks.shape[1]) >= 16)[:, None],
    "small": lambda masks: masks[:, ::2, ::2],
    "logits": lambda masks: masks * 8.0 - 4,
    "empty": np.zeros_like,
}


class Squares:
    classes = ("red", "green")
    shift, masks = 0, None

    def __init__(self, device, fault=None, ms=MS, masks=None, most=4096, size_mib=None, shift=0, **_):
        self.shift = np.array([shift, 0, shift, 0])
        self.masks, self.most, self.size_mib = masks, most, size_mib
        self.fault, self.seconds, self.calls = fault, ms / 1000, 0
        if fault == "busy thread":
            threading.Thread(target=spin, daemon=True).start()
        if fault == "unrepeatable":
            self.ran_before = Path("ran").exists()
            Path("ran").touch()
        if fault == "hungry":
            self.ballast = np.ones(20_000_000)

    def __call__(self, images):
        return self.postprocess(self.forward(self.preprocess(images)))

    def preprocess(self, images):
        return [image > 127 for image in images]

    def forward(self, masks):
        self.calls += 1
        if len(masks) > self.most:
            raise MemoryError
        cold = self.fault == "slow start" and self.calls <= 5
        stalled = self.fault == "stalls" and self.calls % 10 == 0
        time.sleep(0.15 if cold else self.seconds * (8 if stalled else 1))
        return masks

    def postprocess(self, masks):
        found = [self.find(mask) for mask in masks]
        match self.fault:
            case "slow postprocess":
                time.sleep(self.seconds)
            case "shifted":
                return [each | {"boxes": each["boxes"] + 3} for each in found]
            case "rounding":
                return [each | {"boxes": each["boxes"] + 1e-3} for each in found]
            case "xywh":
                return [
                    each | {"boxes": each["boxes"] - np.pad(each["boxes"][:, :2], ((0, 0), (2, 0)))} for each in found
                ]
            case "normalised":
                return [
                    each | {"boxes": each["boxes"] / (mask.shape[1::-1] * 2)}
                    for each, mask in zip(found, masks, strict=True)
                ]
            case "halved":
                return [each | {"boxes": each["boxes"] / 2} for each in found]
            case "padding":
                return [each | {"boxes": each["boxes"] + 2 * (len(found) - 1)} for each in found]
            case "unrepeatable":
                return [each | {"boxes": each["boxes"] + 2 * self.ran_before} for each in found]
            case "no green":
                return [{key: values[:1] for key, values in each.items()} for each in found]
            case "nan":
                return [each | {"boxes": each["boxes"] * np.nan} for each in found]
            case "infinite":
                return [each | {"boxes": each["boxes"] * np.inf} for each in found]
            case "nothing":
                return [{"boxes": [], "scores": [], "labels": []} for _ in found]
            case "fewer":
                return found[:-1]
            case "raises":
                raise ValueError("the anchors do not fit")
            case "out of memory":
                raise MemoryError
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "segfault":
                ctypes.string_at(0)
            case "exits":
                os._exit(0)
            case "hangs":
                time.sleep(600)
            case "chatty":
                print("loading\n" * 1000)
                os.write(1, b"\x80\x04 not a pickle")
        return found

    def find(self, mask):
        boxes = []
        for channel in range(2):
            rows, columns = np.nonzero(mask[..., channel])
            boxes.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        found = {"boxes": np.array(boxes, float) + self.shift, "scores": np.array([0.9, 0.8]), "labels": np.arange(2)}
        return found | {"masks": MASKS[self.masks](mask.transpose(2, 0, 1)[:2])} if self.masks else found


def spin():
    large = np.ones(1_000_000)
    while True:
        np.sin(large)
