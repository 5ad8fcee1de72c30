"""Optimal assignment. It never imports torch, since scoring uses it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching


def assign(cost: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows and their columns, from an array or a tensor on any device. An infinite cost forbids a pair. As many
    pairs as possible are made, and of those ways the cheapest."""
    matrix = np.asarray(cost.detach().cpu().double() if hasattr(cost, "detach") else cost, np.float64)
    if matrix.ndim != 2:
        raise ValueError(f"The costs must be a matrix, not of the shape {matrix.shape}.")
    allowed = np.isfinite(matrix)
    if allowed.all():
        rows, columns = linear_sum_assignment(matrix)
        return rows, columns
    if len(faulty := np.argwhere(~allowed & (matrix != np.inf))):
        row, column = faulty[0]
        raise ValueError(
            f"The cost at row {row}, column {column} is {'NaN' if np.isnan(matrix[row, column]) else '-inf'}."
        )
    # Each row that must stay single gets a free column. A huge stand-in for infinity would swallow small costs.
    single = int((maximum_bipartite_matching(csr_matrix(allowed), perm_type="column") < 0).sum())
    rows, columns = linear_sum_assignment(np.pad(matrix, ((0, 0), (0, single))))
    real = columns < matrix.shape[1]
    return rows[real], columns[real]
