"""The posterior at several points at once: its covariance, and samples from it.

The fit's errors keep their correlations, and are rescaled to the variance that `return_std` gives.
Noise is independent, and comes on top. For a log target, all this is done in logs.
"""

from typing import Any, NamedTuple, cast

import numpy as np
import scipy.linalg
import scipy.special

from eigenfit._arguments import generator, integer
from eigenfit._backend.progress import task
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import map_array
from eigenfit._backend.threads import blas_within_quota, spans
from eigenfit._estimators.base import Estimator, fitted_of, prepare_error_bars
from eigenfit._likelihoods.predictor import Moments, NewRows, Predictor
from eigenfit._messages import InputError, Remedy
from eigenfit._solvers.error_bars import ErrorBars
from eigenfit._types import Array, Seed

_FACTORISED_POINTS = 2000  # up to this many, samples come from the covariance itself
_ROUNDING = 1e-9  # in a bound on a rate, times an exposure
_MOST_DRAWS = 256  # This many draws share one set of random features.


class _Marginals(NamedTuple):
    """The distribution at each row by itself."""

    rows: NewRows
    moments: Moments
    variance: Array  # of the process, with any noise
    noise: Array
    stretch: Array  # from the posterior's own deviations to the reported ones


def _marginals(
    predictor: Predictor, X: Any, resources: Resources, include_noise: bool, weights: Array | None
) -> _Marginals:
    rows, targets = predictor.new_rows(np.asarray(X, float), 0, weights), predictor.n_targets
    columns = map_array(
        lambda block, first: np.hstack(
            predictor.moments(rows.at(slice(first, first + len(block))))
        ),
        rows.X,
        columns=4 * targets + 1,
        block_rows=resources.block_rows(2 * predictor.floats_per_row(with_std=True)),
        label="Predicting",
    )
    moments = Moments(*np.split(columns, targets * np.arange(1, 5), axis=1))
    total, free = (
        predictor.link.process_variance(moments.unbounded, each)
        for each in (moments.variance, moments.noise_free)
    )
    variance, raw = total if include_noise else free, moments.raw
    stretch = np.sqrt(np.divide(free, raw, out=np.zeros_like(free), where=raw > 0))
    return _Marginals(rows, moments, variance, np.maximum(variance - free, 0), stretch)


def _covariance_floats(bars: ErrorBars, points: int) -> int:
    return bars.factor_floats + points * (2 * bars.size + 4 * points)


