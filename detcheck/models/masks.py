"""A model's masks as COCO's run lengths, which are a thousandth of their size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detcheck.models.outputs import array

INSIDE = 0.5  # a probability above it


def run_lengths(masks: Any, count: int, height: int, width: int) -> list[list[int]]:
    """Down the columns, starting with pixels outside the mask. Raises ValueError with what is wrong."""
    if not count:
        return []
    stack = array(masks)
    if stack.shape not in ((count, height, width), (count, 1, height, width)) or stack.dtype.kind not in "biuf":
        raise ValueError(f"masks of the shape {stack.shape}, not {(count, height, width)},")
    if stack.dtype.kind == "f" and not (stack.min() >= 0 and stack.max() < np.inf):
        raise ValueError("masks with negative or non-finite values, not probabilities,")
    return [_runs(each if each.dtype == bool else each > INSIDE) for each in stack.reshape(count, height, width)]


def _runs(mask: NDArray[np.bool_]) -> list[int]:
    columns = np.flatnonzero(mask.any(axis=0))
    if not len(columns):
        return [mask.size]
    covered = mask[:, columns[0] : columns[-1] + 1].T.ravel()
    edges = np.flatnonzero(np.diff(covered, prepend=False, append=False)) + columns[0] * len(mask)
    runs: list[int] = np.diff(edges[edges < mask.size], prepend=0, append=mask.size).tolist()
    return runs
