"""The compressed detections that lie beside an accuracy baseline. A gate works without them."""

import io
from pathlib import Path

import numpy as np

from detcheck.data.columns import Detections
from detcheck.data.dataset import Dataset
from detcheck.files import digest

PATTERN = "detections-*.npz"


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


def changes_in_data(path: Path, dataset: Dataset) -> dict[str, list[str]]:
    """The names of the images that differ from those the detections were made on, by kind of difference."""
    if not path.is_file() or file_name(content := path.read_bytes()) != path.name:
        return {}
    with np.load(io.BytesIO(content)) as stored:
        columns = [stored[name].tolist() for name in ("image_names", "image_digests", "annotation_digests")]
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
