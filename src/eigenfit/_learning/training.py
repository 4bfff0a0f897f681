"""Adam on the marginal likelihood of small batches, at a cost that does not grow with the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenfit._compute.threads import serial_blas, thread_sum
from eigenfit._learning.batches import neighbourhoods
from eigenfit._learning.examples import Examples
from eigenfit._learning.family import Family, Parameters, Prior
from eigenfit._learning.likelihood import Likelihood
from eigenfit._types import Array

_MOMENTUM, _MEMORY = 0.7, 0.92  # Adam's β₁ and β₂
_FLAT = 1e-6  # Adam's ε: a gradient per row this small moves nothing
_REFRESH = 8  # steps between searches for neighbours
_GRID = 2.0**-10  # results are rounded to this, so that rounding in the data does not show in them


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    rate: float = 0.2  # held for the first half, and then falling to zero


def train(
    family: Family,
    examples: Examples,
    schedule: Schedule,
    rng: np.random.Generator,
    start: Parameters | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Parameters:
    """Each step takes a random batch and a neighbourhood, side by side, or all of a few rows."""
    current, prior = start or family.start, _with_variances(family)
    size = min(schedule.batch_size, len(examples))
    likelihoods = [Likelihood(family.profiles, size) for _ in range(1 + (size < len(examples)))]
    batches = _batches(family, examples, size, rng, lambda: current)
    point, adam = current.vector, _Adam()
    with serial_blas():
        for step in range(schedule.steps):
            work = list(zip(likelihoods, next(batches), strict=True))
            gradient = thread_sum(partial(_gradient, family, current), work) / (len(work) * size)
            gradient += (point - prior.means) / prior.deviations**2 / len(examples)
            rate = schedule.rate * min(1, 2 * (1 - step / schedule.steps))
            point = point - rate * prior.rates * adam.direction(gradient)
            current = current.at(point)
            advance(1)
    grid = _GRID * prior.rates
    return current.at(np.rint(point / grid) * grid)


def _with_variances(family: Family) -> Prior:
    logs = family.start.vector[len(family.start.theta) :]
    amplitudes, noises = logs[:-2], logs[-2:]
    return Prior.joined(
        family.prior, Prior.block(len(amplitudes), amplitudes, 3), Prior.block(2, noises, 10, 1.5)
    )


def _batches(
    family: Family,
    examples: Examples,
    size: int,
    rng: np.random.Generator,
    current: Callable[[], Parameters],
) -> Iterator[list[Examples]]:
    n = len(examples)
    while size == n:
        yield [examples]
    while True:
        centres = rng.integers(n, size=_REFRESH)
        for near in neighbourhoods(family, current(), examples.X, centres, size):
            yield [examples[rng.choice(n, size, replace=False)], examples[near]]


def _gradient(family: Family, parameters: Parameters, work: tuple[Likelihood, Examples]) -> Array:
    likelihood, batch = work
    embedded, pullback = family.embed(parameters.theta, batch.X)
    variances = np.append(parameters.amplitudes, [parameters.group_variance, parameters.noise])
    _, in_rows, in_variances = likelihood(batch, embedded, variances)
    return np.append(pullback(in_rows), in_variances)


class _Adam:
    def __init__(self) -> None:
        self.mean, self.square, self.steps = np.zeros(1), np.zeros(1), 0

    def direction(self, gradient: Array) -> Array:
        self.steps += 1
        self.mean = _MOMENTUM * self.mean + (1 - _MOMENTUM) * gradient
        self.square = _MEMORY * self.square + (1 - _MEMORY) * gradient**2
        size = np.sqrt(self.square / (1 - _MEMORY**self.steps))
        return np.asarray(self.mean / (1 - _MOMENTUM**self.steps) / (size + _FLAT))
