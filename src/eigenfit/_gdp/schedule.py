"""How long and how fast to train, and what that does to each direction at infinite width."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eigenfit._gdp.network import Network
from eigenfit._solve.filters import LEARNING_RATE, GradientDescent
from eigenfit._solve.solution import Expansion
from eigenfit._types import Array

TOLERANCE = 1e-4  # on the projected residual, relative to its start
MAX_PLAIN_STEPS = 20_000
_MAX_PRECONDITIONED_STEPS = 500


@dataclass(frozen=True)
class Trained:
    function: Network | Expansion
    n_steps: int
    losses: Array  # after each step
    is_partial: bool = False  # it is still going, or a monitor stopped it


Monitor: TypeAlias = Callable[[Trained], bool]  # True stops training


@dataclass(frozen=True)
class Schedule:
    precondition: bool
    n_steps: int | None  # None: until convergence
    fixed_rate: float | None  # None: the default, shortened as needed
    preconditioned_rate: float = 0.5

    @property
    def rate(self) -> float:
        return self.fixed_rate or (self.preconditioned_rate if self.precondition else LEARNING_RATE)

    @property
    def converges(self) -> bool:
        """Whether even the weakest direction will be learnt."""
        return self.precondition or self.n_steps is None

    @property
    def most_steps(self) -> int:
        return self.n_steps or (_MAX_PRECONDITIONED_STEPS if self.precondition else MAX_PLAIN_STEPS)

    def speeds(self, eigenvalues: Array) -> Array:
        """What a step at rate 1 removes of each direction, given its eigenvalue of K/n."""
        return np.ones(len(eigenvalues)) if self.precondition else eigenvalues

    def share_learnt(self, eigenvalues: Array, n_steps: int) -> Array:
        """The filter 1 − (1 − ηe)^t."""
        speeds = self.speeds(eigenvalues)
        if not n_steps:
            return np.zeros(len(speeds))
        return np.asarray(speeds * GradientDescent(n_steps, self.rate).gain(speeds, 1))

    def filter_of(self, trained: Trained, eigenvalues: Array) -> Array:
        """About what a run has learnt of each direction."""
        if self.n_steps is None and not trained.is_partial:
            return np.ones(len(eigenvalues))
        return self.share_learnt(eigenvalues, trained.n_steps).clip(0, 1)

    def steps_to_converge(self, eigenvalues: Array) -> int:
        rates = self.rate * self.speeds(eigenvalues)
        slowest = float(np.minimum(rates, 2 - rates).min(initial=1))
        return 1 if slowest == 1 else math.ceil(math.log(TOLERANCE) / math.log1p(-slowest))

    def diverged(self, evidence: str) -> ValueError:
        return ValueError(
            f"Training diverged with learning_rate={self.rate:g}: {evidence}. Use a smaller "
            "learning_rate, or 'auto', which shortens the step as needed."
        )
