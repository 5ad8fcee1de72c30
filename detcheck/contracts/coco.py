"""The properties of COCO's metric. pycocotools defines it, so ties and thresholds have only one right answer."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from detcheck.contracts import oracles
from detcheck.contracts.oracles import COCO_KEYS
from detcheck.contracts.runner import Kernel, Property, require
from detcheck.contracts.scenes import NOWHERE, Detection, Scene, Thing, scenes

TOLERANCE = 1e-6  # an implementation may work in float32
UNDEFINED = -1.0

A, B, LARGE = (0, 0, 40, 40), (100, 0, 40, 40), (0, 60, 120, 120)
# One scene for each rule of the protocol.
KNOWN = [
    ([Thing(A)], [Detection(A, 0.5)]),
    ([Thing(A), Thing(B), Thing((50, 0, 40, 40))], [Detection(A, 0.5)]),
    *(([Thing(A)], [Detection((0, 0, width, 40), 0.5)]) for width in (19.9, 19.998, 20, 30, 37.9)),
    ([Thing(A), Thing(B)], [Detection(A, 0.9), Detection(A, 0.7), Detection(B, 0.5)]),
    ([Thing(A), Thing(B)], [Detection(A, 0.5), Detection(B, 0.7), Detection(NOWHERE, 0.9)]),
    ([Thing(A)], [Detection((0, 0, 25, 40), 0.9), Detection(A, 0.01)]),
    *(
        ([Thing(A), Thing((8, 0, 40, 40))][::step], [Detection(A, 0.9), Detection((16, 0, 40, 40), 0.5)])
        for step in (1, -1)
    ),
    ([Thing(A), Thing((8, 0, 40, 40))], [Detection(A, 0.9, copies=2)]),
    ([Thing(A), Thing(LARGE, crowd=True)], [Detection((10, 70, 40, 40), 0.9, copies=2), Detection(A, 0.5)]),
    ([Thing(A), Thing((0, 0, 120, 120), crowd=True)], [Detection((0, 0, 30, 40), 0.5)]),
    *(([Thing((0, 0, side, side))], [Detection((0, 0, side, side), 0.5)]) for side in (32, 96)),
    *(
        (
            [Thing(A, fill=0.5), Thing(B), Thing(LARGE)],
            [Detection((130, 130, side, side), 0.9), *(Detection(each, 0.5) for each in (A, B, LARGE))],
        )
        for side in (32, 96)
    ),
    ([Thing(A, fill=0.5)], [Detection(A, 0.5), Detection(LARGE, 0.9)]),
    ([Thing(A), Thing(B, fill=0.5)], [Detection(A, 0.5), Detection(B, 0.9)]),
    ([Thing(A)], [Detection(A, 0.9, image=7), Detection(A, 0.8, category=4), Detection(A, 0.5)]),
    ([Thing(A), Thing(A, image=2), Thing(B, category=3)], [Detection(A, 0.5)]),
    ([Thing(A), Thing(B, category=3)], [Detection(A, 0.5), Detection(B, 0.9, category=3)]),
    ([Thing(A), Thing(A, image=2)], [Detection(A, 0.5, image=2), Detection(B, 0.5), Detection(A, 0.5)]),
    *(([Thing(A)], [Detection(A, 0.5), Detection(B, 0.9, copies=count)]) for count in (9, 10, 99, 100)),
    ([Thing(A)], [Detection(A, 0.5), Detection(B, 0.9, category=3, copies=100)]),
    ([Thing(A)], [Detection(A, 0.5), Detection(B, 0.9, image=2, copies=100)]),
    *(([Thing(A)], [Detection(B, low), Detection(A, high)]) for low, high in ((-1, 0), (-2, -1), (0.9, 0.900001))),
    ([Thing((-30, 0, 40, 40))], [Detection((-40, 0, 47, 40), 0.5)]),
    ([Thing((230, 0, 26, 40))], [Detection((230, 0, 60, 40), 0.5)]),
    ([Thing(A), Thing(B)], [Detection((0, 0, 0, 40), 0.9), Detection((100, 0, 4, 0), 0.9), Detection(A, 0.5)]),
    ([Thing((0, 0, 4, 4))], [Detection((0, 0, 0, 4), 0.9), Detection((0, 0, 4, 4), 0.5)]),
]
FROM_ZERO = Scene([Thing(A, 0, 0), Thing(B)], [Detection(A, 0.5, 0, 0)], images=(0, 1), classes=(0, 1))


def properties(masks: bool) -> list[Property]:
    drawn = scenes(masks)
    return [
        Property(
            equals_pycocotools, drawn, 100, [*(Scene(*each, masks) for each in KNOWN), replace(FROM_ZERO, masks=masks)]
        ),
        Property(is_one_when_perfect, drawn, 10),
        Property(ignores_monotone_rescoring, drawn, 10),
        Property(ignores_renamed_ids, drawn, 10),
        Property(never_gains_from_a_false_positive, drawn, 10),
    ]


def equals_pycocotools(kernel: Kernel, scene: Scene) -> None:
    """The twelve numbers are those of pycocotools."""
    expected = oracles.coco_numbers(scene.truth(), scene.results(), "segm" if scene.masks else "bbox")
    _require_equal(_call(kernel, scene), expected)


def is_one_when_perfect(kernel: Kernel, scene: Scene) -> None:
    """With a copy of each object in place of these detections, AP and AR100 are 1, provided that the objects have
    area and fit the limit of 100."""
    copies = [Detection(each.bbox, 1, each.image, each.category) for each in scene.things if not each.crowd]
    keys = ("mAP", "AP50", "AP75", "AR100")
    _require_equal(_call(kernel, replace(scene, detections=copies)), dict.fromkeys(keys, 1), keys)


def ignores_monotone_rescoring(kernel: Kernel, scene: Scene) -> None:
    """Only the order of the scores matters: a tenth of each one's square gives the same numbers."""
    rescored = [each._replace(score=each.score**2 / 10) for each in scene.detections]
    _require_equal(_call(kernel, replace(scene, detections=rescored)), _call(kernel, scene))


