"""Finding copies of a record that rounding has moved apart, and giving them equal inputs again.

Left as they are, each would predict its twin, and interpolation would score as prediction.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from eigenfit._backend.rows import Block
from eigenfit._backend.tolerances import COPY_DISTANCE
from eigenfit._data.sample import Sample, hash_rows
from eigenfit._types import Array

_MOST_COPIES = 16  # of one record, that are looked for
_DIMENSIONS = 8  # a random projection to this many keeps near rows near, and the tree quick
# A cluster of copies is isolated if the next row is this many times as far as its farthest member.
_ISOLATIONS = (5, 30, 1000)


@dataclass(frozen=True)
class Merge:
    """Replaces the inputs that have these hashes by those of their originals."""

    hashes: Array  # ascending
    originals: Array

    def __call__(self, block: Block) -> Block:
        hashes = hash_rows(block.X, 0)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        is_copy = self.hashes[places] == hashes
        return block._replace(X=np.where(is_copy[:, None], self.originals[places], block.X))


def find_copies(sample: Sample) -> Merge | None:
    """Return the map that merges the sample's rounded copies, or None if it has none.

    Copies nearly agree in both inputs and targets, and lie far from every other row. They count
    only if there are more such clusters than chance would give.
    """
    points = _robustly_scaled(np.hstack([sample.X, sample.y]))
    reach = COPY_DISTANCE * math.sqrt(points.shape[1])
    tree = KDTree(_projected(points))
    close = np.flatnonzero(np.isfinite(tree.query(tree.data, [2], distance_upper_bound=reach)[0]))
    if not len(close):
        return None
    distances, neighbours = tree.query(tree.data[close], min(_MOST_COPIES + 1, len(points)))
    for isolation in _ISOLATIONS:
        is_gap = (distances[:, :-1] <= reach) & (distances[:, 1:] > isolation * distances[:, :-1])
        size = (is_gap * np.arange(1, distances.shape[1])).max(axis=1)
        # Chance isolates the most rows if they lie on a line: then 1 in (isolation − 1).
        chance = 1.5 * len(points) / (isolation - 1)
        if np.count_nonzero(size > 1) > chance + 4 * math.sqrt(2 * chance) + 2:
            is_member = np.arange(distances.shape[1]) < size[:, None]
            first = np.where(is_member, neighbours, len(points)).min(axis=1)
            is_copy = (first < close) & (size > 1)
            copies, originals = close[is_copy], first[is_copy]
            agree = np.linalg.norm(points[copies] - points[originals], axis=1) <= 2 * reach
            return _merge(sample.X[copies[agree]], sample.X[originals[agree]])
    return None


def _merge(copies: Array, originals: Array) -> Merge | None:
    hashes = hash_rows(copies, 0)
    order = np.argsort(hashes)
    return Merge(hashes[order], originals[order]) if len(copies) else None


def _robustly_scaled(columns: Array) -> Array:
    """Return the columns that vary, each in units of a spread that outliers do not inflate."""
    low, high = np.quantile(columns, [0.05, 0.95], axis=0)
    spread = np.where(high > low, (high - low) / 3, np.ptp(columns, axis=0))
    return np.asarray((columns[:, spread > 0] - low[spread > 0]) / spread[spread > 0])


def _projected(points: Array) -> Array:
    if points.shape[1] <= _DIMENSIONS:
        return points
    directions = np.random.default_rng(0).standard_normal((points.shape[1], _DIMENSIONS))
    return np.asarray(points @ directions / math.sqrt(_DIMENSIONS))
