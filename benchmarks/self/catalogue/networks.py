"""The catalogue's three networks, from RGB pixels to boxes and class scores."""

import hashlib
import io
from pathlib import Path

import numpy as np
import onnxruntime

from detcheck.data.coco_classes import NAMES

STRIDES = (8, 16, 32)


class Graph:
    """An ONNX graph. With a `cache` folder, an input that the unchanged pipeline has seen is not run again."""

    classes, keeps_aspect = NAMES, True

    def __init__(self, weights, cache):
        self.weights, self.cache, self.session = weights, cache and Path(cache), None
        self.options = onnxruntime.SessionOptions()
        self.options.intra_op_num_threads, self.options.log_severity_level = 1, 3
        grids = [np.indices((self.size // stride,) * 2)[::-1].reshape(2, -1).T for stride in STRIDES]
        self.cells, self.strides = np.vstack(grids), np.repeat(STRIDES, list(map(len, grids)))[:, None]

    def run(self, pixels):
        tensor = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
        file = self.cache and self.cache / f"{hashlib.sha1(tensor).hexdigest()}.npy"
        if file and file.exists():
            return np.load(file)
        self.session = self.session or onnxruntime.InferenceSession(self.weights, self.options)
        rows = self.rows(self.session.run(None, {self.session.get_inputs()[0].name: tensor}))
        if file and not (self.cache / "full").exists():
            np.save(file, rows)
        return rows

    def use_other_kernels(self):
        """Run without the runtime's fusions, which changes the last bits as another build or card would."""
        self.cache, self.options.graph_optimization_level = None, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC

    def use_threads(self, threads):
        self.cache, self.options.intra_op_num_threads = None, threads

    def export(self):
        """Save the optimised graph and load that."""
        self.options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        self.options.optimized_model_filepath = saved = f"{Path(self.weights).stem}.exported.onnx"
        onnxruntime.InferenceSession(self.weights, self.options)
        self.weights, self.cache, self.options.optimized_model_filepath = saved, None, ""


class Yolox(Graph):
    size, padding, nms_threshold = 416, 114, 0.65

    def rows(self, outputs):
        return outputs[0][0]

    def __call__(self, pixels):
        rows = self.run(pixels[..., ::-1])
        centres, sizes = (rows[:, :2] + self.cells) * self.strides, np.exp(rows[:, 2:4]) * self.strides
        return np.hstack([centres - sizes / 2, centres + sizes / 2]), rows[:, 4:5] * rows[:, 5:]


class Nanodet(Graph):
    size, padding, nms_threshold = 320, 0, 0.6

    def rows(self, outputs):
        return np.hstack([np.vstack([each[0] for each in maps]) for maps in (outputs[:3], outputs[3:])])

    def __call__(self, pixels):
        rows = self.run(
            (pixels[..., ::-1] - np.float32([103.53, 116.28, 123.675])) / np.float32([57.375, 57.12, 58.395])
        )
        weights = np.exp(rows[:, 80:].reshape(-1, 4, 8))
        reach, centres = weights @ np.arange(8) / weights.sum(axis=2) * self.strides, (self.cells + 0.5) * self.strides
        return np.hstack([centres - reach[:, :2], centres + reach[:, 2:]]), rows[:, :80]


class Bundled:
    keeps_aspect, padding, nms_threshold = False, 0, 0.5

    def __init__(self, weights, cache):
        import torch

        from detcheck.models.tiny import TinyDetector, network

        self.torch, self.module, self.session = torch, TinyDetector("cpu").module, None
        self.classes, self.size = network.CLASSES, network.INPUT_SIZE

    def __call__(self, pixels):
        batch = np.ascontiguousarray(pixels[None], np.float32)
        if self.session:
            boxes, logits = self.session.run(None, {self.session.get_inputs()[0].name: batch})
        else:
            with self.torch.no_grad():
                boxes, logits = (each.numpy() for each in self.module(self.torch.from_numpy(batch)))
        return boxes[0].astype(float), 1 / (1 + np.exp(-logits[0]))

    def use_other_kernels(self):
        self.torch.backends.mkldnn.enabled = False

    def use_threads(self, threads):
        self.torch.set_num_threads(threads)

    def export(self):
        example = self.torch.zeros(1, self.size, self.size, 3)
        self.torch.onnx.export(self.module, (example,), graph := io.BytesIO(), dynamo=False)
        self.session = onnxruntime.InferenceSession(graph.getvalue())


NETWORKS = {"yolox": Yolox, "nanodet": Nanodet, "bundled": Bundled}
