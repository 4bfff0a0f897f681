"""Gradient descent on a projected objective: the number of steps, their size, and backtracking.

A step of equation 8 is a gradient step on ½n⁻¹ uᵀPu, with u the residual. Preconditioning divides
each direction of P by its eigenvalue, so that all converge at the same rate. Either way the
objective must fall, which is how divergence is caught and a step is shortened.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eigenfit._backend.progress import listening, task
from eigenfit._backend.threads import serial_blas
from eigenfit._gdp.network import Gradient, Network
from eigenfit._messages import warn
from eigenfit._solvers.solution import Expansion
from eigenfit._solvers.spectrum import LEARNING_RATE, GradientDescent
from eigenfit._types import Array

TOLERANCE = 1e-4  # on the projected residual, relative to its start
MAX_PLAIN_STEPS = 20_000
_MAX_PRECONDITIONED_STEPS = 500
_MAX_HALVINGS = 40
_SUFFICIENT_DECREASE = 0.25  # Armijo's constant


@dataclass(frozen=True)
class Trained:
    """The outcome of training so far: the function, and the loss after each step."""

    function: Network | Expansion
    n_steps: int
    losses: Array  # after each step
    is_partial: bool = False  # it is still going, or a monitor stopped it


Monitor: TypeAlias = Callable[[Trained], bool]  # True stops training


@dataclass(frozen=True)
class Schedule:
    """The number of steps to take, their size, and whether they are preconditioned."""

    precondition: bool
    n_steps: int | None  # None: until convergence
    fixed_rate: float | None  # None: the default, shortened as needed
    preconditioned_rate: float = 0.5

    @property
    def rate(self) -> float:
        return self.fixed_rate or (self.preconditioned_rate if self.precondition else LEARNING_RATE)

    @property
    def converges(self) -> bool:
        """Return whether training goes on until even the slowest direction is learned."""
        return self.precondition or self.n_steps is None

    @property
    def most_steps(self) -> int:
        return self.n_steps or (_MAX_PRECONDITIONED_STEPS if self.precondition else MAX_PLAIN_STEPS)

    def speeds(self, eigenvalues: Array) -> Array:
        """Return the share of each direction's residual that a step at rate 1 removes.

        `eigenvalues` are those of K/n.
        """
        return np.ones(len(eigenvalues)) if self.precondition else eigenvalues

    def share_learned(self, eigenvalues: Array, n_steps: int) -> Array:
        """Return the filter 1 − (1 − ηe)^t: the share of each direction learned after t steps."""
        speeds = self.speeds(eigenvalues)
        if not n_steps:
            return np.zeros(len(speeds))
        return np.asarray(speeds * GradientDescent(n_steps, self.rate).gain(speeds, 1))

    def filter_of(self, trained: Trained, eigenvalues: Array) -> Array:
        """Return about what share of each direction a finished or stopped run has learned."""
        if self.n_steps is None and not trained.is_partial:
            return np.ones(len(eigenvalues))
        return self.share_learned(eigenvalues, trained.n_steps).clip(0, 1)

    def steps_to_converge(self, eigenvalues: Array) -> int:
        """Return the steps after which every direction's residual is within the tolerance."""
        rates = self.rate * self.speeds(eigenvalues)
        slowest = float(np.minimum(rates, 2 - rates).min(initial=1))
        return 1 if slowest == 1 else math.ceil(math.log(TOLERANCE) / math.log1p(-slowest))

    def diverged(self, evidence: str) -> ValueError:
        """Return the error to raise for a learning rate that is too large."""
        return ValueError(
            f"Training diverged with learning_rate={self.rate:g}: {evidence}. Use a smaller "
            "learning_rate, or 'auto', which shortens the step as needed."
        )


@dataclass(frozen=True)
class State:
    """A network, with the objective and the losses that it has."""

    network: Network
    loss: float  # equation 7
    residual: float  # the root mean square of the projected residual
    objective: float
    gradient: Callable[[], Gradient]  # of the objective; call it before the next evaluation


Objective: TypeAlias = Callable[[Network], State]


@serial_blas()  # between passes, BLAS's own threads would only spin
def train(
    start: Network, objective: Objective, schedule: Schedule, monitor: Monitor | None = None
) -> Trained:
    """Run gradient descent from `start` until it converges, runs out of steps or is stopped."""
    with listening(None):
        state = objective(start)
    first_objective, first_loss, first_residual = state.objective, state.loss, state.residual
    scale = max(first_residual, TOLERANCE * math.sqrt(2 * first_loss))
    rate, losses = schedule.rate, list[float]()

    def so_far() -> Trained:
        return Trained(state.network, len(losses), np.array(losses), is_partial=True)

    if monitor and monitor(so_far()):
        return so_far()
    with task("Training the network", schedule.n_steps or 1) as advance:
        while len(losses) < schedule.most_steps:
            before, converged = state.residual, state.residual <= TOLERANCE * scale
            if converged and schedule.n_steps is None:
                break
            backtracks = schedule.fixed_rate is None and not converged
            trial, rate, stalled = _step(state, objective, rate, backtracks=backtracks)
            if stalled and schedule.n_steps is None:
                break
            state, rate = trial, min(1.25 * rate, schedule.rate) if backtracks else rate
            losses.append(state.loss)
            if not state.objective <= 1e4 * first_objective + 1e-20:
                raise schedule.diverged(f"the loss blew up at step {len(losses)}")
            if monitor and monitor(so_far()):
                return so_far()
            advance(1 if schedule.n_steps else _share_of_convergence(before, state.residual))
    if state.objective > first_objective + 1e-12 * max(first_loss, 1e-8):
        raise schedule.diverged("the projected residual ended larger than it began")
    if schedule.n_steps is None and state.residual > 100 * TOLERANCE * scale:
        warn(
            f"Training stopped after {len(losses):,} steps with {state.residual / scale:.1%} of "
            "the projected residual left. Use a wider network or a lower rank, with "
            "precondition=True and learning_rate='auto'."
        )
    return Trained(state.network, len(losses), np.array(losses))


def _step(
    state: State, objective: Objective, rate: float, *, backtracks: bool
) -> tuple[State, float, bool]:
    """Take one step. Return the new state, the rate that it took, and whether the step stalled.

    It stalls if no rate lowers the objective enough, as at a ReLU's kink.
    """
    with np.errstate(all="ignore"), listening(None):
        gradient = state.gradient()
        trial = objective(state.network.moved(gradient, rate))
        if not backtracks:
            return trial, rate, False
        slope = gradient.squared_norm
        for _ in range(_MAX_HALVINGS):
            if state.objective - trial.objective >= _SUFFICIENT_DECREASE * rate * slope:
                return trial, rate, False
            rate /= 2
            trial = objective(state.network.moved(gradient, rate))
        return trial, rate, True


def _share_of_convergence(before: float, after: float) -> float:
    """Return the share of the way to convergence that one step covered, for the progress bar."""
    return math.log(after / before, TOLERANCE) if after > 0 else 0.0
