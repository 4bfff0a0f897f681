"""Kernel regression on the span of some landmarks, fitted to all the rows in one pass."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._compute.basis import Moments, evaluate, moments
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.covering import covering_landmarks, landmark_variance
from eigenfit._solve.filters import Filter, Ridge
from eigenfit._solve.landmarks import Landmarks
from eigenfit._solve.primal import PrimalProblem
from eigenfit._solve.solution import Expansion, Solution
from eigenfit._solve.tuning import FilterChoice

_PROBES = 500


@dataclass(frozen=True)
class NystromSolver:
    data: TrainingSet
    choice: FilterChoice
    intercept: bool
    size: int
    outlying: Sample | None = None  # rows that may become landmarks, beside the random ones
    noise: float | None = None  # that was learned with the kernel, and then sets the ridge

    @property
    def takes_noise(self) -> bool:
        is_automatic = self.outlying is not None and self.choice == FilterChoice("ridge")
        return is_automatic and self.noise is not None

    def shrunk(self, size: int) -> "NystromSolver":
        data = self.data.head(self.data.distinct * size // self.size)
        return replace(self, data=data, size=size, outlying=None)

    def fixed(self, filter: Filter, data: TrainingSet) -> "NystromSolver":
        outlying, choice = self.outlying, replace(self.choice, setting=filter.setting)
        if outlying is not None and data.groups is not None:
            outlying = replace(outlying, groups=data.groups[outlying.positions])
        return replace(self, data=data, choice=choice, outlying=outlying)

    def solve(self, kernel: Kernel, pilot: Filter | None = None) -> Solution:
        if self.outlying is None:
            return self._solve_on(Landmarks.of(kernel, self.data.sample.X[: self.size]), pilot)
        rows = covering_landmarks(kernel, self.data, self.outlying, self.size)
        whitened, solver = Landmarks.of(kernel, rows.X), self
        if self.noise is not None and self.takes_noise:
            # Tuning would score a sample with few rare rows in it, and so shrink their effects.
            solver = self.fixed(Ridge(self.noise + self._missed(kernel, whitened)), self.data)
        solution = solver._solve_on(whitened, pilot)
        return replace(solution, variance=landmark_variance(kernel, rows, solution))

    def _missed(self, kernel: Kernel, whitened: Landmarks) -> float:
        """The variance that the landmarks cannot hold, which to them is more noise."""
        rows = self.data.sample[-min(self.size, _PROBES) :]
        missed = kernel.diagonal(rows.X) - (evaluate(whitened, rows.X) ** 2).sum(axis=0)
        return max(float(np.mean(rows.weights * missed)), 0.0)

    def _solve_on(self, whitened: Landmarks, pilot: Filter | None) -> Solution:
        data = self.data
        is_quick = data.count * self.size**2 <= data.resources.effort.whitened_flops
        if self.choice.kind != "ridge" or is_quick:
            return self._solve(whitened, whitened)[0]
        weight = data.sample.weights.sum() * data.distinct / len(data.sample)
        # The ridge says how much rounding error a fit can bear, and is not known before the pass.
        guess = self.choice.setting
        if guess is None:
            guess = pilot.setting / 3 if pilot else 1e-3 * weight / data.count
        landmarks = whitened.cheapest(weight, guess)
        solution, least_eigenvalue = self._solve(landmarks, whitened)
        if landmarks.is_accurate(weight, solution.filter.setting + least_eigenvalue):
            return solution
        return self._solve(whitened, whitened)[0]

    def _solve(self, landmarks: Landmarks, whitened: Landmarks) -> tuple[Solution, float]:
        data = self.data

        def sums_of(targets: slice) -> Moments:
            return landmarks.finish(moments(data.rows, landmarks, data.resources, targets))

        problem = PrimalProblem.in_passes(data, landmarks.size, sums_of, intercept=self.intercept)
        scorer = problem.scorer(data, partial(evaluate, whitened))
        filter, validation = self.choice.tune(scorer)
        coefficients, intercept = problem.solve(filter)
        function = Expansion(whitened.columns, whitened.unwhiten(coefficients), intercept)
        spectrum = problem.spectrum.without_vectors()
        return Solution(function, validation, filter, spectrum), spectrum.eigenvalues[-1]
