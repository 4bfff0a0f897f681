"""The exposure: a column, such as years insured, to which the target is proportional.

It is never an input. The target is divided by it, which gives a rate, and the weight is multiplied
by it. A prediction is the rate times the new row's exposure.
"""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Block, MappedRows, Rows
from eigenfit._messages import InputError
from eigenfit._types import Array


@dataclass(frozen=True)
class Exposure:
    """The exposure column of the training rows."""

    source: Rows  # as the user gave them
    column: int
    mean: float  # over the rows that have some, under their weights
    block_rows: int

    @classmethod
    def of(cls, rows: Rows, column: int, resources: Resources) -> "Exposure":
        """Check the exposures of the training rows, and find their mean."""

        def add_block(total: Array | None, block: Block) -> Array:
            exposures = split_exposure(block.X, column, block.first_row)[1]
            is_impossible = (exposures == 0) & (np.abs(block.y) > 0).any(axis=1)
            if len(found := block.positions[is_impossible & (block.weights > 0)]):
                raise InputError(
                    "The exposure is zero in {rows}, but the target is not.",
                    "correct the exposure",
                    "drop the row",
                    rows=found[:1].tolist(),
                )
            sums = np.array([exposures, exposures > 0]) @ block.weights
            return np.asarray(sums if total is None else total + sums)

        size = resources.block_rows(4 * (rows.shape[1] + rows.n_targets))
        total, weight = rows.fold(add_block, operator.add, label="Checking rows", block_rows=size)
        if total == 0:
            raise ValueError("The exposure is zero in every row that counts. Check that column.")
        return cls(rows, column, float(total / weight), size)

    @property
    def rates(self) -> Rows:
        """The rows with rates as their targets, and a constant in place of the exposure."""
        return MappedRows(self.source, partial(_as_rates, self.column), self.source.shape[1])

    def at(self, positions: Array) -> Array:
        """Return the exposures of the rows at these positions, which are in ascending order."""
        column = self.column

        def add_block(total: Array | None, block: Block) -> Array:
            total = np.zeros(len(positions)) if total is None else total
            own = slice(*np.searchsorted(positions, block.first_row + np.array([0, len(block.X)])))
            total[own] = block.X[positions[own] - block.first_row, column]
            return total

        found: Array = self.source.fold(
            add_block, operator.add, label="Reading exposures", block_rows=self.block_rows
        )
        return found


def split_exposure(X: Array, column: int, first_row: int) -> tuple[Array, Array]:
    """Return the rows with zeros in place of their exposures, and the exposures."""
    exposures = X[:, column].copy()
    if len(bad := np.flatnonzero(~(exposures >= 0) | np.isinf(exposures))):
        value = exposures[bad[0]]
        raise InputError(
            f"The exposure is {'blank' if np.isnan(value) else f'{value:g}'} in {{rows}}, but it "
            "must be a finite number of at least 0.",
            "correct it",
            "drop the row",
            rows=[first_row + int(bad[0])],
        )
    return np.where(np.arange(X.shape[1]) == column, 0.0, X), exposures


def _as_rates(column: int, block: Block) -> Block:
    X, exposures = split_exposure(block.X, column, block.first_row)
    y = block.y / np.where(exposures > 0, exposures, 1)[:, None]
    return block._replace(X=X, y=y, weights=block.weights * exposures)
