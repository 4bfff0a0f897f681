"""A random sample of distinct rows that depends on the seed and the values alone.

Each row is hashed, and the rows with the smallest hashes are kept. So the sample does not depend
on order or chunking, and its first rows are a smaller sample. Rows with equal inputs, in the same
group, arrive together and merge into one with their total weight and mean target. That changes no
fit, and leaving the merged row out leaves all of them out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from eigenfit._backend.jit import compiled
from eigenfit._backend.rows import ArrayRows, Block, Rows, grouped
from eigenfit._types import Array


@dataclass(frozen=True)
class Sample:
    """Distinct scaled rows in random order, each standing for the rows merged into it."""

    X: Array
    y: Array  # the weighted mean over the merged rows
    weights: Array  # their total weight
    scatter: Array  # their weighted squares about y
    copies: Array  # their number
    positions: Array  # of the first of them, among the user's rows
    keys: Array  # (rows, 2): the hash that orders rows, and the one that identifies them
    groups: Array | None

    @classmethod
    def joined(cls, samples: Sequence["Sample"]) -> "Sample":
        columns = zip(*(vars(sample).values() for sample in samples), strict=True)
        parts: list[Any] = [None if c[0] is None else np.concatenate(c) for c in columns]
        return cls(*parts)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | Array) -> "Sample":
        parts: list[Any] = [None if part is None else part[rows] for part in vars(self).values()]
        return Sample(*parts)

    @property
    def rows(self) -> Rows:
        return grouped(ArrayRows(self.X, self.y, self.weights), self.groups)

    def index_of(self, rows: "Sample") -> Array:
        """Return the index in this sample of the row that each of `rows` was merged into."""
        order = np.argsort(identities := self.keys[:, 1])
        return order[np.searchsorted(identities[order], rows.keys[:, 1])]

    def mean_square(self, residuals: Array) -> Array:
        """Return the mean squared error of the unmerged rows, given the merged rows' residuals.

        The residuals have the shape (rows, ..., targets).
        """
        squares = np.einsum("i,i...,i...->...", self.weights, residuals, residuals)
        return np.asarray((squares + self.scatter.sum(axis=0)) / self.weights.sum())


@dataclass(frozen=True)
class Sampler:
    """Draws the sample. It hashes standardised values, so that units do not change the draw."""

    size: int
    seed: int
    columns: Array  # those that vary
    centre: Array
    spread: Array
    block_rows: int
    workers: int | None = None  # each holds a sample of its own

    def standardised(self, X: Array) -> Array:
        return np.asarray((X[:, self.columns] - self.centre) / self.spread)

    def draw(self, rows: Rows) -> Sample:
        """Return the `size` distinct rows with the smallest hashes, in one pass."""

        def add_block(total: Sample | None, block: Block) -> Sample:
            new = self.unmerged(block)
            if total is not None and len(total) == self.size:
                new = new[new.keys[:, 0] <= total.keys[-1, 0]]
                if not len(new):
                    return total
            return _smallest(self.size, new, *([] if total is None else [total]))

        merge = partial(_smallest, self.size)
        return rows.fold(
            add_block, merge, label="Sampling", block_rows=self.block_rows, workers=self.workers
        )

    def gather(self, rows: Rows, wanted: Callable[[Sample], Array]) -> Sample:
        """Return the rows for which `wanted` is true, unmerged and in random order."""

        def add_block(total: list[Sample] | None, block: Block) -> list[Sample]:
            new = self.unmerged(block)
            return [*(total or []), new[wanted(new)]]

        parts = rows.fold(add_block, list.__add__, label="Sampling", block_rows=self.block_rows)
        found = Sample.joined(parts)
        return found[np.lexsort((found.positions, found.keys[:, 0]))]

    def everything(self, rows: Rows) -> Sample:
        """Return all the distinct rows. The first of them are those that `draw` gives."""
        found = self.gather(rows, lambda block: np.ones(len(block), dtype=bool))
        return _smallest(len(found), found)

    def unmerged(self, block: Block) -> Sample:
        """Return a block's rows with their hashes, in the same order and with no merging."""
        X, y, weights, groups, positions = block
        order = hash_rows(np.rint(self.standardised(X) * 2.0**20), self.seed)
        identity = hash_rows(X if groups is None else np.column_stack([X, groups]), self.seed)
        keys, copies = np.column_stack([order, identity]), np.ones(len(X), int)
        return Sample(X, y, weights, np.zeros_like(y), copies, positions, keys, groups)


def _smallest(size: int, *samples: Sample) -> Sample:
    """Return the `size` distinct rows with the smallest keys, each merged with its copies."""
    rows = Sample.joined(samples)
    if not len(rows):
        return rows
    if len(rows) > 4 * size:  # Sorting the hashes alone is far quicker, and rules out most rows.
        hashes = np.sort(rows.keys[:, 0])
        lowest = hashes[np.append(True, hashes[1:] != hashes[:-1])][:size]
        rows = rows[rows.keys[:, 0] <= lowest[-1]]
    order = np.lexsort((rows.keys[:, 1], rows.keys[:, 0]))
    is_first = np.append(True, np.diff(rows.keys[order], axis=0).any(axis=1))
    is_kept = np.cumsum(is_first) <= size
    rows, is_first = rows[order[is_kept]], is_first[is_kept]
    if is_first.all():
        return rows
    firsts, owner = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    add = partial(np.add.reduceat, indices=firsts)
    weights, column = add(rows.weights), rows.weights[:, None]
    # Measured from the first copy, so that equal targets merge without rounding.
    y = rows.y[firsts] + add(column * (rows.y - rows.y[firsts][owner])) / weights[:, None]
    return replace(
        rows[firsts],
        y=y,
        weights=weights,
        scatter=add(rows.scatter + column * (rows.y - y[owner]) ** 2),
        copies=add(rows.copies),
        positions=np.minimum.reduceat(rows.positions, firsts),
    )


def hash_rows(values: Array, seed: int) -> Array:
    """Return a 64-bit hash of each row."""
    bits = np.add(values, 0.0, order="C").view(np.uint64)  # adding zero turns −0.0 into 0.0
    hashes = np.full(len(bits), np.uint64(seed))
    _mix_rows(bits, hashes)
    return hashes


@compiled
def _mix_rows(bits: Array, hashes: Array) -> None:
    """Chain the SplitMix64 finaliser along each row."""
    for i in range(len(bits)):
        h = hashes[i]
        for k in range(bits.shape[1]):
            h = (h ^ bits[i, k]) + np.uint64(0x9E3779B97F4A7C15)
            h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            h ^= h >> np.uint64(31)
        hashes[i] = h
