"""Changes written without sight of the gate's rules. Each docstring is the change's row in the published table."""

import cv2
import numpy as np
from changes import Harmful, Harmless


class MirroredFrames(Harmful):
    """frames mirrored, and the boxes not mirrored back"""

    def prepare(self, image):
        return image[:, ::-1].copy()


class WrongPixelRange(Harmful):
    """pixels pass through signed bytes, so bright ones wrap round"""

    def normalise(self, canvas):
        return canvas.astype(np.int8).astype(np.float32)


class StaleInputSize(Harmful):
    """boxes scaled back for an input 32 pixels larger"""

    def restore(self, boxes, scale, image):
        return super().restore(boxes, scale * (self.network.size + 32) / self.network.size, image)


class CropMargin(Harmful):
    """a cropping margin of a tenth on each side left in the boxes"""

    def clip(self, boxes, image):
        margin = (boxes[:, 2:] - boxes[:, :2]) / 10
        return super().clip(boxes + np.hstack([-margin, margin]), image)


class TwoLabelsSwapped(Harmful):
    """the first and third classes swapped in the label map"""

    def finish(self, boxes, scores, labels, image):
        return boxes, scores, np.select([labels == 0, labels == 2], [2, 0], labels)


class LabelsNotReordered(Harmful):
    """boxes and scores sorted from left to right, but not the labels"""

    def finish(self, boxes, scores, labels, image):
        order = np.argsort(boxes[:, 0], kind="stable")
        return boxes[order], scores[order], labels


class SmallBoxesDropped(Harmful):
    """boxes under a hundredth of the image's area dropped as noise"""

    def finish(self, boxes, scores, labels, image):
        large = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) >= image.shape[0] * image.shape[1] / 100
        return boxes[large], scores[large], labels[large]


class OnePerClass(Harmful):
    """results keyed by class, so only the best box of each is left"""

    def finish(self, boxes, scores, labels, image):
        best = np.sort(np.unique(labels, return_index=True)[1])
        return boxes[best], scores[best], labels[best]


class CornersAsSizes(Harmful):
    """corners passed to an NMS that expects widths and heights"""

    def suppress(self, boxes, scores, labels):
        return np.array(cv2.dnn.NMSBoxesBatched(boxes, scores, labels, 0, self.nms_threshold), int)


class BestBoxSkipped(Harmful):
    """a loop that starts at one skips each image's best box"""

    def suppress(self, boxes, scores, labels):
        return super().suppress(boxes, scores, labels)[1:]


class UnclearedBuffer(Harmful):
    """the output buffer not cleared, so confident boxes linger after a busier image"""

    last = np.empty((0, 4)), np.empty(0, np.float32), np.empty(0, int)

    def finish(self, boxes, scores, labels, image):
        found, count = (boxes, scores, labels), (scores > 0.3).sum()
        stale, self.last = [each[count:] for each in self.last], [each[:count] for each in found]
        boxes, scores, labels = (np.concatenate(pair) for pair in zip(found, stale, strict=True))
        return self.clip(boxes, image), scores, labels


class NumpyNms(Harmless):
    """NMS rewritten in NumPy"""

    def suppress(self, boxes, scores, labels):
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        waiting, kept = np.argsort(-scores, kind="stable"), []
        while len(waiting) and len(kept) < self.top_k:
            best, waiting = waiting[0], waiting[1:]
            kept.append(best)
            sides = np.minimum(boxes[best, 2:], boxes[waiting, 2:]) - np.maximum(boxes[best, :2], boxes[waiting, :2])
            shared = sides.clip(0).prod(axis=1)
            overlaps = shared > self.nms_threshold * (areas[best] + areas[waiting] - shared)
            waiting = waiting[~overlaps | (labels[waiting] != labels[best])]
        return np.array(kept, int)


class RelativeBoxes(Harmless):
    """boxes pass through relative centres and sizes in FP32"""

    def restore(self, boxes, scale, image):
        side = self.network.size
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2 / side).astype(np.float32)
        sizes = ((boxes[:, 2:] - boxes[:, :2]) / side).astype(np.float32)
        return super().restore(np.hstack([centres - sizes / 2, centres + sizes / 2]) * side, scale, image)


class GroupedByClass(Harmless):
    """detections listed class by class"""

    def finish(self, boxes, scores, labels, image):
        order = np.argsort(labels, kind="stable")
        return boxes[order], scores[order], labels[order]


class FewerFaintBoxes(Harmless):
    """the score threshold raised from 0.001 to 0.002"""

    score_threshold = 0.002


class EmptyBoxesDropped(Harmless):
    """boxes with no area after clipping dropped"""

    def finish(self, boxes, scores, labels, image):
        visible = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return boxes[visible], scores[visible], labels[visible]


class FixedPointBoxes(Harmless):
    """boxes stored in sixteenths of a pixel, rounded down"""

    def finish(self, boxes, scores, labels, image):
        return np.floor(boxes * 16) / 16, scores, labels
