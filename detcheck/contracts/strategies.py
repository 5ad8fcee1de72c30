"""Hypothesis strategies for boxes, scores and costs, which reach the hard cases often."""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st

from detcheck.contracts.precision import Precision
from detcheck.data.columns import Floats

Box = tuple[int, int, int, int]

GRID = 48
# How a box stands to the one before it.
RELATIONS = ("free", "shifted", "identical", "nested", "touching", "half", "shifted", "flat", "point")
SCORES = (0.5, 0.9, 0.75, 0.25, 0.50001, 0.50002, 1.0, 0.6, 0.01, 0.0, -1.5, -2.5, 20.0, 30.0)


def grid_boxes(min_size: int = 0, max_size: int = 6, empty: bool = True) -> st.SearchStrategy[Floats]:
    """Crowded xyxy boxes on whole coordinates from 0 to 48. `empty` allows those without area."""
    relations = st.sampled_from(RELATIONS if empty else RELATIONS[:-2])
    corner, side = st.integers(0, 16), st.integers(1, 16)
    return st.lists(st.tuples(relations, corner, corner, side, side), min_size=min_size, max_size=max_size).map(_chain)


def placements(precision: Precision, exact: bool = False) -> st.SearchStrategy[tuple[float, float]]:
    """A shift and a scale for grid boxes: tiny, huge, far, negative. `exact` ones round nothing and stay positive."""
    scales = [1, 32, 1 / 64, 256, *([] if exact else [0.37, 33.3]), *([] if exact or precision.is_half else [8192])]
    return st.tuples(st.sampled_from([0, 100] if exact else [0, -12, 100]), st.sampled_from(scales))


def boxes(precision: Precision, min_size: int = 0, max_size: int = 6, empty: bool = True) -> st.SearchStrategy[Floats]:
    """Grid boxes, placed anywhere, as the type holds them."""
    parts = grid_boxes(min_size, max_size, empty), placements(precision)
    return st.builds(lambda grid, place: precision.held((grid + place[0]) * place[1]), *parts)


def scores() -> st.SearchStrategy[float]:
    """Often tied or nearly so, and sometimes logits."""
    return st.sampled_from(SCORES)


def padding() -> st.SearchStrategy[int]:
    """How many separate boxes to add: enough to cross a kernel's blocks and a pipeline's caps."""
    return st.sampled_from([0, 1, 31, 63, 64, 127, 255, 310])


def separate_boxes(count: int) -> Floats:
    """Unit squares on a lattice, which even bfloat16 holds exactly."""
    corners = 128 + 2.0 * np.column_stack(np.divmod(np.arange(count), 60))
    return np.hstack([corners, corners + 1])


@st.composite
def costs(draw: st.DrawFn, precision: Precision, forbidden: bool = True) -> Floats:
    """Up to 6 x 6, empty too, with ties, negative entries and large offsets. A whole assignment always exists."""
    rows, columns = draw(st.integers(0, 6)), draw(st.integers(0, 6))
    entry = st.integers(0, draw(st.sampled_from([9, 2, 99])))
    matrix = np.reshape(draw(st.lists(entry, min_size=rows * columns, max_size=rows * columns)), (rows, columns))
    shift = draw(st.sampled_from([0, -5, -100, *([] if precision.is_half else [4096, 2**26])]))
    scale = draw(st.sampled_from([1, 0.01, 256, *([] if precision.is_half else [1e-7, 1e9])]))
    cost = precision.held((matrix + shift) * scale)
    if forbidden and cost.size and draw(st.integers(0, 3)) == 3:
        spared = np.roll(np.eye(rows, columns, dtype=bool), draw(st.integers(0, 5)), axis=1)
        cost[(matrix % 2 == 0) & ~spared] = np.inf
    return cost


def _chain(recipes: Sequence[tuple[str, int, int, int, int]]) -> Floats:
    chain: list[Box] = []
    for relation, x, y, width, height in recipes:
        left, top, right, bottom = chain[-1] if chain else (x, y, x + width, y + height)
        across, down = max(right - left, 1), max(bottom - top, 1)
        x, y, width, height = {
            "free": (x, y, width, height),
            "shifted": (left + 1 + x % 3, top + y % 2, across, down),
            "identical": (left, top, across, down),
            "nested": (left + x % across, top + y % down, 1 + width % (across - x % across), down - y % down),
            "touching": (right, top + y % 2 * down, width, height),
            "half": (left, top, 2 * across, down),
            "flat": (left, y, width, 0),
            "point": (left + x % 2, top + y % 2, 0, 0),
        }[relation]
        x, y = min(x, GRID - 1), min(y, GRID - 1)
        chain.append((x, y, min(x + width, GRID), min(y + height, GRID)))
    return np.array(chain, np.float64).reshape(-1, 4)
