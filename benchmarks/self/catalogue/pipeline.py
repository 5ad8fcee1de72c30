"""A detector's pipeline in small steps. A change in the catalogue is a subclass that overrides one or two of them."""

import cv2
import numpy as np
from networks import NETWORKS


class Pipeline:
    score_threshold, top_k = 0.001, 300
    interpolation = cv2.INTER_LINEAR
    batch_size, threads = 1, 1  # the suite's

    def __init__(self, device, network, weights=None, cache=None):
        self.network = NETWORKS[network](weights, cache)
        self.classes, self.nms_threshold = self.network.classes, self.network.nms_threshold
        self.images_seen = 0

    def __call__(self, images):
        return [self.detect(image) for image in images]

    def detect(self, image):
        """Return `boxes` (xyxy pixels), `scores` and `labels` for one RGB image of uint8."""
        self.images_seen += 1
        canvas, scale = self.resize(self.prepare(image))
        boxes, class_scores = self.infer(self.normalise(canvas))
        boxes, scores, labels = self.select(self.restore(boxes, scale, image), class_scores)
        kept = self.suppress(boxes, scores, labels)[: self.top_k]
        boxes, scores, labels = self.finish(self.clip(boxes[kept], image), scores[kept], labels[kept], image)
        return {"boxes": boxes, "scores": scores, "labels": labels}

    def prepare(self, image):
        return image

    def resize(self, image):
        """Return the network's square RGB input, and the factors (x, y) by which the image was scaled."""
        height, width, side = *image.shape[:2], self.network.size
        scale = side / np.array([max(width, height)] * 2 if self.network.keeps_aspect else [width, height])
        size = (int(width * scale[0] + 1e-6), int(height * scale[1] + 1e-6))
        canvas = np.full((side, side, 3), self.network.padding, np.uint8)
        canvas[: size[1], : size[0]] = cv2.resize(image, size, interpolation=self.interpolation)
        return canvas, scale

    def normalise(self, canvas):
        """Return float32 RGB pixels from 0 to 255. The network applies its own mean and channel order."""
        return canvas.astype(np.float32)

    def infer(self, pixels):
        """Return (N, 4) boxes in the input's pixels, and (N, classes) scores from 0 to 1."""
        return self.network(pixels)

    def restore(self, boxes, scale, image):
        return boxes / np.tile(scale, 2)

    def select(self, boxes, class_scores):
        scores, labels = class_scores.max(axis=1), class_scores.argmax(axis=1)
        above = scores > self.score_threshold
        return boxes[above], scores[above], labels[above]

    def suppress(self, boxes, scores, labels):
        """Return the indices of the boxes to keep, best first."""
        xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        return np.array(cv2.dnn.NMSBoxesBatched(xywh, scores, labels, 0, self.nms_threshold), int)

    def clip(self, boxes, image):
        return boxes.clip(0, image.shape[1::-1] * 2)

    def finish(self, boxes, scores, labels, image):
        return boxes, scores, labels
