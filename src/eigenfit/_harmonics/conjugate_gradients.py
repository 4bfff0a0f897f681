"""Conjugate gradients on the damped normal equations, (Gram + diag(penalties)) c = b, at d = 3.

On even sites the Gram matrix is near a multiple of the identity, so the diagonal preconditions it.
Gaps such as continents and polar caps leave low degrees far from that, and so there the
preconditioner solves the low degrees exactly.

Validation reuses the solve. Removing rows h moves the solution by −A₋ₕ⁻¹ Yₕᵀ W rₕ, where r are
their residuals in the full fit. That takes sums over those rows alone, and only a rough answer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from eigenfit._backend.linalg import factorise
from eigenfit._backend.resources import Resources
from eigenfit._data.sample import Sample, hash_rows
from eigenfit._data.training_set import TrainingSet
from eigenfit._harmonics.normal_equations import Equations, GramOperator, gram_matrix
from eigenfit._harmonics.synthesis import Field
from eigenfit._solvers.held_out import scored_rows
from eigenfit._solvers.spectrum import basis_size_within
from eigenfit._sphere.degrees import column_degrees, degree_within
from eigenfit._types import Array

MAX_STEPS = 1000
# Sites are even if the Gram matrix to this degree has no eigenvalue under this share of the mean.
_TEST_DEGREE, _EVEN_EIGENVALUE = 8, 0.4
_EXACT_DEGREE = 40
_JITTER = 1e-7  # of the total weight: above the error of the sums, so that Cholesky succeeds
_LOG_STEP = 1.5  # of the trapezoidal rule in `sample`, which is then within 1%
_NODES = np.exp(_LOG_STEP * np.arange(-7, 5))
_SAMPLE_TOLERANCE, _REFIT_TOLERANCE = 1e-3, 1e-4  # of the squared residual at the start
_ROW_FOLDS, _GROUP_FOLDS = 20, 10  # a fold holds at most about 1/this of all the rows


@dataclass(frozen=True)
class Iterate:
    """The result of an iterative solve, and whether it reached its tolerance."""

    values: Array
    converged: bool


@dataclass(frozen=True)
class Gram:
    """The Gram matrix of the harmonics, which depends only on the sites and their weights."""

    multiply: GramOperator
    low_degrees: Array  # the corner of the matrix that the preconditioner solves exactly

    @classmethod
    def of(cls, weight_sums: Array, exact_degree: int) -> "Gram":
        # Past a quarter of the degree, the exact solve costs more than the steps that it saves.
        low = 0 if is_even(weight_sums) else min(exact_degree, len(weight_sums) // 8)
        return cls(GramOperator.of(weight_sums), _corner(weight_sums, low))

    def damped(self, penalties: Array) -> "System":
        """Return the system with these penalties, one for each degree, added to the diagonal."""
        diagonal = penalties[column_degrees(3, len(penalties) - 1)]
        size, weight = len(self.low_degrees), self.low_degrees[0, 0]
        corner = self.low_degrees + np.diag(diagonal[:size] + _JITTER * weight)
        factorise(corner.T)
        return System(self.multiply, diagonal, corner.T, np.sqrt(weight + diagonal))


@dataclass(frozen=True)
class System:
    """The penalised matrix A, with a preconditioner F such that F Fᵀ is near A.

    F is a Cholesky factor on the low degrees, and diagonal on the others.
    """

    gram: GramOperator
    penalties: Array  # for each coefficient
    lower: Array
    roots: Array

    def __call__(self, coefficients: Array) -> Array:
        return np.asarray(self.gram(coefficients) + self.penalties * coefficients)

    def solve(self, right: Array, tolerance: float, start: Array | None = None) -> Iterate:
        """Solve A x = `right`, until ‖F⁻¹ × the residual‖² is under `tolerance`."""
        values = np.zeros(len(right)) if start is None else start.copy()
        residual = self._divide(right if start is None else right - self(start))
        direction, square = residual.copy(), dot(residual, residual)
        for _ in range(MAX_STEPS):
            if square <= tolerance:
                return Iterate(values, True)
            change = self._divide(direction, transposed=True)
            product = self._divide(self(change))
            if (curvature := dot(direction, product)) <= 0:  # singular, to rounding
                return Iterate(values, False)
            values += square / curvature * change
            residual -= square / curvature * product
            previous, square = square, dot(residual, residual)
            direction *= square / previous
            direction += residual
        return Iterate(values, square <= tolerance)

    def solve_relative(self, right: Array, tolerance: float) -> Iterate:
        """Solve until the squared residual has fallen to about `tolerance` times its start."""
        return self.solve(right, tolerance * dot(right, right / self.roots**2))

    def sample(self, rng: np.random.Generator) -> Array:
        """Return a normal draw with the covariance A⁻¹, as F⁻ᵀ M^(−1/2) z, where M = F⁻¹ A F⁻ᵀ.

        M^(−1/2) = (2/π) ∫ (M + t²)⁻¹ dt, and one Lanczos process solves for every node t.
        """
        vector, previous = rng.standard_normal(len(self.roots)), np.zeros(len(self.roots))
        start = norm = math.sqrt(dot(vector, vector))
        total, directions = np.zeros(len(vector)), np.zeros((len(_NODES), len(vector)))
        residuals, inverse_pivots = np.full(len(_NODES), start), np.zeros(len(_NODES))
        for _ in range(MAX_STEPS):
            vector /= norm
            product = self._divide(self(self._divide(vector, transposed=True))) - norm * previous
            diagonal = dot(vector, product)
            pivots = diagonal + _NODES**2 - norm**2 * inverse_pivots
            directions *= -norm * inverse_pivots[:, None]
            directions += vector
            inverse_pivots = 1 / pivots
            total += np.einsum("t,ti", _NODES * residuals * inverse_pivots, directions)
            previous, vector = vector, product - diagonal * vector
            norm = math.sqrt(dot(vector, vector))
            residuals *= -norm * inverse_pivots
            if residuals[0] ** 2 <= _SAMPLE_TOLERANCE * start**2:
                break
        return self._divide(2 / np.pi * _LOG_STEP * total, transposed=True)

    def _divide(self, vector: Array, *, transposed: bool = False) -> Array:
        """Return F⁻¹ × the vector, or F⁻ᵀ × the vector if `transposed`."""
        result, size = vector / self.roots, len(self.lower)
        result[:size] = scipy.linalg.blas.dtrsv(
            self.lower, vector[:size], lower=1, trans=transposed
        )
        return np.asarray(result)


def preconditioned_degree(resources: Resources) -> int:
    """Return the highest degree that the preconditioner may solve exactly."""
    return min(degree_within(3, basis_size_within(resources) // 2), _EXACT_DEGREE)


def is_even(weight_sums: Array) -> bool:
    """Return whether the sites cover the sphere evenly enough to determine every smooth field."""
    corner = _corner(weight_sums, _TEST_DEGREE)
    return bool(np.linalg.eigvalsh(corner)[0] > _EVEN_EIGENVALUE * corner[0, 0])


def _corner(weight_sums: Array, degree: int) -> Array:
    """Return the Gram matrix of the harmonics up to this degree."""
    return gram_matrix(weight_sums[: 2 * degree + 1, : 2 * degree + 1])


def dot(left: Array, right: Array) -> float:
    """Return the inner product without BLAS, whose idle threads would spin beside the pool's."""
    return float(np.einsum("i,i", left, right))


