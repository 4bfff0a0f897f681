"""The geometry of the rows: an ordinary table, or sites on a sphere or on a plane."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import finite, unmasked
from eigenfit._backend.tolerances import UNIT_LENGTH
from eigenfit._messages import InputError, Remedy, warn
from eigenfit._types import Array

GEOMETRIES = {
    "sphere": "The rows are sites on a sphere",
    "globe": "A site on the globe stands beside the other inputs",
    "plane": "The first two inputs are a site on a plane",
    "table": "The inputs are ordinary columns, and not sites",
}
_EARTH_RADIUS = 6371.0  # km
_REGION = 35  # the radius of a regional survey, in degrees. It holds most continents


@dataclass(frozen=True)
class Geometry:
    """The first `site_columns` of a row are its site, and any others are ordinary inputs."""

    name: str
    site_columns: int

    @classmethod
    def of(cls, name: str, width: int) -> "Geometry":
        """Return the geometry of this name, for rows of `width` columns."""
        columns, need = {
            "sphere": (max(width, 2), "at least 2 coordinates"),
            "globe": (3, "the 3 columns of from_lat_lon, and then any other inputs"),
            "plane": (2, "x and y, and then any other inputs"),
            "table": (0, ""),
        }[name]
        if width < columns:
            raise ValueError(f"The geometry {name!r} needs {need}, but X has {width} feature(s).")
        return cls(name, columns)

    @property
    def is_sphere(self) -> bool:
        """Whether a whole row is a unit vector, in any dimension."""
        return self.name == "sphere"

    @property
    def is_round(self) -> bool:
        """Whether a site is a unit vector."""
        return self.name in ("sphere", "globe")

    @property
    def is_map(self) -> bool:
        """Whether a site is a place on the globe or a plane. The methods on sites need that."""
        return self.site_columns == (3 if self.is_round else 2)

    @property
    def unit(self) -> float:
        """The length of 1 between sites in the user's unit, which on the globe is kilometres."""
        return _EARTH_RADIUS if self.is_round else 1.0

    def sites(self, east: ArrayLike, north: ArrayLike) -> Array:
        """Return sites from x and y, or from longitudes and latitudes. The two broadcast."""
        if self.is_round:
            return from_lat_lon(north, east)
        return np.stack(np.broadcast_arrays(east, north), axis=-1, dtype=float).reshape(-1, 2)

    def coordinates(self, X: Array) -> tuple[Array, Array]:
        """Return the east and north coordinates of each row's site. This inverts `sites`."""
        if not self.is_round:
            return X[:, 0], X[:, 1]
        x, y, z = X[:, :3].T
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))

    def is_regional(self, sites: Array) -> bool:
        """Return whether the sites are so close that north is about one direction at all."""
        centre = sites.mean(axis=0)
        least = np.cos(np.radians(_REGION)) * np.linalg.norm(centre)
        return not self.is_round or bool((sites @ centre > least).all())

    def compass(self, centre: Array) -> Array:
        """Return the directions of east and north at a site, as (2, site columns)."""
        if not self.is_round:
            return np.eye(2)
        east, north = self.coordinates(centre[None])
        eastward = from_lat_lon(0, east + 90)[0]
        return np.array([eastward, np.cross(from_lat_lon(north, east)[0], eastward)])

    def blocks(self, X: Array, size: float) -> Array:
        """Return the column and the row of each site's square, in a grid of side `size`."""
        east, north = self.coordinates(X)
        if not self.is_round:
            return np.asarray(np.floor(np.column_stack([east, north]) / size))
        step = np.degrees(size / self.unit)
        bands = np.floor(north / step)
        middles = np.radians(np.clip((bands + 0.5) * step, -90, 90))
        counts = np.maximum(np.rint(360 * np.cos(middles) / step), 1)
        return np.column_stack([np.floor(east / 360 * counts) % counts, bands])

    def checked(self, X: Array, first_row: int = 0) -> Array:
        """Return the rows with any unit sites renormalised. A site off the sphere is an error."""
        if not self.is_round:
            return X
        sites = on_sphere(X[:, : self.site_columns], first_row)
        return sites if self.is_sphere else np.hstack([sites, X[:, self.site_columns :]])


def from_lat_lon(lat: ArrayLike, lon: ArrayLike) -> Array:
    """Return unit rows (x, y, z) from latitudes and longitudes in degrees.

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


def lengths(X: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", X, X)))


def normalised(X: Array) -> Array:
    return np.asarray(X / lengths(X)[:, None])


def off_sphere(X: Array) -> Array:
    """Return which rows are not of unit length. A row that holds NaN is not counted."""
    return np.asarray(np.abs(lengths(X) - 1) > UNIT_LENGTH)


def is_sphere(X: Array) -> bool:
    """Return whether these rows could be sites on a sphere."""
    return X.shape[1] > 1 and not off_sphere(X).any()


def are_counts(least: Array, share_of_zeros: float) -> bool:
    """Return whether unit rows are sparse and never negative, as one-hot and TF-IDF rows are."""
    return bool(least.min() >= 0 and share_of_zeros >= 0.25)


def on_sphere(X: Array, first_row: int = 0) -> Array:
    """Renormalise rows that lie on the sphere, and refuse any that do not."""
    norms = lengths(X)
    if (off := np.abs(norms - 1) > UNIT_LENGTH).any():
        row = int(off.argmax())
        raise InputError(
            f"Row {first_row + row} has length {norms[row]:.6g}, but this model works on the "
            f"unit sphere, where every row has length 1 (within {UNIT_LENGTH:g}).",
            "normalise the rows",
            Remedy("convert degrees with {}", "from_lat_lon"),
            Remedy("fit an ordinary table with {}", "SpectralRegressor(geometry='table')"),
        )
    return np.asarray(X / norms[:, None])


def warn_if_one_sided(sites: Array) -> None:
    """Warn if the sites leave about half of the sphere empty, or more.

    A model with a degree describes the whole sphere. Sites that merely crowd get no warning.
    """
    (n, d), mean = sites.shape, sites.mean(axis=0)
    # d ‖mean‖² is at least 2/π for a hemisphere, and about d/n for sites all round.
    if d * np.sum(mean**2) <= 0.4 + 3 * d / n:
        return
    cosines = sites @ mean / np.linalg.norm(mean)
    if np.mean(cosines < -0.75 / np.sqrt(d)) > 0.02:
        return
    radius = np.degrees(np.arccos(min(cosines.min(), 1)))
    cover = f"a region of {radius:.2g}° radius" if radius < 60 else "about one hemisphere or less"
    warn(
        f"The sites cover {cover}. Predictions far from them are extrapolation, and a degree or "
        "coefficients say nothing of the whole sphere.",
        "add sites there",
        "judge predictions by their standard deviation",
    )
