"""Ridge regression on random features, solved on the smaller side: the rows or the features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._arguments import generator
from eigenfit._backend.basis import evaluate, moments
from eigenfit._backend.linalg import add_gram, mirror_lower
from eigenfit._backend.progress import task
from eigenfit._backend.threads import spans, thread_fold
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.trend import Trend
from eigenfit._messages import Remedy, warn
from eigenfit._random_features.effective_ridge import effective_ridge, extrapolated_ridge
from eigenfit._solvers.exact import DualProblem, gram_eigenvalues
from eigenfit._solvers.held_out import HeldOut
from eigenfit._solvers.primal import PrimalProblem
from eigenfit._solvers.solution import Expansion, Solution
from eigenfit._solvers.spectrum import Filter, exact_rows_within
from eigenfit._solvers.tuning import FilterChoice, Scorer, best_filter, filters_at_once
from eigenfit._types import Array

_SCREENING_FEATURES_PER_ROW = 8  # with more, a trial fit is already close to kernel ridge
# The effective ridge is exact up to the first number of rows, and beyond it comes from a sample.
_EXACT_ROWS, _SAMPLED_ROWS = 2500, 1500


@dataclass(frozen=True)
class FeatureSolver:
    """Fits `n_draws` independent sets of random features, and averages their predictions."""

    data: TrainingSet
    choice: FilterChoice
    trend: Trend
    n_components: int
    n_draws: int
    seed: int

    @property
    def is_dual(self) -> bool:
        """Return whether to solve for one coefficient a row, since the rows are the fewer."""
        return self.data.is_all_sampled and self.data.distinct <= self.n_components

    @property
    def size(self) -> int:
        return self.data.distinct if self.is_dual else self.n_components

    def shrunk(self, size: int) -> "FeatureSolver":
        """Return a cheaper solver of this size, on which to screen length scales.

        Rows and features shrink in proportion, since the best scale depends on their ratio.
        """
        most = _SCREENING_FEATURES_PER_ROW * size
        features = min(self.n_components * size // self.size, most)
        data = self.data.head(self.data.distinct * size // self.size)
        return replace(self, data=data, n_components=features, n_draws=1)

    def fixed(self, filter: Filter, data: TrainingSet) -> "FeatureSolver":
        """Return the solver at one ridge, for the same rows under other weights or groups."""
        return replace(self, data=data, choice=replace(self.choice, setting=filter.setting))

    def solve(self, kernel: Kernel, start: Filter | None = None) -> Solution:
        """Fit each draw, and choose the one ridge that serves their average best."""
        rng, kernel = generator(self.seed, "features"), self.trend.added_to(kernel)
        draws = [kernel.features(self.data.d, self.n_components, rng) for _ in range(self.n_draws)]
        filters: list[Filter] = []
        solvers: list[Callable[[Filter], tuple[Array, Array]]] = []
        held_out: HeldOut | None = None
        with task("Fitting random features", len(draws)) as advance:
            for features in draws:
                problem = self._decompose(features)
                scorer = (
                    problem
                    if isinstance(problem, DualProblem)
                    else problem.scorer(self.data, partial(evaluate, features))
                )
                filters = filters or self._shortlist(scorer)
                new = scorer.held_out(filters)
                held_out = (
                    new if held_out is None else held_out.blended(new, 1 / (len(solvers) + 1))
                )
                if features is draws[-1]:
                    solvers.append(problem.solve)
                else:  # keep the answer for every ridge, and let the decomposition go
                    solvers.append({each: problem.solve(each) for each in filters}.__getitem__)
                del scorer
                advance(1)
        filter, validation = best_filter(filters, held_out or new, problem.spectrum)
        weights, intercepts = zip(*(solve(filter) for solve in solvers), strict=True)
        coefficients = np.vstack(list(map(self._on_features, draws, weights))) / len(draws)
        function = Expansion(FeatureMap.joined(draws), coefficients, np.mean(intercepts, axis=0))
        return Solution(function, validation, filter, problem.spectrum.without_vectors())

    def _shortlist(self, scorer: Scorer) -> list[Filter]:
        """Return the ridges to score: all if memory allows, or those near the first draw's best."""
        filters = self.choice.shortlist(scorer)
        floats = (3 * len(scorer.sample) + self.n_draws * self.size) * self.data.rows.n_targets
        count = max(filters_at_once(scorer), self.data.resources.room_for(4 * floats))
        if len(filters) <= count:
            return filters
        best = filters.index(self.choice.tune(scorer)[0])
        # An average of draws wants less of a ridge than one draw does.
        return filters[best : best + (count if self.n_draws > 1 else 1)]

    def _decompose(self, features: FeatureMap) -> DualProblem | PrimalProblem:
        data = self.data
        if not self.is_dual:
            sums_of = partial(moments, data.rows, features, data.resources)
            return PrimalProblem.in_passes(
                data, self.size, sums_of, intercept=self.trend.has_constant
            )

        def add_features(total: Array | None, part: slice) -> Array:
            total = np.zeros((self.size, self.size)) if total is None else total
            add_gram(total, np.ascontiguousarray(evaluate(features[part], data.sample.X).T))
            advance(part.stop - part.start)
            return total

        with task("Summing over features", features.size) as advance:
            workers = data.resources.workers(2 * self.size**2)
            gram = np.asarray(sum(thread_fold(add_features, self._parts(), workers=workers)))
        return DualProblem.of(mirror_lower(gram), data.sample, intercept=self.trend.has_constant)

    def _on_features(self, features: FeatureMap, solution: Array) -> Array:
        """Return the features' coefficients. From a dual solution a, they are θ = Φᵀa."""
        if not self.is_dual:
            return solution
        X = self.data.sample.X
        return np.vstack([evaluate(features[part], X) @ solution for part in self._parts()])

    def _parts(self) -> list[slice]:
        return spans(self.n_components, self.data.resources.block_rows(self.size))

    def effective_alpha(self, kernel: Kernel, solution: Solution) -> float:
        """Return the effective ridge, from the eigenvalues of K on all the rows or on a sample."""
        data, P, alpha = self.data, self.n_components, solution.filter.setting
        size = _EXACT_ROWS if data.distinct <= _EXACT_ROWS else _SAMPLED_ROWS
        sample = data.sample[: min(size, exact_rows_within(data.resources))]
        gram = self.trend.added_to(kernel).gram(sample.X)
        e = gram_eigenvalues(gram, sample.weights, intercept=self.trend.has_constant)
        if len(sample) == data.distinct:
            return float(effective_ridge(e, alpha, P))
        # The features' own degrees of freedom stand in where the sample has too few to show.
        return extrapolated_ridge(e, data.distinct, alpha, P, fallback_freedom=_freedom(solution))

    def warn_near_peak(self, solution: Solution) -> None:
        """Warn near the peak of double descent.

        The variance peaks when a fit needs all its features to pass through all its rows.
        """
        rows, P, alpha = self.data.distinct, self.n_components, solution.filter.setting
        rounding = solution.spectrum.rounding if solution.spectrum else 0
        ridgeless = self.choice.setting is not None and alpha < 1e4 * rounding
        freedom = min(rows, P) if ridgeless else _freedom(solution) + self.trend.has_constant
        if freedom >= 0.8 * max(rows, P):
            warn(
                f"{P:,} features on {rows:,} rows with a ridge of {alpha:.3g} is near the variance "
                "peak of double descent, where errors can be huge.",
                Remedy("use a larger ridge ({} tunes it)", "alpha='auto'"),
                Remedy(f"raise {{}} to at least {2 * rows:,}", "n_components"),
            )


def _freedom(solution: Solution) -> float:
    """Return the fit's effective degrees of freedom, which is the trace of its hat matrix."""
    spectrum = solution.spectrum
    return float(np.sum(1 - spectrum.complement(solution.filter))) if spectrum else 0.0
