"""The three ways to train: with a projection at the rows, with the population's, and with none.

Each trains the network that it is given, or the infinite-width limit if that is None.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, cast

import numpy as np

from eigenfit._arguments import generator
from eigenfit._backend.resources import FLOAT_BYTES
from eigenfit._data.training_set import TrainingSet
from eigenfit._gdp.descent import MAX_PLAIN_STEPS, Monitor, Schedule, Trained, train
from eigenfit._gdp.design import HarmonicModel, Settings, schedule_of, subspace_of
from eigenfit._gdp.limit import compressed_limit, eigenvector_limit
from eigenfit._gdp.network import Network
from eigenfit._gdp.passes import Passes, compressed_kernel, plain_objective, projected_objective
from eigenfit._gdp.population import HarmonicTarget, harmonic_eigenvalues
from eigenfit._gdp.projection import EXACT, Subspace, eigenvectors, learnable_directions
from eigenfit._gdp.smoother import tune_limit, validate_against_fit, validate_projected
from eigenfit._gdp.sphere_data import SphereData
from eigenfit._gdp.width import choose_width
from eigenfit._messages import warn
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Solution
from eigenfit._solvers.spectrum import Spectrum
from eigenfit._solvers.tuning import FilterChoice
from eigenfit._sphere.degrees import projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._sphere.points import spread_normals, spread_variance_decay
from eigenfit._types import Array, Seed

_SCORING_ROWS = 1500


@dataclass(frozen=True)
class Run:
    """A finished training run, with its spectral filter and a way to validate it."""

    trained: Trained
    eigenvalues: Array  # of K/n, on the directions that were trained
    passed: Array  # the share of each direction that was learned
    validate: Callable[[TrainingSet], Validation]  # on the training rows, in any groups


class Method(Protocol):
    """A way to train. A `start` of None stands for the infinitely wide network."""

    def run(self, start: Network | None, monitor: Monitor | None = None) -> Run: ...


@dataclass(frozen=True)
class Projected:
    """The paper's training, which projects the residuals at the rows onto a subspace."""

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
        """Return whether the subspace's eigenvalues are those of this network's kernel."""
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
    """Training towards the harmonic fit, by steps that do not read the rows."""

    data: SphereData
    schedule: Schedule
    harmonics: HarmonicModel
    basis: Harmonics
    augmented: bool

    def run(self, start: Network | None, monitor: Monitor | None = None) -> Run:
        degree = self.basis.degree
        coefficients = self.data.target_spread * self.harmonics.coefficients(degree)
        mu = harmonic_eigenvalues(self.basis, augmented=self.augmented)
        target = HarmonicTarget(self.data, self.basis, coefficients, mu)
        if start is None:
            trained = target.limit().train(self.schedule, monitor)
        else:
            objective = target.objective(precondition=self.schedule.precondition)
            trained = train(start, objective, self.schedule, monitor)
        function, e = self.data.function_of(trained.function), np.sort(mu[mu > 0])[::-1]

        def validate(source: TrainingSet) -> Validation:
            return validate_against_fit(function, source, self.harmonics.fit(source, degree)[0])

        return Run(trained, e, self.schedule.filter_of(trained, e), validate)


@dataclass(frozen=True)
class Plain:
    """Gradient descent with no projection.

    The infinite-width limit chooses when to stop, and gives the validation.
    """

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
        """The infinite-width fit at the number of steps to take."""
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
        data = self.data if rows is self.data.source else replace(self.data, source=rows)
        return tune_limit(data, choice)


def method_of(data: SphereData, settings: Settings, harmonics: HarmonicModel) -> Method:
    schedule = schedule_of(settings)
    if settings.projection is None:
        return Plain(data, schedule, settings.augmented, is_finite=settings.width is not None)
    if settings.projection == "population":
        basis = Harmonics(data.d, settings.degree or 0)
        return Population(data, schedule, harmonics, basis, settings.augmented)
    return Projected(data, schedule, subspace_of(data, settings), settings.augmented)


def prepare_training(
    data: SphereData, settings: Settings, harmonics: HarmonicModel, seed: Seed
) -> tuple[Method, Network | None]:
    """Return the way to train, and the network to start from, which is None at infinite width."""
    resources, width = data.source.resources, settings.width
    floats_per_neuron = 8 * data.d + 4
    if settings.projection not in ("population", None):
        floats_per_neuron += settings.rank or 0
    if isinstance(width, int):
        purpose = f"A network of width {width:,}"
        resources.require(width * floats_per_neuron, purpose, "lower the width")
    method = method_of(data, settings, harmonics)
    if width is None:
        return method, None

    # The paper draws independent weights. Its extension is free to spread them evenly.
    is_population = settings.projection == "population"

    def draw(width: int, rng: np.random.Generator) -> Network:
        shape = width // 2, data.d
        normals = spread_normals(*shape, rng) if is_population else rng.standard_normal(shape)
        pair_weights = (settings.init_scale * normals).astype(settings.dtype)
        return Network.symmetric(pair_weights, rng, augmented=settings.augmented)

    if width == "auto":
        rng = generator(seed, "pilot networks")
        degree = harmonics.degree if settings.degree is None else settings.degree
        rank = settings.rank or projection_rank(data.d, degree)
        width = choose_width(
            data,
            lambda width: method.run(draw(width, rng)).trained,
            noise_variance=harmonics.fit(data.source, degree)[1],
            rank=rank,
            decay=spread_variance_decay(data.d) if is_population else 1,
            step_cost=4 * rank if is_population else data.source.count,
            within_memory=resources.memory // (FLOAT_BYTES * floats_per_neuron),
        )
    return method, draw(width, generator(seed, "network"))
