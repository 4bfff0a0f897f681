"""The parts of a model that only files of formats 1 to 3 hold, with their records.

They give the predictions and the error bars that those models had, and can be saved again.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np
import scipy.special

from eigenfit._data.scaling import Scaling
from eigenfit._estimators.fitted import Fitted
from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._io.function_records import read_posterior
from eigenfit._io.schema import LINKS, VARIANCES, Node
from eigenfit._io.target_records import read_exponential
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Exponential
from eigenfit._solvers.error_bars import ScaledPosterior, variance_scale
from eigenfit._solvers.posterior import Posterior
from eigenfit._types import Array
from eigenfit._validation.intervals import (
    SIZE_ROWS,
    at_knots,
    dithered,
    quantile,
    running_sizes,
    tails,
)
from eigenfit._validation.scores import QuantileRule, Scores

_SHIFT = 0.05  # of the mean prediction, so that predictions of nearly zero still get some room
_USUAL_STD = 2  # times the held-out error: a larger standard deviation widens the intervals


@dataclass(frozen=True)
class DeferredBars(ScaledPosterior):
    """The error bars of formats 1 and 2, which store the held-out errors and not the scale s²."""

    posterior: Posterior
    noise: float
    copies: Array
    squared_errors: Array  # (rows, targets): held out, and averaged over a row's copies
    groups: Array | None

    @cached_property
    def scale(self) -> Array:  # type: ignore[override]
        squares, posterior = self.squared_errors, self.posterior
        expected = posterior.condition(squares, self.groups, has_constant=False).left_out.variances
        return variance_scale(squares, expected, self.copies, posterior.noise)

    def ready(self) -> None:
        """Compute and cache the scale, which factorises the posterior."""
        self.scale  # noqa: B018


@VARIANCES.record(
    "kernel_variance",
    DeferredBars,
    "noise copies squared_errors groups",
    columns=attrgetter("posterior.columns"),
    ridges=attrgetter("posterior.noise"),
)
def _deferred_bars(node: Node, d: int, targets: int) -> DeferredBars:
    posterior = read_posterior(node, d)
    rows = len(posterior.X)
    return DeferredBars(
        posterior,
        node["noise"].number(low=0),
        node["copies"].integers(rows, low=1),
        node["squared_errors"].floats(rows, targets, low=0),
        node["groups"].optional(Node.integers, rows),
    )


class CappedExponential(Exponential):
    """The link of a log target in formats 2 and 3, which never passes `high`."""

    def __call__(self, z: Array, variance: Array | None = None) -> Array:
        return super().__call__(z)

    def needs_variance(self, z: Array) -> Array:
        return np.zeros(len(z), bool)


@LINKS.record("exponential", CappedExponential, "origin intercept slope low high")
def _capped_exponential(node: Node, targets: int) -> CappedExponential:
    return CappedExponential(*read_exponential(node, targets))


def rectified_limits(node: Node, scaling: Scaling) -> Limits:
    """Read format 3's link for targets that are often zero, which is a floor with no softness."""
    zeros = np.zeros(len(scaling.y_scale))
    floors = np.where(np.isfinite(node["floor"].floats(len(zeros), low=-np.inf)), 0, -np.inf)
    shift = node["shift"].floats(len(zeros)) * scaling.y_scale
    return Limits(np.array([floors, zeros + np.inf]), zeros, shift, zeros)


class ScoresWithoutStds(Scores):
    """The validation of formats 1 and 2, which hold no standard deviations of its predictions."""

    def quantile_rule(
        self,
        target: int,
        levels: Array,
        rows: Array | bool,
        *,
        origin: float | None,
        has_noise_model: bool,
    ) -> QuantileRule:
        """Take quantiles of the residuals, or for a log target of their relative sizes."""
        kept = np.isfinite(self.held_out[:, target]) & rows
        held_out, weights = self.held_out[kept, target], self.weights[kept] / self.weights.mean()
        errors = (self.truth[kept, target] - held_out) * np.sqrt(weights)
        shift, rmse = _SHIFT * held_out.mean(), np.sqrt(np.mean(errors**2))

        def unit_at(means: Array) -> Array:
            return np.ones(len(means)) if origin is None else means + shift

        residuals = errors / unit_at(held_out)
        predicted = held_out + unit_at(held_out) * dithered(np.zeros(len(errors)), residuals)
        order, (signs, upper) = np.argsort(predicted, kind="stable"), tails(levels)
        predicted, residuals = predicted[order], residuals[order]
        knots, sizes = running_sizes(predicted, residuals, SIZE_ROWS)
        ratios = residuals / np.interp(predicted, knots, sizes)
        multiples = [
            sizes * at_knots(knots, predicted, sign * ratios, partial(quantile, level=level))
            for sign, level in zip(signs, upper, strict=True)
        ]

        def quantiles(mean: Array, std: Array) -> Array:
            size, *offsets = (
                unit_at(mean) * np.interp(mean, knots, m) for m in (sizes, *multiples)
            )
            excess = np.sqrt(np.maximum(std**2 - (_USUAL_STD * np.maximum(size, rmse)) ** 2, 0))
            own, beyond = np.transpose(offsets), np.outer(excess, scipy.special.ndtri(upper))
            return np.asarray(
                mean[:, None] + signs * (np.hypot(own.clip(0), beyond) + own.clip(None, 0))
            )

        return quantiles


def with_level(fitted: Fitted, bars: HarmonicVariance, noise_std: Node) -> Fitted:
    """Split the noise from the uncertainty of the level, which formats 1 and 2 hold as one sum."""
    noise = (noise_std.number(low=0) / fitted.predictor.scaling.y_scale.item()) ** 2
    bars = replace(bars, level=max(bars.floor - noise, 0.0))
    return replace(fitted, predictor=replace(fitted.predictor, variance=bars))
