"""Validation without a matrix: hold some rows out, and solve for the change in the coefficients.

Removing rows h moves the solution by −A₋ₕ⁻¹ Yₕᵀ W rₕ, where r are their residuals in the full fit.
That takes sums over those rows alone, and few steps, since a rough answer will do.
"""

from dataclasses import dataclass, replace

import numpy as np

from eigenfit._data.sample import Sample, hash_rows
from eigenfit._data.training import TrainingSet
from eigenfit._harmonics.conjugate import System, dot
from eigenfit._harmonics.equations import Equations
from eigenfit._harmonics.field import Field
from eigenfit._harmonics.gram import GramOperator
from eigenfit._solve.validation import scored_rows
from eigenfit._types import Array

_ROW_FOLDS, _GROUP_FOLDS = 20, 10  # each holds at most about one in this many of all the rows
_TOLERANCE = 1e-4  # of the squared residual at the start


@dataclass(frozen=True)
class Folds:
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
        codes, owners = np.unique(np.asarray(sample.groups), return_inverse=True)
        count = min(-(-_GROUP_FOLDS * int(sample.copies.sum()) // data.count), len(codes))
        ranks = np.argsort(np.argsort(hash_rows(codes[:, None], data.sampler.seed)))
        return cls(sample, [np.flatnonzero(ranks[owners] % count == k) for k in range(count)])

    def first(self, count: int) -> "Folds":
        """Some of the folds, as a validation of their own."""
        ends = np.cumsum([len(rows) for rows in self.members[:count]])
        sample = self.sample[np.concatenate(self.members[:count])]
        return Folds(sample, np.split(np.arange(ends[-1]), ends[:-1]))


@dataclass(frozen=True)
class Refits:
    """Each fold's residuals when it is left out."""

    training: Array  # the residuals in the full fit
    residuals: Array
    last_rows: Sample  # those of the last fold
    last_system: System  # without them
    converged: bool

    @classmethod
    def of(cls, folds: Folds, weight_sums: Array, system: System, field: Field) -> "Refits":
        """`field` solves `system`, whose preconditioner serves every fold."""
        sample = folds.sample
        training = (sample.y - field(sample.X))[:, 0]
        residuals, converged = training.copy(), True
        for rows in folds.members:
            X, weights = sample.X[rows], sample.weights[rows]
            # At unit size, since they share one complex transform with the weights.
            size = np.sqrt(np.average(training[rows] ** 2, weights=weights)) or 1.0
            held = Equations.of(X, training[rows] / size, weights, field.degree)
            rest = replace(system, gram=GramOperator.of(weight_sums - held.weight_sums))
            right = held.target_sums
            change = rest.solve(right, _TOLERANCE * dot(right, right / rest.roots**2))
            residuals[rows] += size * Field(change.values)(X)[:, 0]
            converged &= change.converged
        return cls(training, residuals, sample[rows], rest, converged)
