"""Changes that happen to real detectors. Each docstring is the change's row in the published table."""

import cv2
import numpy as np
from pipeline import Pipeline


class Harmful(Pipeline):
    pass


class Harmless(Pipeline):
    pass


class SwappedChannels(Harmful):
    """BGR in place of RGB"""

    def prepare(self, image):
        return image[..., ::-1].copy()


class Greyscale(Harmful):
    """images read as greyscale"""

    def prepare(self, image):
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


class HeavyJpeg(Harmful):
    """frames pass through JPEG at quality 10"""

    def prepare(self, image):
        return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 10])[1], cv2.IMREAD_COLOR)


class DividedBy255(Harmful):
    """pixels divided by 255 once too often"""

    def normalise(self, canvas):
        return canvas.astype(np.float32) / 255


class HalfResolution(Harmful):
    """a thumbnail of half the input's size is used"""

    def normalise(self, canvas):
        return cv2.resize(cv2.resize(canvas, None, fx=0.5, fy=0.5), canvas.shape[:2]).astype(np.float32)


class ScoresTimes06(Harmful):
    """every score multiplied by 0.6"""

    def finish(self, boxes, scores, labels, image):
        return boxes, scores * 0.6, labels


class RootOfScores(Harmful):
    """square roots of the scores"""

    def finish(self, boxes, scores, labels, image):
        return boxes, np.sqrt(scores), labels


class SecondSigmoid(Harmful):
    """the sigmoid applied twice"""

    def finish(self, boxes, scores, labels, image):
        return boxes, 1 / (1 + np.exp(-scores)), labels


class Percentages(Harmful):
    """scores from 0 to 100"""

    def finish(self, boxes, scores, labels, image):
        return boxes, scores * 100, labels


class HighScoreThreshold(Harmful):
    """the score threshold left at 0.7"""

    score_threshold = 0.7


class TopThree(Harmful):
    """at most three boxes an image"""

    top_k = 3


class NoNms(Harmful):
    """NMS skipped"""

    def suppress(self, boxes, scores, labels):
        return np.argsort(-scores)


class FaintCopies(Harmful):
    """every box repeated at a fifth of its score"""

    def finish(self, boxes, scores, labels, image):
        return np.tile(boxes, (2, 1)), np.concatenate([scores, scores / 5]), np.tile(labels, 2)


class NmsAcrossClasses(Harmful):
    """NMS across classes, at an IoU of 0.1"""

    def suppress(self, boxes, scores, labels):
        self.nms_threshold = 0.1
        return super().suppress(boxes, scores, labels * 0)


class ShiftedLabels(Harmful):
    """labels off by one"""

    def finish(self, boxes, scores, labels, image):
        return boxes, scores, (labels + 1) % len(self.classes)


class LostFirstClass(Harmful):
    """class 0 dropped as if it were the background"""

    def select(self, boxes, class_scores):
        return super().select(boxes, class_scores * (np.arange(class_scores.shape[1]) > 0))


class HalfCellOffset(Harmful):
    """boxes off by four pixels of the input"""

    def restore(self, boxes, scale, image):
        return super().restore(boxes + 4, scale, image)


class ClippedToSwappedSize(Harmful):
    """width and height swapped when clipping"""

    def clip(self, boxes, image):
        return boxes.clip(0, image.shape[:2] * 2)


class StaleFrame(Harmful):
    """every tenth image gets the one before's result"""

    def detect(self, image):
        found = super().detect(image)
        self.last = self.last if self.images_seen % 10 == 0 else found
        return self.last


class Watermark(Harmful):
    """a false alarm in the corner of every third image"""

    def finish(self, boxes, scores, labels, image):
        if self.images_seen % 3:
            return boxes, scores, labels
        return np.vstack([boxes, [2, 2, 40, 20]]), np.append(scores, 0.7), np.append(labels, 1)


class Unchanged(Harmless):
    """a rename, with the same arithmetic"""


class LargerBatch(Harmless):
    """batches of four"""

    batch_size = 4


class TwoThreads(Harmless):
    """two threads"""

    threads = 2

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.network.use_threads(2)


class Exported(Harmless):
    """an ONNX export, or the optimised graph saved and loaded"""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.network.export()


class OtherKernels(Harmless):
    """other kernels, as after an upgrade"""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.network.use_other_kernels()


class RoundedBoxes(Harmless):
    """boxes rounded to two decimals"""

    def finish(self, boxes, scores, labels, image):
        return boxes.round(2), scores, labels


class RoundedScores(Harmless):
    """scores rounded to three decimals"""

    def finish(self, boxes, scores, labels, image):
        return boxes, scores.round(3), labels


class HalfPrecisionScores(Harmless):
    """class scores in FP16"""

    def infer(self, pixels):
        boxes, class_scores = super().infer(pixels)
        return boxes, class_scores.astype(np.float16).astype(np.float32)


class WorstFirst(Harmless):
    """detections listed worst first"""

    def finish(self, boxes, scores, labels, image):
        return boxes[::-1], scores[::-1], labels[::-1]


class MoreBoxes(Harmless):
    """up to 500 boxes an image"""

    top_k = 500
