"""The `Likelihood` protocol, through which one fit serves numbers, counts and classes.

A likelihood does three things:

1. It turns each row into a Gaussian observation with a precision: `data`, `updated`, `solver`.
2. It gives each held-out prediction a loss: `validated`.
3. It maps the process's mean and variance to the user's target: `calibrated`.

A route solves the weighted Gaussian problem, and does not know which likelihood asked.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np

from eigenfit._choices import Choice
from eigenfit._data.sample import Sample
from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._likelihoods.links import Link
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._solvers.error_bars import ErrorBars, Expected
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Route, Solution
from eigenfit._types import Array
from eigenfit._validation.scores import Scores


@dataclass(frozen=True)
class Process:
    """The fitted Gaussian process: a solver's solution, and its error bars if it has any."""

    solution: Solution
    bars: ErrorBars | None = None
    expected: Expected | None = None  # the variances that the bars give the held-out residuals
    is_tuned: bool = False  # the smoothing was left to the data, so a nugget may be found too
    # A kernel that was learned on the held-out rows makes their residuals too small. These two
    # fields correct that.
    optimism: float = 1.0  # the average factor by which the residuals are too small
    cross_fitted: Validation | None = None  # each row under a kernel that was learned without it

    @property
    def inflated(self) -> Validation:
        """The solver's validation, with every residual multiplied by the optimism."""
        own = self.solution.validation
        return own if self.optimism == 1 else own.with_residuals(self.optimism * own.residuals)

    @property
    def corrected(self) -> Validation:
        """The validation, corrected for the kernel having been learned on the same rows."""
        return self.cross_fitted or self.inflated


@dataclass(frozen=True)
class Calibrated:
    """A predictor of the user's target, and its validation on the user's own rows."""

    predictor: Predictor
    scores: Scores
    choices: dict[str, Choice] = field(default_factory=dict)


class Approximation(NamedTuple):
    """What kernel learning needs of a likelihood whose marginal has no closed form."""

    y: Array  # each row's targets, in the form that `differentiator` takes
    chances: Array  # each row's relative chance of being drawn into a batch
    noise: float  # the variance that the likelihood adds, in the units of a family's amplitudes
    # Makes a function that turns a batch's K into the gradient of the loss in K, given its y.
    differentiator: Callable[[], Callable[[Array, Array], None]]


class Likelihood(Protocol):
    """The model of how a target arises from the Gaussian process.

    Each implementation is a frozen dataclass. The default methods suit a likelihood whose Gaussian
    observations do not depend on the fit.
    """

    original: TrainingSet  # the rows, with the user's targets
    data: TrainingSet  # the same rows, with the targets and weights that a route is given
    link: Link
    power: float = 0.0  # of the mean, to which the variance of the noise is proportional

    @property
    def name(self) -> str:
        """Its name as a value of the setting `loss`."""

    def on(self, original: TrainingSet) -> Self:
        """Return the same likelihood for other rows, weights or groups."""

    def head(self, size: int) -> Self:
        """Return the same likelihood for the first rows of the sample."""
        first = replace(
            cast(Any, self), original=self.original.head(size), data=self.data.head(size)
        )
        return cast(Self, first)

    def updated(self, solution: Solution, *, is_precise: bool = False) -> Self | None:
        """Return the likelihood with its Gaussian observations recomputed from a solution.

        Return None once they have converged. `is_precise` asks for a tighter tolerance.
        """
        return None

    def solver(self, route: Route) -> Route:
        """Return the route, or a wrapper that updates the observations inside its factorisation."""
        return route

    def approximation(self, rows: Sample) -> Approximation | None:
        """Return how to learn a kernel, or None for the Gaussian marginal likelihood of `data`."""
        return None

    def validated(self, latent: Validation) -> Validation:
        """Return the validation of the target and its loss, given a solver's validation."""

    def scores(self, validation: Validation) -> Scores:
        """Return a validation of the target in the user's units."""
        return Scores.of(self.original, validation)

    def calibrated(self, process: Process) -> Calibrated:
        """Fit the map from the process to the target on held-out rows, and score it."""


def settled(
    likelihood: Likelihood,
    solver: Route,
    kernel: Kernel,
    solution: Solution,
    *,
    is_precise: bool = False,
) -> tuple[Likelihood, Route, Solution]:
    """Alternate between updating the observations and solving, until they converge.

    The kernel and the filter stay fixed. Return the last likelihood, solver and solution.
    """
    while (updated := likelihood.updated(solution, is_precise=is_precise)) is not None:
        likelihood, solver = updated, solver.fixed(solution.filter, updated.data)
        solution = solver.solve(kernel)
    return likelihood, solver, solution


def target_validation(
    original: TrainingSet, latent: Validation, predictions: Array, y: Array | None = None
) -> Validation:
    """Return the validation that compares predictions of the target with its true values.

    `y` holds those for the rows of `latent`. Without it they are looked up in the sample, and any
    rows that are not there are dropped.
    """
    rows = np.arange(len(predictions))
    if y is not None:
        sample = replace(latent.sample, y=y)
    else:
        own, positions = original.sample, latent.sample.positions
        rows, order = rows[np.isin(positions, own.positions)], np.argsort(own.positions)
        sample = own[order[np.searchsorted(own.positions[order], positions[rows])]]
        sample = replace(sample, groups=latent.sample[rows].groups)
    leverage = None if latent.leverage is None else latent.leverage[rows]
    validation = Validation.of(sample, predictions[rows])
    return replace(validation, leverage=leverage, is_exact=latent.is_exact, folds=latent.folds)
