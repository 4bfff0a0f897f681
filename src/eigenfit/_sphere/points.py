"""Points on the unit sphere."""

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import finite
from eigenfit._types import Array

LENGTH_TOLERANCE = 1e-3


def from_lat_lon(lat: ArrayLike, lon: ArrayLike) -> Array:
    """Unit rows (x, y, z) from latitudes and longitudes in degrees.

    z points north and x at longitude 0. Longitudes may lie in any range. The two arguments
    broadcast, and the result has one row for each site.
    """
    lat, lon = (
        finite(name, np.ravel(values).astype(np.float64))
        for name, values in zip(("lat", "lon"), np.broadcast_arrays(lat, lon), strict=True)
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


def lengths(X: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", X, X)))


def normalised(X: Array) -> Array:
    return np.asarray(X / lengths(X)[:, None])


def on_sphere(X: Array, first_row: int = 0) -> Array:
    """Renormalise rows that lie on the sphere, and refuse any that do not."""
    off = np.abs(lengths(X) - 1) > LENGTH_TOLERANCE
    if off.any():
        row = int(off.argmax())
        raise ValueError(
            f"Row {first_row + row} has length {lengths(X)[row]:.6g}, but this model works on the "
            f"unit sphere, where every row has length 1 (within {LENGTH_TOLERANCE:g}). Normalise "
            "the rows, or convert degrees with from_lat_lon. For an ordinary table, fit a model "
            "with geometry='table'."
        )
    return normalised(X)


def lifted(X: Array) -> Array:
    """Put a table on the sphere one dimension up. The appended 1 keeps each row's length."""
    return normalised(np.column_stack([X, np.ones(len(X))]))
