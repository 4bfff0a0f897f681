"""Gradient descent on a projected objective, with optional step control.

A step of equation 8 is a gradient step on ½n⁻¹ uᵀPu, with u the residual. Preconditioning divides
each direction of P by its eigenvalue, so that all converge at the same rate. Either way the
objective must fall, which is how divergence is caught and a step is shortened.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eigenfit._compute.progress import listening, task
from eigenfit._compute.threads import serial_blas
from eigenfit._gdp.network import Gradient, Network
from eigenfit._gdp.schedule import TOLERANCE, Monitor, Schedule, Trained
from eigenfit._messages import warn

_MAX_HALVINGS = 40
_SUFFICIENT_DECREASE = 0.25  # Armijo's constant


@dataclass(frozen=True)
class State:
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
    """The next state, the rate that led to it, and whether no rate helped, as at a ReLU's kink."""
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
    return math.log(after / before, TOLERANCE) if after > 0 else 0.0
