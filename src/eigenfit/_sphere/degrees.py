"""Quantities that depend on the degree alone: dimensions, Legendre polynomials, NTK eigenvalues."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from eigenfit._arguments import finite, integer
from eigenfit._types import Array


def harmonic_dimension(d: int, degree: int) -> int:
    """Return N(d, l), the number of independent harmonics of degree l on the sphere in R^d."""
    d, degree = integer("d", d, 2), integer("degree", degree, 0)
    return _rank(d, degree) - _rank(d, degree - 1)


def projection_rank(d: int, degree: int) -> int:
    """Return N(d, 0) + … + N(d, l), the dimension of the polynomials of degree at most l."""
    return _rank(integer("d", d, 2), integer("degree", degree, 0))


def _rank(d: int, degree: int) -> int:
    """Return `projection_rank` without checking the arguments. It is 0 for the degree −1."""
    return math.comb(d + degree - 1, d - 1) + math.comb(max(d + degree - 2, 0), d - 1)


def degree_within(d: int, rank: float) -> int:
    """Return the highest degree up to which there are at most `rank` harmonics, or 0."""
    d, degree = integer("d", d, 2), 0
    while _rank(d, degree + 1) <= rank:
        degree += 1
    return degree


def column_degrees(d: int, degree: int) -> Array:
    """Return the degree of each harmonic, in column order."""
    return np.repeat(np.arange(degree + 1), np.diff([_rank(d, k) for k in range(-1, degree + 1)]))


def column_orders(degree: int) -> tuple[Array, Array]:
    """Return the order of each harmonic at d = 3, and whether it is the sine of that order."""
    places = np.arange((degree + 1) ** 2) - column_degrees(3, degree) ** 2
    return (places + 1) // 2, (places > 0) & (places % 2 == 0)


def legendre(d: int, degree: int, t: ArrayLike) -> Array:
    """Return the Legendre polynomial P_l(t) of the sphere in R^d, scaled so that P_l(1) = 1."""
    d, degree = integer("d", d, 2), integer("degree", degree, 0)
    t = finite("t", np.array(t, dtype=np.float64))
    lower, value = np.ones_like(t), t
    for k in range(1, degree):
        lower, value = value, ((2 * k + d - 2) * t * value - k * lower) / (k + d - 2)
    return value if degree else lower


def ntk_eigenvalues(d: int, max_degree: int, *, augmented: bool = True) -> Array:
    """Return the NTK's eigenvalue μ_l for each degree, under the uniform probability measure.

    Without the augmented feature the kernel is uᵀv K⁽⁰⁾, which vanishes on odd degrees from 3.
    """
    d, max_degree = integer("d", d, 2), integer("max_degree", max_degree, 0)
    step = step_coefficients(d, max_degree + 1) ** 2
    return np.asarray(step[:-1] + _times_t(d, step) if augmented else _times_t(d, step))


def step_coefficients(d: int, max_degree: int) -> Array:
    """Return s_l = E[1{t ≥ 0} P_l(t)], where t is a coordinate of a uniform site (appendix C.4)."""
    t = np.arange(1, (max_degree + 1) // 2 + 1)
    log_s = (
        gammaln(d / 2)
        + gammaln(2 * t - 1)
        - gammaln(t)
        - gammaln(t + (d - 1) / 2)
        - (2 * t - 1) * math.log(2)
        - math.log(math.pi) / 2
    )
    s = np.zeros(max_degree + 1)
    s[0], s[1::2] = 1 / 2, (-1.0) ** (t - 1) * np.exp(log_s)
    return s


def relu_coefficients(d: int, max_degree: int) -> Array:
    """Return ρ_l = E[max(t, 0) P_l(t)]."""
    return _times_t(d, step_coefficients(d, max_degree + 1))


def _times_t(d: int, coefficients: Array) -> Array:
    """Return E[t g(t) P_l(t)] from E[g(t) P_l(t)], given to one degree higher (equation 134)."""
    k = np.arange(1, len(coefficients) - 1)
    mixed = (k * coefficients[k - 1] + (k + d - 2) * coefficients[k + 1]) / (2 * k + d - 2)
    return np.append(coefficients[1], mixed)
