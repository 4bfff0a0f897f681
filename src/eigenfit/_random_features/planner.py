"""The predicted error of P random features, from the exact kernel's decomposition.

At the effective ridge α̃, with a = (K + α̃)⁻¹y, the error on a new row is about

    LOO(α̃) + V(α̃) / (P − Σ e²/(e + α̃)²),

for any α̃ that P features can reach. V is the mean, over single features φ, of (aᵀφ)² times the
squared leave-one-out error of kernel ridge on φ itself. For Gaussian features that mean is the
product of two quadratic forms. Fourier features are far from Gaussian, so V is measured on draws.
"""

from dataclasses import dataclass

import numpy as np

from eigenfit._backend.basis import evaluate
from eigenfit._backend.progress import task
from eigenfit._backend.threads import spans, thread_map
from eigenfit._kernels.kernel import Kernel
from eigenfit._solvers.exact import DualProblem
from eigenfit._solvers.spectrum import Ridge
from eigenfit._solvers.tuning import FilterChoice, ridge_grid
from eigenfit._types import Array

_DRAWS_PER_ROUND = 2**15
_SCORED_PER_ROUND = 48
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 40
_RELATIVE_ERROR = 0.04  # the standard error wanted of V
_PER_DECADE = 24
_NEAR_KNOTS, _FAR_KNOTS = 6, 12


@dataclass(frozen=True)
class ErrorModel:
    """The terms of the predicted error, each as an array over effective ridges.

    The ridges are in descending order, and the last is that of the best kernel ridge.
    """

    ridges: Array
    kernel_error: Array  # LOO(α̃)
    variance: Array  # V(α̃)
    freedom: Array  # Σ e/(e + α̃): the fewest features that reach α̃
    squared_freedom: Array  # Σ e²/(e + α̃)²

    def features_needed(self, error: float) -> Array:
        """Return, for each ridge, the fewest features whose predicted error is at most `error`."""
        room = error - self.kernel_error
        extra = np.divide(self.variance, room, out=np.full(room.shape, np.inf), where=room > 0)
        return np.asarray(np.maximum(self.freedom, self.squared_freedom + extra))

    def best(self, P: int) -> tuple[float, float]:
        """Return the least predicted error of P features, and the explicit ridge that gives it."""
        reachable = self.freedom <= P
        room = np.where(reachable, P - self.squared_freedom, 1.0)
        errors = np.where(reachable, self.kernel_error + self.variance / room, np.inf)
        i = int(errors.argmin())
        return float(errors[i]), float(self.ridges[i] * (1 - self.freedom[i] / P))


def error_model(
    problem: DualProblem, kernel: Kernel, tolerance: float, rng: np.random.Generator
) -> ErrorModel:
    """Return the error model, drawing features until V is known well where the plan will lie."""
    spectrum = problem.spectrum
    best = FilterChoice("ridge").tune(problem)[0].setting
    # Below the best ridge, both the bias and the variance only grow.
    ridges = ridge_grid(spectrum, per_decade=_PER_DECADE)
    ridges = np.append(ridges[ridges > 1.01 * best], best)
    errors = problem.held_out([Ridge(alpha) for alpha in ridges]).mean_square[:, 0]
    passed = spectrum.eigenvalues[:, None] / (spectrum.eigenvalues[:, None] + ridges)
    freedoms = passed.sum(axis=0), (passed**2).sum(axis=0)

    knots = _knots(errors, tolerance)
    sampler = _VarianceSampler(problem, kernel, [Ridge(alpha) for alpha in ridges[knots]])

    def between_knots(variance: Array) -> Array:
        logarithms = np.log(np.maximum(variance, 1e-300))
        return np.asarray(np.exp(np.interp(np.arange(len(ridges)), knots, logarithms)))

    rounds: list[Array] = []
    with task("Measuring the features' variance", None) as advance:
        while True:
            rounds += map(between_knots, thread_map(sampler.estimate, rng.spawn(2)))
            advance(2)
            model = ErrorModel(ridges, errors, np.mean(rounds, axis=0), *freedoms)
            i = model.features_needed((1 + tolerance) * errors[-1]).argmin()
            standard_error = np.std(rounds, axis=0, ddof=1)[i] / np.sqrt(len(rounds))
            settled = standard_error <= _RELATIVE_ERROR * model.variance[i]
            if len(rounds) >= (_FEWEST_ROUNDS if settled else _MOST_ROUNDS):
                return model


def _knots(errors: Array, tolerance: float) -> Array:
    """Return the indices of the ridges at which V is measured; it is interpolated between them.

    They are closest among the ridges whose error is within the tolerance.
    """
    first = int(np.argmax(errors <= (1 + tolerance) * errors[-1]))
    far = np.linspace(min(3 * _PER_DECADE, first), first, _FAR_KNOTS)
    near = np.linspace(first, len(errors) - 1, _NEAR_KNOTS)
    return np.unique(np.rint([0, *far, *near]).astype(int))


class _VarianceSampler:
    """Estimates V at several ridges, by importance sampling.

    V is the mean of a product. The factor (aᵀφ)² is heavy-tailed but cheap, so it is computed for
    many features. The other factor varies little but is costly, so it is computed for a few, which
    are drawn in proportion to the first.
    """

    def __init__(self, problem: DualProblem, kernel: Kernel, ridges: list[Ridge]) -> None:
        self.problem, self.kernel = problem, kernel
        self.duals = np.hstack([problem.solve(ridge)[0] for ridge in ridges])
        self.complements = np.column_stack([problem.spectrum.complement(ridge) for ridge in ridges])
        self.diagonals = problem.spectrum.eigenvectors**2 @ self.complements  # of I − H

    def estimate(self, rng: np.random.Generator) -> Array:
        sample, U = self.problem.sample, self.problem.spectrum.eigenvectors
        count = _DRAWS_PER_ROUND
        features = self.kernel.features(sample.X.shape[1], count, rng)
        parts = spans(count, 256)
        squared_overlaps = (
            np.vstack([evaluate(features[part], sample.X) @ self.duals for part in parts]) ** 2
        )
        chances = (squared_overlaps / np.maximum(squared_overlaps.sum(axis=0), 1e-300)).mean(
            axis=1
        ) + 1e-9 / count
        chances /= chances.sum()
        chosen = rng.choice(count, _SCORED_PER_ROUND, p=chances)
        rotated = U.T @ (evaluate(features[chosen], sample.X) * np.sqrt(sample.weights)).T
        squared_errors = [
            (((U @ (complement[:, None] * rotated)) / diagonal[:, None]) ** 2).sum(axis=0)
            for complement, diagonal in zip(self.complements.T, self.diagonals.T, strict=True)
        ]
        # The features carry 1/√count, and enter to the fourth power.
        terms = (
            squared_overlaps[chosen] * np.transpose(squared_errors) * count / chances[chosen, None]
        )
        return np.asarray(terms.mean(axis=0) / sample.weights.sum())
