"""The passes of `rows.py` on Dask. Workers fold their chunks, and send back only their totals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback

from eigenfit._backend.progress import Advance, listening, task
from eigenfit._backend.rows import ArrayRows, Block, Item, Job, Result, Rows, Total, map_array
from eigenfit._backend.threads import serial_blas, serially, spans, thread_count, thread_map
from eigenfit._types import Array

_FAN_IN = 4  # how many totals one task merges
_MOST_JOBS = 16  # in one task, so that the scheduler's overhead is small beside the work
_TASKS_PER_THREAD = 4  # that are sent at a time, which bounds the data that the cluster holds


@dataclass(frozen=True)
class DaskRows:
    """Rows in Dask arrays. The current Dask scheduler does the work."""

    X: Any
    y: Any
    weights: Any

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

        work = _once(fold_chunk)
        totals = [dask.delayed(_on_worker)(work, chunk) for chunk in self._chunks()]
        # A tick finishes with its chunk, and lets the client count progress without the total.
        ticks = [dask.delayed(_tick)(total) for total in totals]
        while len(totals) > 1:
            groups = (totals[i : i + _FAN_IN] for i in range(0, len(totals), _FAN_IN))
            totals = [dask.delayed(partial(reduce, merge))(group) for group in groups]
        with task(label, len(ticks)) as advance:
            result: Total = _compute(totals[:1], ticks, advance)[0]
        return result

    def in_memory(self) -> Rows:
        """The chunks are joined here, so that no worker needs room for all of them."""
        chunks = self._chunks()
        waves = spans(len(chunks), _threads())
        parts = [part for wave in waves for part in _compute(chunks[wave])]
        weights = None if self.weights is None else np.concatenate([p.weights for p in parts])
        return ArrayRows(np.vstack([p.X for p in parts]), np.vstack([p.y for p in parts]), weights)

    def map_jobs(
        self,
        prepare: Callable[[Item], Job],
        run: Callable[[Job], Result],
        items: Sequence[Item],
        workers: int,
    ) -> Iterator[Result]:
        def run_each(jobs: list[Job]) -> list[Result]:
            return [run(job) for job in jobs]

        tasks_at_once = _TASKS_PER_THREAD * _threads()
        size = max(min(len(items) // (4 * tasks_at_once), _MOST_JOBS), 1)
        for wave in spans(len(items), size * tasks_at_once):
            jobs = list(thread_map(prepare, items[wave], workers=workers))
            batches = (partial(_on_worker, run_each, jobs[part]) for part in spans(len(jobs), size))
            for results in _compute([_task(batch) for batch in batches]):
                yield from results

    def _chunks(self) -> list[Any]:
        """Return a delayed `ArrayRows` for each chunk that has rows."""
        # Left unoptimised, so that arrays cut from one source still share its chunks.
        arrays = [array for array in (self.X, self.y, self.weights) if array is not None]
        chunks = zip(
            *(array.to_delayed(optimize_graph=False).ravel() for array in arrays), strict=True
        )
        sizes = self.X.chunks[0]
        starts = np.cumsum((0, *sizes[:-1])).tolist()
        return [
            dask.delayed(ArrayRows)(*chunk, first_row=start)
            for chunk, start, size in zip(chunks, starts, sizes, strict=True)
            if size
        ]


def map_chunks(
    function: Callable[[Array, int], Array], X: Any, *, columns: int, block_rows: int
) -> Any:
    """Return a lazy array of the results of `function(block, first_row)` for the blocks of X."""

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
    return _task(lambda: function)


def _task(function: Callable[[], Any]) -> Any:
    """Return the delayed call of a function, under a name that spares Dask from hashing it."""
    return dask.delayed(function, name=f"eigenfit-{uuid4().hex}")()


def _on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function without starting threads, since Dask supplies the parallelism."""
    with serial_blas(), listening(None):
        return serially(function, *arguments)


def _tick(_: object) -> None:
    return None


def _client() -> Any:
    """Return the current `distributed.Client`, or None if Dask runs in this process."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def _threads() -> int:
    """Return how many tasks can run at the same time."""
    client = _client()
    return thread_count() if client is None else max(sum(client.nthreads().values()), 1)


def _compute(
    results: list[Any], ticks: Sequence[Any] = (), advance: Advance = _tick
) -> Sequence[Any]:
    """Return the values of some delayed results, and count one step of progress for each tick."""
    if (client := _client()) is None:
        keys = {tick.key for tick in ticks}
        with Callback(posttask=lambda key, *_: advance(key in keys)):
            return list(dask.compute(*results, *ticks)[: len(results)])
    from distributed import as_completed

    # Data travels in the graph on purpose: scattered data would die with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        futures = client.compute([*results, *ticks])
    for _, _ in as_completed(futures[len(results) :], with_results=True):
        advance(1)
    return list(client.gather(futures[: len(results)]))