@dataclass(frozen=True)
class Folds:
    """The rows that cross-validation holds out, with the indices of each fold among them."""

    sample: Sample
    members: list[Array]

    @classmethod
    def of(cls, data: TrainingSet) -> "Folds":
        if data.groups is None:
            effort, most_rows = data.resources.effort, max(data.distinct // _ROW_FOLDS, 1)
            sample = data.sample[: min(max(most_rows, effort.few_scored_rows), effort.exact_rows)]
            count = min(-(-len(sample) // most_rows), _ROW_FOLDS)
            return cls(sample, np.array_split(np.arange(len(sample)), count))
        sample = scored_rows(data, 1)
        codes, group_of = np.unique(np.asarray(sample.groups), return_inverse=True)
        count = min(-(-_GROUP_FOLDS * int(sample.copies.sum()) // data.count), len(codes))
        ranks = np.argsort(np.argsort(hash_rows(codes[:, None], data.sampler.seed)))
        return cls(sample, [np.flatnonzero(ranks[group_of] % count == k) for k in range(count)])

    def first(self, count: int) -> "Folds":
        """Return the first `count` folds, with only their rows."""
        ends = np.cumsum([len(rows) for rows in self.members[:count]])
        sample = self.sample[np.concatenate(self.members[:count])]
        return Folds(sample, np.split(np.arange(ends[-1]), ends[:-1]))


@dataclass(frozen=True)
class Refits:
    """The residuals of each fold's rows in a fit that leaves that fold out."""

    training: Array  # the residuals in the full fit
    residuals: Array
    last_rows: Sample  # those of the last fold
    last_system: System  # without them
    converged: bool

    @classmethod
    def of(cls, folds: Folds, weight_sums: Array, system: System, field: Field) -> "Refits":
        """Refit without each fold. `field` solves `system`, whose preconditioner all folds use."""
        sample = folds.sample
        training = (sample.y - field(sample.X))[:, 0]
        residuals, converged = training.copy(), True
        for rows in folds.members:
            X, weights = sample.X[rows], sample.weights[rows]
            held = Equations.of(X, training[rows], weights, field.degree)
            rest = replace(system, gram=GramOperator.of(weight_sums - held.weight_sums))
            change = rest.solve_relative(held.target_sums, _REFIT_TOLERANCE)
            residuals[rows] += Field(change.values)(X)[:, 0]
            converged &= change.converged
        return cls(training, residuals, sample[rows], rest, converged)
