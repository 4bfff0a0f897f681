"""The rows that a random sample misses: rare categories, and sites in thinly covered regions."""

from functools import partial

import numpy as np

from eigenfit._compute.distances import squared_euclidean
from eigenfit._compute.rows import Block
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._types import Array

_REFERENCE_ROWS = 256

_Ranked = tuple[Sample, Array]


def outlying_rows(data: TrainingSet, count: int) -> Sample:
    """The distinct rows that lie farthest from the sample, in standard deviations."""
    sampler = data.sampler
    reference = sampler.standardised(data.sample.X[: 2 * _REFERENCE_ROWS])
    # A row must be near both halves, so that one lucky draw does not hide its whole category.
    halves = [np.ascontiguousarray(reference[first::2].T) for first in (0, 1)]

    def add_block(total: _Ranked | None, block: Block) -> _Ranked:
        X = np.ascontiguousarray(sampler.standardised(block.X))
        # In float32, rounding that depends on the blocks does not change the order.
        far = np.maximum(*(_nearest_squared(X, half) for half in halves)).astype(np.float32)
        if total is not None and len(total[1]) == count:
            block, far = block.where(far >= total[1][-1]), far[far >= total[1][-1]]
        return _farthest(count, (sampler.unmerged(block), far), *([total] if total else []))

    return data.rows.fold(
        add_block,
        partial(_farthest, count),
        label="Looking for rare rows",
        block_rows=data.resources.block_rows(_REFERENCE_ROWS + 4 * data.row_floats),
        workers=data.resources.workers(8 * count * data.row_floats),
    )[0]


def _nearest_squared(X: Array, columns: Array) -> Array:
    """Each row's squared distance from the nearest of some points, given by column."""
    distances = np.empty((len(X), columns.shape[1]))
    squared_euclidean(X, columns, distances)
    return np.asarray(distances.min(axis=1))


def _farthest(count: int, *parts: _Ranked) -> _Ranked:
    samples, distances = zip(*parts, strict=True)
    rows, far = Sample.joined(samples), np.concatenate(distances)
    order = np.lexsort((rows.positions, rows.keys[:, 0], -far))
    firsts = np.unique(rows.keys[order, 1], return_index=True)[1]
    kept = order[np.sort(firsts)[:count]]
    return rows[kept], far[kept]
