"""Points on the unit sphere."""

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import finite, unmasked
from eigenfit._data.geometry import normalised
from eigenfit._types import Array


def from_lat_lon(lat: ArrayLike, lon: ArrayLike) -> Array:
    """Unit rows (x, y, z) from latitudes and longitudes in degrees.

    z points north and x at longitude 0. Longitudes may lie in any range. The two arguments
    broadcast, and the result has one row for each site.
    """
    both = np.broadcast_arrays(unmasked(lat), unmasked(lon))
    lat, lon = (
        finite(name, np.ravel(values).astype(np.float64))
        for name, values in zip(("lat", "lon"), both, strict=True)
    )
    if (np.abs(lat) > 90).any():
        row = int(np.argmax(np.abs(lat) > 90))
        raise ValueError(
            f"Latitude {lat[row]:g} in row {row} is beyond ±90°. Latitude and longitude may be "
            "swapped; or, if this is a colatitude, use 90 minus it."
        )
    north, east = np.radians(lat), np.radians(lon % 360)
    radius = np.where(np.abs(lat) == 90, 0.0, np.cos(north))  # a pole is one point
    return np.column_stack([radius * np.cos(east), radius * np.sin(east), np.sin(north)])


def uniform_points(n: int, d: int, rng: np.random.Generator) -> Array:
    return normalised(rng.standard_normal((n, d)))
