"""The masks of one pass over a data set."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from detcheck.data.columns import Detections, Reported
from detcheck.data.dataset import Dataset
from detcheck.data.images import ImageFile
from detcheck.errors import UnscorableMasksError
from detcheck.measure.worker.service import Found


class MaskCollector:
    """Gathers a pass's masks. It stops asking for them once it knows that the data has none."""

    def __init__(self, dataset: Dataset, wanted: bool) -> None:
        self.wanted, self.given = wanted, False
        self._dataset, self._encoded = dataset, list[Any]()
        self._bare: str | None = None  # an image whose detections came without masks

    def add(self, batch: Sequence[Found], files: Sequence[ImageFile]) -> None:
        self.given |= any(each.masks is not None for each in batch)
        self.wanted &= not self.given or self._dataset.outlined is not None
        for found, file in zip(batch, files, strict=True) if self.wanted else ():
            if isinstance(found.masks, str):
                raise UnscorableMasksError(f"The model returned {found.masks} for the image {file.path}.")
            if found.masks is None and len(found):
                self._bare = self._bare or file.path
            if self.given and self._bare:
                raise UnscorableMasksError(f"The model returned masks, but none for the image {self._bare}.")
            if found.masks and file.size:
                width, height = file.size
                runs = [{"size": [height, width], "counts": counts} for counts in found.masks]
                self._encoded += coco_mask.frPyObjects(runs, height, width)
            elif found.masks:
                raise UnscorableMasksError(f"Masks need the width and height of {file.path} in the annotations.")

    def joined(self, reported: Reported) -> Detections | None:
        if not (self.wanted and self.given):
            return None
        # A mask counts as small or large by its own area, and not its box's.
        area = np.array([coco_mask.area(each) for each in self._encoded], np.float64)
        numbered = replace(reported.numbered, masks=np.array(self._encoded, object), area=area)
        return replace(reported, numbered=numbered).joined()
