"""Regression on a basis, in primal form: the normal equations, decomposed once for any filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._backend.basis import Moments
from eigenfit._backend.threads import spans
from eigenfit._backend.tolerances import FULL_GROUP_LEVERAGE, FULL_LEVERAGE, SUM_OF_SQUARES
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._solvers.held_out import HeldOut, group_members, leave_out, scored_rows
from eigenfit._solvers.spectrum import Filter, Spectrum, targets_within
from eigenfit._solvers.tuning import Scorer
from eigenfit._types import Array


@dataclass(frozen=True)
class PrimalProblem:
    """The normal equations of a basis φ, in the coordinates of their eigenvectors V."""

    spectrum: Spectrum
    projected: Array  # Vᵀ Σ w φ y
    squares: Array  # Σ w y²
    mean_features: Array  # this and the next are zero without an intercept
    mean_y: Array
    intercept: bool

    @classmethod
    def of(
        cls, moments: Moments, *, intercept: bool, spectrum: Spectrum | None = None
    ) -> "PrimalProblem":
        """Decompose `moments`, overwriting them. A spectrum from other targets can be reused."""
        matrix, size = moments.matrix, moments.size
        n = float(matrix[size, size])
        means = matrix[size] / n * intercept
        matrix -= np.outer(n * means, means)
        if spectrum is None:
            spectrum = Spectrum.of(matrix[:size, :size], n, norm=n * means[:size] @ means[:size])
        projected = spectrum.eigenvectors.T @ matrix[:size, size + 1 :]
        squares = np.maximum(np.diag(matrix)[size + 1 :], 0)
        return cls(spectrum, projected, squares, means[:size], means[size + 1 :], intercept)

    @classmethod
    def in_passes(
        cls, data: TrainingSet, size: int, sums_of: Callable[[slice], Moments], *, intercept: bool
    ) -> "PrimalProblem":
        """Build the problem in one pass over the rows, or in several if the targets are many."""
        first, *others = spans(data.rows.n_targets, targets_within(data.resources, size))
        parts = [cls.of(sums_of(first), intercept=intercept)]
        spectrum = parts[0].spectrum
        parts += (cls.of(sums_of(each), intercept=intercept, spectrum=spectrum) for each in others)
        return replace(
            parts[0],
            projected=np.hstack([part.projected for part in parts]),
            squares=np.hstack([part.squares for part in parts]),
            mean_y=np.hstack([part.mean_y for part in parts]),
        )

    def coordinates(self, filter: Filter) -> Array:
        """Return the coefficients, in the coordinates of the eigenvectors."""
        return np.asarray(self.spectrum.gain(filter)[:, None] * self.projected)

    def solve(self, filter: Filter) -> tuple[Array, Array]:
        """Return the coefficients and the intercept."""
        coefficients = self.spectrum.eigenvectors @ self.coordinates(filter)
        return coefficients, self.mean_y - self.mean_features @ coefficients

    def residual_squares(self, filter: Filter) -> Array:
        """Return the weighted sum of squared residuals of all the rows, with no pass over them."""
        coordinates = self.coordinates(filter)
        cross = np.einsum("it,it->t", coordinates, self.projected)
        fitted = np.einsum("i,it,it->t", self.spectrum.eigenvalues, coordinates, coordinates)
        return np.asarray(self.squares - (2 * cross - fitted))

    def scorer(self, data: TrainingSet, features: Callable[[Array], Array]) -> Scorer:
        """Return the scorer of filters. `features` gives the basis's values, as (size, rows)."""

        def rotated(X: Array) -> Array:
            values = features(X)
            values -= self.mean_features[:, None]
            return np.asarray(values.T @ self.spectrum.eigenvectors)

        sample = scored_rows(data, max(len(self.mean_features), 1))
        if sample.groups is not None:
            return _LeaveGroupsOut(self, sample, rotated, data)
        is_all = len(sample) == data.distinct
        return _LeaveOneOut(self, self.spectrum, sample, rotated(sample.X), is_all)