def ignores_renamed_ids(kernel: Kernel, scene: Scene) -> None:
    """Numbering the images and categories backwards changes nothing, once the scores are untied: ids break ties."""
    untied = [each._replace(score=each.score + 1e-5 * at, copies=1) for at, each in enumerate(scene.detections)]
    renamed = Scene(
        [each._replace(image=500 - each.image, category=90 - each.category) for each in scene.things],
        [each._replace(image=500 - each.image, category=90 - each.category) for each in untied],
        scene.masks,
        [500 - each for each in scene.images],
        [90 - each for each in scene.classes],
    )
    _require_equal(_call(kernel, renamed), _call(kernel, replace(scene, detections=untied)))


def never_gains_from_a_false_positive(kernel: Kernel, scene: Scene) -> None:
    """One more detection, on no object and with the lowest score, raises no number."""
    stray = Detection(NOWHERE, 0.001, scene.things[0].image, scene.things[0].category)
    before, after = _call(kernel, scene), _call(kernel, replace(scene, detections=[*scene.detections, stray]))
    _require_equal(after, {key: min(before[key], after[key]) for key in COCO_KEYS})


def _call(kernel: Kernel, scene: Scene) -> dict[str, float]:
    got = kernel(scene.truth(), scene.results())
    require(isinstance(got, Mapping) and got.keys() >= set(COCO_KEYS), f"it gave no mapping of {', '.join(COCO_KEYS)}")
    return {key: UNDEFINED if got[key] is None or math.isnan(got[key]) else float(got[key]) for key in COCO_KEYS}


def _require_equal(got: Mapping[str, float], expected: Mapping[str, float], keys: Iterable[str] = COCO_KEYS) -> None:
    for key in keys:
        shown = ["undefined" if each[key] == UNDEFINED else f"{each[key]:.7g}" for each in (got, expected)]
        require(abs(got[key] - expected[key]) <= TOLERANCE, f"{key} is {shown[0]}, not {shown[1]}")
