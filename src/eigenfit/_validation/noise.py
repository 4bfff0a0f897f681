"""How the size of the errors varies with the inputs, learned from held-out residuals.

The size is a product of a few factors. Each is smooth in one input, in the prediction, or in the
site: at each of some centres it is the mean size of the residuals nearby, shrunk towards 1. Factors
are added one at a time, as long as the best one improves the held-out fit of the sizes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.special
from scipy.spatial import KDTree

from eigenfit._solvers.cells import FARTHEST
from eigenfit._solvers.held_out import Validation
from eigenfit._types import Array
from eigenfit._validation.intervals import dithered

_POWER = 4  # A size is √|residual|, since a few rows would decide a mean square.
_MOST_TARGETS = 16  # with more, each target keeps one size for all its rows
_MOST_FACTORS = 6  # for each target
_SHORTLIST = 16  # the inputs that are tried as factors
_EVIDENCE = 2.0  # the log likelihood that a factor must gain, beyond the best gain by chance
_PRIOR_ROWS = (3, 12, 48)  # the weights to try for the prior size of 1 at a centre, in rows
_REGION_ROWS = (6, 24, 96)  # the rows to try for each centre of a map
_NEAREST = 8  # the centres between which a site is interpolated
_USUAL = 0.9  # the quantile of the held-out variances that `NoiseModel.usual` holds
_LIFTS = np.linspace(0, 1.5, 7)  # the lifts to try, as multiples of a lognormal's σ²/2


@dataclass(frozen=True)
class Factor:
    """One factor of the size of a target's errors, interpolated between values at centres."""

    target: int
    columns: Array  # of a scaled row, followed by its predictions
    centres: Array
    values: Array


@dataclass(frozen=True)
class NoiseModel:
    """Gives each row and target a factor on the variance of its error bar, which averages 1."""

    factors: tuple[Factor, ...]
    level: Array  # for each target, the constant that makes that average 1
    lift: Array  # times the factor, it is added to a predicted log, since noise raises the mean
    usual: Array  # a high variance among the held-out rows, before the factor

    def __call__(self, X: Array, predictions: Array) -> Array:
        rows, sizes = np.hstack([X, predictions]), np.ones_like(predictions)
        for factor in self.factors:
            nearest, weights = _interpolation(rows[:, factor.columns], factor.centres)
            sizes[:, factor.target] *= (weights * factor.values[nearest]).sum(axis=1)
        return np.asarray(self.level * sizes**_POWER)

    def gap_variance(self, factors: Array, variance: Array) -> Array:
        """Return the variance to add back, where a factor below 1 has narrowed a gap's error bar.

        Small errors were seen only near the rows, so variance above the usual level is not
        narrowed.
        """
        return np.asarray(np.maximum(1 - factors, 0) * np.maximum(variance - self.usual, 0))

    def lifted(self, validation: Validation, factors: Array, slope: Array) -> "NoiseModel":
        """Return the model with the lift that gives exp(slope · y) the least Poisson deviance."""
        weights, logs = validation.sample.weights, slope * validation.sample.y
        errors, truth = slope * validation.residuals, weights[:, None] * np.exp(logs)
        half = np.average(errors**2, axis=0, weights=weights) / 2 / factors.mean(axis=0)
        half *= np.ptp(factors, axis=0) > 0
        deviances = [
            scipy.special.logsumexp(means, axis=0, b=weights[:, None])
            - (truth * means).sum(axis=0) / truth.sum(axis=0)
            for means in (logs - errors + lift * half * factors for lift in _LIFTS)
        ]
        return replace(self, lift=_LIFTS[np.argmin(deviances, axis=0)] * half / slope)


def learn_noise(
    validation: Validation, variances: Array, units: Array, site_columns: int
) -> tuple[NoiseModel, Array]:
    """Return the noise model, and its held-out factor at each row.

    `units` labels the rows that are left out together, such as a group or a record's copies.
    """
    rows, residuals = validation.sample, validation.residuals
    predictions, targets = rows.y - residuals, residuals.shape[1]
    points = np.column_stack([rows.X, *map(dithered, predictions.T, residuals.T)])
    factors, held_out, d = [], np.ones_like(residuals), rows.X.shape[1]
    wanted = (math.log(d + 1) + _EVIDENCE) / len(np.unique(units))
    for target in range(targets if targets <= _MOST_TARGETS else 0):
        sizes = (residuals[:, target] ** 2 / variances[:, target]) ** (1 / _POWER)
        views = [[column] for column in (*_shortlist(rows.X, sizes), d + target)]
        views += [[*range(site_columns)]] * (site_columns > 1)
        partitions = list(_partitions(points, views, units))
        for columns, centres, values, found in _greedy_factors(partitions, sizes, wanted):
            factors.append(Factor(target, columns, centres, values))
            held_out[:, target] *= found**_POWER
    level = (rows.weights @ variances) / (rows.weights @ (variances * held_out))
    usual = np.quantile(variances, _USUAL, axis=0)
    return NoiseModel(tuple(factors), level, np.zeros(targets), usual), level * held_out


