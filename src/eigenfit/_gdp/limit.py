"""The network at infinite width, where training is a filter on QᵀKQ and needs no steps."""

import math
from dataclasses import dataclass

import numpy as np

from eigenfit._compute.basis import combine
from eigenfit._compute.resources import FLOAT_BYTES, Resources
from eigenfit._compute.threads import spans
from eigenfit._gdp.network import Sites
from eigenfit._gdp.projection import NTK, Projection, learnable_directions
from eigenfit._gdp.training import TOLERANCE, Schedule
from eigenfit._kernels.kernel import Kernel, KernelColumns
from eigenfit._kernels.profiles import PROFILES
from eigenfit._solve.filters import GradientDescent
from eigenfit._solve.solution import Expansion
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.top import kernel_product
from eigenfit._types import Array

_MAX_RECORDED_STEPS = 20_000


@dataclass(frozen=True)
class Limit:
    expansion: Expansion
    projection: Projection
    n_steps: int
    losses: Array


def train_limit(
    X: Sites,
    y: Array,
    projection: Projection,
    schedule: Schedule,
    *,
    augmented: bool,
    resources: Resources,
) -> Limit:
    n, kernel = len(y), NTK if augmented else PROFILES["ntk_unaugmented"]
    if augmented and projection.eigenvalues is not None:
        e, targets = projection.eigenvalues, projection.analyse(y)
        outputs_gram, outputs_y = None, targets  # KQ = Q diag(e)
    else:
        compressed, images_gram, images_y = _compress(kernel, X, y, projection, resources)
        most = learnable_directions(
            X[:1].shape[1], projection.rank, augmented=augmented, to_convergence=schedule.converges
        )
        projection = projection.diagonalising(compressed, most)
        e, targets = compressed.eigenvalues[: projection.rank], projection.analyse(y)
        to_outputs = compressed.eigenvectors[:, : projection.rank] / e
        outputs_gram, outputs_y = to_outputs.T @ images_gram @ to_outputs, images_y @ to_outputs

    speeds = step_speeds(e, n, schedule)
    if schedule.rate * speeds.max(initial=0) >= 2 * n:
        raise schedule.diverged(f"it must stay below {2 * n / speeds.max():.3g}")
    n_steps = schedule.n_steps or _steps_to_converge(schedule.rate * speeds / n)

    def learnt(steps: int) -> Array:
        return np.asarray(targets * speeds * GradientDescent(steps, schedule.rate).gain(speeds, n))

    def loss(fitted: Array) -> float:
        square = fitted @ (fitted if outputs_gram is None else outputs_gram @ fitted)
        return max(float(y @ y - 2 * fitted @ outputs_y + square), 0) / (2 * n)

    losses = np.array([loss(learnt(t + 1)) for t in range(min(n_steps, _MAX_RECORDED_STEPS))])
    fitted = targets if schedule.n_steps is None else learnt(n_steps)
    if projection.landmarks is not None:
        basis, coefficients = projection.landmarks, projection.transform @ fitted
    else:
        basis, coefficients = KernelColumns(kernel, X[:n]), projection.synthesise(fitted / e)
    return Limit(Expansion(basis, coefficients[:, None], np.zeros(1)), projection, n_steps, losses)


def step_speeds(eigenvalues: Array, n: int, schedule: Schedule) -> Array:
    """The eigenvalues that a step acts with: preconditioning makes them all n."""
    return np.full(len(eigenvalues), float(n)) if schedule.precondition else eigenvalues


def _steps_to_converge(rates: Array) -> int:
    slowest = float(np.minimum(rates, 2 - rates).min(initial=1))
    return 1 if slowest == 1 else math.ceil(math.log(TOLERANCE) / math.log1p(-slowest))


def _compress(
    kernel: Kernel, X: Sites, y: Array, projection: Projection, resources: Resources
) -> tuple[Spectrum, Array, Array]:
    """QᵀKQ, and for the loss (KQ)ᵀKQ and (KQ)ᵀy, holding only a panel of Q at a time."""
    rank = projection.rank
    floats_per_row = 8 * len(projection.transform)
    panels = spans(len(X), max(1, min(resources.memory, 10**9) // (FLOAT_BYTES * floats_per_row)))
    compressed, images_gram = np.zeros((2, rank, rank))
    images_y = np.zeros(rank)
    for rows in panels:
        Q = projection[rows]
        image = kernel_product(kernel, X[rows], Q, resources)
        for others in panels:
            if others != rows:
                image += combine(
                    KernelColumns(kernel, X[others]), projection[others], X[rows], resources
                )
        compressed += Q.T @ image
        images_gram += image.T @ image
        images_y += y[rows] @ image
    return Spectrum.of(compressed, len(X)), images_gram, images_y
