"""From a design to a trained function, at finite or infinite width."""

from dataclasses import dataclass

import numpy as np

from eigenfit._gdp.design import Design
from eigenfit._gdp.limit import step_speeds, train_limit
from eigenfit._gdp.network import Network, Passes, Sites
from eigenfit._gdp.projection import Projection, learnable_directions, network_kernel
from eigenfit._gdp.training import Schedule, train
from eigenfit._solve.filters import GradientDescent
from eigenfit._solve.solution import Expansion
from eigenfit._types import Array


@dataclass(frozen=True)
class Trained:
    function: Expansion | Network
    projection: Projection | None
    n_steps: int
    losses: Array


def fit_limit(
    design: Design, schedule: Schedule, X: Sites, y: Array, *, kind: str | None, augmented: bool
) -> Trained:
    """With no projection, the limit needs every eigenvector of the NTK."""
    projection = design.projection(X, kind or "ntk", tolerance=_tolerance(schedule, len(y)))
    limit = train_limit(
        X, y, projection, schedule, augmented=augmented, resources=design.data.resources
    )
    return Trained(limit.expansion, limit.projection, limit.n_steps, limit.losses)


def fit_network(
    start: Network,
    design: Design,
    schedule: Schedule,
    X: Sites,
    y: Array,
    *,
    kind: str | None,
    augmented: bool,
) -> Trained:
    passes = Passes(X, start, augmented=augmented, resources=design.data.resources)
    projection = None
    if kind is not None:
        projection = design.projection(X, kind, tolerance=_tolerance(schedule, len(y)))
        if projection.eigenvalues is None or not augmented:
            most = learnable_directions(
                design.d, projection.rank, augmented=augmented, to_convergence=schedule.converges
            )
            projection = projection.diagonalising(network_kernel(projection, passes), most)
    network, losses = train(start, passes, y, projection, schedule)
    return Trained(network, projection, len(losses), losses)


def share_learnt(eigenvalues: Array, n: int, schedule: Schedule) -> Array:
    """The filter g that the schedule applies to each direction, at infinite width."""
    if schedule.n_steps is None:
        return np.ones(len(eigenvalues))
    speeds = step_speeds(eigenvalues, n, schedule)
    return np.asarray(
        speeds * GradientDescent(schedule.n_steps, min(schedule.rate, 1)).gain(speeds, n)
    )


def _tolerance(schedule: Schedule, n: int) -> float:
    """Exact eigenvectors are for following the paper; the defaults only need them close."""
    return 1e-9 if not schedule.precondition or n <= 1000 else 1e-3
