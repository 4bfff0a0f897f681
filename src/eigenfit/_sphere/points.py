"""Points on the unit sphere, and random polynomials of a known degree on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eigenfit._arguments import choice, generator, integer, matrix, number
from eigenfit._backend.basis import combine
from eigenfit._backend.resources import Resources
from eigenfit._data.geometry import normalised, on_sphere
from eigenfit._sphere.degrees import column_degrees, ntk_eigenvalues
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array, Seed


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
