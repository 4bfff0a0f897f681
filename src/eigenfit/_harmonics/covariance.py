"""Error bars at d = 3. The coefficients' covariance is σ² A⁻¹, rebuilt from sums over the sites.

At low degree A is written out and factorised. At high degree the variances are averaged from
draws of the fit's error, pooled over nearby places or over nearby degrees and orders.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
import scipy.ndimage

from eigenfit._backend.basis import combine, evaluate
from eigenfit._backend.linalg import factorise, invert_factor, multiply_lower
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.tolerances import NESTED_FITS_RIDGE
from eigenfit._harmonics.conjugate_gradients import Gram, System
from eigenfit._harmonics.normal_equations import gram_matrix
from eigenfit._harmonics.synthesis import Field, LegendreTransform
from eigenfit._solvers.error_bars import ErrorBars
from eigenfit._sphere.degrees import column_degrees, column_orders
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_DRAWS = 12
_BLUR = 0.35  # the degree, over the fit's, at which the map of squared errors is damped to 1/√e
_POOL = (5, 3)  # degrees and orders


@dataclass(frozen=True)
class Posterior(ErrorBars, ABC):
    """The error bars of a harmonic fit: the noise variance, plus the fit's variance at a place."""

    weight_sums: Array
    penalties: Array  # for each degree
    noise: float  # the variance of a row of average weight
    records: int

    @property
    def degree(self) -> int:
        return len(self.penalties) - 1

    @property
    def unit_noise(self) -> float:
        """Return the noise variance of a row of weight 1."""
        return self.noise * float(self.weight_sums[0, 0].real) / self.records

    @cached_property
    @abstractmethod
    def factorised(self) -> object: ...

    @property
    def scale(self) -> float:
        return 1.0

    @property
    def noise_variance(self) -> Array:
        return np.array([self.scale * self.noise])

    def ready(self) -> None:
        self.factorised  # noqa: B018

    def total(self, X: Array, latent: Array) -> Array:
        return self.scale * (self.noise + self.unit_noise * latent[:, None])

    @abstractmethod
    def coefficient_variances(self) -> Array: ...


@dataclass(frozen=True)
class ExactPosterior(Posterior):
    """The posterior from a Cholesky factor of the whole matrix A."""

    # The residuals' degrees of freedom behind `noise`, if that was an estimate of them.
    estimated_freedom: float | None = None

    @property
    def size(self) -> int:
        return (self.degree + 1) ** 2

    @property
    def factor_floats(self) -> int:
        return 3 * self.size**2

    @cached_property
    def factorised(self) -> tuple[Array, float]:
        """L⁻¹, where L Lᵀ = A, and the correction of `noise` for the exact degrees of freedom."""
        penalties = self.penalties[column_degrees(3, self.degree)]
        inverse = _inverse_factor(gram_matrix(self.weight_sums), penalties)
        if self.estimated_freedom is None:
            return inverse, 1.0
        scaled = inverse * np.sqrt(penalties)
        held_back = scaled.T @ scaled  # I − H
        freedom = self.records - self.size + np.vdot(held_back, held_back)
        return inverse, self.estimated_freedom / max(float(freedom), 1)

    @property
    def scale(self) -> float:
        return self.factorised[1]

    def _whitened(self, X: Array) -> Array:
        values = evaluate(Harmonics(3, self.degree), X)
        multiply_lower(self.factorised[0], values)
        return values

    def latent(self, X: Array) -> Array:
        values = self._whitened(X)
        return np.asarray(np.einsum("ij,ij->j", values, values))

    def covariance(self, X: Array) -> Array:
        values = self._whitened(X)
        return values.T @ values

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        coefficients = self.factorised[0].T @ rng.standard_normal((self.size, count))
        return combine(Harmonics(3, self.degree), coefficients, X, resources)

    def coefficient_variances(self) -> Array:
        inverse, scale = self.factorised
        return np.asarray(scale * self.unit_noise * np.einsum("ij,ij->j", inverse, inverse))


