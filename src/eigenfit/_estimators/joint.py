"""The posterior at several points at once: its covariance, and samples from it.

The fit's errors keep their correlations, and are rescaled to the variance that `return_std` gives.
Noise is independent, and comes on top. For a log target, all this is done in logs.
"""

from typing import Any, NamedTuple, cast

import numpy as np
import scipy.linalg

from eigenfit._arguments import generator, integer
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import map_array
from eigenfit._backend.threads import blas_within_quota, spans
from eigenfit._estimators.base import Regressor, fitted_of, ready_variance
from eigenfit._messages import InputError, Remedy
from eigenfit._solvers.error_bars import ErrorBars
from eigenfit._types import Array, Seed

_FACTORISED_POINTS = 2000  # up to this many, samples come from the covariance itself
_MOST_DRAWS = 256  # that share one set of random features


class _Marginals(NamedTuple):
    X: Array  # scaled
    mean: Array  # of the scaled targets
    variance: Array  # of the process, with any noise
    noise: Array
    stretch: Array  # from the posterior's own deviations to the reported ones


def _marginals(model: Regressor, X: Any, resources: Resources, include_noise: bool) -> _Marginals:
    predictor = fitted_of(model).predictor
    ready_variance(model, predictor, resources, apart_from_noise=True)
    X, targets, link = (
        predictor.scaling.inputs(np.asarray(X, float)),
        predictor.n_targets,
        predictor.link,
    )
    columns = map_array(
        lambda block, _: np.hstack(predictor.moments(block)),
        X,
        columns=3 * targets + 1,
        block_rows=resources.block_rows(2 * predictor.floats_per_row(with_std=True)),
        label="Predicting",
    )
    mean, total, free, raw = np.split(columns, targets * np.arange(1, 4), axis=1)
    total, free = (link.process_variance(mean, each) for each in (total, free))
    variance = total if include_noise else free
    stretch = np.sqrt(np.divide(free, raw, out=np.zeros_like(free), where=raw > 0))
    return _Marginals(X, mean, variance, np.maximum(variance - free, 0), stretch)


def _covariance_floats(bars: ErrorBars, points: int) -> int:
    return bars.factor_floats + points * (2 * bars.size + 4 * points)


@blas_within_quota()
def covariance_at(model: Regressor, X: Any, *, include_noise: bool) -> tuple[Array, Array]:
    """The mean and the covariance, from a matrix whose columns are known to be the right ones."""
    predictor, resources = fitted_of(model).predictor, Resources.of(model.max_memory)
    sample = Remedy("draw samples with {}", "sample_y")
    if (bars := predictor.variance) is not None:
        if not bars.has_covariance:
            raise InputError(
                "This model has no covariance between points: the local route blends separate "
                "cells, and harmonics of a high degree never form theirs.",
                sample,
            )
        floats = _covariance_floats(bars, len(X)) + predictor.n_targets * len(X) ** 2
        resources.require(floats, f"The covariance of {len(X):,} rows", sample, "ask for fewer")
    X, mean, variance, _, stretch = _marginals(model, X, resources, include_noise)
    raw = cast(ErrorBars, bars).covariance(X)
    raw = (raw + raw.T) / 2
    covariance = np.empty((len(X), len(X), predictor.n_targets))
    for target, scale in enumerate(predictor.scaling.y_scale):
        latent = raw * np.outer(stretch[:, target], stretch[:, target])
        np.fill_diagonal(latent, variance[:, target])
        covariance[:, :, target] = predictor.link.covariance(mean[:, target], latent, target)
        covariance[:, :, target] *= scale**2
    mean = predictor.outputs(mean)
    return (mean[:, 0], covariance[:, :, 0]) if predictor.is_flat else (mean, covariance)


@blas_within_quota()
def samples_at(
    model: Regressor, X: Any, n_samples: int, *, random_state: Seed, include_noise: bool
) -> Array:
    """From a matrix whose columns are known to be the right ones."""
    count, rng = integer("n_samples", n_samples, 1), generator(random_state, "samples")
    predictor, resources = fitted_of(model).predictor, Resources.of(model.max_memory)
    X, mean, variance, noise, stretch = _marginals(model, X, resources, include_noise)
    bars, (points, targets) = cast(ErrorBars, predictor.variance), mean.shape
    root = None
    is_few = points <= _FACTORISED_POINTS and resources.fits(_covariance_floats(bars, points))
    if bars.has_covariance and is_few:
        root = _root(bars.covariance(X))
    room = resources.holding(bars.factor_floats).room_for(2 * (bars.floats_per_draw + 5 * points))
    samples = np.empty((points, targets, count))
    with task("Drawing samples", count) as advance:
        for part in spans(count, max(min(room, _MOST_DRAWS) // targets, 1)):
            draws = (part.stop - part.start) * targets
            if root is None:
                errors = bars.draws(X, draws, rng, resources)
            else:
                errors = root @ rng.standard_normal((root.shape[1], draws))
            deviations = stretch * errors.T.reshape(-1, targets, points).swapaxes(1, 2)
            deviations += np.sqrt(noise) * rng.standard_normal(deviations.shape)
            values = predictor.scaling.outputs(predictor.link.sample(mean, variance, deviations))
            samples[:, :, part] = values.transpose(1, 2, 0)
            advance(len(values))
    return samples[:, 0] if predictor.is_flat else samples


def _root(covariance: Array) -> Array:
    """Cholesky's, with pivots, since near points make a covariance singular."""
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(covariance, lower=True)
    return np.asarray(np.tril(factor)[np.argsort(pivots), :rank])
