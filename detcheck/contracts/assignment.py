"""The properties of optimal assignment. Totals are compared, never pairs, so every optimum passes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from detcheck.contracts import oracles, strategies
from detcheck.contracts.precision import Precision
from detcheck.contracts.runner import Kernel, Property, on_strided_input, require
from detcheck.data.columns import Floats


@dataclass(frozen=True)
class Case:
    precision: Precision
    cost: Floats
    seed: int = 0  # of a permutation, or of the rows' shifts
    planted_total: float = 0

    def __str__(self) -> str:
        shown = self.cost.tolist() if 0 < self.cost.size <= 64 else "a {} x {} matrix".format(*self.cost.shape)
        return f"cost = {shown}, in {self.precision.name}"


def call_on_array(function: Callable[..., Any], dtype: str, cost: Floats) -> Any:
    sent = cost.astype(dtype)
    result = function(sent)
    require(np.array_equal(sent, cost), "it changed its input")
    return result


def properties(precision: Precision) -> list[Property]:
    case, seeds = partial(Case, precision), st.integers(0, 99)
    matrices = (
        [[1, 2], [2, 9]],
        [[2], [1]],
        [[2, 1]],
        [[0, 0], [0, 0]],
        [[-1, -2], [-2, -9]],
        [[np.inf, 1], [2, 0]],
        [[0, 9], [9, np.inf]],
    )
    known = [case(np.array(each, float)) for each in (*matrices, np.empty((0, 2)), np.empty((2, 0)))]
    any_cost, finite = strategies.costs(precision), strategies.costs(precision, forbidden=False)
    sides, large = st.integers(1, 130), [_planted(precision, *shape, 0) for shape in ((40, 40), (300, 40), (40, 300))]
    return [
        Property(is_optimal, st.builds(case, any_cost), 200, known),
        Property(finds_a_planted_optimum, st.builds(partial(_planted, precision), sides, sides, seeds), 15, large),
        Property(on_strided_input(is_optimal), st.builds(case, any_cost), 25),
        Property(ignores_order, st.builds(case, any_cost, seeds), 25),
        Property(ignores_row_shifts, st.builds(case, finite, seeds), 25),
    ]


def is_optimal(kernel: Kernel, case: Case) -> None:
    """Every row or every column, whichever are fewer, is paired one to one at the lowest total cost. Infinite
    costs appear only where a whole assignment avoids them."""
    _require_total(case, _pairs(kernel, case.cost), oracles.lowest_total(case.cost))


def finds_a_planted_optimum(kernel: Kernel, case: Case) -> None:
    """In a matrix too large for brute force, the total is that of the optimum that it was built around."""
    _require_total(case, _pairs(kernel, case.cost), case.planted_total)


def ignores_order(kernel: Kernel, case: Case) -> None:
    """Shuffling the rows and the columns, and then transposing, leaves the total as it was."""
    rows, columns = map(np.random.default_rng(case.seed).permutation, case.cost.shape)
    shuffled_columns, shuffled_rows = _pairs(kernel, np.ascontiguousarray(case.cost[np.ix_(rows, columns)].T))
    _require_total(case, (rows[shuffled_rows], columns[shuffled_columns]), case.cost[_pairs(kernel, case.cost)].sum())


def ignores_row_shifts(kernel: Kernel, case: Case) -> None:
    """Adding a constant to each row keeps an assignment optimal, provided that every row is assigned."""
    cost = case.cost[: case.cost.shape[1]]
    shifted = cost + np.random.default_rng(case.seed).integers(-8, 9, (len(cost), 1))
    if np.array_equal(case.precision.held(shifted), shifted):
        best = shifted[_pairs(kernel, cost)].sum()
        _require_total(Case(case.precision, shifted), _pairs(kernel, shifted), best)


def _planted(precision: Precision, rows: int, columns: int, seed: int) -> Case:
    """Each cost is its row's part, its column's part and a slack, which is zero on the planted pairs. By duality
    those are optimal, since the columns that they leave have the highest part."""
    rng, short, long = np.random.default_rng(seed), min(rows, columns), max(rows, columns)
    slack = rng.integers(1, 9, (short, long)) * (1 - np.eye(short, long))
    cost = slack + rng.integers(0, 60, (short, 1)) + np.append(rng.integers(0, 60, short), [60] * (long - short))
    shuffled = rng.permutation(rng.permutation(cost), axis=1)
    return Case(precision, np.ascontiguousarray(shuffled if rows <= columns else shuffled.T), seed, np.trace(cost))


def _pairs(kernel: Kernel, cost: Floats) -> tuple[Any, Any]:
    rows, columns = (np.asarray(each) for each in kernel(cost))
    gave = f"it gave the rows {rows.tolist()[:12]} and the columns {columns.tolist()[:12]}"
    for indices, size in zip((rows, columns), cost.shape, strict=True):
        require(indices.shape == (min(cost.shape),), f"{gave}, not {min(cost.shape)} of each")
        distinct = len(set(indices.tolist()) & set(range(size))) == len(indices)
        require(
            distinct and (indices.dtype.kind in "iu" or not indices.size), f"{gave}, which are not distinct indices"
        )
    return rows.astype(np.int64), columns.astype(np.int64)


def _require_total(case: Case, pairs: tuple[Any, Any], best: float) -> None:
    total, largest = case.cost[pairs].sum(), np.abs(case.cost[np.isfinite(case.cost)]).max(initial=0)
    allowed = 4 * case.precision.epsilon * largest * min(len(pairs[0]), 6)
    chosen = list(zip(*(each.tolist() for each in pairs), strict=True))[:8]
    require(abs(total - best) <= allowed, f"the pairs {chosen} cost {total:.12g}, not {best:.12g}")
