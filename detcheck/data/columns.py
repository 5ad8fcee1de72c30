"""Ground truth and detections as NumPy columns. Boxes are xywh pixels, as COCO's metric defines overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Id = int | str


@dataclass(frozen=True)
class ImageRecord:
    id: Id
    name: str
    size: tuple[int, int] | None  # width, height


@dataclass(frozen=True)
class Truth:
    images: tuple[ImageRecord, ...]
    classes: tuple[str, ...]
    class_ids: tuple[Id, ...]
    image: Indices  # (N,) into images
    label: Indices  # (N,) into classes
    xywh: Floats  # (N, 4)
    area: Floats  # (N,)
    crowd: NDArray[np.bool_]  # (N,)


@dataclass(frozen=True)
class Detections:
    image: Indices  # (M,) into the truth's images
    label: Indices  # (M,) into the truth's classes
    xywh: Floats  # (M, 4)
    score: Floats  # (M,)

    def __len__(self) -> int:
        return len(self.score)
