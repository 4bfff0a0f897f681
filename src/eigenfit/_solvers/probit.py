"""The probit likelihood: a process for each class, plus unit noise, is positive in that class.

Two classes need one process. The processes share a kernel and nothing else, and a softmax that is
fitted to their held-out means joins them into calibrated probabilities (Platt's scaling).
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
import scipy.optimize
import scipy.special

from eigenfit._backend.rows import Block, MappedRows
from eigenfit._backend.threads import serial_blas
from eigenfit._data.sample import Sample
from eigenfit._data.scaling import Scaling
from eigenfit._data.training_set import TrainingSet, is_design
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._solvers.likelihoods import Gaussian, Link
from eigenfit._solvers.propagation import Normal
from eigenfit._types import Array

Labelled = TypeVar("Labelled", Block, Sample)

LEAST_PROBABILITY = 1e-12
_LOGIT = 1.7  # Φ(z) is close to the logistic function of this times z
_BIAS, _MIXING = 2.0, 0.5  # the deviations of their priors
_LAPSE = 2e-3  # the median of its prior
_FARTHEST = 5.0  # deviations of a prior, past which a slope could overflow, or every label lapse
_DISAGREEING = 0.05  # of repeated inputs: with fewer, the repeats are copies of records


def for_and_against(rows: Block | Sample) -> Array:
    """(processes, rows, 2): the counts of labels, from the rows' shares of each class."""
    return tallied(rows.weights[:, None] * rows.y)


def tallied(counts: Array) -> Array:
    own = counts[:, 1:] if counts.shape[1] == 2 else counts
    return np.stack([own.T, np.maximum(counts.sum(axis=1) - own.T, 0)], axis=2)


def log_losses(truth: Array, probabilities: Array) -> Array:
    return np.asarray(-(truth * np.log(np.maximum(probabilities, LEAST_PROBABILITY))).sum(axis=1))


@dataclass(frozen=True)
class Softmax(Link):
    """From the processes' means f to each class's probability.

    With z = f / spread, the logits are z · matrix + bias + bend · (the log odds of Φ(z)). So a
    class can learn from the others' processes, and its tails lie between logistic and Gaussian.
    A small share of the labels ignore the inputs (the lapse rate), so no class is ever ruled out.
    """

    spread: float
    matrix: Array  # (processes, classes)
    bias: Array
    bend: float
    floors: Array  # the lapse rate, times each class's share

    @classmethod
    def of(cls, held_out: Normal, counts: Array) -> "Softmax":
        """The most probable, given each row's counts of each class."""
        spread = math.sqrt(1 + max(np.median(held_out.variances), 0))
        z, classes = held_out.means / spread, counts.shape[1]
        own, shares = np.eye(classes)[-z.shape[1] :], counts.sum(axis=0) + 0.5
        odds, straight, shares = _log_odds(z) @ own, _LOGIT * z @ own, shares / shares.sum()

        def unpacked(point: Array) -> "Softmax":
            (line, bend), bias = np.exp(point[:2]) / 2, _BIAS * point[3 : 3 + classes]
            mixing = _MIXING * point[3 + classes :].reshape(own.shape) * (classes > 2)
            lapse = scipy.special.expit(math.log(_LAPSE) + point[2])
            return cls(spread, _LOGIT * line * own + mixing, bias, bend, lapse * shares)

        def objective(point: Array) -> tuple[float, Array]:
            link = unpacked(point)
            chances = link._chances(z @ link.matrix + link.bias + link.bend * odds)
            lapse, heeding = link.floors.sum(), chances - link.floors
            heeded = counts * heeding / chances  # the labels that were no lapses
            misses = heeded.sum(axis=1, keepdims=True) / (1 - lapse) * heeding - heeded
            in_slopes = np.exp(point[:2]) / 2 * [np.vdot(misses, each) for each in (straight, odds)]
            in_lapse = heeded.sum() - (1 - lapse) * counts.sum()
            in_mixing = _MIXING * (classes > 2) * (z.T @ misses).ravel()
            gradient = np.r_[in_slopes, in_lapse, _BIAS * misses.sum(axis=0), in_mixing]
            return point @ point / 2 - np.vdot(counts, np.log(chances)), gradient + point

        start = np.zeros(3 + classes + own.size)
        bounds = [(None, _FARTHEST)] * 3 + [(None, None)] * (len(start) - 3)
        with serial_blas():  # NumPy's and SciPy's idle threads would spin against each other.
            found = scipy.optimize.minimize(
                objective,
                start,
                method="L-BFGS-B",
                jac=True,
                bounds=bounds,
                options={"maxiter": 100},
            )
        return unpacked(found.x)

    @property
    def name(self) -> str:
        return "softmax"

    def __call__(self, z: Array) -> Array:
        z = z / self.spread
        logits = z @ self.matrix + self.bias
        logits[:, -z.shape[1] :] += self.bend * _log_odds(z)
        return self._chances(logits)

    def _chances(self, logits: Array) -> Array:
        heeding = (1 - self.floors.sum()) * scipy.special.softmax(logits, axis=1)
        return np.asarray(self.floors + heeding)


