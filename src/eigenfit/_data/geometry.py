"""Whether rows are sites on a sphere. Every part of the package asks here."""

import numpy as np

from eigenfit._backend.tolerances import UNIT_LENGTH
from eigenfit._messages import InputError, Remedy, warn
from eigenfit._types import Array

SITE_COLUMNS = 3  # under the geometry "globe", these come first and hold a unit vector


def lengths(X: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", X, X)))


def normalised(X: Array) -> Array:
    return np.asarray(X / lengths(X)[:, None])


def off_sphere(X: Array) -> Array:
    """Which rows are not of unit length. A row that holds NaN is not counted."""
    return np.asarray(np.abs(lengths(X) - 1) > UNIT_LENGTH)


def is_sphere(X: Array) -> bool:
    """Whether these rows could be among the sites of a sphere."""
    return X.shape[1] > 1 and not off_sphere(X).any()


def are_counts(least: Array, share_of_zeros: float) -> bool:
    """One-hot and TF-IDF rows have unit length too. Unlike sites, they are sparse and positive."""
    return bool(least.min() >= 0 and share_of_zeros >= 0.25)


def on_sphere(X: Array, first_row: int = 0) -> Array:
    """Renormalise rows that lie on the sphere, and refuse any that do not."""
    if (off := off_sphere(X)).any():
        row = int(off.argmax())
        raise InputError(
            f"Row {first_row + row} has length {lengths(X)[row]:.6g}, but this model works on the "
            f"unit sphere, where every row has length 1 (within {UNIT_LENGTH:g}).",
            "normalise the rows",
            Remedy("convert degrees with {}", "from_lat_lon"),
            Remedy("fit an ordinary table with {}", "SpectralRegressor(geometry='table')"),
        )
    return normalised(X)


def warn_if_one_sided(sites: Array) -> None:
    """Warn where the sites leave half of the sphere empty, however they crowd in the other."""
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
