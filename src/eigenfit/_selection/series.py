"""Terms in time, added to any family of kernels when the rows have dates.

    k = the family + a₁ · Matérn 3/2(t) + a₂ · Matérn 1/2(t) + a₃ · Matérn 1/2(t, phases)

These are the parts of a structural time series model. The first term lets the trend's slope wander.
The second lets the level wander, as a random walk does. The third holds the seasons, each on its
circle, and lets them change. Each forgets the past at its own rate, so a forecast grows less sure.
Where rows share their dates, a further, brief term holds what they have in common, as the weather.

The family has the calendar's columns too, and finds holidays and the effects of other inputs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.profiles import PROFILES, Profile
from eigenfit._kernels.transforms import Affine, Circle, SideBySide, Transform, transformed
from eigenfit._selection.ard import standardiser
from eigenfit._selection.families import Family, Parameters, Prior, Pullback
from eigenfit._solvers.solution import Function, Solution
from eigenfit._tables.calendar import CALENDAR_DAYS, FLAGS, PERIODS
from eigenfit._types import Array, Label
from eigenfit._validation.backtest import usual_step


class _Term(NamedTuple):
    """A term in time, with the centres of its priors."""

    profile: Profile
    amplitude: float
    length: float  # in the dates' standard deviations
    deviation: float  # of the log of that length


_SLOPE = _Term(PROFILES["matern32"], 0.3, 4, 1)
_LEVEL = _Term(PROFILES["laplace"], 0.3, 4, 1.5)
_SEASONS = _Term(PROFILES["laplace"], 0.3, 10, 1.5)
# The family sees time pass this slowly. It would otherwise fit what it cannot carry forward.
_PACE = 0.1
# It all but ignores a month's first and last day, which would else share nothing with other days.
_FAINT = 0.01
_TRENDING = 0.25  # the share of the target's variance that a line in time explains
_MONTH = 28  # days
_CLEAR = 15  # an effect's sum of squares over the rows, in units of the held-out variance
_PROBES, _PHASES = 200, 24  # rows on which an effect is measured, and places in a cycle


def _labels(data: TrainingSet) -> list[Label]:
    return [data.labels[column] for column in data.scaling.columns] if data.labels else []


def input_codes(data: TrainingSet) -> Array:
    """Return a code for each column's input. A date shares one with its calendar."""
    return np.unique([label.name for label in _labels(data)], return_inverse=True)[1]


def date_columns(data: TrainingSet) -> Array:
    return np.flatnonzero([label.is_time for label in _labels(data)])


def time_basis(data: TrainingSet) -> Affine | None:
    """Return the map from rows to their standardised dates, or None if they have no date."""
    return standardiser(data, columns) if len(columns := date_columns(data)) else None


def trend_in_time(data: TrainingSet) -> Affine | None:
    """Return the basis of a line in time, and of an offset for a month's first and last day."""
    columns = np.union1d(date_columns(data), _flag_columns(data))
    return standardiser(data, columns) if len(columns) else None


def _flag_columns(data: TrainingSet) -> Array:
    return np.flatnonzero([label.part in FLAGS for label in _labels(data)])


def days_in(data: TrainingSet, column: int) -> Affine:
    """Return the map from scaled rows to the date in this column, in days since 1970."""
    columns = np.array([column])
    return Affine(columns, data.scaling.x_scale[columns], data.scaling.x_centre[columns])


def effect_of(function: Function, data: TrainingSet, columns: Array) -> float:
    """Return the variance of a function that is due to these columns (Jansen's total effect)."""
    X = data.sample.X[:_PROBES]
    mixed = X.copy()
    mixed[:, columns] = np.roll(X[:, columns], 1, axis=0)
    return float(np.mean((function(mixed) - function(X)) ** 2) / 2)


def calendar_cycles(data: TrainingSet, solution: Solution) -> list[float]:
    """Return the periods, in days, of the calendar's cycles that clearly move the predictions."""
    parts = np.array([label.part or "" for label in _labels(data)], str)
    error = solution.validation.score if solution.validation.loss is None else solution.alpha
    least = max(error * max(_CLEAR / data.distinct, 0.01), 1e-6)
    return [
        days
        for part, days in CALENDAR_DAYS.items()
        if part in parts and _mean_effect(solution.function, data, parts == part) > least
    ]


