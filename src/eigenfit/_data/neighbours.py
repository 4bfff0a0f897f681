"""The training rows that lie nearest to some points, found in one pass."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.rows import Block
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._types import Array

_Found = tuple[Sample, Array]  # rows, and their squared distances from each point


def nearest_rows(
    data: TrainingSet, embed: Callable[[Array], Array], points: Array, count: int
) -> Sample:
    """Return the `count` rows nearest to each point, by distance in an embedding. None recurs."""
    columns, sampler = np.ascontiguousarray(embed(points).T), data.sampler

    def add_block(total: _Found | None, block: Block) -> _Found:
        distances = np.empty((len(block.X), len(points)))
        if len(block.X):
            squared_euclidean(np.ascontiguousarray(embed(block.X)), columns, distances)
        if total is not None and len(total[1]) >= count:
            is_near = (distances < np.partition(total[1], count - 1, axis=0)[count - 1]).any(axis=1)
            block, distances = block.where(is_near), distances[is_near]
        return _nearest(count, *([total] if total else []), (sampler.unmerged(block), distances))

    size = data.resources.block_rows(2 * len(points) + 4 * len(columns) + data.row_floats)
    merge = partial(_nearest, count)
    return data.rows.fold(add_block, merge, label="Finding neighbours", block_rows=size)[0]


def _nearest(count: int, *parts: _Found) -> _Found:
    samples, distances = zip(*parts, strict=True)
    rows, far = Sample.joined(samples), np.vstack(distances)
    kept = np.unique(rows.keys[:, 1], return_index=True)[1]
    if len(kept) > count:
        kept = kept[np.unique(np.argpartition(far[kept], count - 1, axis=0)[:count])]
    return rows[kept], far[kept]
