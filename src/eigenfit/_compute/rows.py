"""Passes over rows in blocks. A pass is written once, as a fold, and runs wherever the rows are."""

import mmap
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from eigenfit._compute.progress import task
from eigenfit._compute.threads import spans, thread_each, thread_fold
from eigenfit._types import Array

Total = TypeVar("Total")


class Block(NamedTuple):
    """Consecutive rows, in float64."""

    X: Array
    y: Array  # (rows, targets)
    weights: Array
    first_row: int


class Rows(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def fold(
        self,
        step: Callable[[Total | None, Block], Total],
        merge: Callable[[Total, Total], Total],
        *,
        label: str,
        block_rows: int,
        workers: int | None = None,
    ) -> Total:
        """Fold `step` over the blocks, and `merge` the totals of separate workers.

        `step` gets None first, and may update its total in place. `merge` must leave its
        arguments as they are, since a cluster may run it again.
        """


@dataclass(frozen=True)
class ArrayRows:
    """Rows in memory, or in a memory-mapped file, of any numeric type."""

    X: Array
    y: Array
    weights: Array | None = None
    first_row: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], self.X.shape[1]

    def fold(
        self,
        step: Callable[[Total | None, Block], Total],
        merge: Callable[[Total, Total], Total],
        *,
        label: str,
        block_rows: int,
        workers: int | None = None,
    ) -> Total:
        with task(label, len(self.X)) as advance:

            def fold_block(total: Total | None, rows: slice) -> Total:
                X, y = read(self.X, rows), read(self.y, rows)
                weights = np.ones(len(X)) if self.weights is None else read(self.weights, rows)
                total = step(total, Block(X, y, weights, self.first_row + rows.start))
                advance(len(X))
                return total

            blocks = spans(len(self.X), block_rows)
            return reduce(merge, thread_fold(fold_block, blocks, workers=workers))


def is_dask(array: object) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(array, module.Array)


def rows_of(X: Any, y: Any, weights: Any) -> Rows:
    if is_dask(X):
        from eigenfit._compute.cluster import DaskRows

        return DaskRows.aligned(X, y, weights)
    return ArrayRows(X, np.asarray(y), None if weights is None else np.asarray(weights))


def map_rows(
    function: Callable[[Array, int], Array], X: Any, *, columns: int, block_rows: int, label: str
) -> Any:
    """Stack `function(block, first_row)`, of `columns` columns. It is lazy on a Dask array."""
    if is_dask(X):
        from eigenfit._compute.cluster import map_chunks

        return map_chunks(function, X, columns=columns, block_rows=block_rows)
    result = np.empty((len(X), columns))
    with task(label, len(X)) as advance:

        def fill(rows: slice) -> None:
            result[rows] = function(read(X, rows), rows.start)
            advance(rows.stop - rows.start)

        thread_each(fill, spans(len(X), block_rows))
    return result


def read(array: Array, rows: slice) -> Array:
    """A float64 copy of some rows. Pages of a mapped file are handed back once they are read."""
    block = np.array(array[rows], dtype=np.float64, order="C")
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    # Dropping the pages of a copy-on-write map would drop its changes.
    if isinstance(owner, np.memmap) and owner.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        mapping: object = owner.base
        if isinstance(mapping, mmap.mmap):
            mapping.madvise(mmap.MADV_DONTNEED)
    return block
