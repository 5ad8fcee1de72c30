"""YOLOX-nano's raw ONNX graph as a `python:` model."""

import cv2
import numpy as np
import onnxruntime

SIZE, STRIDES, PADDING = 416, (8, 16, 32), 114
SCORE_THRESHOLD, NMS_THRESHOLD, TOP_K = 0.001, 0.65, 300


class Yolox:
    def __init__(self, device, weights):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(weights, options)
        grids = [np.indices((SIZE // stride,) * 2)[::-1].reshape(2, -1).T for stride in STRIDES]
        self.cells, self.strides = np.vstack(grids), np.repeat(STRIDES, list(map(len, grids)))[:, None]

    def __call__(self, images):
        return [self.detect(image) for image in images]

    def canvas(self, image):
        height, width = image.shape[:2]
        scale = SIZE / max(height, width)
        resized = cv2.resize(image[..., ::-1], (int(width * scale), int(height * scale)))
        canvas = np.full((SIZE, SIZE, 3), PADDING, np.float32)
        canvas[: resized.shape[0], : resized.shape[1]] = resized
        return {self.session.get_inputs()[0].name: canvas.transpose(2, 0, 1)[None].copy()}, scale

    def detect(self, image):
        feeds, scale = self.canvas(image)
        rows = self.session.run(None, feeds)[0][0]
        labels, scores = rows[:, 5:].argmax(axis=1), rows[:, 4] * rows[:, 5:].max(axis=1)
        sizes = np.exp(rows[:, 2:4]) * self.strides / scale
        corners = (rows[:, :2] + self.cells) * self.strides / scale - sizes / 2
        xywh = np.hstack([corners, sizes])
        kept = np.array(cv2.dnn.NMSBoxesBatched(xywh, scores, labels, SCORE_THRESHOLD, NMS_THRESHOLD), int)[:TOP_K]
        boxes = np.hstack([corners, corners + sizes]).clip(0, image.shape[1::-1] * 2)
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}
