"""Cells of nearby points, their overlapping neighbourhoods, and the weights that blend them.

Points are rows in the kernel's embedding. Cells are roughly the Voronoi regions of their centres.

At a point whose distances from the centres are d₁ ≤ d₂ ≤ …, cell c weighs (R − d_c)₊², with
R = min(1.25 d₁, d₉). A cell's weight has fallen to zero by the time that it drops out, so the
blend is continuous. It has no length of its own: borders are narrow among dense rows, and wide
across gaps.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.spatial import KDTree

from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.jit import compiled_sum
from eigenfit._backend.threads import tiles
from eigenfit._types import Array

OVERLAP = 3  # a neighbourhood's rows over those of an average cell
_LLOYD_STEPS = 2
_AXIS_POINTS = 200  # are enough to find a cell's long axis


@dataclass(frozen=True)
class Cells:
    """A partition of the rows into cells of nearby points."""

    order: Array  # the rows, cell after cell
    starts: Array  # where each cell begins in that order, and where the last ends
    points: Array  # in that order
    size: int  # of a neighbourhood

    @classmethod
    def of(cls, points: Array, size: int) -> "Cells":
        """Cut the points into equal cells, and round them off with a few steps of k-means."""

        def cut(regions: list[Array], most: int) -> "Cells":
            pieces = [piece for rows in regions for piece in _bisect(points, rows, most)]
            order, starts = np.concatenate(pieces), np.cumsum([0, *map(len, pieces)])
            return cls(order, starts, points[order], min(size, len(points)))

        if len(points) <= size:
            return cut([np.arange(len(points))], size)
        average = max(size // OVERLAP, 1)
        cells = cut([np.arange(len(points))], average)
        for _ in range(_LLOYD_STEPS):
            nearest = _nearest(cells.points, cells.starts, cells.centres, cells._adjacent)
            cells = cut([cells.order[places] for places in group_by(nearest)[1]], 2 * average)
        return cells

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def centres(self) -> Array:
        return np.asarray(
            np.add.reduceat(self.points, self.starts[:-1]) / np.diff(self.starts)[:, None]
        )

    def rows(self, cell: int) -> Array:
        return self.order[self.starts[cell] : self.starts[cell + 1]]

    def neighbourhood(self, cell: int) -> Array:
        """Return the cell's own rows, and the other rows that come closest to belonging to it."""
        own, adjacent = self.rows(cell), self._adjacent[cell]
        others = adjacent[adjacent != cell]
        places, margins = _margins(self.points, self.starts, self.centres, cell, others)
        wanted = min(self.size - len(own), len(places))
        return np.append(own, self.order[places[np.argpartition(margins, wanted - 1)[:wanted]]])

    @cached_property
    def _adjacent(self) -> Array:
        """The cells nearest to each. Searching only these keeps the time linear in the rows."""
        count = min(max(16, self.size // 16), len(self))
        return np.asarray(KDTree(self.centres).query(self.centres, range(1, count + 1))[1])


def group_by(labels: Array) -> tuple[Array, list[Array]]:
    """Return the distinct labels in order, and the positions that hold each."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return distinct, np.split(order, starts)[1:]


def _bisect(points: Array, rows: Array, most: int) -> list[Array]:
    """Cut across the long axis, again and again, into equal pieces of at most `most` rows."""
    pieces = -(-len(rows) // most)
    if pieces == 1:
        return [rows]
    cut = min(-(-len(rows) * (pieces // 2) // pieces), len(rows) - 1)
    ordered = rows[np.argpartition(_along_long_axis(points[rows]), cut)]
    return _bisect(points, ordered[:cut], most) + _bisect(points, ordered[cut:], most)


def _along_long_axis(points: Array) -> Array:
    """Return the points' coordinates on their first principal axis, found by power iteration."""
    few = points[:: 1 + len(points) // _AXIS_POINTS]
    centred = few - few.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(4):
        axis = centred @ axis @ centred
    return np.asarray(points @ axis)


@compiled_sum
def distances(points: Array, centre: Array) -> Array:
    found = np.empty(len(points))
    for i in range(len(points)):
        found[i] = _distance(points[i], centre)
    return found


@compiled_sum
def _distance(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - b[k]) ** 2
    return math.sqrt(total)


@compiled_sum
def _nearest(points: Array, starts: Array, centres: Array, adjacent: Array) -> Array:
    """Return each point's nearest centre, among those adjacent to its cell's."""
    nearest = np.empty(len(points), np.int64)
    for cell in range(len(centres)):
        for i in range(starts[cell], starts[cell + 1]):
            nearest[i], least = cell, _distance(points[i], centres[cell])
            for other in adjacent[cell]:
                distance = _distance(points[i], centres[other])
                if distance < least:
                    nearest[i], least = other, distance
    return nearest


@compiled_sum
def _margins(
    points: Array, starts: Array, centres: Array, cell: int, others: Array
) -> tuple[Array, Array]:
    """Return other cells' points, and how much farther each is from this centre than its own."""
    count = 0
    for other in others:
        count += starts[other + 1] - starts[other]
    places, margins, k = np.empty(count, np.int64), np.empty(count), 0
    for other in others:
        for i in range(starts[other], starts[other + 1]):
            places[k] = i
            margins[k] = _distance(points[i], centres[cell]) - _distance(points[i], centres[other])
            k += 1
    return places, margins


MOST_CELLS = 8  # as many as meet at a corner of a cubic lattice
_REACH = 1.25  # a cell has no weight at this many times the distance to the nearest centre
FARTHEST = 1e100  # keeps squared distances finite


class Share(NamedTuple):
    """The points on which a cell has weight."""

    cell: int
    rows: Array
    weights: Array


@dataclass(frozen=True)
class Blending:
    """The partition of unity: the weight of each cell at any point."""

    centres: Array

    def shares(self, points: Array) -> list[Share]:
        """Return the points and weights of each cell that has any weight on these points."""
        distances, cells = self._nearest(points.clip(-FARTHEST, FARTHEST), MOST_CELLS + 1)
        radius = np.minimum(_REACH * distances[:, :1], distances[:, -1:])
        weights = np.maximum(radius - distances, 0) ** 2
        weights[weights[:, 0] == 0, 0] = 1  # on a centre, or equally far from all of them
        weights /= weights.sum(axis=1, keepdims=True)
        rows, ranks = np.nonzero(weights)
        used, pairs = group_by(cells[rows, ranks])
        weights = weights[rows, ranks]
        return [Share(int(c), rows[p], weights[p]) for c, p in zip(used, pairs, strict=True)]

    def every_share(self, points: Array) -> list[Share]:
        """Return a share for each cell in turn, even if it has no weight on these points."""
        used, none = {share.cell: share for share in self.shares(points)}, np.empty(0, np.intp)
        return [used.get(c, Share(c, none, np.empty(0))) for c in range(len(self.centres))]

    def _nearest(self, points: Array, count: int) -> tuple[Array, Array]:
        """Return each point's distances from its nearest centres in order, and their indices."""
        size, width = self.centres.shape
        if size <= count or 4 * size > 2**width:  # In more dimensions a tree rules out too little.
            return cast(tuple[Array, Array], self._tree.query(points, count))
        columns, points = np.ascontiguousarray(self.centres.T), np.ascontiguousarray(points)
        squares, cells = np.empty((len(points), count)), np.empty((len(points), count), np.intp)
        for rows in tiles(len(points), size):
            squared_euclidean(points[rows], columns, far := np.empty((len(cells[rows]), size)))
            cells[rows] = np.argpartition(far, count - 1, axis=1)[:, :count]
            squares[rows] = np.take_along_axis(far, cells[rows], axis=1)
        order = np.argsort(squares, axis=1)
        return np.sqrt(np.take_along_axis(squares, order, 1)), np.take_along_axis(cells, order, 1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.centres)
