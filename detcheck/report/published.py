"""The published AP beside the measured one."""

from collections.abc import Mapping

from detcheck.diagnose.accuracy import Scored
from detcheck.metrics.protocols import Coco
from detcheck.report.scores import points
from detcheck.suite import Settings

VAL2017 = 5000, 36_781, 80  # images, objects and classes
TOLERANCE = 0.005  # Asselin et al.'s replication came within 0.3 points for every model
ALTERING_KEYS = ("precision", "input_size", "score_threshold", "nms_threshold", "top_k", "options", "class_map")


def published_ap(settings: Settings, stated: Mapping[str, float]) -> dict[str, float]:
    written = {"boxes": settings.published_map, "masks": settings.published_mask_map}
    known = {kind: stated.get(kind) if value is None else value for kind, value in written.items()}
    return {kind: value / 100 for kind, value in known.items() if value is not None}


def unlike_published(published: Mapping[str, float], run: Scored, settings: Settings) -> dict[str, str]:
    """A sentence for each of boxes and masks that differs. Only all of val2017 can show that."""
    truth = run.boxes.matches.truth
    if (len(truth.images), len(truth.label), len(truth.classes)) != VAL2017 or run.boxes.protocol != Coco():
        return {}
    altered = [f"`{key}`" for key in ALTERING_KEYS if getattr(settings, key) not in (None, {}, "fp32")]
    cause = f"The suite sets {', '.join(altered)}." if altered else "Check the weights and the libraries' versions."
    measured = {kind: each.scores.mAP for kind, each in (("boxes", run.boxes), ("masks", run.masks)) if each}
    return {
        kind: f"Its {kind} score {points(own)} on val2017, but {points(published[kind])} is published. {cause}"
        for kind, own in measured.items()
        if abs(own - published.get(kind, own)) > TOLERANCE
    }
