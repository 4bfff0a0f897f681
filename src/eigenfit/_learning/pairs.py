"""Distances between all rows of a batch, and the gradient of a weighted sum of them.

The L1 loops skip zero cells. Warps send each column's median to zero, so a row costs one
comparison for each category, however many levels it has.
"""

import numpy as np

from eigenfit._compute.distances import squared_euclidean
from eigenfit._compute.jit import compiled, compiled_sum
from eigenfit._types import Array


def distances(Z: Array, out: Array, norm: int) -> None:
    """out[i, j] = ‖Z[i] − Z[j]‖₁, or ‖Z[i] − Z[j]‖₂²."""
    (_manhattan if norm == 1 else squared_euclidean)(Z, np.ascontiguousarray(Z.T), out)


def distance_gradient(Z: Array, weights: Array, norm: int) -> Array:
    """The gradient in Z of Σ weights ∘ distances, for symmetric weights.

    With the L1 distance, cells of Z that are zero are taken as fixed.
    """
    if norm == 1:
        return _signed_sums(Z, np.ascontiguousarray(Z.T), weights)
    return np.asarray(4 * (weights.sum(axis=1)[:, None] * Z - weights @ Z))


@compiled
def _manhattan(Z: Array, columns: Array, out: Array) -> None:
    norms = np.abs(Z).sum(axis=1)
    for i in range(len(Z)):
        total = out[i]
        for j in range(total.size):
            total[j] = norms[j]
        for c in range(Z.shape[1]):
            z = Z[i, c]
            if z != 0:
                column = columns[c]
                for j in range(total.size):
                    total[j] += abs(z - column[j]) - abs(column[j])


@compiled_sum
def _signed_sums(Z: Array, columns: Array, weights: Array) -> Array:
    gradient = np.zeros(Z.shape)
    for i in range(len(Z)):
        row = weights[i]
        for c in range(Z.shape[1]):
            z = Z[i, c]
            if z != 0:
                column, total = columns[c], 0.0
                for j in range(row.size):
                    total += (row[j] if z > column[j] else 0.0) - (row[j] if z < column[j] else 0.0)
                gradient[i, c] = 2 * total
    return gradient