@dataclass(frozen=True)
class _LeaveOneOut:
    """Scores filters by leave-one-out, on the rows of a sample."""

    problem: PrimalProblem
    spectrum: Spectrum
    sample: Sample
    rotated: Array  # the centred features, along the eigenvectors
    is_all: bool

    def held_out(self, filters: Sequence[Filter]) -> HeldOut:
        problem, sample, spectrum = self.problem, self.sample, self.spectrum
        coordinates = np.stack([problem.coordinates(filter) for filter in filters], axis=1)
        y = (sample.y - problem.mean_y)[:, None, :]
        residuals = y - np.tensordot(self.rotated, coordinates, axes=1)
        correction = 1.0 if self.is_all else self._correction(filters, coordinates, residuals)
        gains = np.column_stack([spectrum.gain(filter) for filter in filters])
        leverage = self.rotated**2 @ gains + problem.intercept / spectrum.n
        leverage *= sample.weights[:, None]
        residuals /= np.maximum(1 - leverage, FULL_LEVERAGE)[:, :, None]
        # The other rows say nothing about a row that alone determines some coefficient.
        np.copyto(residuals, y, where=(leverage >= 1 - FULL_LEVERAGE)[:, :, None])
        return HeldOut(sample, residuals, leverage, correction)

    def _correction(self, filters: Sequence[Filter], coordinates: Array, training: Array) -> Array:
        """Return the ratio of the training error on all the rows to that on the sample.

        Multiplying the sample's held-out error by it removes most of the sampling error.
        """
        problem, spectrum = self.problem, self.spectrum
        everywhere = np.array([problem.residual_squares(filter) for filter in filters])
        sampled = spectrum.n * self.sample.mean_square(training)
        # The first is a difference of large sums, and useless when nearly zero.
        norms = np.einsum("ift,ift->ft", coordinates, coordinates)
        rounding = SUM_OF_SQUARES * problem.squares + spectrum.rounding * norms
        is_resolved = np.minimum(everywhere, sampled) > 30 * rounding
        return np.asarray(np.divide(everywhere, sampled, np.ones_like(sampled), where=is_resolved))


class _LeaveGroupsOut:
    """Scores filters by leaving out each group.

    The hat matrix is H = Z diag(gain) Zᵀ, where Z is √w times the rotated features and the
    constant. A group with fewer rows than Z has columns needs a solve of the size of its rows. A
    larger one needs a solve of the size of the columns, from ZᵀZ and Zᵀy, and only some of its rows
    are scored.
    """

    def __init__(
        self,
        problem: PrimalProblem,
        sample: Sample,
        rotated: Callable[[Array], Array],
        data: TrainingSet,
    ) -> None:
        self.problem, self.spectrum = problem, problem.spectrum
        size = len(problem.mean_features) + 1
        root = np.sqrt(sample.weights)[:, None]
        y = root * (sample.y - problem.mean_y)

        def design(rows: Array) -> Array:
            return np.asarray(root[rows] * np.insert(rotated(sample.X[rows]), size - 1, 1, axis=1))

        def sums(rows: Array) -> Array:
            total = np.zeros((size, size + y.shape[1]))
            for part in spans(len(rows), data.resources.block_rows(size + data.row_floats)):
                Z = design(rows[part])
                total += Z.T @ np.hstack([Z, y[rows[part]]])
            return total

        most_rows = min(data.resources.effort.scored_rows, 16 * data.resources.block_rows(size))
        share = min(1, most_rows / len(sample))
        self.small: list[tuple[Array, Array, Array]] = []
        self.large: list[tuple[Array, Array, Array, Array]] = []
        for batch in group_members(np.asarray(sample.groups)):
            if batch.shape[1] <= size:
                designs = design(batch.ravel()).reshape(*batch.shape, -1)
                self.small.append((batch, designs, y[batch]))
                continue
            for rows in batch:
                scored = rows[: max(size, int(share * len(rows)))]
                self.large.append((scored, design(scored), y[scored], sums(rows)))
        self.root = root
        self.scored = np.sort(np.concatenate([t[0].ravel() for t in (*self.small, *self.large)]))
        self.sample = sample[self.scored]

    def held_out(self, filters: Sequence[Filter]) -> HeldOut:
        residuals = np.stack([self._residuals(filter) for filter in filters], axis=1)
        return HeldOut(self.sample, residuals)

    def _residuals(self, filter: Filter) -> Array:
        problem, spectrum = self.problem, self.spectrum
        root_gain = np.sqrt(np.append(spectrum.gain(filter), problem.intercept / spectrum.n))
        coordinates = np.pad(problem.coordinates(filter), ((0, 1), (0, 0)))
        size = len(coordinates)
        residuals = np.empty((len(self.root), coordinates.shape[1]))
        # Along a direction that only the group determines, this ridge predicts the overall mean.
        one = 1 + FULL_GROUP_LEVERAGE
        for rows, Z, y in self.small:
            B = Z * root_gain
            complement = one * np.eye(rows.shape[1]) - B @ B.swapaxes(1, 2)
            residuals[rows] = leave_out(complement, one * y - Z @ coordinates)
        for rows, Z, y, sums in self.large:
            gram = sums[:, :size]
            complement = one * np.eye(size) - root_gain * gram * root_gain[:, None]
            # The coefficients of the fit without the group, by the same identity.
            right_side = root_gain[:, None] * (one * sums[:, size:] - gram @ coordinates)
            change = root_gain[:, None] * leave_out(complement[None], right_side[None])[0]
            residuals[rows] = y - Z @ (coordinates - change) / one
        return np.asarray(residuals[self.scored] / self.root[self.scored])
