"""What depends on the degree alone: dimensions, Legendre polynomials and NTK eigenvalues."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from eigenfit._arguments import finite, integer
from eigenfit._types import Array


def harmonic_dimension(d: int, degree: int) -> int:
    """N(d, l): the number of independent harmonics of one degree on the unit sphere in R^d."""
    d, degree = integer("d", d, 2), integer("degree", degree, 0)
    return _rank(d, degree) - _rank(d, degree - 1)


def projection_rank(d: int, degree: int) -> int:
    """m_l = N(d, 0) + … + N(d, l): the dimension of the polynomials of at most this degree."""
    return _rank(integer("d", d, 2), integer("degree", degree, 0))


def _rank(d: int, degree: int) -> int:
    """Return `projection_rank` without checking the arguments. It is 0 for the degree −1."""
    return math.comb(d + degree - 1, d - 1) + math.comb(max(d + degree - 2, 0), d - 1)


def degree_within(d: int, rank: float) -> int:
    """The highest degree whose harmonics number at most `rank`, or 0."""
    d, degree = integer("d", d, 2), 0
    while _rank(d, degree + 1) <= rank:
        degree += 1
    return degree


def column_degrees(d: int, degree: int) -> Array:
    """The degree of each harmonic, in column order."""
    return np.repeat(np.arange(degree + 1), np.diff([_rank(d, k) for k in range(-1, degree + 1)]))


def column_orders(degree: int) -> tuple[Array, Array]:
    """At d = 3, the order of each harmonic, and whether it is the sine of that order."""
    places = np.arange((degree + 1) ** 2) - column_degrees(3, degree) ** 2
    return (places + 1) // 2, (places > 0) & (places % 2 == 0)


def legendre(d: int, degree: int, t: ArrayLike) -> Array:
    """The Legendre polynomial P_l of the sphere in R^d, scaled so that P_l(1) = 1."""
    d, degree = integer("d", d, 2), integer("degree", degree, 0)
    t = finite("t", np.array(t, dtype=np.float64))
    lower, value = np.ones_like(t), t
    for k in range(1, degree):
        lower, value = value, ((2 * k + d - 2) * t * value - k * lower) / (k + d - 2)
    return value if degree else lower


def ntk_eigenvalues(d: int, max_degree: int, *, augmented: bool = True) -> Array:
    """μ_0 … μ_max: the NTK's eigenvalue on each degree, under the uniform probability measure.

    Without the augmented feature the kernel is uᵀv K⁽⁰⁾, which vanishes on odd degrees from 3.
    """
    d, max_degree = integer("d", d, 2), integer("max_degree", max_degree, 0)
    step = step_coefficients(d, max_degree + 1) ** 2
    return np.asarray(step[:-1] + _times_t(d, step) if augmented else _times_t(d, step))


def step_coefficients(d: int, max_degree: int) -> Array:
    """s_l = E[1{t ≥ 0} P_l(t)], with t one coordinate of a uniform site (appendix C.4)."""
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
    """ρ_l = E[max(t, 0) P_l(t)]."""
    return _times_t(d, step_coefficients(d, max_degree + 1))


def _times_t(d: int, coefficients: Array) -> Array:
    """E[t g(t) P_l(t)] from E[g(t) P_l(t)], which must run one degree higher (equation 134)."""
    k = np.arange(1, len(coefficients) - 1)
    mixed = (k * coefficients[k - 1] + (k + d - 2) * coefficients[k + 1]) / (2 * k + d - 2)
    return np.append(coefficients[1], mixed)
