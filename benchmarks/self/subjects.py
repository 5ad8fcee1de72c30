"""The models that the gate's error rates are measured on, and the real extra work that slows them."""

import statistics
import time

import torch
from torchvision.models.detection import FasterRCNN, ssdlite320_mobilenet_v3_large
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from detcheck.measure.worker.timing import Lap, timed
from detcheck.models.tiny import TinyDetector

SLOWDOWNS = (0.03, 0.05, 0.07, 0.10, 0.30)


class SsdLite:
    """torchvision's SSDLite, untrained."""

    def __init__(self, device):
        self.module = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=5).eval().to(device)
        self.device = device

    def __call__(self, images):
        with torch.no_grad():
            return self.module([torch.from_numpy(each).to(self.device).permute(2, 0, 1) / 255 for each in images])


class Rcnn(SsdLite):
    """A small Faster R-CNN on ResNet-18, untrained. Nothing in the gate was chosen by looking at it."""

    def __init__(self, device):
        backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
        network = FasterRCNN(backbone, num_classes=5, min_size=96, max_size=128, rpn_post_nms_top_n_test=20)
        self.module, self.device = network.eval().to(device), device


MODELS = {"tiny": TinyDetector, "ssdlite": SsdLite, "rcnn": Rcnn}


class Slowed:
    """A model followed by `units` small convolutions."""

    def __init__(self, device, model, units):
        self.detector, self.units = MODELS[model](device), units
        self.features = torch.rand(1, 8, 16, 16, device=device)
        self.kernel = torch.rand(8, 8, 3, 3, device=device)

    def __call__(self, images):
        found = self.detector(images)
        self.work(self.units)
        return found

    def work(self, units):
        for _ in range(units):
            torch.conv2d(self.features, self.kernel).relu_()


def calibrate(service, seconds):
    """For each slowdown, the units of work that cost that share of a call. Runs in a worker."""
    slowed, units = service._detector, []
    call_ms = service.time_calls([0] * 12)[-1].ms
    for slowdown in SLOWDOWNS:
        count = max(1, round(slowdown * call_ms / 0.03))
        for _ in range(3):
            calls, extras, end = [], [], time.monotonic() + seconds / len(SLOWDOWNS) / 3
            while time.monotonic() < end:
                for batch in range(6):
                    calls.append(service.time_calls([batch])[0].cpu_ms)
                    extras.append(timed(slowed.work, count, service._sync)[1].cpu_ms)
            count = max(1, round(count * slowdown * statistics.fmean(calls) / statistics.fmean(extras)))
        units.append(count)
    return units


def time_calls_and_extra_work(service, batches, units):
    """Each call's lap, then its lap with each slowdown's work added. Runs in a worker."""
    rows = []
    for batch in batches:
        row = service.time_calls([batch])
        for done, total in zip([0, *units], units, strict=False):
            extra = timed(service._detector.work, total - done, service._sync)[1]
            last = row[-1]
            row.append(
                Lap(
                    last.ms + extra.ms,
                    last.cpu_ms + extra.cpu_ms,
                    last.lost_ms + extra.lost_ms,
                    last.waited or extra.waited,
                    last.queued_ms + extra.queued_ms,
                )
            )
        rows.append(row)
    return rows