def _mean_effect(function: Function, data: TrainingSet, columns: Array) -> float:
    """Return the variance along these columns of a function's mean over the other columns."""
    X = data.sample.X
    values, rows = X[:_PHASES, columns], X[: _PROBES // 2]
    mixed = np.tile(rows, (len(values), 1))
    mixed[:, columns] = np.repeat(values, len(rows), axis=0)
    return float(
        function(mixed).reshape(len(values), len(rows), -1).mean(axis=1).var(axis=0).mean()
    )


def is_coarse_series(data: TrainingSet) -> bool:
    """Return whether a date is the only input, and its values are about a month apart or more."""
    if not len(columns := date_columns(data)) or input_codes(data).any():
        return False
    return usual_step(days_in(data, columns[0])(data.sample.X)) >= _MONTH


def is_trending(data: TrainingSet) -> bool:
    """Return whether the target moves so far with time that forecasts will leave its range."""
    if (basis := time_basis(data)) is None:
        return False
    sample = data.sample
    root = np.sqrt(sample.weights)[:, None]
    times = root * basis(sample.X)
    y = root * (sample.y - np.average(sample.y, axis=0, weights=sample.weights))
    line = times @ np.linalg.lstsq(times, y)[0]
    return bool(np.vdot(line, line) > _TRENDING * np.vdot(y, y))


@dataclass(frozen=True)
class WithTime:
    """A family of kernels, plus the terms in time.

    theta holds the family's own, each term's log inverse lengths, and each cycle's log radius.
    """

    family: Family
    slowed: Affine  # the rows as the family sees them
    times: Affine
    phases: Affine  # in turns
    terms: tuple[_Term, ...]  # ending with the seasons, if there are phases
    prior: Prior

    @classmethod
    def of(cls, family: Family, data: TrainingSet) -> Family:
        """Return the family with terms in time, or as it is if there are no dates."""
        if (times := time_basis(data)) is None:
            return family
        slowed = Affine(np.arange(data.d), np.ones(data.d), np.zeros(data.d))
        slowed.factors[times.columns] = _PACE
        slowed.factors[_flag_columns(data)] = _FAINT
        slowed.shifts[:] = (1 - slowed.factors) * data.sample.X.mean(axis=0)
        periods = np.array([PERIODS.get(label.part or "", 0) for label in _labels(data)])
        cycles, scaling = np.flatnonzero(periods), data.scaling
        phases = Affine(cycles, scaling.x_scale[cycles], scaling.x_centre[cycles])
        terms, dates = [_SLOPE, _LEVEL], np.unique(times(data.sample.X), axis=0)
        if len(times.columns) == 1 and len(dates) < 0.7 * len(data.sample):
            terms.append(_Term(PROFILES["laplace"], 0.03, usual_step(dates) / 2, 1.5))
        terms += [_SEASONS] * bool(len(cycles))
        prior = Prior.joined(
            family.prior,
            *(Prior.block(len(times.columns), -math.log(t.length), t.deviation) for t in terms),
            Prior.block(len(cycles), 0, 1),
        )
        return cls(family, slowed, times, phases.times(1 / periods[cycles]), tuple(terms), prior)

    @property
    def start(self) -> Parameters:
        start = self.family.start
        return replace(
            start,
            profiles=start.profiles + tuple(term.profile for term in self.terms),
            theta=np.append(start.theta, self.prior.means[len(start.theta) :]),
            amplitudes=np.append(start.amplitudes, [term.amplitude for term in self.terms]),
        )

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        others, chains = self._split(theta)
        terms, into_family = self.family.embed(others, self.slowed(X))
        own, dates = [transformed(X, chain) for chain in chains], len(self.times.columns)

        def pullback(gradients: Sequence[Array]) -> Array:
            pairs = zip(gradients[len(terms) :], own, strict=True)
            in_logs = [np.einsum("ij,ij->j", gradient, Z) for gradient, Z in pairs]
            in_cycles = in_logs[-1][dates:].reshape(2, -1).sum(axis=0)  # a cosine and a sine
            in_lengths = (each[:dates] for each in in_logs)
            return np.concatenate([into_family(gradients[: len(terms)]), *in_lengths, in_cycles])

        return [*terms, *own], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        others, chains = self._split(theta)
        return [*((self.slowed, *chain) for chain in self.family.transforms(others)), *chains]

    def _split(self, theta: Array) -> tuple[Array, list[tuple[Transform, ...]]]:
        """Return the family's part of theta, and the maps of the rows that the rest gives."""
        cuts = len(self.family.prior.means), len(theta) - len(self.phases.columns)
        others, of_terms, of_cycles = np.split(theta, cuts)
        rates = np.exp(of_terms).reshape(len(self.terms), -1)
        chains: list[tuple[Transform, ...]] = [(self.times.times(each),) for each in rates]
        if len(of_cycles):
            radii = np.tile(np.exp(of_cycles), 2)
            circles = self.phases, Circle(), Affine(np.arange(len(radii)), radii, 0 * radii)
            chains[-1] = (SideBySide((chains[-1], circles)),)
        return others, chains
