"""Where a map's rows were measured: its extent, its spacing, and how far any place is from it."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from eigenfit._backend.jit import compiled
from eigenfit._backend.rows import Block
from eigenfit._data.geometry import Geometry, normalised
from eigenfit._data.training_set import TrainingSet
from eigenfit._types import Array

_EXACT_ROWS = 50_000  # past this, one site stands for each small square
_SQUARES = 512  # along the longer side
_SCATTER = 0x1E3779B97F4A7C15  # the hash multiplier: odd, with its bits well mixed
_PROBES = 500  # the sites on which the spacing is measured
_NEIGHBOUR = 32  # a gap is sought between each of them and about its 32nd nearest


@dataclass(frozen=True)
class Locations:
    """The sites of a map, with the distances between them.

    Distances are in the coordinates' unit on a plane, and in kilometres on the globe.
    """

    geometry: Geometry
    coordinates: Array  # (sites, 2): east and north

    @classmethod
    def at(cls, geometry: Geometry, X: Array) -> "Locations":
        """Return the locations of these rows, which are in the user's units."""
        return cls(geometry, np.column_stack(geometry.coordinates(X)))

    @classmethod
    def of(cls, data: TrainingSet) -> "Locations | None":
        """Return the locations of the training rows, or None if they make no map."""
        scaling, geometry = data.scaling, data.scaling.geometry
        if not geometry.is_map:
            return None
        sampled = cls.at(geometry, scaling.sites(data.sample.X))
        if data.is_all_sampled:
            return sampled
        west, east, south, north = sampled.extent
        side = (max(east - west, north - south) or 1) / _SQUARES
        side = math.radians(side) if geometry.is_round else side

        def thinned(parts: list[Array]) -> Array:
            sites = np.vstack(parts)
            is_exact = data.count <= _EXACT_ROWS
            return sites if is_exact else sites.take(one_per_square(sites, side), axis=0)

        def add_block(total: list[Array] | None, block: Block) -> list[Array]:
            parts = [*(total or []), scaling.sites(block.X)]
            # Thinning reads the sites already kept again, so it waits for several times as many.
            return [thinned(parts)] if sum(map(len, parts)) > 5 * len(parts[0]) else parts

        size = data.resources.block_rows(data.row_floats + 4)
        sites = thinned(data.rows.fold(add_block, operator.add, label="Mapping", block_rows=size))
        # On the globe, float32 is good to a metre or two, and keeps harmonic models small.
        return cls.at(geometry, sites.astype(np.float32 if geometry.is_round else float))

    @cached_property
    def sites(self) -> Array:
        """The locations as a model's rows: unit vectors on the globe, and (x, y) on a plane."""
        return self.geometry.sites(*self.coordinates.T.astype(float))

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Return the west, east, south and north edges. Across the date line, east passes 180."""
        (west, south), (east, north) = self.coordinates.min(axis=0), self.coordinates.max(axis=0)
        if self.geometry.is_round:
            ordered = np.sort(self.coordinates[:, 0])
            if (gaps := np.diff(ordered)).max(initial=0) > west + 360 - east:
                west, east = ordered[gaps.argmax() + 1], ordered[gaps.argmax()] + 360
        return float(west), float(east), float(south), float(north)

    def distances(self, sites: Array, rank: int = 1) -> Array:
        """Return each site's distance to the nearest location, or to the `rank`-th nearest."""
        chords = self._tree.query(sites, [rank])[0][:, 0]
        if not self.geometry.is_round:
            return np.asarray(chords)
        return np.asarray(2 * self.geometry.unit * np.arcsin(np.minimum(chords / 2, 1)))

    @cached_property
    def spacing(self) -> float:
        """The typical width of the gaps between locations. For survey lines, it is their spacing.

        It is four times the median distance from a place inside the survey to the nearest location.
        The places are taken between pairs of nearby locations.
        """
        probes = self._probes
        rank = min(_NEIGHBOUR, len(probes) // 3) + 2
        others = probes[KDTree(probes).query(probes, [min(rank, len(probes))])[1][:, 0]]
        between = probes + (others - probes) / np.e  # 1/e, so as not to land on a regular grid
        places = normalised(between) if self.geometry.is_round else between
        return 4 * float(np.median(self.distances(places)))

    @property
    def are_in_lines(self) -> bool:
        """Return whether the sites lie in lines or clusters, with wide gaps between them."""
        return bool(4 * np.median(self.distances(self._probes, rank=5)) < self.spacing)

    @cached_property
    def _tree(self) -> KDTree:
        distinct = np.unique(self.coordinates @ [1, 1j], return_index=True)[1]
        return KDTree(self.sites[distinct])

    @cached_property
    def _probes(self) -> Array:
        """A random subset of the distinct sites, on which distances are measured."""
        return np.asarray(np.random.default_rng(0).permutation(self._tree.data)[:_PROBES])


@compiled
def one_per_square(points: Array, side: float) -> Array:
    """Return the position of the first point in each square, or cube, of a lattice, in order.

    A hash table finds them, since a sort would slow a harmonic fit by half.
    """
    size = 2 ** int(np.log2(len(points) + 1) + 1.2)  # so that over a tenth of the slots stay free
    keys, is_first = np.zeros(size, np.int64), np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        key = 1
        for value in points[i]:
            key = key * _SCATTER + int(np.floor(value / side))
        slot = key & size - 1
        while keys[slot] not in (0, key):
            slot = slot + _SCATTER & size - 1
        keys[slot], is_first[i] = key, keys[slot] != key
    return np.flatnonzero(is_first)
