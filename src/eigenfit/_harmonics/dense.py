"""Ridge regression with the finite-rank kernel of equation 6, and its coefficients by order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np

from eigenfit._backend.basis import Moments, combine, evaluate
from eigenfit._backend.resources import Resources
from eigenfit._backend.tolerances import FULL_LEVERAGE
from eigenfit._data.training_set import TrainingSet
from eigenfit._harmonics.covariance import ExactPosterior, Posterior
from eigenfit._harmonics.normal_equations import RingMoments
from eigenfit._harmonics.prior import ridge_penalties
from eigenfit._solvers.error_bars import ErrorBars, Expected
from eigenfit._solvers.primal import PrimalProblem
from eigenfit._solvers.solution import Expansion, Function, Solution
from eigenfit._solvers.spectrum import Ridge
from eigenfit._solvers.tuning import best_filter, ridge_grid
from eigenfit._sphere.degrees import column_degrees, column_orders, degree_within, ntk_eigenvalues
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

Normalization: TypeAlias = Literal["4pi", "schmidt", "ortho"]
NORMALIZATIONS = get_args(Normalization)


@dataclass(frozen=True)
class HarmonicVariance(ErrorBars):
    """The error bars of a harmonic fit in any dimension: the noise, plus the fit's variance."""

    basis: Harmonics
    mean: Array  # of each harmonic past the constant, over the sites
    factor: Array  # factor @ factor.T is the coefficients' covariance
    floor: float  # the noise, and the uncertainty of the overall level
    level: float  # that uncertainty alone

    @property
    def size(self) -> int:
        return self.basis.size

    @property
    def noise_variance(self) -> Array:
        return np.array([self.floor - self.level])

    @cached_property
    def _root(self) -> Array:
        """A square root of the covariance of all the coefficients, the constant's included."""
        root = np.pad(self.factor, ((1, 0), (0, 1)))
        root[0] = np.append(-self.mean @ self.factor, np.sqrt(self.level))
        return root

    def latent(self, X: Array) -> Array:
        spread = self.basis.apply(self._root, X)
        return np.asarray(np.einsum("ij,ij->i", spread, spread))

    def total(self, X: Array, latent: Array) -> Array:
        return self.floor - self.level + latent[:, None]

    def covariance(self, X: Array) -> Array:
        spread = self.basis.apply(self._root, X)
        return spread @ spread.T

    def draws(self, X: Array, count: int, rng: np.random.Generator, resources: Resources) -> Array:
        coefficients = self._root @ rng.standard_normal((self._root.shape[1], count))
        return combine(self.basis, coefficients, X, resources)


@dataclass(frozen=True)
class HarmonicFit:
    """A harmonic fit by any route, with its validation and its error bars."""

    degree: int
    solution: Solution
    variance: HarmonicVariance | Posterior
    noise_variance: float  # of a row of average weight
    learned_penalties: Array | None = None  # for each degree, where they are not α/μ_l

    @property
    def expected(self) -> Expected:
        """Return the variances that the model expects of its held-out residuals.

        They follow from each row's leverage, or else from the held-out error less the noise.
        """
        validation, noise = self.solution.validation, self.noise_variance
        inputs, leverage = validation.sample, validation.leverage
        latent = np.full(len(inputs), max(validation.score - noise, 0))
        if leverage is not None and validation.folds is None:
            unit = noise * inputs.weights.sum() / inputs.copies.sum()
            latent = unit / inputs.weights * leverage / np.maximum(1 - leverage, FULL_LEVERAGE)
        return Expected(inputs, latent[:, None], np.array([noise]))


