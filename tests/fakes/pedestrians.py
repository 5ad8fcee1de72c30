"""A detector that looks its candidates up by the image's shade, and then runs a real NMS."""

import json
from pathlib import Path

import numpy as np


class Pedestrians:
    classes = ("pedestrian",)

    def __init__(self, device, nms_threshold=0.6, candidates=True, stray=0):
        self.threshold, self.candidates, self.stray = nms_threshold, candidates, stray
        self.scenes = json.loads(Path("candidates.json").read_text())

    def __call__(self, images):
        return [self.detect(np.array(self.scenes[image[0, 0, 0]], float)) for image in images]

    def detect(self, table):
        table = table[np.argsort(-table[:, 4])]
        boxes, kept = table[:, :4], []
        boxes[table[:, 4] < 0.2, ::2] += self.stray  # only boxes that NMS removes
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        for row, box in enumerate(boxes):
            shared = (np.minimum(box[2:], boxes[kept, 2:]) - np.maximum(box[:2], boxes[kept, :2])).clip(0).prod(axis=1)
            kept += [row] * bool((shared / (areas[row] + areas[kept] - shared) <= self.threshold).all())
        before = {"boxes": boxes, "scores": table[:, 4], "labels": np.zeros(len(table), int)}
        found = {key: each[kept] for key, each in before.items()}
        before["boxes"] = boxes / 2 if self.candidates == "halved" else boxes
        return found | ({"candidates": before} if self.candidates else {})
