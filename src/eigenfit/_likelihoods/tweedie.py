"""The Tweedie likelihood for counts and amounts: a log link, and a variance of φ μᵖ / weight.

The posterior's mode is found by iteratively reweighted least squares. Around the current log rate
η = log μ, a row with the rate y becomes the working response η + (y − μ)/μ, with the precision
weight · μ²⁻ᵖ / φ. So each step is one weighted Gaussian solve, and the ridge holds φ. Rates are
measured in units of their mean.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np
import scipy.special

from eigenfit._backend.rows import Block, MappedRows
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet, is_design
from eigenfit._likelihoods.distributions import HurdleGamma, NegativeBinomial
from eigenfit._likelihoods.likelihood import Calibrated, Likelihood, Process, target_validation
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Exponential
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Function, Solution
from eigenfit._types import Array
from eigenfit._validation.replicates import validation_by_row
from eigenfit._validation.scores import Scores

LogRate: TypeAlias = Callable[[Array], Array]  # from scaled rows to a column of η

LONGEST_STEP = 1.5  # the most by which one step changes η, at any row
LEAST_RATE = 1e-3  # times the mean rate. In a deviance, a lower prediction counts as this
_LOG_LIMIT = 20.0  # the limit on |η|, which keeps its exponential finite and positive
# The root mean square step in η at which the iteration ends, and the most steps that it takes.
_PRECISE, _QUICK = (1e-8, 60), (0.06, 5)
_AMOUNTS_POWER = 1.5  # of the deviance that scores amounts


def deviances(y: Array, means: Array, power: float) -> Array:
    """Return Tweedie's unit deviance of each entry, for a power from 1 up to but not 2."""
    if power == 1:
        return np.asarray(2 * scipy.special.kl_div(y, means))
    a, b = 1 - power, 2 - power
    return np.asarray(2 * np.maximum(y**b / (a * b) - y * means**a / a + means**b / b, 0))


@dataclass(frozen=True)
class Rates:
    """The map from one scaled target to its rate in units of the mean, and its held-out loss."""

    zero: float  # the scaled target at which the user's is zero
    unit: float  # the mean rate, as a distance from that
    is_count: bool  # all the targets are whole numbers

    @classmethod
    def of(cls, data: TrainingSet, *, is_count: bool) -> "Rates":
        zero = data.scaling.zero.item()
        # A target that was centred has its mean at 0. Otherwise zero is at 0.
        unit = -zero or float(np.average(data.sample.y[:, 0], weights=data.sample.weights))
        return cls(zero, unit or 1.0, is_count)

    def __call__(self, y: Array) -> Array:
        return np.asarray(np.maximum(y - self.zero, 0) / self.unit)

    @property
    def scoring_power(self) -> float:
        """The power of the deviance by which models of this target are compared."""
        return 1.0 if self.is_count else _AMOUNTS_POWER

    def loss(self, y: Array, predictions: Array) -> Array:
        """Return each row's deviance, from scaled targets and predictions."""
        means = np.maximum(self(predictions), LEAST_RATE)
        return deviances(self(y), means, self.scoring_power)[:, 0]


def working(y: Array, weights: Array, logs: Array, power: float) -> tuple[Array, Array]:
    """Return the working responses, as a column, and their precisions times φ."""
    logs = logs.clip(-_LOG_LIMIT, _LOG_LIMIT)
    return logs + y * np.exp(-logs) - 1, weights * np.exp((2 - power) * logs[:, 0])


