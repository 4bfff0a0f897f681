"""Passes over rows in blocks. A pass is written once, as a fold, and runs wherever the rows are."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from eigenfit._backend.progress import task
from eigenfit._backend.threads import spans, thread_each, thread_fold, thread_map
from eigenfit._types import Array

Total = TypeVar("Total")
Item = TypeVar("Item")
Job = TypeVar("Job")
Result = TypeVar("Result")


class Block(NamedTuple):
    """Consecutive rows, in float64."""

    X: Array
    y: Array  # (rows, targets)
    weights: Array
    groups: Array | None
    positions: Array  # among the user's rows

    @property
    def first_row(self) -> int:
        return int(self.positions[0]) if len(self.positions) else 0

    def where(self, rows: Array | slice) -> "Block":
        groups = None if self.groups is None else self.groups[rows]
        return Block(self.X[rows], self.y[rows], self.weights[rows], groups, self.positions[rows])


class Rows(Protocol):
    """Training rows, wherever they are stored, and the workers that can compute on them."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def n_targets(self) -> int: ...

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

    def in_memory(self) -> "Rows":
        """Return the same rows in this process. They are fetched if they are on a cluster."""

    def map_jobs(
        self,
        prepare: Callable[[Item], Job],
        run: Callable[[Job], Result],
        items: Sequence[Item],
        workers: int,
    ) -> Iterator[Result]:
        """Yield `run(prepare(item))` for each item in order, on at most `workers` local threads.

        `prepare` is called in this process. `run` and its job may be sent to a cluster, so they
        must refer to no more data than that job needs.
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

    @property
    def n_targets(self) -> int:
        return int(self.y.shape[1])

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
                positions = self.first_row + np.arange(rows.start, rows.stop)
                total = step(total, Block(X, y, weights, None, positions))
                advance(len(X))
                return total

            blocks = spans(len(self.X), block_rows)
            return reduce(merge, thread_fold(fold_block, blocks, workers=workers))

    def in_memory(self) -> Rows:
        return self

    def map_jobs(
        self,
        prepare: Callable[[Item], Job],
        run: Callable[[Job], Result],
        items: Sequence[Item],
        workers: int,
    ) -> Iterator[Result]:
        return thread_map(lambda item: run(prepare(item)), items, workers=workers)


@dataclass(frozen=True)
class MappedRows:
    """Rows that are changed as each block is read."""

    source: Rows
    change: Callable[[Block], Block]
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], self.columns

    @property
    def n_targets(self) -> int:
        return self.source.n_targets

    def fold(
        self,
        step: Callable[[Total | None, Block], Total],
        merge: Callable[[Total, Total], Total],
        *,
        label: str,
        block_rows: int,
        workers: int | None = None,
    ) -> Total:
        change = self.change  # the closure must not carry the rows to a cluster

        def changed_step(total: Total | None, block: Block) -> Total:
            return step(total, change(block))

        return self.source.fold(
            changed_step, merge, label=label, block_rows=block_rows, workers=workers
        )

    def in_memory(self) -> Rows:
        return replace(self, source=self.source.in_memory())

    def map_jobs(
        self,
        prepare: Callable[[Item], Job],
        run: Callable[[Job], Result],
        items: Sequence[Item],
        workers: int,
    ) -> Iterator[Result]:
        return self.source.map_jobs(prepare, run, items, workers)


def grouped(rows: Rows, groups: Array | None) -> Rows:
    """Return rows whose blocks carry the group at each of their positions."""
    return rows if groups is None else MappedRows(rows, partial(_in_groups, groups), rows.shape[1])


def _in_groups(groups: Array, block: Block) -> Block:
    return block._replace(groups=groups[block.positions])


def map_array(
    function: Callable[[Array, int], Array], X: Array, *, columns: int, block_rows: int, label: str
) -> Array:
    """Return the results of `function(block, first_row)` for the blocks of X, stacked."""
    result = np.empty((len(X), columns))
    with task(label, len(X)) as advance:

        def fill(rows: slice) -> None:
            result[rows] = function(read(X, rows), rows.start)
            advance(rows.stop - rows.start)

        thread_each(fill, spans(len(X), block_rows))
    return result


def read(array: Array, rows: slice) -> Array:
    """Return a float64 copy of some rows, and release the pages of a mapped file that held them."""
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
