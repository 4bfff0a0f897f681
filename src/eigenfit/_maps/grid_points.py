"""The points of a regular grid, and the region that it covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from eigenfit._data.geometry import Geometry
from eigenfit._data.locations import Locations
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array

Edges: TypeAlias = Sequence[float]  # west, east, south and north
Region: TypeAlias = Edges | Literal["data"] | None

FEWER_POINTS = "give a wider spacing", Remedy("a smaller {}", "region")
_GLOBE = (-180.0, 180.0, -90.0, 90.0)
_MOST_POINTS = 2**28 - 1  # of float64 in one variable, as SciPy writes netCDF 3
_DECIMALS = 10  # so that ten steps of 0.1 make 1


@dataclass(frozen=True)
class Grid:
    """Evenly spaced points: x and y on a plane, or longitudes and latitudes in degrees."""

    geometry: Geometry
    east: Array
    north: Array
    spacing: float

    @classmethod
    def of(
        cls, geometry: Geometry, spacing: float, edges: Edges, *, is_closed: bool = False
    ) -> "Grid":
        """Return the grid that starts at the south-west corner, and includes its edges.

        Round the whole globe, the first meridian is repeated at the end only if `is_closed`.
        """
        (west, east, south, north), is_round = edges, geometry.is_round
        width = east + 360 - west if is_round and east < west else east - west
        is_within = not is_round or (south >= -90 and north <= 90 and width <= 360)
        if not (is_within and 0 <= width < math.inf and 0 <= north - south < math.inf):
            limits = " It may span 360° of longitude, and latitudes from −90 to 90." * is_round
            raise ValueError(
                f"A region is west, east, south and north, in that order; got {west:g}, {east:g}, "
                f"{south:g}, {north:g}.{limits}"
            )
        rows, columns = np.floor(np.divide([north - south, width], spacing) + 1e-6) + 1
        if rows * columns > _MOST_POINTS:
            raise InputError(
                f"A spacing of {spacing:g} makes {rows * columns:.2g} points, which is too many "
                "for memory or for one file.",
                *FEWER_POINTS,
            )
        decimals = _DECIMALS + max(0, -math.floor(math.log10(spacing)) - 3)
        steps = np.round(spacing * np.arange(columns), decimals)
        if is_closed and not (is_round and steps[-1] == 360):
            raise ValueError(
                "Only a grid round the whole globe can be closed, and its spacing must divide 360°."
            )
        steps = steps[steps < 360] if is_round and not is_closed else steps
        northings = np.round(south + spacing * np.arange(rows), decimals).clip(max=north)
        return cls(geometry, np.round(west + steps, decimals) + 0.0, northings + 0.0, spacing)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.north), len(self.east)

    @property
    def axes(self) -> dict[str, tuple[Array, dict[str, str]]]:
        """The coordinates and CF attributes of each axis, by name, the northward one first."""

        def axis(meaning: str, letter: str, **more: str) -> dict[str, str]:
            return {"standard_name": meaning, "long_name": meaning, "axis": letter, **more}

        if self.geometry.is_round:
            return {
                "lat": (self.north, axis("latitude", "Y", units="degrees_north")),
                "lon": (self.east, axis("longitude", "X", units="degrees_east")),
            }
        return {
            "y": (self.north, axis("projection_y_coordinate", "Y")),
            "x": (self.east, axis("projection_x_coordinate", "X")),
        }


def parse_region(edges: Any, name: str) -> Region:
    """Return the region that the argument `name` gives, as four numbers, their text or "data"."""
    is_text = isinstance(edges, str)
    if edges is None or (is_text and edges == "data"):
        return "data" if is_text else None
    try:
        west, east, south, north = map(float, edges.split(",") if is_text else edges)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be 'data', or four numbers, W,E,S,N, such as -30,60,20,75; got {edges!r}."
        ) from None
    return west, east, south, north


def edges_of(region: Region, locations: Locations | None, spacing: float) -> Edges:
    """Return the region's edges. By default they enclose the training sites.

    A survey that spans over half of the Earth's area gets the whole globe by default. So does a
    model from an older file, which holds no sites.
    """
    if not (region is None or isinstance(region, str)):
        return region
    if locations is None or (region is None and _share_of_globe(locations) > 0.5):
        return _GLOBE
    with np.errstate(over="ignore"):
        steps = np.round(np.divide(locations.extent, spacing), 6).clip(-1e300, 1e300)
    (west, south), (east, north) = np.floor(steps[::2]) * spacing, np.ceil(steps[1::2]) * spacing
    if not locations.geometry.is_round:
        return west, east, south, north
    west, east = _GLOBE[:2] if east - west >= 360 - 2 * spacing else (west, east)
    return west, east, max(south, -90), min(north, 90)


def _share_of_globe(locations: Locations) -> float:
    if not locations.geometry.is_round:
        return 0.0
    west, east, south, north = map(math.radians, locations.extent)
    return (east - west) * (math.sin(north) - math.sin(south)) / (4 * math.pi)
