"""The passes of `rows.py` on Dask. Workers fold their chunks, and send back only their totals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback

from eigenfit._backend.progress import Advance, listening, task
from eigenfit._backend.rows import ArrayRows, Block, Total, map_array
from eigenfit._backend.threads import serial_blas, serially
from eigenfit._types import Array

_FAN_IN = 4


@dataclass(frozen=True)
class DaskRows:
    X: Any
    y: Any
    weights: Any
    is_on_cluster: ClassVar = True

    @classmethod
    def aligned(cls, X: Any, y: Any, weights: Any) -> "DaskRows":
        """Return X, y and the weights as rows, cut into the same chunks of whole rows."""
        X = X.rechunk({1: -1})
        y = da.asarray(y).rechunk((X.chunks[0], -1))
        return cls(X, y, None if weights is None else da.asarray(weights).rechunk(X.chunks[:1]))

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
        def fold_chunk(rows: ArrayRows) -> Total:
            return rows.fold(step, merge, label=label, block_rows=block_rows)

        work, sizes = _once(fold_chunk), self.X.chunks[0]
        # Left unoptimised, so that arrays cut from one source still share its chunks.
        arrays = [array for array in (self.X, self.y, self.weights) if array is not None]
        chunks = zip(
            *(array.to_delayed(optimize_graph=False).ravel() for array in arrays), strict=True
        )
        starts = np.cumsum((0, *sizes[:-1])).tolist()
        totals = [
            dask.delayed(_on_worker)(work, dask.delayed(ArrayRows)(*chunk, first_row=start))
            for chunk, start, size in zip(chunks, starts, sizes, strict=True)
            if size
        ]
        # A tick finishes with its chunk, and lets the client count progress without the total.
        ticks = [dask.delayed(_tick)(total) for total in totals]
        while len(totals) > 1:
            groups = (totals[i : i + _FAN_IN] for i in range(0, len(totals), _FAN_IN))
            totals = [dask.delayed(partial(reduce, merge))(group) for group in groups]
        with task(label, len(ticks)) as advance:
            result: Total = _compute(totals[0], ticks, advance)
        return result


def map_chunks(
    function: Callable[[Array, int], Array], X: Any, *, columns: int, block_rows: int
) -> Any:
    def map_chunk(chunk: Array, first_row: int) -> Any:
        return map_array(
            lambda block, row: function(block, first_row + row),
            chunk,
            columns=columns,
            block_rows=block_rows,
            label="",
        )

    X, work = X.rechunk({1: -1}), _once(map_chunk)
    starts = np.nan_to_num(np.cumsum((0, *X.chunks[0][:-1]))).astype(int).tolist()
    parts = [
        da.from_delayed(dask.delayed(_on_worker)(work, chunk, start), (size, columns), dtype=float)
        for chunk, start, size in zip(X.to_delayed().ravel(), starts, X.chunks[0], strict=True)
    ]
    return da.concatenate(parts)


def _once(function: Callable[..., Any]) -> Any:
    """Put a function, with the arrays that it closes over, into the graph a single time."""
    return dask.delayed(lambda: function, name=f"eigenfit-{uuid4().hex}")()


def _on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask supplies the parallelism, so a task starts no threads."""
    with serial_blas(), listening(None):
        return serially(function, *arguments)


def _tick(_: object) -> None:
    return None


def _compute(result: Any, ticks: list[Any], advance: Advance) -> Any:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if client is None:
        keys = {tick.key for tick in ticks}
        with Callback(posttask=lambda key, *_: advance(key in keys)):
            return dask.compute(result, *ticks)[0]
    from distributed import as_completed

    # The basis travels in the graph on purpose: scattered data would die with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        future, *tick_futures = client.compute([result, *ticks])
    for _, _ in as_completed(tick_futures, with_results=True):
        advance(1)
    return future.result()
