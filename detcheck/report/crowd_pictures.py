"""The most crowded and the worst images, before and after NMS."""

from collections.abc import Iterator, Sequence

import numpy as np

from detcheck.data.columns import Floats
from detcheck.data.images import ImageFile
from detcheck.metrics.crowds.scores import CrowdRun
from detcheck.report.pictures import EACH_KIND, MISSED, NEW, OLD, REGION, TRUTH, Layer, draw
from detcheck.store.results import Picture


def crowd_pictures(run: CrowdRun, files: Sequence[ImageFile], candidates: Sequence[Floats] | None) -> Iterator[Picture]:
    """Only the boxes that score above the point of one false positive an image: the rest would hide the scene."""
    run = run.above(floor := run.floor)
    assert run.matches is not None
    truth, found, false = run.scenes.truth, run.matches.detections, run.false_positives
    missed, crowded = ~truth.regions & ~run.matches.found_objects, run.scenes.groups["overlapping"]
    faults = np.concatenate([truth.image[missed], false.image]), np.concatenate([truth.xywh[missed], false.xywh])
    for kind, (where, xywh) in (("crowded", (truth.image[crowded], truth.xywh[crowded])), ("worst", faults)):
        counts = np.bincount(where, minlength=len(files))
        for image in np.argsort(-counts, kind="stable")[: min(EACH_KIND, np.count_nonzero(counts))]:
            here = truth.image == image
            kinds = ((truth.regions, REGION), (run.matches.found_objects, TRUTH), (missed, MISSED))
            annotated = [Layer(truth.xywh[here & each], colour) for each, colour in kinds]
            after = Layer(found.xywh[found.image == image], NEW, 1)
            panels = {"After NMS (blue); truth green, or red if missed": [*annotated, after]}
            if candidates is not None:
                before = Layer(candidates[image][candidates[image][:, 4] >= floor, :4], OLD, 1)
                panels = {"Before NMS (yellow)": [*annotated, before]} | panels
            yield Picture(kind, truth.images[image].name, draw(files[image], panels, xywh[where == image]))
