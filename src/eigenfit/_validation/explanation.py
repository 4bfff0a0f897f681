"""Shapley values, importances and partial dependence, from predictions at altered rows.

An input's contribution to one prediction is its Shapley value: the change that it makes as the
inputs of a background row are replaced by those of the row, averaged over the orders of replacing
them and over the background. Along each order the changes add up to the whole difference.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.special

from eigenfit._backend.threads import spans
from eigenfit._data.geometry import Geometry, normalised
from eigenfit._data.training_set import TrainingSet
from eigenfit._types import Array

_CHANGED_ROWS = 8000  # example rows × inputs, within the limits on the rows below
_FEWEST_ROWS, _MOST_ROWS = 64, 400
_AVERAGED_ROWS = 100
_BACKGROUND_ROWS, _BACKGROUND_DRAWS = 16, 200
_EXACT_INPUTS = 6  # with more, orders are sampled


def example_rows(data: TrainingSet) -> Array:
    """Return random training rows in the user's units, with zeros in any constant column."""
    inputs, scaling = len(np.unique(data.feature_index)), data.scaling
    X = data.sample.X[: min(max(_CHANGED_ROWS // inputs, _FEWEST_ROWS), _MOST_ROWS)]
    rows = np.zeros((len(X), data.width))
    rows[:, scaling.columns] = X * scaling.x_scale + scaling.x_centre
    return rows


@dataclass(frozen=True)
class Explanation:
    """A fitted function, and the training rows against which it is explained."""

    predict: Callable[[Array], Array]  # from rows like the examples to (rows, targets)
    examples: Array
    input_index: Array  # the user's input that each column encodes
    geometry: Geometry

    @property
    def n_inputs(self) -> int:
        return int(self.input_index.max()) + 1

    @cached_property
    def background(self) -> Array:
        """The rows that Shapley values start from: one example from each band of predictions.

        Of many such draws, this is the one whose means are nearest to those of all the examples.
        """
        X, rng = self.examples, np.random.default_rng(0)
        predicted = self.predict(X)
        bands = np.array_split(np.argsort(predicted[:, 0]), min(_BACKGROUND_ROWS, len(X)))
        draws = np.transpose([rng.choice(band, _BACKGROUND_DRAWS) for band in bands])
        imbalance = _imbalance(X, draws) + _imbalance(predicted, draws)
        return np.asarray(X[draws[imbalance.argmin()]])

    @cached_property
    def baseline(self) -> Array:
        return np.asarray(self.predict(self.background).mean(axis=0))

    def contributions(self, X: Array, batch_rows: int) -> Array:
        """Return Shapley values as (rows, inputs, targets).

        A row's values add up to its prediction less the baseline. About `batch_rows` altered rows
        are held and predicted at a time.
        """
        predicted, starts = self.predict(X), self.predict(self.background)
        total = np.zeros((len(X), self.n_inputs, predicted.shape[1]))
        rng = np.random.default_rng(0)
        for base, start in zip(self.background, starts, strict=True):
            for coalitions, weights in _coalitions(self.n_inputs, batch_rows, rng):
                for rows in spans(len(X), max(batch_rows // len(coalitions), 1)):
                    gains = self._gains(X[rows], predicted[rows], base, start, coalitions)
                    total[rows] += weights @ gains
        return total / len(starts)

    def _gains(
        self, X: Array, predicted: Array, base: Array, start: Array, coalitions: Array
    ) -> Array:
        """Return how the prediction changes when `base` takes a set of inputs from a row of X.

        The shape is (rows, coalitions, targets), and `start` is the prediction at `base`. Inputs
        that a row shares with `base` change nothing, so equal altered rows are predicted only once.
        """
        differs = np.zeros((self.n_inputs, len(X)), bool)
        np.logical_or.at(differs, self.input_index, (base != X).T)
        rows = np.repeat(np.arange(len(X)), len(coalitions))
        taken = (coalitions & differs.T[:, None]).reshape(len(rows), -1)
        # Each key is one string of bytes, since those sort far faster than rows of numbers.
        keys = np.hstack([rows[:, None].view(np.uint8), np.packbits(taken, axis=1)])
        keys = np.ascontiguousarray(keys).view(f"V{keys.shape[1]}")[:, 0]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        rows, taken = rows[firsts], taken[firsts]
        values = np.where(taken.any(axis=1, keepdims=True), predicted[rows], start)
        is_mixed = taken.any(axis=1) & (taken != differs.T[rows]).any(axis=1)
        if is_mixed.any():
            own = X[rows[is_mixed]]
            mixed = np.where(taken[is_mixed][:, self.input_index], own, base)
            values[is_mixed] = self.predict(self._on_sphere(mixed, own))
        return np.asarray(values[places] - start).reshape(len(X), len(coalitions), -1)

    @cached_property
    def importances(self) -> Array:
        """Each input's total effect (Sobol', by Jansen's estimator), as a share of their sum.

        That is the mean squared change in the prediction when the input is taken from another row.
        """
        X, n = self.examples, len(self.examples)
        shifts = range(1, min(math.ceil(_MOST_ROWS / 4 / n) + 1, n))
        before, effects = self.predict(X), np.zeros(self.n_inputs)
        spread = np.where(before.std(axis=0) > 0, before.std(axis=0), 1)
        for index in np.unique(self.input_index[np.ptp(X, axis=0) > 0]):
            for shift in shifts:
                changed = np.where(self.input_index == index, np.roll(X, shift, axis=0), X)
                after = self.predict(self._on_sphere(changed, X))
                effects[index] += np.mean(((after - before) / spread) ** 2)
        return effects / effects.sum() if effects.any() else np.full(len(effects), 1 / len(effects))

    @property
    def has_degrees(self) -> bool:
        """Whether the user gave the site as a latitude and a longitude, and not as a vector."""
        return self.geometry.is_round and bool(self.input_index[0] == self.input_index[1])

    def partial_dependence(self, index: int, values: Array, parts: slice = slice(None)) -> Array:
        """Return the mean prediction with an input's columns, or `parts`, set to each value."""
        X, means = self.examples[:_AVERAGED_ROWS].copy(), []
        columns = np.flatnonzero(self.input_index == index)[parts]
        for value in values:
            X[:, columns] = value
            means.append(self.predict(X).mean(axis=0))
        return np.array(means)

    def _on_sphere(self, changed: Array, original: Array) -> Array:
        """Return altered rows with each site made a unit vector again."""
        if not self.geometry.is_round:
            return changed
        sites = changed[:, : self.geometry.site_columns]
        if self.has_degrees:
            longitudes = np.arctan2(sites[:, 1], sites[:, 0])
            radii = np.sqrt(np.maximum(1 - sites[:, 2:] ** 2, 0))
            sites[:, :2] = radii * np.column_stack([np.cos(longitudes), np.sin(longitudes)])
        is_zero = ~sites.any(axis=1)
        sites[is_zero] = original[is_zero, : self.geometry.site_columns]
        sites[:] = normalised(sites)
        return changed


def _imbalance(values: Array, draws: Array) -> Array:
    """Return each draw's mean squared distance from the means of all the rows, standardised."""
    errors = np.array([values[draw].mean(axis=0) for draw in draws]) - values.mean(axis=0)
    return np.asarray((errors**2 / np.where(np.ptp(values, axis=0), values.var(axis=0), 1)).mean(1))


def _coalitions(d: int, batch_rows: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Yield batches of sets of the d inputs, and each input's weight on each set's prediction.

    A few inputs get every set, and so exact values. More get the sets along one random order and
    its reverse, which is still exact where inputs interact only in pairs.
    """
    if d <= _EXACT_INPUTS:
        sets = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
        others = sets.sum(axis=1) - sets.T
        yield sets, np.where(sets.T, 1, -1) / (d * scipy.special.comb(d - 1, others))
        return
    ranks = rng.permutation(d)[:, None]
    for batch in spans(d + 1, max(batch_rows // 2, 1)):
        sizes = np.arange(batch.start, batch.stop)
        # An input's step is from the set that ends just before it to the one that ends with it.
        sets, steps = (ranks < sizes).T, 1.0 * (ranks + 1 == sizes) - (ranks == sizes)
        yield np.vstack([sets, ~sets]), np.hstack([steps, -steps]) / 2
