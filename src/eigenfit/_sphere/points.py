"""Points on the unit sphere, and random polynomials of a known degree on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from eigenfit._arguments import choice, generator, integer, matrix, number
from eigenfit._backend.basis import combine
from eigenfit._backend.resources import Resources
from eigenfit._data.geometry import normalised, on_sphere
from eigenfit._sphere.degrees import column_degrees, ntk_eigenvalues
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array, Seed

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_MOST_SPREAD_COORDINATES = 32  # in more, Sobol's points do no better than independent ones


def uniform_points(n: int, d: int, rng: np.random.Generator) -> Array:
    return normalised(rng.standard_normal((n, d)))


def spread_normals(n: int, d: int, rng: np.random.Generator) -> Array:
    """Return n standard normal rows whose directions cover the sphere more evenly than chance.

    At d = 3 the directions are a Fibonacci lattice, turned at random. Otherwise the rows come from
    a scrambled Sobol sequence.
    """
    from scipy.stats import ortho_group, qmc

    if d > _MOST_SPREAD_COORDINATES:
        return rng.standard_normal((n, d))
    if d != 3:
        sobol = qmc.Sobol(d, rng=rng)
        cells = sobol.random_base2((n - 1).bit_length())[:n]
        return np.asarray(ndtri(cells + 0.5 / sobol.maxn))  # a cell's centre is never 0
    heights, angles = 1 - (2 * np.arange(n) + 1) / n, _GOLDEN_ANGLE * np.arange(n)
    radii = np.sqrt(1 - heights**2)
    lattice = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    lengths = np.sqrt(rng.chisquare(3, (n, 1)))
    return np.asarray(lengths * lattice @ ortho_group.rvs(3, random_state=rng))


def spread_variance_decay(d: int) -> float:
    """Return p, where the share of `spread_normals` in a hemisphere has a variance of n^−p or less.

    On the lattice, only the √n points beside the hemisphere's edge are left to chance.
    """
    return 1.5 if d == 3 else 1.0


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
