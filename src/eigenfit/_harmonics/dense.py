"""Ridge regression with the finite-rank kernel of equation 6, from the harmonics' moments."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import Moments, evaluate
from eigenfit._data.training import TrainingSet
from eigenfit._solve.filters import Ridge
from eigenfit._solve.primal import PrimalProblem
from eigenfit._solve.solution import Expansion, Solution
from eigenfit._solve.tuning import ridge_grid
from eigenfit._sphere.degrees import column_degrees, ntk_eigenvalues
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array


@dataclass(frozen=True)
class HarmonicVariance:
    """The variance of a new measurement: the noise, plus the fit's own posterior variance."""

    basis: Harmonics
    mean: Array  # of each harmonic past the constant, over the sites
    factor: Array  # factor @ factor.T is the coefficients' covariance
    floor: float  # the noise, and the uncertainty of the overall level

    @property
    def size(self) -> int:
        return self.basis.size

    def __call__(self, X: Array) -> Array:
        spread = (evaluate(self.basis, X)[1:].T - self.mean) @ self.factor
        return np.asarray(self.floor + np.einsum("ij,ij->i", spread, spread)[:, None])


@dataclass(frozen=True)
class HarmonicFit:
    solution: Solution
    variance: HarmonicVariance
    noise_variance: float  # of a row of average weight


def fit_harmonics(
    data: TrainingSet, basis: Harmonics, sums: Moments, alpha: float | None
) -> HarmonicFit:
    """`sums` may run to a higher degree than `basis`. Degree 0 is the unpenalised intercept."""
    eigenvalues = ntk_eigenvalues(basis.d, basis.degree)
    prior = np.sqrt(eigenvalues)[column_degrees(basis.d, basis.degree)[1:], None]
    sums = sums.subset(slice(1, basis.size))
    sums.matrix[: sums.size] *= prior
    sums.matrix[:, : sums.size] *= prior.T
    problem = PrimalProblem.of(sums, intercept=True)
    spectrum = problem.spectrum
    ridge = Ridge(_most_likely_ridge(problem, data.count) if alpha is None else alpha)

    coefficients, intercept = problem.solve(ridge)
    expansion = Expansion(basis, np.vstack([intercept, prior * coefficients]), np.zeros(1))

    scorer = problem.scorer(data, lambda X: prior * evaluate(basis, X)[1:])
    validation = scorer.held_out([ridge]).of_filter(0, is_exact=True)

    residual_freedom = data.count - 1 - np.sum(1 - spectrum.complement(ridge) ** 2)
    unit_noise = max(problem.residual_squares(ridge).item(), 0) / max(residual_freedom, 1)
    noise = float(unit_noise * data.count / spectrum.n)
    spread = np.sqrt(unit_noise / (spectrum.eigenvalues + ridge.alpha + spectrum.rounding))
    variance = HarmonicVariance(
        basis,
        problem.mean_features / prior[:, 0],
        prior * spectrum.eigenvectors * spread,
        noise * (1 + 1 / data.count),
    )
    solution = Solution(expansion, validation, ridge, spectrum.without_vectors())
    return HarmonicFit(solution, variance, noise)


def _most_likely_ridge(problem: PrimalProblem, count: int) -> float:
    """Maximise the marginal likelihood, with the noise level profiled out.

    Leave-one-out would not do: it cannot see what a fit does where there are no sites.
    """
    e, alphas = problem.spectrum.eigenvalues[:, None], ridge_grid(problem.spectrum, per_decade=16)
    # yᵀ(I + K/α)⁻¹y, which the subtraction resolves only so far.
    misfit = problem.squares - (problem.projected**2 / (e + alphas)).sum(axis=0)
    misfit = np.maximum(misfit, 1e-14 * (problem.squares.item() or 1))
    return float(alphas[np.argmin((count - 1) * np.log(misfit) + np.log1p(e / alphas).sum(axis=0))])
