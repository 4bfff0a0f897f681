"""Ridge regression on random features, solved on the smaller side: the rows or the features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._arguments import generator
from eigenfit._compute.basis import evaluate, moments
from eigenfit._compute.blas import add_gram, mirror_lower
from eigenfit._compute.progress import task
from eigenfit._compute.threads import spans, thread_fold
from eigenfit._data.training import TrainingSet
from eigenfit._features.maps import RandomFeatures
from eigenfit._features.ridge import effective_ridge, extrapolated_ridge
from eigenfit._kernels.kernel import Kernel
from eigenfit._messages import warn
from eigenfit._solve.filters import Filter, Ridge
from eigenfit._solve.problems import DualProblem, HeldOut, PrimalProblem, gram_eigenvalues
from eigenfit._solve.routes import exact_rows_within, scored_rows
from eigenfit._solve.tuning import Expansion, FilterChoice, Fit, Tuned
from eigenfit._types import Array

_SCREENING_FEATURES_PER_ROW = 8  # more would cost time and barely move the best scale
_EXACT_EFFECTIVE_ROWS = 2500
_SAMPLED_EFFECTIVE_ROWS = 1500


@dataclass(frozen=True)
class FeatureRoute:
    data: TrainingSet
    choice: FilterChoice
    intercept: bool
    n_components: int
    n_draws: int
    seed: int

    @property
    def is_dual(self) -> bool:
        return self.data.is_all_sampled and self.data.distinct <= self.n_components

    @property
    def size(self) -> int:
        return self.data.distinct if self.is_dual else self.n_components

    def shrunk(self, size: int) -> "FeatureRoute":
        """Rows and features shrink alike, since the best scale depends on their ratio."""
        features = min(self.n_components * size // self.size, _SCREENING_FEATURES_PER_ROW * size)
        data = self.data.head(self.data.distinct * size // self.size)
        return replace(self, data=data, n_components=features, n_draws=1)

    def fit(self, kernel: Kernel, pilot: Fit | None) -> Fit:
        """Fit each draw, and choose the one ridge that serves their average best."""
        rng = generator(self.seed, "features")
        draws = [
            RandomFeatures.draw(kernel, self.data.d, self.n_components, rng)
            for _ in range(self.n_draws)
        ]
        filters: list[Filter] = []
        solvers: list[Callable[[Filter], tuple[Array, Array]]] = []
        residuals = correction = np.zeros(())
        with task("Fitting random features", len(draws)) as advance:
            for features in draws:
                problem = self._decompose(features)
                filters = filters or self.choice.candidates(problem.spectrum)
                held_out = self._held_out(problem, features, filters)
                residuals = residuals + held_out.residuals / len(draws)
                correction = correction + held_out.correction / len(draws)
                if features is draws[-1]:
                    solvers.append(problem.solve)
                else:  # keep the answer for every ridge, and let the decomposition go
                    solvers.append(
                        {filter: problem.solve(filter) for filter in filters}.__getitem__
                    )
                advance(1)
        tuned = Tuned.best(
            filters, HeldOut(held_out.sample, residuals, correction), problem.spectrum
        )
        weights, intercepts = zip(*(solve(tuned.filter) for solve in solvers), strict=True)
        coefficients = np.vstack(
            [self._on_features(*pair) for pair in zip(draws, weights, strict=True)]
        )
        expansion = Expansion(
            RandomFeatures.joined(draws), coefficients / len(draws), np.mean(intercepts, axis=0)
        )
        return Fit(kernel, expansion, tuned, problem.spectrum.without_vectors())

    def _decompose(self, features: RandomFeatures) -> DualProblem | PrimalProblem:
        data = self.data
        if not self.is_dual:
            sums = moments(data.rows, features, data.resources)
            return PrimalProblem.of(sums, intercept=self.intercept)

        def add_features(total: Array | None, part: slice) -> Array:
            total = np.zeros((self.size, self.size)) if total is None else total
            add_gram(total, np.ascontiguousarray(evaluate(features[part], data.sample.X).T))
            advance(part.stop - part.start)
            return total

        with task("Summing over features", features.size) as advance:
            workers = data.resources.workers(2 * self.size**2)
            gram = np.asarray(sum(thread_fold(add_features, self._parts(), workers=workers)))
        return DualProblem.of(mirror_lower(gram), data.sample, intercept=self.intercept)

    def _held_out(
        self,
        problem: DualProblem | PrimalProblem,
        features: RandomFeatures,
        filters: Sequence[Filter],
    ) -> HeldOut:
        if isinstance(problem, DualProblem):
            return problem.held_out(filters)
        sample = scored_rows(self.data, self.size)
        is_all = len(sample) == self.data.distinct
        return problem.held_out(filters, sample, evaluate(features, sample.X), is_all=is_all)

    def _on_features(self, features: RandomFeatures, solution: Array) -> Array:
        """θ = Φᵀa, where the solution a has a coefficient for each row."""
        if not self.is_dual:
            return solution
        X = self.data.sample.X
        return np.vstack([evaluate(features[part], X) @ solution for part in self._parts()])

    def _parts(self) -> list[slice]:
        return spans(self.n_components, self.data.resources.block_rows(self.size))

    def effective_alpha(self, fit: Fit) -> float:
        """From K's eigenvalues while they are quick to get, and past that from a sample's."""
        data, P, alpha = self.data, self.n_components, fit.tuned.setting
        is_quick = data.distinct <= _EXACT_EFFECTIVE_ROWS
        size = _EXACT_EFFECTIVE_ROWS if is_quick else _SAMPLED_EFFECTIVE_ROWS
        sample = data.sample[: min(size, exact_rows_within(data.resources))]
        e = gram_eigenvalues(fit.kernel.gram(sample.X), sample.weights, intercept=self.intercept)
        if len(sample) == data.distinct:
            return float(effective_ridge(e, alpha, P))
        # The features' own degrees of freedom stand in where the sample has too few to show.
        freedom = float(np.sum(1 - fit.spectrum.leaves(Ridge(alpha))))
        return extrapolated_ridge(e, data.distinct, alpha, P, fallback_freedom=freedom)

    def warn_near_peak(self, fit: Fit) -> None:
        """The variance peaks when a fit needs all its features to pass through all its rows."""
        rows, P = self.data.distinct, self.n_components
        spectrum, alpha = fit.spectrum, fit.tuned.setting
        freedom = np.sum(1 - spectrum.leaves(Ridge(alpha))) + self.intercept
        ridgeless = self.choice.setting is not None and alpha < 1e4 * spectrum.rounding
        if (min(rows, P) if ridgeless else freedom) >= 0.8 * max(rows, P):
            warn(
                f"{P:,} features on {rows:,} rows with alpha={alpha:.3g} is near the variance peak "
                "of double descent, where errors can be huge. Use a larger ridge (alpha='auto' "
                f"tunes it), or at least {2 * rows:,} features."
            )
