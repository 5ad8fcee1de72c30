"""The most crowded and the worst images, before and after NMS."""

from collections.abc import Iterator, Sequence

import numpy as np

from detcheck.data.columns import Floats
from detcheck.data.images import ImageFile
from detcheck.metrics.crowds.scores import CrowdRun
from detcheck.report.pictures import EACH_KIND, MISSED, NEW, OLD, REGION, TRUTH, Layer, Picture, draw


def crowd_pictures(run: CrowdRun, files: Sequence[ImageFile], candidates: Sequence[Floats] | None) -> Iterator[Picture]:
    """Only the boxes that score above the point of one false positive an image: the rest would hide the scene."""
    assert run.matches is not None
    truth, found, images = run.scenes.truth, run.matches.detections, len(files)
    false, floor = run.false_positives, run.floor
    missed = ~truth.regions & ~run.matches.found_objects
    faults = np.concatenate([truth.image[missed], false.image[np.argsort(-false.score, kind="stable")[:images]]])
    crowded = truth.image[run.scenes.groups["overlapping"]]
    for kind, counted in (("crowded", crowded), ("worst", faults)):
        counts = np.bincount(counted, minlength=images)
        for image in np.argsort(-counts, kind="stable")[: min(EACH_KIND, np.count_nonzero(counts))]:
            here = truth.image == image
            kinds = ((truth.regions, REGION), (run.matches.found_objects, TRUTH), (missed, MISSED))
            annotated = [Layer(truth.xywh[here & each], colour, 3) for each, colour in kinds]
            after = Layer(found.xywh[(found.image == image) & (found.score >= floor)], NEW, 1)
            panels = {"After NMS (blue); truth green, or red if missed": [*annotated, after]}
            if candidates is not None:
                before = Layer(candidates[image][candidates[image][:, 4] >= floor, :4], OLD, 1)
                panels = {"Before NMS (yellow)": [*annotated, before]} | panels
            yield Picture(kind, truth.images[image].name, draw(files[image], panels))
