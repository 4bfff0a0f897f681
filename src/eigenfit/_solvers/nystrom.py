"""Nyström's method: kernel regression on the span of some landmarks, in one pass over the rows.

The basis is L⁻¹ k(landmarks, x), where L Lᵀ is the landmarks' own kernel.

Whitening every block by L⁻¹ doubles the cost of a pass. Summing raw kernel columns and whitening
once at the end is free, but squares the condition number. In between, the first few landmarks are
eliminated from each block, which removes the kernel's largest directions at little cost, and the
rest is whitened at the end. `lead` counts those few.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import scipy.linalg

from eigenfit._backend.basis import Basis, Moments, evaluate, moments
from eigenfit._backend.linalg import solve_lower, subtract_product
from eigenfit._backend.threads import spans
from eigenfit._backend.tolerances import CHOLESKY_PIVOT, EPSILON
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._kernels.trend import Trend
from eigenfit._solvers.error_bars import Expected, KernelBars
from eigenfit._solvers.posterior import Posterior
from eigenfit._solvers.primal import PrimalProblem
from eigenfit._solvers.solution import Expansion, Solution
from eigenfit._solvers.spectrum import Filter, Ridge, clipped
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._types import Array

_MARGIN = 1e-4  # how far below the ridge the rounding error must stay
_RARE_SHARE = 8  # one landmark in this many goes to a rare region
_FOLDS = 5
_PROBES = 500  # rows whose variance is computed at a time


@dataclass(frozen=True)
class Landmarks(Basis):
    """The kernel's columns at the landmarks, whitened as far as `lead` says."""

    columns: KernelColumns
    factor: Array  # L
    lead: int

    @classmethod
    def of(cls, kernel: Kernel, candidates: Array) -> "Landmarks":
        """Order the candidates by pivoting, drop those that add nothing, and whiten fully."""
        gram = kernel.gram(candidates)
        if not kernel.is_positive:  # pivoting would hide a kernel that is not one
            eigenvalues = np.linalg.eigvalsh(gram[:500, :500])
            clipped(eigenvalues, np.abs(eigenvalues).max())
        tolerance = CHOLESKY_PIVOT * gram.diagonal().max()
        upper, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram.T, tol=tolerance, overwrite_a=True)
        if not rank:
            raise ValueError("The kernel is zero on these rows. Check it, or its length scale.")
        factor = np.ascontiguousarray(np.tril(upper.T[:rank, :rank]))
        return cls(KernelColumns(kernel, candidates[pivots[:rank] - 1]), factor, rank)

    @property
    def size(self) -> int:
        return len(self.factor)

    def cheapest(self, weight: float, alpha: float) -> "Landmarks":
        """Return the basis with the least `lead` that is accurate for a ridge and total weight."""
        leads = [0, *(self.size >> shift for shift in (5, 4, 3, 2, 1))]
        options = (replace(self, lead=lead) for lead in leads)
        return next((option for option in options if option.is_accurate(weight, alpha)), self)

    def is_accurate(self, weight: float, alpha: float) -> bool:
        """Return whether the rounding error of the sums stays far below the ridge."""
        if self.lead == self.size:
            return True
        # What is left after elimination has a kernel S. Its summed columns have a norm of about
        # (n/M) ‖S‖², their rounding errors are independent, and whitening divides by min eig(S).
        rest = self.factor[self.lead :, self.lead :]
        vector = np.cos(np.arange(len(rest)))
        for _ in range(5):
            vector = rest @ (vector / np.linalg.norm(vector) @ rest)
        norm = weight / self.size * (vector @ vector)
        error = EPSILON * norm / np.sqrt(len(rest)) / rest[-1, -1] ** 2
        return bool(error <= _MARGIN * alpha)

    def fill(self, X: Array, out: Array) -> None:
        self.columns.fill(X, out)
        if self.lead:
            corner, below = self._leading_columns
            solve_lower(corner, out[: self.lead])
            subtract_product(out[self.lead :], below, out[: self.lead])

    def finish(self, sums: Moments) -> Moments:
        """Finish whitening the sums in place, for the landmarks that `fill` did not eliminate."""
        if self.lead < self.size:
            rest = slice(self.lead, self.size)
            factor = np.ascontiguousarray(self.factor[rest, rest])
            solve_lower(factor, sums.matrix[rest])
            sums.matrix[:] = sums.matrix.T.copy()
            solve_lower(factor, sums.matrix[rest])
        return sums

    def unwhiten(self, coefficients: Array) -> Array:
        """Return the coefficients of the raw kernel columns, from those of the whitened basis."""
        return np.asarray(scipy.linalg.solve_triangular(self.factor.T, coefficients))

    @cached_property
    def _leading_columns(self) -> tuple[Array, Array]:
        columns = np.ascontiguousarray(self.factor[:, : self.lead])
        return columns[: self.lead], columns[self.lead :]


