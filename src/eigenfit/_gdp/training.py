"""Algorithm 1 at finite width, with optional preconditioning and step control.

A step of equation 8 is a gradient step on ½n⁻¹ uᵀPu, with u the residual. Preconditioning swaps
P = Q Qᵀ for Q diag(n/e) Qᵀ, so that every direction converges at the same rate. Either way that
objective must fall, which is how divergence is caught and a step is shortened.
"""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.progress import task
from eigenfit._compute.threads import serial_blas
from eigenfit._gdp.network import Network, Passes
from eigenfit._gdp.projection import Projection
from eigenfit._messages import warn
from eigenfit._solve.filters import LEARNING_RATE
from eigenfit._types import Array

TOLERANCE = 1e-4  # on the projected residual, relative to its start
_PRECONDITIONED_RATE = 0.5
_MAX_PRECONDITIONED_STEPS = 500
MAX_PLAIN_STEPS = 20_000
_MAX_HALVINGS = 40
_SUFFICIENT = 0.25  # of the fall that the gradient promises


@dataclass(frozen=True)
class Schedule:
    precondition: bool
    n_steps: int | None  # None: until convergence
    fixed_rate: float | None  # None: the default, shortened as needed

    @property
    def rate(self) -> float:
        return self.fixed_rate or (_PRECONDITIONED_RATE if self.precondition else LEARNING_RATE)

    @property
    def converges(self) -> bool:
        """Whether even the weakest direction will be learnt."""
        return self.precondition or self.n_steps is None

    def diverged(self, evidence: str) -> ValueError:
        return ValueError(
            f"Training diverged with learning_rate={self.rate:g}: {evidence}. Use a smaller "
            "learning_rate, or 'auto', which shortens the step as needed."
        )


@dataclass(frozen=True)
class _State:
    network: Network
    loss: float  # equation 7
    coordinates: Array  # Qᵀu
    objective: float


@serial_blas()  # between passes, BLAS's own threads would only spin
def train(
    start: Network, passes: Passes, y: Array, projection: Projection | None, schedule: Schedule
) -> tuple[Network, Array]:
    """The trained network, and its loss after each step."""
    n = len(y)
    metric: Array | float = 1.0
    if schedule.precondition and projection is not None and projection.eigenvalues is not None:
        metric = n / projection.eigenvalues

    def state_of(network: Network) -> _State:
        u = passes.forward(network) - y
        c = u if projection is None else projection.analyse(u)
        return _State(network, np.sum(u * u) / (2 * n), c, np.sum(metric * c * c) / (2 * n))

    first = state = state_of(start)
    scale = max(np.linalg.norm(first.coordinates), TOLERANCE * np.linalg.norm(y))
    most = _MAX_PRECONDITIONED_STEPS if schedule.precondition else MAX_PLAIN_STEPS
    rate, losses = schedule.rate, list[float]()
    with task("Training the network", schedule.n_steps or 1) as advance, np.errstate(all="ignore"):
        for _ in range(most if schedule.n_steps is None else schedule.n_steps):
            remaining = np.linalg.norm(state.coordinates)
            if schedule.n_steps is None and remaining <= TOLERANCE * scale:
                break
            errors = metric * state.coordinates / n
            gradient = passes.backward(
                state.network, errors if projection is None else projection.synthesise(errors)
            )
            trial = state_of(state.network.moved(gradient, rate))
            if schedule.fixed_rate is None and remaining > TOLERANCE * scale:
                for _ in range(_MAX_HALVINGS):
                    promised = rate * gradient.squared_norm
                    if state.objective - trial.objective >= _SUFFICIENT * promised:
                        break
                    rate /= 2
                    trial = state_of(state.network.moved(gradient, rate))
                else:  # at a kink of the ReLUs, where no step helps
                    if schedule.n_steps is None:
                        break
                rate = min(1.25 * rate, schedule.rate)
            state = trial
            losses.append(state.loss)
            if not state.objective <= 1e4 * first.objective + 1e-20:
                raise schedule.diverged(f"the loss blew up at step {len(losses)}")
            gained = np.log(np.linalg.norm(state.coordinates) / remaining) / np.log(TOLERANCE)
            advance(1 if schedule.n_steps else float(np.nan_to_num(gained, posinf=0)))
    if state.objective > first.objective + 1e-12 * max(first.loss, 1e-8):
        raise schedule.diverged("the projected residual ended larger than it began")
    left = np.linalg.norm(state.coordinates)
    if schedule.n_steps is None and left > 100 * TOLERANCE * scale:
        warn(
            f"Training stopped after {len(losses):,} steps with {left / scale:.1%} of the "
            "projected residual left. Use a wider network or a lower rank, with "
            "precondition=True and learning_rate='auto'."
        )
    return state.network, np.array(losses)