@dataclass(frozen=True)
class Tweedie(Likelihood):
    """The likelihood, linearised around the current estimate of the log rate.

    `data` holds the working responses around `log_rate`, divided by the link's slope so that they
    have about unit spread.
    """

    original: TrainingSet
    data: TrainingSet
    link: Exponential
    power: float = field()  # `field` removes the protocol's default
    rates: Rates
    limits: Limits
    log_rate: LogRate
    logs: Array  # its values on the sample
    has_constant: bool
    steps: int = 0  # of reweighting, so far

    @classmethod
    def of(
        cls,
        original: TrainingSet,
        power: float,
        rates: Rates,
        limits: Limits,
        start: LogRate,
        *,
        has_constant: bool,
    ) -> "Tweedie":
        """Return the likelihood, linearised around a first estimate of the log rate."""
        sample, logs = original.sample, start(original.sample.X)
        responses, precisions = working(rates(sample.y), sample.weights, logs, power)
        spread = math.sqrt(np.average(responses[:, 0] ** 2, weights=precisions)) or 1.0
        # Without a constant, a process of zero stands for a rate of 1 in the user's units.
        unit = rates.unit if has_constant else 1 / original.scaling.y_scale.item()
        top = rates.unit * min(1.5 * math.exp(logs.max()) + rates(sample.y).max(), 1e9)
        link = Exponential(
            origin=np.array([rates.zero]),
            intercept=np.array([math.log(unit)]),
            slope=np.array([spread]),
            low=np.array([rates.zero + 1e-9 * rates.unit]),
            high=np.array([rates.zero + top]),
        )
        first = cls(original, original, link, power, rates, limits, start, logs, has_constant)
        return first._linearised_at(start, logs)

    @property
    def name(self) -> str:
        return "poisson" if self.power == 1 else "tweedie"

    def on(self, original: TrainingSet) -> Self:
        logs = self.log_rate(original.sample.X)
        return replace(self, original=original)._linearised_at(self.log_rate, logs)

    def head(self, size: int) -> Self:
        return replace(super().head(size), logs=self.logs[:size])

    def updated(self, solution: Solution, *, is_precise: bool = False) -> Self | None:
        new: LogRate = partial(_log_rate, solution.function, self.link.slope, self._offset)
        steps = new(self.data.sample.X) - self.logs
        size = math.sqrt(np.average(steps[:, 0] ** 2, weights=self.data.sample.weights))
        tolerance, most_steps = _PRECISE if is_precise else _QUICK
        if size < tolerance or self.steps >= most_steps:
            return None
        if np.abs(steps).max() > LONGEST_STEP:
            new = partial(_damped, self.log_rate, new)
            steps = steps.clip(-LONGEST_STEP, LONGEST_STEP)
        return replace(self, steps=self.steps + 1)._linearised_at(new, self.logs + steps)

    def validated(self, latent: Validation) -> Validation:
        scaling, rows = self.data.scaling, latent.sample
        means = scaling.targets(self.limits(scaling.outputs(self.link(latent.predictions))))
        original = self.original
        if not np.isin(rows.positions, original.sample.positions).all():  # whole groups were scored
            wanted = partial(_is_at, rows.positions)
            original = replace(original, sample=original.sampler.gather(original.rows, wanted))
        validation = target_validation(original, latent, means)
        return replace(validation, is_exact=False, loss=self.rates.loss)

    def calibrated(self, process: Process) -> Calibrated:
        """Rescale the rates to the training total, and fit the distribution about them."""
        data, function = self.original, process.solution.function
        final = (
            replace(self, link=self._link_matching_total(process)) if self.has_constant else self
        )
        # Rare events would pass for a nugget, so one is sought only in a replicated experiment.
        has_nugget = process.is_tuned and is_design(data.sample)
        validation, known = validation_by_row(
            data, final.validated(process.corrected), has_nugget=has_nugget
        )
        if known is not None:
            known = replace(known, means=np.maximum(known.means, self.link.low))
        predictor = Predictor(
            data.scaling, function, process.bars, known=known, link=final.link, limits=self.limits
        )
        scores = Scores.of(data, validation, bounds=predictor.bounds)
        if (expected := process.expected) is None:
            return Calibrated(predictor, scores)
        rows = validation.sample[np.argsort(validation.sample.positions)]
        variances = self.link.slope**2 * expected.latent[expected.inputs.index_of(rows)]
        exposures = np.ones(len(rows)) if scores.exposures is None else scores.exposures
        exposures = exposures[:, None]
        least = 1e-9 * self.rates.unit * data.scaling.y_scale
        rates = np.maximum(scores.held_out / exposures, least)
        uncertainty = np.expm1(variances.clip(max=9))  # the relative variance of a lognormal rate
        weights = scores.weights[:, None] / scores.weights.mean()
        truth = np.where(self.rates(rows.y) > 1e-12, scores.truth, 0)
        truth = np.rint(truth) if self.rates.is_count else truth
        kind = NegativeBinomial if self.rates.is_count else HurdleGamma
        distribution = kind.of(truth, rates, uncertainty, exposures, weights)
        relative = distribution.relative_variance(rates, uncertainty, exposures, weights)
        scores = replace(scores, truth=truth, stds=rates * exposures * np.sqrt(relative))
        return Calibrated(replace(predictor, distribution=distribution), scores)

    @property
    def _offset(self) -> Array:
        """The log rate at which the process is zero."""
        return np.asarray(self.link.intercept - math.log(self.rates.unit))

    def _linearised_at(self, log_rate: LogRate, logs: Array) -> Self:
        """Return the likelihood linearised around a log rate, which is `logs` on the sample."""
        original, slope = self.original, self.link.slope
        linearise = partial(_linearised, self.rates, self.power, slope, self._offset)
        rows = MappedRows(
            original.rows, partial(_linearised_block, linearise, log_rate), original.d
        )
        sample = original.sample
        y, weights = linearise(sample.y, sample.weights, logs)
        stretch = np.exp(-logs.clip(-_LOG_LIMIT, _LOG_LIMIT)) / (self.rates.unit * slope)
        scatter = sample.scatter * (weights / sample.weights)[:, None] * stretch**2
        sample = replace(sample, y=y, weights=weights, scatter=scatter)
        data = replace(original, rows=rows, sample=sample)
        return replace(self, data=data, log_rate=log_rate, logs=logs)

    def _link_matching_total(self, process: Process) -> Exponential:
        """Return the link under which the training rows' predictions add up to their targets.

        The mode of a rate falls towards zero wherever no event was seen, and its mean does not. So
        a tuned fit spreads one event's worth evenly over the rows, as Laplace's rule does.
        """
        data, link, rates = self.original, self.link, self.rates
        function, latent = process.solution.function, process.solution.validation
        # A working response has a variance of about 1 / (events a row), which gives their number.
        events = data.distinct / (link.slope.item() ** 2 * latent.mean_square.item() + 1e-100)
        share = process.is_tuned / max(events, 4)

        def add_block(total: Array | None, block: Block) -> Array:
            means = link(function(block.X)) if len(block.X) else block.y
            sums = block.weights @ rates(np.hstack([block.y, means]))
            return np.asarray(sums if total is None else total + sums)

        size = data.resources.block_rows(2 * function.size + data.row_floats)
        wanted, predicted = data.rows.fold(
            add_block, operator.add, label="Summing", block_rows=size
        )
        floor, intercept = share * rates.unit, math.log((1 - share) * wanted / predicted)
        ends = {name: getattr(link, name) + floor for name in ("origin", "low", "high")}
        return replace(link, intercept=link.intercept + intercept, **ends)


def _log_rate(function: Function, slope: Array, offset: Array, X: Array) -> Array:
    """Return the log rate at some rows, from the fitted process."""
    return np.asarray(offset + slope * function(X))


def _damped(old: LogRate, new: LogRate, X: Array) -> Array:
    """Return the new log rate, held within the longest step of the old one."""
    start = old(X)
    return np.asarray(start + (new(X) - start).clip(-LONGEST_STEP, LONGEST_STEP))


def _linearised(
    rates: Rates, power: float, slope: Array, offset: Array, y: Array, weights: Array, logs: Array
) -> tuple[Array, Array]:
    """Return the working responses in the units of the process, and their weights."""
    responses, precisions = working(rates(y), weights, logs, power)
    return (responses - offset) / slope, precisions


def _linearised_block(
    linearise: Callable[[Array, Array, Array], tuple[Array, Array]], log_rate: LogRate, block: Block
) -> Block:
    """Return a block with working responses and their weights in place of its targets."""
    if not len(block.X):
        return block
    y, weights = linearise(block.y, block.weights, log_rate(block.X))
    return block._replace(y=y, weights=weights)


def _is_at(positions: Array, rows: Sample) -> Array:
    return np.isin(rows.positions, positions)