@blas_within_quota()
def covariance_at(
    model: Estimator, X: Any, *, include_noise: bool, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return the mean and the covariance at a matrix of rows that are already encoded."""
    predictor, resources = fitted_of(model).predictor, Resources.of(model.max_memory)
    sample = Remedy("draw samples with {}", "sample_y")
    for bars in (part.variance for part in predictor.parts if part.variance):
        if not bars.has_covariance:
            raise InputError(
                "This model has no covariance between points: the local route blends separate "
                "cells, and harmonics of a high degree never form theirs.",
                sample,
            )
        copies = 1 if len(predictor.parts) == 1 else 3  # Joining the parts copies them twice.
        floats = _covariance_floats(bars, len(X)) + copies * predictor.n_targets * len(X) ** 2
        resources.require(floats, f"The covariance of {len(X):,} rows", sample, "ask for fewer")
    prepare_error_bars(model, predictor, resources, needs_noise=True)
    each = [
        _covariance(part, _marginals(part, X, resources, include_noise, weights), include_noise)
        for part in predictor.parts
    ]
    mean, covariance = map(predictor.joined, zip(*each, strict=True))
    return (mean[:, 0], covariance[:, :, 0]) if predictor.is_flat else (mean, covariance)


def _covariance(
    predictor: Predictor, marginals: _Marginals, include_noise: bool
) -> tuple[Array, Array]:
    """Return the means and the (rows, rows, targets) covariance of one fit."""
    rows, moments, variance, _, stretch = marginals
    raw, mean = cast(ErrorBars, predictor.variance).covariance(rows.X), moments.unbounded
    # Bounds may have capped the standard deviations.
    spread = moments.variance if include_noise else moments.noise_free
    scales = rows.exposures * predictor.std(spread) / np.maximum(np.sqrt(spread), 1e-150)
    raw = (raw + raw.T) / 2
    covariance = np.empty((*raw.shape, predictor.n_targets))
    for target, scale in enumerate(scales.T):
        latent = raw * np.outer(stretch[:, target], stretch[:, target])
        np.fill_diagonal(latent, variance[:, target])
        covariance[:, :, target] = predictor.link.covariance(mean[:, target], latent, target)
        covariance[:, :, target] *= np.outer(scale, scale)
    return rows.exposures * moments.mean, covariance


@blas_within_quota()
def samples_at(
    model: Estimator,
    X: Any,
    n_samples: int,
    *,
    random_state: Seed,
    include_noise: bool,
    weights: Array | None = None,
) -> Array:
    """Return joint samples at a matrix of rows that are already encoded."""
    count, rng = integer("n_samples", n_samples, 1), generator(random_state, "samples")
    predictor, resources = fitted_of(model).predictor, Resources.of(model.max_memory)
    prepare_error_bars(model, predictor, resources, needs_noise=True)
    each = [
        _samples(
            part,
            _marginals(part, X, resources, include_noise, weights),
            count,
            rng,
            resources,
            include_noise,
        )
        for part in predictor.parts
    ]
    samples = predictor.joined(each, axis=1)
    return samples[:, 0] if predictor.is_flat else samples


def _samples(
    predictor: Predictor,
    marginals: _Marginals,
    count: int,
    rng: np.random.Generator,
    resources: Resources,
    include_noise: bool,
) -> Array:
    """Return the (rows, targets, count) samples of one fit."""
    X, noise, stretch = marginals.rows.X, marginals.noise, marginals.stretch
    bars, (points, targets) = cast(ErrorBars, predictor.variance), noise.shape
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
            values = _as_targets(predictor, marginals, deviations, rng if include_noise else None)
            samples[:, :, part] = values.transpose(1, 2, 0)
            advance(len(values))
    return samples


def _as_targets(
    predictor: Predictor, marginals: _Marginals, deviations: Array, rng: np.random.Generator | None
) -> Array:
    """Return samples of the target, from the process's deviations. Only noisy ones have `rng`."""
    (rows, moments, variance, *_), scaling = marginals, predictor.scaling
    if rng and predictor.distribution is not None:  # A Gaussian copula joins the rows.
        levels = scipy.special.ndtr(deviations / np.sqrt(variance.clip(1e-300)))
        totals = predictor.total_quantiles(rows, moments, levels.clip(1e-12, 1 - 1e-12))
    else:
        centres = moments.unbounded
        if predictor.limits is not None and predictor.link.name is None:
            std = np.sqrt(variance) * scaling.y_scale
            centres = scaling.targets(predictor.limits.centres(moments.mean, std))
        values = scaling.outputs(predictor.link.sample(centres, variance, deviations))
        totals = rows.exposures * values.clip(*predictor.bounds)
    if rng and predictor.scoring_power == 1:  # Counts are rounded at random, to keep the mean.
        # Without any exposure, even an open bound is zero.
        low, high = (rows.exposures * np.where(rows.exposures, end, 0) for end in predictor.bounds)
        counts = np.floor(totals + rng.random(totals.shape))
        counts = counts.clip(np.ceil(low - _ROUNDING), np.floor(high + _ROUNDING))
        return np.asarray(counts + 0.0)  # Adding turns −0 into 0.
    return totals


def _root(covariance: Array) -> Array:
    """Return a Cholesky factor. It is pivoted, since near points make a covariance singular."""
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(covariance, lower=True)
    return np.asarray(np.tril(factor)[np.argsort(pivots), :rank])
