"""Rows that share an input: replicates, whose targets differ, and copies of one record.

A solver leaves all the rows of an input out together, which scores it on inputs never seen. But
a replicate is a new measurement at a known input, so here each is left out alone. Their scatter
gives the noise σ². If the fit misses the mean of an input, of weight W, by a variance v beyond
that noise, the best prediction there keeps the share v / (v + σ²/W) of the miss: kriging's nugget.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.special
from scipy.spatial import KDTree

from eigenfit._backend.tolerances import FULL_LEVERAGE, SAME_INPUT
from eigenfit._data.sample import Sample, hash_rows
from eigenfit._data.training_set import TrainingSet, is_design, is_replicated
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.posterior import Factorised
from eigenfit._types import Array

_SIGNIFICANCE = 0.01  # of the F-test for a nugget


@dataclass(frozen=True)
class KnownInputs(Factorised):
    """Inputs that were measured repeatedly, where these values replace the smooth fit's."""

    X: Array
    means: Array  # (inputs, targets)
    variances: Array  # of a new measurement
    noise: Array | None = None  # the noise in that variance, which formats 1 and 2 do not hold

    def find(self, X: Array) -> tuple[Array, Array]:
        """Return the rows of X that lie at a known input, and the index of that input."""
        tree, span = self._index
        distances, nearest = tree.query(X / span, p=np.inf, distance_upper_bound=SAME_INPUT)
        rows = np.flatnonzero(np.isfinite(distances))
        return rows, nearest[rows]

    @cached_property
    def _index(self) -> tuple[KDTree, Array]:
        span = np.ptp(self.X, axis=0)
        span[span == 0] = 1
        return KDTree(self.X / span), span


def validation_by_row(
    data: TrainingSet, validation: Validation, *, has_nugget: bool = False
) -> tuple[Validation, KnownInputs | None]:
    """Return the validation of the user's own rows, given that of their merged inputs.

    With `has_nugget`, also return the inputs whose own means are to replace the smooth fit.
    """
    inputs = validation.sample
    if (inputs.copies == 1).all():
        return validation, None
    rows, index = members(data, inputs)
    held_out = (inputs.y - validation.residuals)[index]
    shares = rows.weights / inputs.weights[index]
    leverage = None if validation.leverage is None else shares * validation.leverage[index]
    together = replace(validation, sample=rows, residuals=rows.y - held_out, leverage=leverage)
    if inputs.groups is not None:
        return together, None

    repeats = _Repeats(inputs, rows, index, validation)
    is_complete = int(inputs.copies.sum()) == data.count
    nugget = repeats.nugget() if has_nugget and is_complete else np.zeros(1)
    residuals = rows.y - repeats.held_out(nugget)
    gain = rows.mean_square(residuals) / np.maximum(rows.mean_square(together.residuals), 1e-300)
    alone = replace(together, residuals=residuals, mean_square=gain * validation.mean_square)
    return alone, repeats.known_inputs(nugget) if nugget.any() else None


def members(data: TrainingSet, inputs: Sample) -> tuple[Sample, Array]:
    """Return the unmerged rows at these inputs, and the index of each one's input.

    If they are very many, a random share of them is returned.
    """
    identities = inputs.keys[:, 1]
    most = min(data.resources.effort.scored_rows, data.most_rows)
    stride = np.uint64(-(-inputs.copies.sum() // most))

    def is_wanted(rows: Sample) -> Array:
        is_drawn = hash_rows(rows.positions[:, None], 0) % stride == 0
        return np.asarray(np.isin(rows.keys[:, 1], identities) & is_drawn)

    rows = data.sampler.gather(data.rows, is_wanted)
    return rows, inputs.index_of(rows)


class _Repeats:
    """The statistics of repeated inputs. A miss is the held-out residual of an input's mean."""

    def __init__(self, inputs: Sample, rows: Sample, index: Array, validation: Validation) -> None:
        self.inputs, self.rows, self.index = inputs, rows, index
        self.misses, self.weights = validation.residuals, inputs.weights[:, None]
        leverage = np.zeros(len(inputs)) if validation.leverage is None else validation.leverage
        self.leverage = leverage.clip(0, 1 - FULL_LEVERAGE**2)[:, None]
        self.is_replicated = is_replicated(inputs)
        self.is_repeated = self.is_replicated | is_design(inputs)
        # In a file that was duplicated whole, a replicate goes out with its copies.
        records = np.column_stack([index, rows.y])[self.is_replicated[index]]
        counts = np.unique(records, axis=0, return_counts=True)[1]
        self.multiplicity = max(int(np.gcd.reduce(counts)), 1)
        self.freedom = np.sum(inputs.copies[self.is_replicated] / self.multiplicity - 1)
        self.noise = inputs.scatter[self.is_replicated].sum(axis=0) / max(self.freedom, 1)

    def nugget(self) -> Array:
        """Return the nugget v of each target, or 0 if an F-test puts the misses down to noise."""
        squares, weights = self.misses[self.is_repeated] ** 2, self.weights[self.is_repeated]
        if not len(squares):
            return np.zeros(1)
        noise = np.maximum(self.noise, 1e-100)
        f = (weights * squares).mean(axis=0) / noise
        p = scipy.special.fdtrc(len(squares), max(self.freedom, 1), f)
        precision = 1 / (noise / weights + squares.mean(axis=0)) ** 2
        excess = np.average(squares - noise / weights, axis=0, weights=precision)
        return np.where(p < _SIGNIFICANCE, np.maximum(excess, 0), 0.0)

    def _share(self, nugget: Array, weights: Array, inputs: Array) -> Array:
        """Return the share of its miss that each input's prediction takes up, at these weights."""
        odds = (self.leverage / (1 - self.leverage) / self.weights)[inputs] * weights
        kept = nugget * weights / np.maximum(nugget * weights + self.noise, 1e-300)
        return np.asarray(np.maximum(odds / (1 + odds), kept))

    def held_out(self, nugget: Array) -> Array:
        """Return each row's prediction from all the others, including those at its own input."""
        index, own = self.index, self.multiplicity * self.rows.weights[:, None]
        smooth, total = (self.inputs.y - self.misses)[index], self.weights[index]
        others = np.where(self.is_replicated[index, None], np.maximum(total - own, 0), 0)
        others_miss = total * self.misses[index] - own * (self.rows.y - smooth)
        others_miss /= np.where(others > 0, others, np.inf)
        return np.asarray(smooth + self._share(nugget, others, index) * others_miss)

    def known_inputs(self, nugget: Array) -> KnownInputs:
        """Return the predictions and their variances at the repeated inputs."""
        chosen = np.flatnonzero(self.is_repeated)
        inputs, weights = self.inputs[chosen], self.weights[chosen]
        share = self._share(nugget, weights, chosen)
        typical_weight = self.multiplicity * inputs.weights.sum() / inputs.copies.sum()
        return KnownInputs(
            inputs.X,
            inputs.y - (1 - share) * self.misses[chosen],
            self.noise * (1 / typical_weight + share / weights),
            self.noise / typical_weight,
        )
