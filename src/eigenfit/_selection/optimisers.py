"""Two optimisers of the marginal likelihood, whose cost does not grow with the rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
import scipy.optimize

from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.threads import spans, thread_each
from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.sum import embedding
from eigenfit._selection.families import Examples, Family, Parameters, Prior
from eigenfit._selection.marginal_likelihood import MarginalLikelihood, summed
from eigenfit._types import Array

_BETA1, _BETA2, _EPSILON = 0.7, 0.92, 1e-6  # Adam's; a gradient per row under ε moves nothing
_REFRESH = 8  # steps between searches for neighbours
_GRID = 2.0**-10  # results are rounded to this, so that rounding in the data does not show in them
_BLOCK_FLOATS = 2**16
_MOST_STEPS = 40  # of L-BFGS
_FARTHEST = 40  # from the prior's mean, past which a variance could overflow
# The priors of the log variances, by their means and deviations
_AMPLITUDE_DEVIATION, _GROUP_DEVIATION = 2.5, 8
_PERHAPS_NO_NOISE, _SOME_NOISE = (math.log(1e-8), 8), (math.log(0.02), 3)


def adam(
    family: Family,
    examples: Examples,
    start: Parameters,
    rng: np.random.Generator,
    *,
    steps: int,
    batch_rows: int,
    rate: float,
    objective: Callable[[Family, int, bool], MarginalLikelihood] = MarginalLikelihood,
) -> Parameters:
    """Return the parameters after some steps of Adam, a stochastic gradient method.

    Each step uses a random batch and a batch of neighbouring rows, or all the rows if they are few.
    The rate is held for the first half of the steps, and then falls to zero.
    """
    prior = _whole_prior(family, is_gaussian=objective is MarginalLikelihood)
    current, point = start, start.vector
    size = min(batch_rows, len(examples))
    is_sampled = size < len(examples)
    likelihoods = [objective(family, size, is_sampled) for _ in range(1 + is_sampled)]
    batches = _batches(family, examples, size, rng, lambda: current)
    mean, square = np.zeros((2, len(point)))
    for step in range(1, steps + 1):
        work = list(zip(likelihoods, next(batches), strict=True))
        gradient = summed(current, work)[1] / (len(work) * size)
        gradient += prior.penalty(point)[1] / len(examples)
        mean = _BETA1 * mean + (1 - _BETA1) * gradient
        square = _BETA2 * square + (1 - _BETA2) * gradient**2
        direction = mean / (1 - _BETA1**step) / (np.sqrt(square / (1 - _BETA2**step)) + _EPSILON)
        point = point - rate * min(1, 2 * (1 - (step - 1) / steps)) * prior.rates * direction
        current = current.at(point)
    return _rounded(current, prior)


def lbfgs(
    family: Family,
    blocks: Sequence[Examples],
    starts: Sequence[Parameters],
    smoothnesses: Sequence[tuple[Profile, ...]],
    least_gain: float = 1e-3,
) -> Parameters:
    """Return the most probable parameters given fixed, independent blocks of rows.

    L-BFGS runs from each start. The best result then tries rougher or smoother profiles, for as
    long as they gain. A run ends when three steps gain less than `least_gain` for each row.
    """
    prior, tolerance = _whole_prior(family), least_gain * sum(map(len, blocks))
    likelihood = block_likelihood(family, blocks)

    def objective(point: Array, like: Parameters) -> tuple[float, Array]:
        if np.abs(point - prior.means).max() < _FARTHEST:
            with suppress(np.linalg.LinAlgError):
                loss, gradient = likelihood(like.at(point))
                penalty, its_gradient = prior.penalty(point)
                return loss + penalty, gradient + its_gradient
        return 1e10, np.zeros(len(point))  # which turns the line search back

    def maximised(start: Parameters) -> tuple[float, Parameters]:
        losses = [math.inf] * 3

        def stop_when_level(intermediate_result: scipy.optimize.OptimizeResult) -> None:
            losses.append(intermediate_result.fun)
            if losses[-4] - losses[-1] < tolerance:
                raise StopIteration

        found = scipy.optimize.minimize(
            objective,
            start.vector,
            args=(start,),
            jac=True,
            method="L-BFGS-B",
            callback=stop_when_level,
            options={"maxiter": _MOST_STEPS, "maxls": 10},
        )
        return float(found.fun), start.at(found.x)

    loss, best = min((maximised(start) for start in starts), key=itemgetter(0))
    first = smoothnesses.index(best.profiles)
    for onward in (smoothnesses[first + 1 :], smoothnesses[:first][::-1]):
        for profiles in onward if best.profiles == smoothnesses[first] else ():
            other_loss, other = maximised(replace(best, profiles=profiles))
            if other_loss > loss - tolerance:
                break
            loss, best = other_loss, other
    return _rounded(best, prior)


def block_likelihood(
    family: Family, blocks: Sequence[Examples]
) -> Callable[[Parameters], tuple[float, Array]]:
    """Return the function that gives the loss and its gradient, summed over independent blocks."""
    work = [(MarginalLikelihood(family, len(block)), block) for block in blocks]
    return partial(summed, work=work)


def _whole_prior(family: Family, *, is_gaussian: bool = True) -> Prior:
    """Return the prior of theta, followed by those of the logs of the variances.

    Among several terms, a rough one can pass for noise, so the prior must not push that to zero.
    """
    *amplitudes, group_variance, _ = np.log(family.start.variances)
    noise = _SOME_NOISE if is_gaussian and len(family.start.profiles) > 1 else _PERHAPS_NO_NOISE
    return Prior.joined(
        family.prior,
        Prior.block(len(amplitudes), np.array(amplitudes), _AMPLITUDE_DEVIATION),
        Prior.block(1, group_variance, _GROUP_DEVIATION, rate=1.5),
        Prior.block(1, *noise, rate=1.5),
    )


def _rounded(parameters: Parameters, prior: Prior) -> Parameters:
    grid = _GRID * prior.rates
    return parameters.at(np.rint(parameters.vector / grid) * grid)


def embedded(family: Family, parameters: Parameters, X: Array) -> Array:
    """Return coordinates in which rows that the kernel finds alike lie close together."""
    terms = family.embed(parameters.theta, X)[0]
    return embedding(zip(parameters.amplitudes, parameters.profiles, terms, strict=True))


def squared_distances(family: Family, parameters: Parameters, X: Array, centres: Array) -> Array:
    """Return the (centres, rows) squared distances in the kernel's embedding."""
    embed = partial(embedded, family, parameters)
    columns = np.ascontiguousarray(embed(X[centres]).T)
    distances = np.empty((len(X), len(centres)))
    thread_each(
        lambda rows: squared_euclidean(embed(X[rows]), columns, distances[rows]),
        spans(len(X), max(_BLOCK_FLOATS // X.shape[1], 1)),
    )
    # In float32, rows that tie but for rounding do tie, and so fall the same way on every run.
    return distances.T.astype(np.float32, order="C")


def neighbourhoods(
    family: Family, parameters: Parameters, X: Array, centres: Array, size: int
) -> list[Array]:
    """Return the `size` rows that are nearest to each centre, in the kernel's embedding."""
    distances = squared_distances(family, parameters, X, centres)
    return [np.sort(np.argpartition(far, size)[:size]) for far in distances]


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
    chances = None if examples.chances is None else examples.chances / examples.chances.sum()
    while True:
        centres = rng.choice(n, _REFRESH, p=chances)
        for near in neighbourhoods(family, current(), examples.X, centres, size):
            yield [examples[rng.choice(n, size, replace=False, p=chances)], examples[near]]
