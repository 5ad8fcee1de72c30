"""The compressed detections that lie beside an accuracy baseline. A gate works without them."""

import io
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from detcheck.data.classes import ClassNames
from detcheck.data.columns import Detections, Indices, Reported
from detcheck.data.dataset import Dataset
from detcheck.errors import LfsPointerError
from detcheck.files import digest, read_bytes

PATTERN = "detections-*.npz"


@dataclass(frozen=True)
class Kept:
    columns: Mapping[str, Any]

    def on_common_images(self, dataset: Dataset) -> tuple[Indices, Reported]:
        """Return the data set's images that these detections were made on, and the detections, numbered among them.

        Images are recognised by their bytes, and classes by their names.
        """
        classes, names = self.columns["classes"].tolist(), ClassNames(dataset.truth)
        found = self._detections(other_label=len(classes))
        places = self._places_in(dataset)
        common = np.array(sorted(places.values()), np.int64)
        renumbered = np.zeros(self.images, np.int64)
        renumbered[list(places)] = np.searchsorted(common, list(places.values()))
        found = replace(found, image=renumbered[found.image]).take(np.isin(found.image, list(places)))
        found = found.take(np.argsort(found.image, kind="stable"))
        used = np.unique(self.columns["label"])
        meaning = {str(own): known for own in used if (known := names.find(classes[own])) is not None}
        return common, Reported(found, range(len(classes) + 1), meaning)

    def _detections(self, other_label: int) -> Detections:
        """Of the detections whose classes the data lacked, only the images and the scores are stored."""
        others = self.columns.get("other_image", ())
        added = {
            "image": others,
            "label": np.full(len(others), other_label),
            "xywh": np.zeros((len(others), 4)),
            "score": self.columns.get("other_score", ()),
        }
        image, label, xywh, score = (np.concatenate([self.columns[name], more]) for name, more in added.items())
        return Detections(image.astype(np.int64), label.astype(np.int64), xywh.astype(float), score.astype(float))

    @property
    def images(self) -> int:
        return len(self.columns["image_names"])

    def _places_in(self, dataset: Dataset) -> dict[int, int]:
        """Pair each stored image with one of the same bytes. Among copies, one of the same name comes first."""
        stored = list(zip(self.columns["image_digests"].tolist(), self.columns["image_names"].tolist(), strict=True))
        present = list(zip(dataset.image_digests, (image.name for image in dataset.truth.images), strict=True))
        places: dict[int, int] = {}
        for parts in (2, 1):
            waiting: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
            taken = set(places.values())
            for place, key in enumerate(present):
                if place not in taken:
                    waiting[key[:parts]].append(place)
            for position, key in enumerate(stored):
                if position not in places and waiting[key[:parts]]:
                    places[position] = waiting[key[:parts]].popleft()
        return places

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


def pack(reported: Reported, dataset: Dataset) -> bytes:
    buffer, detections, others = io.BytesIO(), reported.joined(), reported.others()
    more: dict[str, Any] = {
        "other_image": others.image.astype(np.int32),
        "other_score": others.score.astype(np.float32),
    }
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
        **(more if len(others) else {}),
    )
    return buffer.getvalue()


def is_intact(path: Path) -> bool:
    """Say whether a file is there as it was saved, and not, say, as a Git LFS pointer."""
    try:
        return path.is_file() and file_name(read_bytes(path)) == path.name
    except LfsPointerError:
        return False


def load(path: Path) -> Kept | None:
    if not is_intact(path):
        return None
    with np.load(path) as stored:
        return Kept(dict(stored))
