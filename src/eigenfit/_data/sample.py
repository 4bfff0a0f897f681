"""A random sample of distinct rows that depends on the seed and the values alone.

Each row is hashed, and the rows with the smallest hashes are kept. So the sample does not depend
on order or chunking, its first rows are a smaller sample, and copies of a row arrive together.
Copies merge into one row with their total weight and mean target, which changes no fit, and
means that leaving the row out leaves all of them out.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from eigenfit._compute.jit import compiled
from eigenfit._compute.rows import ArrayRows, Block, Rows
from eigenfit._types import Array


@dataclass(frozen=True)
class Sample:
    X: Array
    y: Array  # the weighted mean over a row's copies
    weights: Array  # their total weight
    scatter: Array  # their weighted squares about y
    copies: Array
    keys: Array  # (rows, 2): the hash that orders rows, and the one that identifies them

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | Array) -> "Sample":
        return Sample(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def rows(self) -> ArrayRows:
        return ArrayRows(self.X, self.y, self.weights)

    def mean_square(self, residuals: Array) -> Array:
        """The mean squared error over all copies, from residuals of shape (rows, ..., targets)."""
        squares = np.einsum("i,i...,i...->...", self.weights, residuals, residuals)
        return np.asarray((squares + self.scatter.sum(axis=0)) / self.weights.sum())


def draw_sample(
    rows: Rows, size: int, seed: int, standardise: Callable[[Array], Array], block_rows: int
) -> Sample:
    """Rows are ordered by their standardised values, so that units do not change the sample."""

    def add_block(total: Sample | None, block: Block) -> Sample:
        X, n = block.X, len(block.X)
        grid = np.rint(standardise(X) * 2.0**20)
        keys = np.column_stack([_hash(grid, seed), _hash(X, seed)])
        new = Sample(X, block.y, block.weights, np.zeros_like(block.y), np.ones(n, int), keys)
        if total is not None and len(total) == size:
            new = new[keys[:, 0] <= total.keys[-1, 0]]
        return _smallest(size, new, *([] if total is None else [total]))

    return rows.fold(add_block, partial(_smallest, size), label="Sampling", block_rows=block_rows)


def _smallest(size: int, *samples: Sample) -> Sample:
    """The `size` distinct rows with the smallest keys, each merged with its copies."""
    rows = Sample(*(np.concatenate([getattr(s, f.name) for s in samples]) for f in fields(Sample)))
    if not len(rows):
        return rows
    rows = rows[np.lexsort((rows.keys[:, 1], rows.keys[:, 0]))]
    is_first = np.append(True, (rows.keys[1:] != rows.keys[:-1]).any(axis=1))
    firsts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    add = partial(np.add.reduceat, indices=firsts)
    weights, column = add(rows.weights), rows.weights[:, None]
    # Measured from the first copy, so that equal targets merge without rounding.
    y = rows.y[firsts] + add(column * (rows.y - rows.y[firsts][group])) / weights[:, None]
    scatter = add(rows.scatter + column * (rows.y - y[group]) ** 2)
    merged = Sample(rows.X[firsts], y, weights, scatter, add(rows.copies), rows.keys[firsts])
    return merged[np.arange(min(size, len(merged)))]


def _hash(values: Array, seed: int) -> Array:
    bits = np.add(values, 0.0, order="C").view(np.uint64)  # adding zero turns −0.0 into 0.0
    return _mix_rows(bits, np.uint64(seed))


@compiled
def _mix_rows(bits: Array, seed: np.uint64) -> Array:
    """Chain the SplitMix64 finaliser along each row."""
    hashes = np.empty(len(bits), dtype=np.uint64)
    for i in range(len(bits)):
        h = seed
        for word in bits[i]:
            h = (h ^ word) + np.uint64(0x9E3779B97F4A7C15)
            h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            h ^= h >> np.uint64(31)
        hashes[i] = h
    return hashes
