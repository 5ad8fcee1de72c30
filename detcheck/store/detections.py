"""The compressed detections that lie beside an accuracy baseline. A gate works without them."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detcheck.data.classes import ClassNames
from detcheck.data.columns import Detections, Reported, Truth
from detcheck.data.dataset import Dataset
from detcheck.files import digest, read_bytes

PATTERN = "detections-*.npz"


@dataclass(frozen=True)
class Stored:
    columns: Mapping[str, Any]

    def detections(self, truth: Truth) -> Detections:
        """On the same images. The classes may have been numbered anew since."""
        image, label = (self.columns[name].astype(np.int64) for name in ("image", "label"))
        xywh, score = (self.columns[name].astype(np.float64) for name in ("xywh", "score"))
        classes, names = self.columns["classes"].tolist(), ClassNames(truth)
        meaning = {str(each): found for each in np.unique(label) if (found := names.find(classes[each])) is not None}
        return Reported(Detections(image, label, xywh, score), range(len(classes)), meaning).joined()

    def changes_in_data(self, dataset: Dataset) -> dict[str, list[str]]:
        """The names of the images that differ from those the detections were made on, by kind of difference."""
        columns = [self.columns[name].tolist() for name in ("image_names", "image_digests", "annotation_digests")]
        before = {name: digests for name, *digests in zip(*columns, strict=True)}
        names = [image.name for image in dataset.truth.images]
        rows = zip(names, dataset.image_digests, dataset.annotation_digests, strict=True)
        now = {name: digests for name, *digests in rows}
        both = [name for name in now if name in before]
        changes = {
            "Changed images": [name for name in both if before[name][0] != now[name][0]],
            "Changed annotations": [name for name in both if before[name][1] != now[name][1]],
            "New images": [name for name in now if name not in before],
            "Removed images": [name for name in before if name not in now],
        }
        return {kind: names for kind, names in changes.items() if names}


def file_name(content: bytes) -> str:
    return PATTERN.replace("*", digest(content))


def pack(detections: Detections, dataset: Dataset) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        image=detections.image.astype(np.int32),
        label=detections.label.astype(np.int32),
        xywh=detections.xywh.astype(np.float32),
        score=detections.score.astype(np.float32),
        classes=np.array(dataset.truth.classes),
        image_names=np.array([image.name for image in dataset.truth.images]),
        image_digests=np.array(dataset.image_digests),
        annotation_digests=np.array(dataset.annotation_digests),
    )
    return buffer.getvalue()


def load(path: Path) -> Stored | None:
    """None for a file that is absent or not as it was saved, such as a Git LFS pointer."""
    if not path.is_file() or file_name(content := read_bytes(path)) != path.name:
        return None
    with np.load(io.BytesIO(content)) as stored:
        return Stored(dict(stored))
