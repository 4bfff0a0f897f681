"""Cells of nearby points, and the overlapping neighbourhood of each.

Points are rows in the kernel's embedding. Cells are roughly the Voronoi regions of their centres.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from eigenfit._types import Array

OVERLAP = 3  # a neighbourhood's rows over those of an average cell
_LLOYD_STEPS = 2
_AXIS_POINTS = 200  # are enough to find a cell's long axis


@dataclass(frozen=True)
class Cells:
    points: Array
    rows: list[Array]  # of each cell; every row is in exactly one
    size: int  # of a neighbourhood

    @classmethod
    def of(cls, points: Array, size: int) -> "Cells":
        """Cut the points into equal cells, and round them off with a few steps of k-means."""
        everything = np.arange(len(points))
        if len(points) <= size:
            return cls(points, [everything], len(points))
        average = max(size // OVERLAP, 1)
        cells = cls(points, _bisect(points, everything, average), size)
        for _ in range(_LLOYD_STEPS):
            regions = group_by(cells._nearest_centres())[1]
            pieces = [piece for rows in regions for piece in _bisect(points, rows, 2 * average)]
            cells = cls(points, pieces, size)
        return cells

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def centres(self) -> Array:
        return np.array([self.points[rows].mean(axis=0) for rows in self.rows])

    def neighbourhood(self, cell: int) -> Array:
        """The cell's own rows, and the outsiders that come closest to belonging to it."""
        own, adjacent = self.rows[cell], self._adjacent[cell]
        if len(own) >= self.size:
            return own
        outsiders = np.concatenate([self.rows[other] for other in adjacent if other != cell])
        wanted = min(self.size - len(own), len(outsiders))
        margins = distances(self.points[outsiders], self.centres[cell]) - self._radii[outsiders]
        return np.concatenate([own, outsiders[np.argpartition(margins, wanted - 1)[:wanted]]])

    @cached_property
    def _adjacent(self) -> Array:
        """The cells nearest to each. More dimensions need larger neighbourhoods, and more cells."""
        count = min(max(24, self.size // 16), len(self))
        return np.asarray(KDTree(self.centres).query(self.centres, range(1, count + 1))[1])

    @cached_property
    def _radii(self) -> Array:
        """Each row's distance from the centre of its own cell."""
        radii = np.empty(len(self.points))
        for rows, centre in zip(self.rows, self.centres, strict=True):
            radii[rows] = distances(self.points[rows], centre)
        return radii

    def _nearest_centres(self) -> Array:
        """Only adjacent cells are searched, which keeps the time linear in any dimension."""
        nearest = np.empty(len(self.points), dtype=np.intp)
        for rows, centre, adjacent in zip(self.rows, self.centres, self._adjacent, strict=True):
            offsets = self.centres[adjacent] - centre
            scores = (self.points[rows] - centre) @ offsets.T - (offsets**2).sum(axis=1) / 2
            nearest[rows] = adjacent[scores.argmax(axis=1)]
        return nearest


def distances(points: Array, centre: Array) -> Array:
    offsets = points - centre
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))


def group_by(labels: Array) -> tuple[Array, list[Array]]:
    """The distinct labels in order, and the positions that hold each."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return distinct, np.split(order, starts)[1:]


def _bisect(points: Array, rows: Array, most: int) -> list[Array]:
    """Cut across the long axis, again and again, into equal pieces of at most `most` rows."""
    pieces = -(-len(rows) // most)
    if pieces == 1:
        return [rows]
    axis = _long_axis(points[rows[:: 1 + len(rows) // _AXIS_POINTS]])
    cut = min(-(-len(rows) * (pieces // 2) // pieces), len(rows) - 1)
    ordered = rows[np.argpartition(points[rows] @ axis, cut)]
    return _bisect(points, ordered[:cut], most) + _bisect(points, ordered[cut:], most)


def _long_axis(points: Array) -> Array:
    """Roughly the first principal direction: power iteration from the farthest point."""
    centred = points - points.mean(axis=0)
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(4):
        axis = centred @ (axis / (np.abs(axis).max() or 1)) @ centred
    return np.asarray(axis)
