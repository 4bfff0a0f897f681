"""What a fitted function does with each input, found by changing it in some training rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenfit._data.geometry import SITE_COLUMNS, normalised
from eigenfit._data.training_set import TrainingSet
from eigenfit._types import Array

_CHANGED_ROWS = 8000  # over all the inputs, unless that leaves too few for each
_FEWEST_ROWS, _MOST_ROWS = 64, 400
_AVERAGED_ROWS = 100


def example_rows(data: TrainingSet) -> Array:
    """Random training rows as the user gave them, with zeros for the columns that were constant."""
    inputs, scaling = len(np.unique(data.input_index)), data.scaling
    X = data.sample.X[: min(max(_CHANGED_ROWS // inputs, _FEWEST_ROWS), _MOST_ROWS)]
    rows = np.zeros((len(X), data.width))
    rows[:, scaling.columns] = X * scaling.x_scale + scaling.x_centre
    return rows


@dataclass(frozen=True)
class Explanation:
    predict: Callable[[Array], Array]  # from rows like the examples to (rows, targets)
    examples: Array
    input_index: Array  # the user's input that each column encodes
    geometry: str

    @cached_property
    def importances(self) -> Array:
        """Each input's total effect (Sobol', by Jansen's estimator), as a share of their sum.

        That is the mean squared change in the prediction when the input is taken from another row.
        """
        X, n = self.examples, len(self.examples)
        shifts = range(1, min(math.ceil(_MOST_ROWS / 4 / n) + 1, n))
        before, effects = self.predict(X), np.zeros(self.input_index.max() + 1)
        spread = np.where(before.std(axis=0) > 0, before.std(axis=0), 1)
        for index in np.unique(self.input_index[np.ptp(X, axis=0) > 0]):
            for shift in shifts:
                changed = np.where(self.input_index == index, np.roll(X, shift, axis=0), X)
                after = self.predict(self._on_sphere(changed, X))
                effects[index] += np.mean(((after - before) / spread) ** 2)
        return effects / effects.sum() if effects.any() else np.full(len(effects), 1 / len(effects))

    @property
    def site_columns(self) -> int:
        return {"sphere": len(self.input_index), "globe": SITE_COLUMNS}.get(self.geometry, 0)

    def partial_dependence(self, index: int, values: Array) -> Array:
        """The mean prediction with the input's columns set to each row of `values`."""
        X, means = self.examples[:_AVERAGED_ROWS].copy(), []
        for value in values:
            X[:, self.input_index == index] = value
            means.append(self.predict(X).mean(axis=0))
        return np.array(means)

    def _on_sphere(self, changed: Array, original: Array) -> Array:
        if not self.site_columns:
            return changed
        sites = changed[:, : self.site_columns]
        if (
            self.input_index[0] == self.input_index[1]
        ):  # x and y are a longitude, and z is a latitude
            longitudes = np.arctan2(sites[:, 1], sites[:, 0])
            radii = np.sqrt(np.maximum(1 - sites[:, 2:] ** 2, 0))
            sites[:, :2] = radii * np.column_stack([np.cos(longitudes), np.sin(longitudes)])
        is_zero = ~sites.any(axis=1)
        sites[is_zero] = original[is_zero, : self.site_columns]
        sites[:] = normalised(sites)
        return changed