class _Partition(NamedTuple):
    """A candidate factor: its centres, and each row's weights on the nearest of them."""

    columns: Array
    centres: Array
    nearest: Array
    weights: Array
    pairs: Array | None  # equal for the entries of one unit and one centre, if units have several

    def smoothed(self, sizes: Array) -> tuple[float, Array, Array]:
        """Return the gamma loss, each row's held-out size and each centre's, at the best prior."""

        def sums(values: Array) -> tuple[Array, Array]:
            totals = np.bincount(self.nearest.ravel(), values.ravel(), len(self.centres))
            own = values
            if self.pairs is not None:
                own = np.bincount(self.pairs, values.ravel())[self.pairs]
            return totals, totals[self.nearest] - own.reshape(values.shape)

        counts, other_counts = sums(self.weights)
        totals, other_totals = sums(self.weights * sizes[:, None])
        fits = []
        for prior in _PRIOR_ROWS:
            at_centres = (other_totals + prior) / (other_counts + prior)
            found = np.einsum("ij,ij->i", self.weights, at_centres)
            loss = float(np.mean(np.log(found) + sizes / found))
            fits.append((loss, found, (totals + prior) / (counts + prior)))
        return min(fits, key=lambda fit: fit[0])


def _shortlist(X: Array, sizes: Array) -> Array:
    """Return the columns in which a parabola explains the sizes best."""
    centred = X - X.mean(axis=0)
    squares = centred**2 - (centred**2).mean(axis=0)
    explained = sum((sizes @ B) ** 2 / ((B**2).sum(axis=0) + 1e-100) for B in (centred, squares))
    return np.argsort(explained)[-_SHORTLIST:]


def _greedy_factors(
    partitions: list[_Partition], sizes: Array, wanted: float
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield the best factor in turn, while it gains `wanted` in log likelihood for each row.

    Each comes as its columns, its centres, its values there, and its held-out value at each row.
    """
    for _ in range(_MOST_FACTORS if partitions and sizes.any() else 0):
        sizes = sizes / sizes.mean()
        fits = ((each, *each.smoothed(sizes)) for each in partitions)
        best, loss, found, values = min(fits, key=lambda fit: fit[1])
        if 1 - loss <= wanted * sizes.var():  # A constant size has a loss of 1.
            return
        yield best.columns, best.centres, values, found
        sizes = sizes / found


def _partitions(points: Array, views: list[list[int]], units: Array) -> Iterator[_Partition]:
    """Yield the candidate factors for each set of columns in `views`.

    The centres of one column are its quantiles. Those of a map are its first rows, which are a
    random sample.
    """
    n, are_single = len(points), len(np.unique(units)) == len(units)
    for columns in views:
        seen = points[:, columns]
        if len(columns) == 1:
            ranks = np.linspace(0, n - 1, 2 + round(n ** (1 / 3) / 2)).astype(int)
            options = [np.unique(np.sort(seen, axis=0)[ranks])[:, None]]
        else:
            options = [np.unique(seen[: n // size], axis=0) for size in _REGION_ROWS]
        for centres in options:
            if len(centres) > 1:
                nearest, weights = _interpolation(seen, centres)
                entries = (units[:, None] * len(centres) + nearest).ravel()
                pairs = None if are_single else np.unique(entries, return_inverse=True)[1]
                yield _Partition(np.array(columns), centres, nearest, weights, pairs)


def _interpolation(points: Array, centres: Array) -> tuple[Array, Array]:
    """Return each point's nearest centres and their weights: linear in 1-D, else Shepard's."""
    if centres.shape[1] == 1:
        place = np.interp(points[:, 0], centres[:, 0], np.arange(len(centres)))
        below = np.minimum(place.astype(int), len(centres) - 2)
        return below[:, None] + [0, 1], np.column_stack([1 - (place - below), place - below])
    count = min(_NEAREST + 1, len(centres))
    distances, nearest = KDTree(centres).query(points.clip(-FARTHEST, FARTHEST), count)
    weights = (distances[:, -1:] - distances[:, :-1]) ** 2
    weights[weights[:, 0] == 0, 0] = 1  # equally far from all of them
    return nearest[:, :-1], weights / weights.sum(axis=1, keepdims=True)