@dataclass(frozen=True)
class SampledPosterior(Posterior):
    """The posterior as estimated from a few random draws, where A is too large to factorise."""

    exact_degree: int  # of the preconditioner

    @property
    def size(self) -> int:
        return 8

    @property
    def factor_floats(self) -> int:
        return 140 * (self.degree + 1) ** 2 + 3 * (self.exact_degree + 1) ** 4

    @cached_property
    def factorised(self) -> tuple[Field, Array]:
        """The variance over σ², as a field over the sphere and for each coefficient."""
        system, rng, draws = self._system(), np.random.default_rng(0), []
        with task("Drawing errors", _DRAWS) as advance:
            for _ in range(_DRAWS):
                draws.append(system.sample(rng))
                advance(1)
        scaled = np.mean(np.square(draws), axis=0) * system.roots**2
        return _blurred_squares(draws, self.degree), _pooled(scaled, self.degree) / system.roots**2

    @property
    def has_covariance(self) -> bool:
        return False

    def _system(self) -> System:
        return Gram.of(self.weight_sums, self.exact_degree).damped(self.penalties)

    def latent(self, X: Array) -> Array:
        return np.asarray(np.maximum(self.factorised[0](X)[:, 0], 0))

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        system = self._system()
        return np.hstack([Field(system.sample(rng))(X) for _ in range(count)])

    def coefficient_variances(self) -> Array:
        return np.asarray(self.unit_noise * self.factorised[1])


def _inverse_factor(gram: Array, penalties: Array) -> Array:
    """Overwrite `gram` with the inverse Cholesky factor of the penalised matrix, and return it.

    If the matrix is singular, a ridge at the level of rounding is added until it factorises.
    """
    diagonal, ridge = np.diag(gram) + penalties, 0.0
    while True:
        np.fill_diagonal(gram, diagonal + ridge)
        lower = np.array(gram).T
        try:
            factorise(lower)
        except np.linalg.LinAlgError:
            ridge = max(10 * ridge, NESTED_FITS_RIDGE * diagonal[0])
        else:
            invert_factor(lower)
            np.copyto(gram, lower)
            gram *= np.tri(len(gram), dtype=bool)
            return gram


def _blurred_squares(draws: list[Array], degree: int) -> Field:
    """Return the mean square of the drawn fields, smoothed over nearby places."""
    transform = LegendreTransform.of(2 * degree, 2 * degree + 1)
    rings, points = len(transform.colatitudes), scipy.fft.next_fast_len(4 * degree + 2, real=True)
    degrees, squares = column_degrees(3, 2 * degree), np.zeros((rings, points))
    for draw in draws:
        series = transform.synthesise(np.pad(draw, (0, len(degrees) - len(draw))))
        series[0] *= 2
        squares += (points / 2 * scipy.fft.irfft(series.T, points)) ** 2
    areas = np.sin(transform.colatitudes)
    squares *= (areas / (areas.sum() * points * len(draws)))[:, None]
    coefficients = transform.adjoint(scipy.fft.rfft(squares)[:, : 2 * degree + 1].T)
    return Field(
        coefficients * np.exp(-degrees * (degrees + 1) / (2 * (_BLUR * (degree + 1)) ** 2))
    )


def _pooled(values: Array, degree: int) -> Array:
    """Return each coefficient's value averaged with those of nearby degrees and orders."""
    cells = column_degrees(3, degree), column_orders(degree)[0]
    sums, counts = np.zeros((2, degree + 1, degree + 1))
    np.add.at(sums, cells, values)
    np.add.at(counts, cells, 1)
    sums, counts = (
        scipy.ndimage.convolve(table, np.ones(_POOL), mode="constant") for table in (sums, counts)
    )
    return np.asarray(sums[cells] / counts[cells])