def fit_harmonics(
    data: TrainingSet, basis: Harmonics, sums: Moments, alpha: float | None
) -> HarmonicFit:
    """Fit by decomposing the normal matrix. An `alpha` of None takes the most likely ridge.

    `sums` may run to a higher degree than `basis`. Degree 0 is the unpenalised intercept.
    """
    eigenvalues = ntk_eigenvalues(basis.d, basis.degree)
    prior = np.sqrt(eigenvalues)[column_degrees(basis.d, basis.degree)[1:], None]
    scaled = sums.subset(slice(1, basis.size))
    scaled.matrix[: scaled.size] *= prior
    scaled.matrix[:, : scaled.size] *= prior.T
    problem = PrimalProblem.of(scaled, intercept=True)
    spectrum = problem.spectrum
    scorer = problem.scorer(data, lambda X: prior * evaluate(basis, X)[1:])
    ridges = _likely_ridges(problem, data) if alpha is None else [Ridge(alpha)]
    ridge, validation = best_filter(ridges, scorer.held_out(ridges), spectrum)
    coefficients, intercept = problem.solve(ridge)
    expansion = Expansion(basis, np.vstack([intercept, prior * coefficients]), np.zeros(1))

    complement = spectrum.complement(ridge)
    freedom = max(data.count - 1 - np.sum(1 - complement**2), 1)
    noise = float(
        max(problem.residual_squares(ridge).item(), 0) / freedom * data.count / spectrum.n
    )
    spread = noise
    if data.groups is not None:  # what its rows share makes a new group's errors larger
        spread = max(noise, validation.score / (1 + np.sum(1 - complement) / data.count))
    least_ridge = ridge.setting + spectrum.rounding
    variance: HarmonicVariance | Posterior
    if isinstance(sums, RingMoments):
        weight_sums = sums.equations.up_to(basis.degree).weight_sums
        penalties = ridge_penalties(least_ridge, basis.d, basis.degree)
        variance = ExactPosterior(weight_sums, penalties, spread, data.count)
    else:
        deviations = np.sqrt(
            spread * spectrum.n / data.count / (spectrum.eigenvalues + least_ridge)
        )
        mean, factor = problem.mean_features / prior[:, 0], prior * spectrum.eigenvectors
        level = spread / data.count
        variance = HarmonicVariance(basis, mean, factor * deviations, spread + level, level)
    solution = Solution(expansion, validation, ridge, spectrum.without_vectors())
    return HarmonicFit(basis.degree, solution, variance, noise)


def _likely_ridges(problem: PrimalProblem, data: TrainingSet) -> list[Ridge]:
    """Return the ridges to compare: the most likely one, and with groups the larger ones too.

    The marginal likelihood takes an error that a group's rows share for signal, and damps too
    little.
    """
    likeliest = _most_likely_ridge(problem, data.count)
    if data.groups is None:
        return [Ridge(likeliest)]
    larger = ridge_grid(problem.spectrum, per_decade=2)
    return [Ridge(alpha) for alpha in (*larger[larger > likeliest].tolist(), likeliest)]


def _most_likely_ridge(problem: PrimalProblem, count: int) -> float:
    """Return the ridge that maximises the marginal likelihood, with the noise profiled out.

    Leave-one-out would not do: it cannot see what a fit does where there are no sites.
    """
    e, alphas = problem.spectrum.eigenvalues[:, None], ridge_grid(problem.spectrum, per_decade=16)
    # yᵀ(I + K/α)⁻¹y, which the subtraction resolves only so far.
    misfit = problem.squares - (problem.projected**2 / (e + alphas)).sum(axis=0)
    misfit = np.maximum(misfit, 1e-14 * (problem.squares.item() or 1))
    return float(alphas[np.argmin((count - 1) * np.log(misfit) + np.log1p(e / alphas).sum(axis=0))])


def by_degree_and_order(values: Array, normalization: Normalization) -> Array:
    """Return a table indexed [cosine or sine, l, m], from values in the order of `Harmonics`."""
    degree = degree_within(3, len(values))
    degrees, (orders, is_sine) = column_degrees(3, degree), column_orders(degree)
    mean_squares = {"4pi": 1, "schmidt": 1 / (2 * degrees + 1), "ortho": 1 / (4 * np.pi)}
    table = np.zeros((2, degree + 1, degree + 1))
    table[is_sine.astype(int), degrees, orders] = values / np.sqrt(mean_squares[normalization])
    return table


def coefficient_variances(variance: Function | None) -> Array:
    """Return the variance of each coefficient, in the column order of `Harmonics`."""
    if isinstance(variance, Posterior):
        return variance.coefficient_variances()
    if not isinstance(variance, HarmonicVariance):
        raise ValueError("This model holds no covariance for its coefficients. Fit it again.")
    # The constant's error is that of the level and of all the others.
    level = variance.level + np.sum((variance.mean @ variance.factor) ** 2)
    return np.append(level, np.sum(variance.factor**2, axis=1))
