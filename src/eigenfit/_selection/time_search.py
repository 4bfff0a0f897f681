"""The search for cycles and shifts in level, and the record of those that a kernel has.

Each round proposes the likeliest cycle and the likeliest shift that the kernel lacks, and learns
the kernel again with each. The better one is kept if the log marginal likelihood gains enough.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from eigenfit._backend.threads import serial_blas
from eigenfit._choices import Choice
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.named import KernelName, LearnedKernel
from eigenfit._kernels.time import Cycle, Shift
from eigenfit._kernels.transforms import Affine
from eigenfit._selection.cycles import CycleFamily, likeliest_cycle
from eigenfit._selection.families import Combined, Examples, Family, Parameters, kernel_of
from eigenfit._selection.learning import CrossFit
from eigenfit._selection.marginal_likelihood import JITTER, MarginalLikelihood
from eigenfit._selection.optimisers import lbfgs
from eigenfit._selection.series import calendar_cycles, date_columns, days_in
from eigenfit._selection.shifts import ShiftFamily, likeliest_shift
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import exact_rows_within
from eigenfit._types import Array

_MOST_ROWS, _FEWEST_DATES = 720, 20
_MOST_TERMS = 5
# A term must gain this much beyond the log of the number of dates. A period has more ways to fit.
_MARGINS = {ShiftFamily: 1.0, CycleFamily: 2.5}
_WORTHWHILE = 0.02  # the least gain for each date, which is about that share of the error
_EPOCH = datetime(1970, 1, 1)

Term = CycleFamily | ShiftFamily


class _Fit(NamedTuple):
    loss: float  # the negative log marginal likelihood
    family: Family
    parameters: Parameters


@dataclass(frozen=True)
class _Search:
    to_days: Affine
    every: Examples
    rows: Examples  # the latest, and a random sample of the rest, in order of time

    def learned(self, family: Family, start: Parameters) -> _Fit:
        found = lbfgs(family, [self.rows], [start], [start.profiles])
        return _Fit(MarginalLikelihood(family, len(self.rows))(found, self.rows)[0], family, found)

    def proposals(self, fit: _Fit, kept: list[Term]) -> Iterator[Term]:
        """Yield the likeliest shift and the likeliest cycle, if their odds are better than even."""
        days, every = self._days(self.rows), self._days(self.every)
        solved = _solved(fit, self.rows)
        known = [term.shift for term in kept if isinstance(term, ShiftFamily)]
        odds, shift = likeliest_shift(days, *solved, known)
        if odds > 0:
            if ((shift.before < every) & (every < shift.after)).any():  # Rows between can date it.
                near = np.argsort(np.abs(every - (shift.before + shift.after) / 2))[: len(days)]
                near = near[np.argsort(every[near])]
                if np.ptp(every[near]):
                    closer, exact = likeliest_shift(every[near], *_solved(fit, self.every[near]))
                    shift = exact if closer > 0 else shift
            yield ShiftFamily(self.to_days, shift)
        step = float(np.quantile(np.diff(np.unique(every)), 0.25))
        odds, period = likeliest_cycle(days, step, *solved)
        if odds > 0:
            yield CycleFamily(self.to_days, period, float(days.mean()), float(np.ptp(days)))

    def with_term(self, fit: _Fit, term: Term) -> _Fit:
        own, new = fit.parameters, term.start
        start = replace(
            own,
            profiles=own.profiles + new.profiles,
            theta=np.append(own.theta, new.theta),
            amplitudes=np.append(own.amplitudes, new.amplitudes / 2),
        )
        return self.learned(Combined(fit.family, term), start)

    def without_term(self, fit: _Fit, before: _Fit) -> _Fit:
        """Learn the earlier family from a later fit, which may only have found a better optimum."""
        own, size = fit.parameters, len(before.parameters.theta)
        start = replace(
            own, profiles=own.profiles[:-1], theta=own.theta[:size], amplitudes=own.amplitudes[:-1]
        )
        return self.learned(before.family, start)

    def _days(self, rows: Examples) -> Array:
        return np.asarray(self.to_days(rows.X)[:, 0])


def cycles_and_shifts(pilot: CrossFit) -> list[Term]:
    """Return the terms that a pilot's family lacks, along the date that has most values."""
    learner, data = pilot.learner, pilot.likelihood.data
    every, columns = replace(learner.examples, groups=None), date_columns(data)
    counts = [len(np.unique(every.X[:_MOST_ROWS, column])) for column in columns]
    if learner.approximation or max(counts, default=0) < _FEWEST_DATES:
        return []
    column = int(columns[np.argmax(counts)])
    times, size = every.X[:, column], min(_MOST_ROWS, exact_rows_within(data.resources) // 2)
    is_latest = times > np.sort(times)[-min(size // 3, len(times))]
    chosen = np.argsort(~is_latest, kind="stable")[:size]
    search = _Search(days_in(data, column), every, every[chosen[np.argsort(times[chosen])]])
    if (dates := len(np.unique(times[chosen]))) < _FEWEST_DATES:
        return []
    kept: list[Term] = []
    with serial_blas():
        # Most tables end here, at the cost of one solve.
        if not any(search.proposals(_Fit(math.inf, learner.family, pilot.start), kept)):
            return []
        fit = search.learned(learner.family, pilot.start)
        while len(kept) < _MOST_TERMS and (terms := list(search.proposals(fit, kept))):
            fits = [search.with_term(fit, term) for term in terms]
            costs = [each.loss + _MARGINS[type(t)] for each, t in zip(fits, terms, strict=True)]
            best, limit = (
                int(np.argmin(costs)),
                min(costs) + max(math.log(dates), _WORTHWHILE * dates),
            )
            if fit.loss < limit or search.without_term(fits[best], fit).loss < limit:
                break
            fit, term = fits[best], terms[best]
            if isinstance(term, CycleFamily):
                term = replace(term, period=term.cycle(fit.parameters.theta[-3:]).period)
            kept.append(term)
    return kept


def _solved(fit: _Fit, rows: Examples) -> tuple[Array, Array]:
    """Return P, the inverse of the rows' covariance, and Py."""
    parameters = fit.parameters
    covariance = 1 + parameters.amplitudes.sum() * kernel_of(fit.family, parameters).gram(rows.X)
    if rows.basis is not None:
        covariance += parameters.slope_variance * rows.basis @ rows.basis.T
    noise = (parameters.noise + rows.pure_error) / rows.weights + JITTER * covariance.diagonal()
    precision = np.linalg.inv(covariance + np.diag(noise))
    ones = precision.sum(axis=0)
    precision -= np.outer(ones, ones / ones.sum())  # The constant has a flat prior.
    return precision, precision @ rows.y


def time_choices(kernel: KernelName, data: TrainingSet, solution: Solution) -> dict[str, Choice]:
    """Return the periods in use, in days, and the times of the shifts, if there are any."""
    terms = kernel.kernel.terms if isinstance(kernel, LearnedKernel) else ()
    lasts = [term.transforms[-1] for term in terms if term.transforms]
    found = [float(f"{each.period:.5g}") for each in lasts if isinstance(each, Cycle)]
    days = sorted(each.after for each in lasts if isinstance(each, Shift))
    why = "Periods in days: those of the calendar that have an effect, and any that were found"
    choices = {
        "cycles": Choice(tuple(sorted({*calendar_cycles(data, solution), *found})), why),
        "shifts": Choice(
            tuple(_EPOCH + timedelta(seconds=round(86_400 * day, 2)) for day in days),
            "The level changes abruptly at these times, and then stays",
        ),
    }
    return {name: choice for name, choice in choices.items() if choice.value}