def _log_odds(z: Array) -> Array:
    return np.asarray(scipy.special.log_ndtr(z) - scipy.special.log_ndtr(-z))


@dataclass(frozen=True)
class Probit(Gaussian):
    """In `data`, a row's targets are its shares of the classes, and its weight counts labels."""

    are_replicates: bool  # rows with equal inputs are separate records, and not copies of one
    multiplicity: int | None  # the rows that make one record; None if the weights count records

    @classmethod
    def of(cls, data: TrainingSet, link: Link | None = None) -> "Probit":
        """An average record counts as one label, in each class.

        So neither the weights' unit nor copies of the file feign more evidence, and weights that
        only change the mix of classes are left to the softmax.
        """
        sample = data.sample
        shares = _shares(data.scaling, sample.y)
        weights, n_classes = sample.weights[:, None] * shares, (shares > 0).sum(axis=1)
        is_grid = is_design(sample) and _has_few_levels(sample.X)
        are_replicates = is_grid or (n_classes > 1).sum() > _DISAGREEING * (sample.copies > 1).sum()
        multiplicity: int | None = 1
        if are_replicates and not is_grid:
            multiplicity = (
                int(np.gcd.reduce(np.rint(sample.copies[:, None] * shares).astype(int), axis=None))
                or 1
            )
        records = sample.copies / (multiplicity or 1) if are_replicates else np.ones(len(sample))
        typical = np.full(shares.shape[1], records.sum() / weights.sum())
        factors = np.divide(
            records @ shares, weights.sum(axis=0), out=typical, where=weights.any(axis=0)
        )
        is_whole = np.allclose(weights, weights.round(), rtol=1e-9, atol=0)
        if are_replicates and is_whole and (sample.copies == n_classes).all():  # a table of counts
            factors, multiplicity = np.ones(len(factors)), None
        counted = partial(_counted, data.scaling, factors)
        counts = replace(data, rows=MappedRows(data.rows, counted, data.d), sample=counted(sample))
        return cls(data, counts, Link(), bool(are_replicates), multiplicity)

    @property
    def shares(self) -> Array:
        """Of the weight, in each class."""
        return self.original.scaling.y_centre

    def record(self, rows: Sample) -> Array:
        """The counts that are left out to score each of the user's rows."""
        return (
            rows.y
            if self.multiplicity is None
            else self.multiplicity * rows.weights[:, None] * rows.y
        )


class ClassValidation(Validation):
    """Its residuals are a row's shares of the classes, less their held-out probabilities."""

    @classmethod
    def of(cls, sample: Sample, probabilities: Array) -> "ClassValidation":
        residuals = sample.y - probabilities
        return cls(sample, residuals, sample.mean_square(residuals), is_exact=False)

    @property
    def losses(self) -> Losses:
        sample = self.sample
        values = log_losses(sample.y, sample.y - self.residuals)
        return Losses(
            sample.positions, sample.weights / sample.weights.mean() * values, sample.groups
        )


def _has_few_levels(X: Array) -> bool:
    return max(len(np.unique(column)) for column in X.T) <= max(math.sqrt(len(X)), 10)


def _shares(scaling: Scaling, y: Array) -> Array:
    return scaling.outputs(y).round(12) + 0.0


def _counted(scaling: Scaling, factors: Array, rows: Labelled) -> Labelled:
    counts = _shares(scaling, rows.y) * factors
    totals = counts.sum(axis=1)
    changes = {"y": counts / totals[:, None], "weights": rows.weights * totals}
    return rows._replace(**changes) if isinstance(rows, Block) else replace(rows, **changes)
