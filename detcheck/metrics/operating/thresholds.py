"""A suite's `deploy_threshold`: one score, or one for each class."""

from collections.abc import Mapping, Sequence

import numpy as np

from detcheck.data.classes import plain
from detcheck.data.columns import Floats
from detcheck.errors import DetcheckError
from detcheck.text import listing

Threshold = float | dict[str, float]
DEFAULT = "default"  # the key for the classes that a table does not name


def general(threshold: Threshold) -> float:
    """Return the threshold of the classes that are not named."""
    return threshold.get(DEFAULT, min(threshold.values())) if isinstance(threshold, Mapping) else threshold


def offsets(threshold: Threshold | None, classes: Sequence[str]) -> Floats:
    """Return what to add to each class's scores, so that the general threshold serves for all."""
    if not isinstance(threshold, Mapping):
        return np.zeros(len(classes))
    named = {plain(name): general(threshold) - score for name, score in threshold.items()}
    return np.array([named.get(plain(name), 0.0) for name in classes])


def require_known_classes(threshold: Threshold | None, classes: Sequence[str]) -> None:
    known = {DEFAULT, *map(plain, classes)}
    if isinstance(threshold, Mapping) and (unknown := [name for name in threshold if plain(name) not in known]):
        raise DetcheckError(f"`deploy_threshold` names {unknown[0]!r}, but the classes are: {listing(classes)}.")
