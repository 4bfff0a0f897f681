"""Maximising the marginal likelihood, at a cost that does not grow with the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.threads import serial_blas, spans, thread_each, thread_sum
from eigenfit._selection.families import Examples, Family, Parameters, Prior
from eigenfit._selection.marginal_likelihood import Likelihood
from eigenfit._types import Array

_BLOCK_FLOATS = 2**16


def neighbourhoods(
    family: Family, parameters: Parameters, X: Array, centres: Array, size: int
) -> list[Array]:
    """The `size` rows nearest to each centre, as the kernel now sees them."""

    def embed(rows: Array) -> Array:
        terms = zip(family.embed(parameters.theta, rows)[0], parameters.amplitudes, strict=True)
        return np.hstack([np.sqrt(amplitude) * Z for Z, amplitude in terms])

    columns = np.ascontiguousarray(embed(X[centres]).T)
    distances = np.empty((len(X), len(centres)))
    thread_each(
        lambda rows: squared_euclidean(embed(X[rows]), columns, distances[rows]),
        spans(len(X), max(_BLOCK_FLOATS // X.shape[1], 1)),
    )
    # In float32, rows that tie but for rounding do tie, and so fall the same way on every run.
    return [np.sort(np.argpartition(far, size)[:size]) for far in distances.T.astype(np.float32)]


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
