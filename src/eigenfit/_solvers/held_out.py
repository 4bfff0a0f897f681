"""Held-out errors, for every solver: which rows are scored, and how they are left out.

With H the hat matrix and r = y − Hy, the residuals of a set of rows g that is left out are

    (I − H_gg)⁻¹ r_g,

which for a single row is r_i / (1 − H_ii). That is exact for ridge, and an estimate for other
filters. Weights enter by scaling each row by √w.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._data.sample import Sample, hash_rows
from eigenfit._data.training_set import TrainingSet
from eigenfit._messages import Remedy
from eigenfit._types import Array

_FEWEST_GROUPS = 5  # that are scored, however large they are
_GROUP_FLOPS = 1e11  # the work that may go into leaving out more rows than the sample has


# From the targets and the predictions, both (rows, targets), to each row's loss.
Loss: TypeAlias = Callable[[Array, Array], Array]


class Losses(NamedTuple):
    """The held-out loss of each of some rows. Any two models can be compared by these."""

    positions: Array
    values: Array
    groups: Array | None = None

    def among(self, positions: Array) -> "Losses":
        """Return the losses of the rows at these positions."""
        rows = np.isin(self.positions, positions)
        groups = None if self.groups is None else self.groups[rows]
        return Losses(self.positions[rows], self.values[rows], groups)


@dataclass(frozen=True)
class Validation:
    """The residuals of a sample's rows, each predicted without itself or without its group."""

    sample: Sample
    residuals: Array  # (rows, targets)
    mean_square: Array  # for each target, estimated over all the rows
    leverage: Array | None = None  # H_ii, where rows were left out one at a time
    is_exact: bool = True  # whether refitting would give the same residuals
    folds: int | None = None  # the number of refits, where each left out many rows or groups
    variances: Array | None = None  # of the residuals, as the posterior predicts; 0 where unknown
    loss: Loss | None = None  # None is the squared error

    @classmethod
    def of(cls, sample: Sample, predictions: Array, loss: Loss | None = None) -> "Validation":
        """Score held-out predictions that came from an approximation."""
        residuals = sample.y - predictions
        return cls(sample, residuals, sample.mean_square(residuals), is_exact=False, loss=loss)

    @property
    def predictions(self) -> Array:
        return np.asarray(self.sample.y - self.residuals)

    @property
    def score(self) -> float:
        """The mean loss, in units in which predicting the mean scores about 1."""
        if self.loss is None:
            return float(self.mean_square.mean())  # the targets are standardised
        sample = self.sample
        mean = np.broadcast_to(np.average(sample.y, axis=0, weights=sample.weights), sample.y.shape)
        baseline = np.average(self.loss(sample.y, mean), weights=sample.weights)
        return float(self.losses.values.mean() / (baseline or 1))

    @property
    def losses(self) -> Losses:
        sample = self.sample
        if self.loss is None:
            values = (sample.weights[:, None] * self.residuals**2 + sample.scatter).mean(axis=1)
        else:
            values = sample.weights * self.loss(sample.y, self.predictions)
        return Losses(sample.positions, values / sample.weights.mean(), sample.groups)

    @property
    def absolute_errors(self) -> Array:
        """Each row's mean absolute residual, rescaled to that of a row of weight 1."""
        return np.asarray(np.sqrt(self.sample.weights) * np.abs(self.residuals).mean(axis=1))

    def with_residuals(self, residuals: Array) -> "Validation":
        """Return the validation after a correction, which no refit would reproduce exactly."""
        growth = self.sample.mean_square(residuals) - self.sample.mean_square(self.residuals)
        mean_square = np.maximum(self.mean_square + growth, 0)
        return replace(self, residuals=residuals, mean_square=mean_square, is_exact=False)


@dataclass(frozen=True)
class HeldOut:
    """The validation of several filters at once."""

    sample: Sample
    residuals: Array  # (rows, filters, targets)
    leverage: Array | None = None  # (rows, filters)
    correction: Array | float = 1.0  # (filters, targets): the error of all rows over the sample's

    @property
    def mean_square(self) -> Array:
        return np.asarray(self.correction * self.sample.mean_square(self.residuals))

    def blended(self, other: "HeldOut", share: float) -> "HeldOut":
        """Return the validation of a blend of two fits, in which `other` has this share."""

        def blend(own: Any, theirs: Any) -> Any:
            return None if own is None else own + share * (theirs - own)

        return HeldOut(
            self.sample,
            blend(self.residuals, other.residuals),
            blend(self.leverage, other.leverage),
            blend(self.correction, other.correction),
        )

    def of_filter(self, index: int, *, is_exact: bool) -> Validation:
        """Return the validation of the filter at this index."""
        leverage = None if self.leverage is None else self.leverage[:, index].copy()
        residuals = self.residuals[:, index].copy()
        return Validation(self.sample, residuals, self.mean_square[index], leverage, is_exact)


def scored_rows(data: TrainingSet, size: int) -> Sample:
    """Return the rows that validate a fit on `size` functions: all, or as many as is quick.

    Groups are taken whole, so their rows may be too many to hold as features at once.
    """
    effort = data.resources.effort
    within_memory = max(2, min(data.resources.memory // (FLOAT_BYTES * 6 * size), data.most_rows))
    if data.groups is not None:
        quick = max(effort.exact_rows, int(_GROUP_FLOPS / size**2))
        return _whole_groups(data, data.groups, min(quick, effort.scored_rows, within_memory))
    is_few = data.distinct <= max(effort.exact_rows, 10 * size)
    wanted = effort.exact_rows if is_few else effort.few_scored_rows
    return data.sample[: min(wanted, within_memory)]


def _whole_groups(data: TrainingSet, groups: Array, most_rows: int) -> Sample:
    """Return all the rows of some random groups, which have about `most_rows` in all."""
    if data.is_all_sampled and len(data.sample) <= most_rows:
        return data.sample
    sizes, codes = np.bincount(groups), np.arange(groups.max() + 1)
    is_sampled = np.isin(codes, np.asarray(data.sample.groups))  # so it has rows of some weight
    order = np.lexsort((hash_rows(codes[:, None], data.sampler.seed), ~is_sampled))
    count = max(_FEWEST_GROUPS, np.searchsorted(np.cumsum(sizes[order]), most_rows, "right"))
    is_chosen = np.isin(codes, order[:count])
    data.resources.require(
        3 * sizes[is_chosen].sum() * (data.row_floats + 8),
        f"Leaving out groups of up to {sizes[is_chosen].max():,} rows",
        Remedy("give smaller {}", "groups"),
    )
    return data.sampler.gather(data.rows, lambda rows: is_chosen[rows.groups])


def group_members(groups: Array) -> Iterator[Array]:
    """Yield the rows of all the groups of one size as a (groups, size) array, for each size."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        yield order[starts[sizes == size, None] + np.arange(size)]


def leave_out(complement: Array, residuals: Array) -> Array:
    """Return (I − H_gg)⁻¹ r_g for a batch of groups, overwriting `complement`, or I − H_gg."""
    diagonal = np.einsum("gii->gi", complement)
    # A group that holds nearly all the weight leaves its block singular to working precision.
    diagonal += 4 * np.spacing(np.abs(diagonal).max(axis=1, keepdims=True))
    return np.linalg.solve(complement, residuals)
