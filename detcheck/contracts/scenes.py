"""Small COCO data sets with detections, as Hypothesis draws them and as JSON."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

Xywh = tuple[float, float, float, float]

IMAGES = (1, 2, 7)
CLASSES = (1, 3, 4)
WIDTH, HEIGHT = 256, 288
NOWHERE: Xywh = (230, 230, 20, 20)  # no drawn box reaches it
# IoUs of 0.5 and 0.75 are exact in binary. At the other thresholds, rounding alone would decide.
INEXACT_THRESHOLDS = np.array([0.55, 0.6, 0.65, 0.7, 0.8, 0.85, 0.9, 0.95])
# Areas on and beside both size limits.
SIZES = ((40, 40), (20, 20), (32, 32), (96, 96), (100, 100), (40, 24), (120, 80), (4, 4), (32, 33), (96, 95))


class Thing(NamedTuple):
    bbox: Xywh
    image: int = 1
    category: int = 1
    crowd: bool = False
    fill: float = 1  # the annotated area, as a share of the box's


class Detection(NamedTuple):
    bbox: Xywh
    score: float
    image: int = 1
    category: int = 1
    copies: int = 1


@dataclass(frozen=True)
class Scene:
    things: Sequence[Thing]
    detections: Sequence[Detection]
    masks: bool = False
    images: Sequence[int] = IMAGES
    classes: Sequence[int] = CLASSES

    def truth(self) -> dict[str, Any]:
        annotations = [
            {"id": number, "image_id": each.image, "category_id": each.category, "bbox": list(each.bbox)}
            | {"area": each.bbox[2] * each.bbox[3] * each.fill, "iscrowd": int(each.crowd)}
            | ({"segmentation": _listed_runs(each.bbox) if each.crowd else _outline(each.bbox)} if self.masks else {})
            for number, each in enumerate(self.things, start=1)
        ]
        return {
            "info": {},
            "licenses": [],
            "images": [
                {"id": each, "file_name": f"{each}.jpg", "width": WIDTH, "height": HEIGHT} for each in self.images
            ],
            "categories": [{"id": each, "name": f"class {each}"} for each in self.classes],
            "annotations": annotations,
        }

    def results(self) -> list[dict[str, Any]]:
        return [
            {"image_id": each.image, "category_id": each.category, "score": each.score}
            | ({"segmentation": _run_lengths(each.bbox)} if self.masks else {"bbox": list(each.bbox)})
            for each in self.detections
            for _ in range(each.copies)
        ]

    def __str__(self) -> str:
        def place(each: Thing | Detection) -> str:
            return (
                f"image {each.image}, category {each.category}, bbox [{', '.join(f'{side:g}' for side in each.bbox)}]"
            )

        lines = [
            f"{'crowd' if each.crowd else 'object'}: {place(each)}, area {each.bbox[2] * each.bbox[3] * each.fill:g}"
            for each in self.things
        ]
        lines += [
            f"detection: {place(each)}, score {each.score:g}" + f", {each.copies} times" * (each.copies > 1)
            for each in self.detections
        ]
        return "\n".join(lines + ["each mask is its box with a notch at the lower left"] * self.masks)


@st.composite
def scenes(draw: st.DrawFn, masks: bool = False) -> Scene:
    """At least one object and one detection, since pycocotools needs them."""
    images, classes = st.sampled_from([1, 1, 1, 2]), st.sampled_from([1, 1, 1, 3])
    corner = st.sampled_from([0, 4, 8, 2, 16, 60])
    sizes = st.one_of(st.just(draw(st.sampled_from(SIZES))), st.sampled_from(SIZES))  # alike, they compete
    box = st.builds(lambda x, y, size: (x, y, *size), corner, st.sampled_from([0, 0, 4]), sizes)
    thing = st.builds(Thing, box, images, classes, st.sampled_from([False] * 4 + [True]), st.sampled_from([1, 1, 0.5]))
    things = draw(st.lists(thing, min_size=(least := draw(st.integers(1, 6))), max_size=8))
    things[0] = things[0]._replace(crowd=False)

    def detection(target: int, twentieths: float, shift: float, score: float, slip: str, copies: int) -> Detection:
        (x, y, width, height), image, category, *_ = things[target % len(things)]
        box = NOWHERE if slip == "place" else (x + shift, y, width * twentieths / 20, height)
        return Detection(box, score, 7 if slip == "image" else image, 4 if slip == "class" else category, copies)

    found = st.builds(
        detection,
        st.integers(0, 7),
        st.sampled_from([20, 20, 10, 15, 19.25, 12.5, 17.5, 9.5, 4, 24]),
        st.sampled_from([0, 0, 0, 4, 2.5]),
        st.sampled_from([0.5, 0.9, 0.7, 0.3, 0.8, 0.6, 0.01, 0.5004]),
        st.sampled_from(["none"] * 5 + ["place", "image", "class"]),
        st.sampled_from([1] * 12 + [2, 9, 10, 99, 100]),
    )
    clear = [each for each in draw(st.lists(found, min_size=least, max_size=12)) if not _is_borderline(each, things)]
    return Scene(things, clear or [Detection(NOWHERE, 0.5)], masks)


def _is_borderline(detection: Detection, things: Sequence[Thing]) -> bool:
    boxes = np.array([detection.bbox], float), np.array([each.bbox for each in things], float)
    overlaps = coco_mask.iou(*boxes, [each.crowd for each in things])
    return bool((np.abs(overlaps.T - INEXACT_THRESHOLDS) < 1e-5).any())


def _outline(box: Xywh) -> list[list[float]]:
    """In two parts, as an occluded object's is."""
    left, top, width, height = box
    right, bottom, middle = left + width, top + height, left + width / 2
    notched = [left, top, right, top, right, bottom, middle, bottom, left, top + height / 2]
    return [notched, [left, bottom, left, bottom - 0.4 * height, left + 0.4 * width, bottom]]


def _run_lengths(box: Xywh) -> dict[str, Any]:
    encoded = coco_mask.merge(coco_mask.frPyObjects(_outline(box), HEIGHT, WIDTH))
    return {"size": [HEIGHT, WIDTH], "counts": encoded["counts"].decode()}


def _listed_runs(box: Xywh) -> dict[str, Any]:
    """Uncompressed, as COCO writes its crowds."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # pycocotools' own, under NumPy 2
        pixels = coco_mask.decode(_run_lengths(box)).ravel(order="F")
    edges = np.flatnonzero(np.diff(pixels, prepend=0))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff(edges, prepend=0, append=len(pixels)).tolist()}