def covering_landmarks(kernel: Kernel, data: TrainingSet, outlying: Sample, size: int) -> Sample:
    """Return landmarks: random rows, and then one by one the farthest from those chosen so far.

    Each random landmark has the weight of all the rows that it stands for.
    """
    random = data.sample[: size - size // _RARE_SHARE * bool(len(outlying))]
    others = Sample.joined([outlying, data.sample[len(random) : size]])
    random = replace(random, weights=random.weights * data.distinct / len(random))
    if not len(others):
        return random
    columns, own = KernelColumns(kernel, others.X), kernel.diagonal(others.X)

    def nearest(X: Array) -> Array:
        """Return each other row's squared distance from X, in the kernel's feature space."""
        halves = kernel.diagonal(X) / 2 - evaluate(columns, X)
        return np.asarray(own + 2 * halves.min(axis=1))

    blocks = spans(len(random), data.resources.block_rows(len(others)))
    far = np.min([nearest(random.X[rows]) for rows in blocks], axis=0)
    picks: list[int] = []
    while len(random) + len(picks) < size and far.max(initial=0) > 0:
        picks.append(int(far.astype(np.float32).argmax()))
        far = np.minimum(far, nearest(others.X[picks[-1:]]))
    return Sample.joined([random, others[np.array(picks, dtype=int)]])


def _expected_variances(posterior: Posterior, landmarks: Sample, scored: Sample) -> Array:
    """Return each scored row's kriging variance, without the landmarks of its own fold."""
    folds, scored_folds, expected = _folds(landmarks), _folds(scored), np.empty(len(scored))
    for fold in np.unique(scored_folds):
        rows, kept = np.flatnonzero(scored_folds == fold), folds != fold
        variance = posterior[kept].variance if kept.any() else posterior.kernel.diagonal
        for part in spans(len(rows), _PROBES):
            expected[rows[part]] = variance(scored.X[rows[part]])
    return expected


def _folds(rows: Sample) -> Array:
    return np.asarray((rows.keys[:, 0] if rows.groups is None else rows.groups) % _FOLDS)


@dataclass(frozen=True)
class NystromSolver:
    """The route on landmarks."""

    data: TrainingSet
    choice: FilterChoice
    trend: Trend
    size: int
    outlying: Sample  # rows that may become landmarks, beside the random ones
    noise: float | None = None  # that was learned with the kernel, and then sets the ridge
    name = "landmarks"

    @property
    def takes_noise(self) -> bool:
        return self.noise is not None and self.choice == FilterChoice("ridge")

    def shrunk(self, size: int) -> "NystromSolver":
        data = self.data.head(self.data.distinct * size // self.size)
        return replace(self, data=data, size=size, outlying=self.outlying[:0], noise=None)

    def fixed(self, filter: Filter, data: TrainingSet) -> "NystromSolver":
        outlying, choice = self.outlying, replace(self.choice, setting=filter.setting)
        groups = None if data.groups is None else data.groups[outlying.positions]
        outlying = replace(outlying, groups=groups)
        return replace(self, data=data, choice=choice, outlying=outlying)

    def solve(self, kernel: Kernel, start: Filter | None = None) -> Solution:
        kernel = self.trend.added_to(kernel)
        rows = covering_landmarks(kernel, self.data, self.outlying, self.size)
        whitened, solver = Landmarks.of(kernel, rows.X), self
        if self.noise is not None and self.takes_noise:
            # Tuning would score a sample with few rare rows in it, and so shrink their effects.
            # What the landmarks cannot represent acts as more noise.
            solver = self.fixed(Ridge(self.noise + self._missed(kernel, whitened)), self.data)
        return solver._solve_on(whitened, start)

    def error_bars(self, kernel: Kernel, solution: Solution) -> tuple[KernelBars, Expected]:
        """Return error bars from the posterior given the landmarks alone."""
        kernel = self.trend.added_to(kernel)
        landmarks = covering_landmarks(kernel, self.data, self.outlying, self.size)
        alpha, scored = solution.alpha, solution.validation.sample
        posterior = Posterior(kernel, landmarks.X, alpha / landmarks.weights)
        variances = alpha / scored.weights + _expected_variances(posterior, landmarks, scored)
        validation = replace(solution.validation, variances=variances)
        return KernelBars.of(posterior, validation, alpha, is_exact=False)

    def missed_variance(self, kernel: Kernel) -> float:
        """Return the variance that the landmarks cannot represent, in the units of the ridge."""
        kernel = self.trend.added_to(kernel)
        rows = covering_landmarks(kernel, self.data, self.outlying, self.size)
        return self._missed(kernel, Landmarks.of(kernel, rows.X))

    def economical(self, kernel: Kernel) -> "NystromSolver":
        """Return the solver with its landmarks halved for as long as that costs no accuracy.

        M coefficients are uncertain by about M/n of the noise, so far less than that may be missed.
        Landmarks also serve rare rows, so none is given up unless the pass would be slow.
        """
        data, size = self.data, self.size // 2
        is_slow = data.count * size**2 > data.resources.effort.landmark_flops / 16
        if self.noise is None or not is_slow:
            return self
        fewer = replace(self, size=size)
        is_enough = fewer.missed_variance(kernel) < self.noise * size / (4 * data.count)
        return fewer.economical(kernel) if is_enough else self

    def _missed(self, kernel: Kernel, whitened: Landmarks) -> float:
        rows = self.data.sample[-min(self.size, _PROBES) :]
        missed = kernel.diagonal(rows.X) - (evaluate(whitened, rows.X) ** 2).sum(axis=0)
        return max(float(np.mean(rows.weights * missed)), 0.0)

    def _solve_on(self, whitened: Landmarks, start: Filter | None) -> Solution:
        data = self.data
        is_quick = data.count * self.size**2 <= data.resources.effort.whitened_flops
        if self.choice.kind != "ridge" or is_quick:
            return self._solve(whitened, whitened)[0]
        weight = data.sample.weights.sum() * data.distinct / len(data.sample)
        # The ridge says how much rounding error a fit can bear, and is not known before the pass.
        guess = self.choice.setting
        if guess is None:
            guess = start.setting / 3 if start else 1e-3 * weight / data.count
        landmarks = whitened.cheapest(weight, guess)
        solution, least_eigenvalue = self._solve(landmarks, whitened)
        if landmarks.is_accurate(weight, solution.filter.setting + least_eigenvalue):
            return solution
        return self._solve(whitened, whitened)[0]

    def _solve(self, landmarks: Landmarks, whitened: Landmarks) -> tuple[Solution, float]:
        data = self.data

        def sums_of(targets: slice) -> Moments:
            return landmarks.finish(moments(data.rows, landmarks, data.resources, targets))

        problem = PrimalProblem.in_passes(
            data, landmarks.size, sums_of, intercept=self.trend.has_constant
        )
        scorer = problem.scorer(data, partial(evaluate, whitened))
        filter, validation = self.choice.tune(scorer)
        coefficients, intercept = problem.solve(filter)
        function = Expansion(whitened.columns, whitened.unwhiten(coefficients), intercept)
        spectrum = problem.spectrum.without_vectors()
        return Solution(function, validation, filter, spectrum), spectrum.eigenvalues[-1]
