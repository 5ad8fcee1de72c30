"""A fixed, class-balanced choice of images."""

import numpy as np

from detcheck.data.columns import Indices, Truth, rows_by_key
from detcheck.data.paths import portable
from detcheck.files import digest


def balanced_subset(truth: Truth, count: int) -> Indices:
    """The class with the fewest objects so far gets the next image. Only names decide ties, never ids or order."""
    total = len(truth.images)
    if count >= total:
        return np.arange(total)
    luck = [digest(portable(image.name or str(image.id)).name.encode(errors="replace")) for image in truth.images]
    shuffled = np.argsort(luck, kind="stable")
    by_name = np.argsort(np.argsort(truth.classes, kind="stable"))
    image, label = np.argsort(shuffled)[truth.image[~truth.crowd]], by_name[truth.label[~truth.crowd]]
    labels_in = [label[rows] for rows in rows_by_key(image, total)]
    waiting = [iter(np.unique(image[rows]).tolist()) for rows in rows_by_key(label, len(truth.classes))]
    # Images without objects keep their share, since false positives are all that they can show.
    empty = [place for place in range(total) if not len(labels_in[place])]
    chosen = set(empty[: count * len(empty) // total])
    objects = np.zeros(len(truth.classes))
    while len(chosen) < count and np.isfinite(objects).any():
        rarest = int(objects.argmin())
        place = next((each for each in waiting[rarest] if each not in chosen), None)
        if place is None:
            objects[rarest] = np.inf
        else:
            chosen.add(place)
            np.add.at(objects, labels_in[place], 1)
    return np.sort(shuffled[list(chosen)])
