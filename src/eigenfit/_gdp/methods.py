"""The three ways to train: with a projection at the rows, with the population's, and with none.

Each trains the network that it is given, or the infinite-width limit if that is None.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, cast

import numpy as np

from eigenfit._data.training import TrainingSet
from eigenfit._gdp.design import HarmonicModel
from eigenfit._gdp.limit import compressed_limit, eigenvector_limit
from eigenfit._gdp.network import Network
from eigenfit._gdp.passes import Passes, compressed_kernel, plain_objective, projected_objective
from eigenfit._gdp.population import Target, harmonic_eigenvalues
from eigenfit._gdp.projection import EXACT
from eigenfit._gdp.rows import SphereData
from eigenfit._gdp.schedule import MAX_PLAIN_STEPS, Monitor, Schedule, Trained
from eigenfit._gdp.subspace import Subspace, eigenvectors, learnable_directions
from eigenfit._gdp.training import train
from eigenfit._gdp.validation import tune_limit, validate_imitation, validate_projected
from eigenfit._messages import warn
from eigenfit._solve.solution import Expansion, Solution
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.tuning import FilterChoice
from eigenfit._solve.validation import Validation
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_SCORING_ROWS = 1500


@dataclass(frozen=True)
class Run:
    trained: Trained
    eigenvalues: Array  # of K/n, on the directions that were trained
    passed: Array  # the share of each that was learnt
    validate: Callable[[TrainingSet], Validation]  # on the training rows, in any groups


class Method(Protocol):
    def run(self, start: Network | None, monitor: Monitor | None = None) -> Run: ...


@dataclass(frozen=True)
class Projected:
    data: SphereData
    schedule: Schedule
    subspace: Subspace
    augmented: bool

    def run(self, start: Network | None, monitor: Monitor | None = None) -> Run:
        trained, subspace = self._limit(monitor) if start is None else self._finite(start, monitor)
        e = np.asarray(subspace.eigenvalues)
        function, passed = (
            self.data.function_of(trained.function),
            self.schedule.filter_of(trained, e),
        )

        def validate(source: TrainingSet) -> Validation:
            return validate_projected(function, replace(self.data, source=source), subspace, passed)

        return Run(trained, e, passed, validate)

    @property
    def _is_diagonal(self) -> bool:
        """Whether the subspace's eigenvalues are those of this network's kernel."""
        return self.augmented and self.subspace.eigenvalues is not None

    def _limit(self, monitor: Monitor | None) -> tuple[Trained, Subspace]:
        if self._is_diagonal:
            limit, subspace = eigenvector_limit(self.data, self.subspace), self.subspace
        else:
            limit, subspace = compressed_limit(
                self.data,
                self.subspace,
                augmented=self.augmented,
                to_convergence=self.schedule.converges,
            )
        return limit.train(self.schedule, monitor), subspace

    def _finite(self, start: Network, monitor: Monitor | None) -> tuple[Trained, Subspace]:
        subspace, schedule = self.subspace.cached(self.data), self.schedule
        passes = Passes(self.data, start, subspace.basis.size)
        if not self._is_diagonal:
            most = learnable_directions(
                self.data.d,
                subspace.rank,
                augmented=self.augmented,
                to_convergence=schedule.converges,
            )
            compressed = compressed_kernel(passes, subspace, augmented=self.augmented)
            subspace = subspace.diagonalising(compressed, most)
        objective = projected_objective(passes, subspace, precondition=schedule.precondition)
        return train(start, objective, schedule, monitor), subspace


@dataclass(frozen=True)
class Population:
    data: SphereData
    schedule: Schedule
    harmonics: HarmonicModel
    basis: Harmonics
    augmented: bool

    def run(self, start: Network | None, monitor: Monitor | None = None) -> Run:
        source, degree = self.data.source, self.basis.degree
        fit = cast(Expansion, self.harmonics.fit(source, degree)[0].function)
        mu = harmonic_eigenvalues(self.basis, augmented=self.augmented)
        target = Target(self.data, self.basis, self.data.target_spread * fit.coefficients[:, 0], mu)
        if start is None:
            trained = target.limit().train(self.schedule, monitor)
        else:
            objective = target.objective(precondition=self.schedule.precondition)
            trained = train(start, objective, self.schedule, monitor)
        function, e = self.data.function_of(trained.function), np.sort(mu[mu > 0])[::-1]

        def validate(source: TrainingSet) -> Validation:
            return validate_imitation(function, source, self.harmonics.fit(source, degree)[0])

        return Run(trained, e, self.schedule.filter_of(trained, e), validate)


@dataclass(frozen=True)
class Plain:
    """Stopped early, and validated, by the infinite-width limit."""

    data: SphereData
    schedule: Schedule
    augmented: bool
    is_finite: bool

    def run(self, start: Network | None, monitor: Monitor | None = None) -> Run:
        schedule = replace(self.schedule, n_steps=int(self._stopping.filter.setting))
        if start is None:
            everything = eigenvectors(self.data, self.data.source.count, EXACT)
            projected = Projected(self.data, schedule, everything, self.augmented)
            trained = projected.run(None, monitor).trained
        else:
            trained = train(start, plain_objective(Passes(self.data, start, 0)), schedule, monitor)

        def validate(source: TrainingSet) -> Validation:
            if source is self.data.source and not trained.is_partial:
                return self._stopping.validation
            return self._tune(source, trained.n_steps).validation

        e = cast(Spectrum, self._stopping.spectrum).rates
        return Run(trained, e, schedule.filter_of(trained, e), validate)

    @cached_property
    def _stopping(self) -> Solution:
        stopping = self._tune(self.data.source, self.schedule.n_steps)
        if self.schedule.n_steps is None and stopping.filter.setting == self._most_steps:
            warn(
                f"Plain gradient descent was still improving at its limit of {self._most_steps:,} "
                "steps. Give n_steps, or use a projection or width=None."
            )
        return stopping

    @property
    def _most_steps(self) -> float:
        return MAX_PLAIN_STEPS // 4 if self.is_finite else math.inf

    def _tune(self, source: TrainingSet, n_steps: int | None) -> Solution:
        choice = FilterChoice(
            "gradient_descent", n_steps, self._most_steps, min(self.schedule.rate, 1)
        )
        # With the steps given, only the score is wanted, and a sample will do for that.
        rows = source if n_steps is None else source.head(_SCORING_ROWS)
        return tune_limit(rows, self.data.ntk.kernel, choice)
