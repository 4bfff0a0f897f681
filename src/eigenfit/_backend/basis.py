"""Finite sets of functions, and the one pass that sums their normal equations.

Harmonics, landmarks and random features are all a `Basis`, and all are fitted from `moments`.
"""

import operator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenfit._backend.linalg import add_gram, mirror_lower
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Block, Rows, map_array
from eigenfit._types import Array


class Basis(Protocol):
    @property
    def size(self) -> int: ...

    def fill(self, X: Array, out: Array) -> None:
        """Write the functions' values into `out`, of shape (size, rows) and contiguous.

        Functions run down and rows across, so that loops vectorise over rows.
        """

    def apply(self, coefficients: Array, X: Array) -> Array:
        """Return Σ_j coefficients[j] φ_j(x_i), for each row i."""
        return np.asarray(evaluate(self, X).T @ coefficients)

    def adjoint(self, values: Array, X: Array) -> Array:
        """Return Σ_i values[i] φ_j(x_i), for each function j."""
        return np.asarray(evaluate(self, X) @ values)


def evaluate(basis: Basis, X: Array) -> Array:
    """Return the (size, rows) values of a basis."""
    values = np.empty((basis.size, len(X)))
    basis.fill(X, values)
    return values


def combine(basis: Basis, coefficients: Array, X: Array, resources: Resources) -> Array:
    """Return `basis.apply(coefficients, X)`, computed a block of rows at a time."""
    return map_array(
        lambda block, _: basis.apply(coefficients, block),
        X,
        columns=coefficients.shape[1],
        block_rows=resources.block_rows(basis.size),
        label="Evaluating",
    )


@dataclass(frozen=True)
class Moments:
    """The sum of w z zᵀ over the rows, where z holds the basis, then 1, then the targets."""

    matrix: Array
    size: int

    def subset(self, functions: slice) -> "Moments":
        kept = np.r_[np.arange(self.size)[functions], self.size : len(self.matrix)]
        return Moments(self.matrix[np.ix_(kept, kept)], len(range(self.size)[functions]))


def moments(
    rows: Rows, basis: Basis, resources: Resources, targets: slice = slice(None)
) -> Moments:
    size = basis.size
    order = size + 1 + len(range(rows.n_targets)[targets])

    def add_block(total: Array | None, block: Block) -> Array:
        z = np.empty((order, len(block.X)))
        if len(block.X):
            basis.fill(block.X, z[:size])
        z[size], z[size + 1 :] = 1, block.y[:, targets].T
        if (block.weights != 1).any():
            z *= np.sqrt(block.weights)
        total = np.zeros((len(z), len(z))) if total is None else total
        add_gram(total, z)
        return total

    block_rows = resources.block_rows(max(size, 4 * (rows.shape[1] + rows.n_targets)))
    total: Array = rows.fold(
        add_block,
        operator.add,
        label="Summing over rows",
        block_rows=block_rows,
        workers=resources.workers(2 * order * (order + block_rows)),
    )
    return Moments(mirror_lower(np.array(total)), size)
