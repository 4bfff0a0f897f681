"""Points on the unit sphere, and random polynomials of a known degree on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, finite, generator, integer, matrix, number, unmasked
from eigenfit._backend.basis import combine
from eigenfit._backend.resources import Resources
from eigenfit._data.geometry import normalised, on_sphere
from eigenfit._sphere.degrees import column_degrees, ntk_eigenvalues
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array, Seed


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


@dataclass(frozen=True)
class _Polynomial:
    basis: Harmonics
    coefficients: Array

    def __call__(self, X: ArrayLike) -> Array:
        rows = on_sphere(matrix("X", X))
        return combine(self.basis, self.coefficients[:, None], rows, Resources.of(None))[:, 0]


def make_spherical_polynomial(
    n_samples: int,
    d: int,
    degree: int,
    *,
    noise_std: float = 0.0,
    spectrum: str = "flat",
    random_state: Seed = None,
) -> tuple[Array, Array, Callable[[ArrayLike], Array]]:
    """Draw a polynomial, and measure it with Gaussian noise at uniform random sites.

    Returns X, y and the noise-free target, a function of unit rows. With `spectrum="flat"` every
    degree has the same energy, and the energies sum to 1. With "rkhs" each coefficient is ±√μ_l.
    A seed gives the same polynomial whatever `n_samples` and `noise_std` are.
    """
    n_samples = integer("n_samples", n_samples, 1)
    noise_std = number("noise_std", noise_std, zero=True)
    choice("spectrum", spectrum, ("flat", "rkhs"))
    basis = Harmonics(integer("d", d, 2), integer("degree", degree, 0))
    Resources.of(None).require(10 * basis.size, f"Degree {degree} at d = {d}", "Lower the degree")
    rng = generator(random_state, "polynomial")
    degrees = column_degrees(d, degree)
    coefficients = rng.standard_normal(basis.size)
    if spectrum == "flat":
        coefficients /= np.sqrt((degree + 1) * np.bincount(degrees, coefficients**2))[degrees]
    else:
        coefficients = np.sign(coefficients) * np.sqrt(ntk_eigenvalues(d, degree))[degrees]
    target = _Polynomial(basis, coefficients)
    X = uniform_points(n_samples, d, rng)
    return X, target(X) + noise_std * rng.standard_normal(n_samples), target
