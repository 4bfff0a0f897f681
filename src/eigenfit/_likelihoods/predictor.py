"""The predictor: from encoded rows to the mean and the variance of the user's target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from eigenfit._data.exposure import split_exposure
from eigenfit._data.scaling import Scaling
from eigenfit._likelihoods.distributions import Distribution
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Link
from eigenfit._solvers.error_bars import ErrorBars, extrapolation_variance
from eigenfit._solvers.solution import Function
from eigenfit._types import Array
from eigenfit._validation.noise import NoiseModel
from eigenfit._validation.replicates import KnownInputs
from eigenfit._validation.widening import Widening


class NewRows(NamedTuple):
    """Rows to predict."""

    X: Array  # scaled
    exposures: Array  # (rows, 1); ones if the model has no exposure
    weights: Array  # (rows, 1), over the mean weight of a training row

    def at(self, rows: slice) -> "NewRows":
        return NewRows(*(each[rows] for each in self))


class Moments(NamedTuple):
    """Each is (rows, targets), and is per unit of exposure. All but the first are scaled."""

    mean: Array  # in the user's units, and within the bounds
    unbounded: Array  # the mean that the link gives
    variance: Array  # of a new measurement
    noise_free: Array  # the variance of its mean
    raw: Array  # one column: the posterior's own variance, before calibration


@dataclass(frozen=True)
class Predictor:
    """A fitted function, with all that takes it and its variance to the user's units."""

    scaling: Scaling
    function: Function
    variance: ErrorBars | None = None
    is_flat: bool = True  # y had one dimension
    known: KnownInputs | None = None
    extent: Array | None = None  # (2, columns): the scaled rows' range, past which the bars widen
    link: Link = field(default_factory=Link)
    noise: NoiseModel | None = None
    limits: Limits | None = None
    widening: Widening | None = None
    distribution: Distribution | None = None  # of a count or an amount, under a Tweedie loss
    # Of the deviance that scores the target: 1 for a count, 1.5 for an amount, and otherwise 0.
    scoring_power: float = 0.0
    exposure: int | None = None  # the column of the encoded rows that holds it
    mean_exposure: float = 1.0
    mean_weight: float = 1.0

    @property
    def n_targets(self) -> int:
        return len(self.scaling.y_scale)

    @property
    def parts(self) -> tuple["Predictor", ...]:
        """The predictor of each separate fit, which is just this one unless it joins several."""
        return (self,)

    def joined(self, values: Sequence[Array], axis: int = -1) -> Array:
        """Return one array from that of each part. Its targets lie along `axis`."""
        return values[0]

    @property
    def bounds(self) -> Array:
        """The lowest and the highest value of each target, or of its rate: (2, targets)."""
        ends = np.repeat([[self.link.least], [np.inf]], self.n_targets, axis=1)
        return ends if self.limits is None else self.limits.bounds.clip(*ends)

    @property
    def knows_noise(self) -> bool:
        """Whether it can tell the noise from the rest of its variance."""
        is_known = self.known is None or self.known.noise is not None
        return is_known and self.variance is not None and self.variance.noise_variance is not None

    def __call__(
        self,
        X: Array,
        first_row: int,
        *,
        with_std: bool,
        include_noise: bool = True,
        weights: Array | None = None,
    ) -> Array:
        """Return a column for each target and then, if asked, one for each standard deviation."""
        rows = self.new_rows(X, first_row, weights)
        if not with_std:
            return np.asarray(rows.exposures * self._mean(rows.X)[0])
        moments = self.moments(rows)
        std = self.std(moments.variance if include_noise else moments.noise_free)
        return np.asarray(rows.exposures * np.hstack([moments.mean, std]))

    def new_rows(self, X: Array, first_row: int = 0, weights: Array | None = None) -> NewRows:
        """Check and scale a block of encoded rows. `weights` are those of every block."""
        exposures = relative = np.ones(len(X))
        if self.exposure is not None:
            X, exposures = split_exposure(X, self.exposure, first_row)
        if weights is not None:
            relative = weights[first_row : first_row + len(X)] / self.mean_weight
        return NewRows(self.scaling.inputs(X, first_row), exposures[:, None], relative[:, None])

    def std(self, variance: Array) -> Array:
        """Return a scaled variance as a standard deviation in the user's units."""
        low, high = self.bounds
        return np.asarray(np.minimum(np.sqrt(variance) * self.scaling.y_scale, (high - low) / 2))

    def moments(self, rows: NewRows) -> Moments:
        assert self.variance is not None
        X, bars, (mean, unbounded, z) = rows.X, self.variance, self._mean(rows.X)
        total = bars.total(X, raw := bars.latent(X))
        noise = 0 if bars.noise_variance is None else bars.noise_variance
        factors = np.ones_like(z) if self.noise is None else self.noise(X, z)
        gap = 0 if self.noise is None else self.noise.gap_variance(factors, total)
        widened = 1 if self.widening is None else self.widening(X, raw)
        exposures = np.where(rows.exposures > 0, rows.exposures, self.mean_exposure)
        added = self.mean_exposure / (exposures * rows.weights) - 1  # noise, beyond a usual row's
        variance, noise_free = (
            self.link.variance(unbounded, widened * (factors * np.maximum(part, 0) + gap))
            for part in (total + added * noise, total - noise)
        )
        if self.distribution is not None:
            size = (mean / self.scaling.y_scale) ** 2
            uncertainty = noise_free / size
            variance = size * self.distribution.relative_variance(
                mean, uncertainty, exposures, rows.weights
            )
        if self.extent is not None:
            floor = np.maximum(variance, extrapolation_variance(X, self.extent))
            variance, noise_free = floor, noise_free + (floor - variance)
        if (known := self.known) is not None:
            found, inputs = known.find(X)
            noise, own = 0 if known.noise is None else known.noise, known.variances[inputs]
            variance[found] = factors[found] * (own + added[found] * noise)
            noise_free[found] = factors[found] * np.maximum(own - noise, 0)
        return Moments(mean, unbounded, variance, noise_free, raw[:, None])

    def total_quantiles(self, rows: NewRows, moments: Moments, levels: Array) -> Array:
        """Return the quantiles that `distribution` gives the rows' totals. The levels broadcast."""
        assert self.distribution is not None
        uncertainty = moments.noise_free * (self.scaling.y_scale / moments.mean) ** 2
        exposures = np.where(rows.exposures > 0, rows.exposures, self.mean_exposure)
        totals = self.distribution.quantiles(
            levels, moments.mean, uncertainty, exposures, rows.weights
        )
        low, high = (exposures * end for end in self.bounds)
        return np.asarray(totals.clip(low, high) * (rows.exposures > 0))

    def noise_std(self, typical: Array) -> Array:
        """Return the noise of a row of average weight and exposure, whose targets are these."""
        assert self.variance is not None
        if self.distribution is not None:
            rate, ones = typical[None] / self.mean_exposure, np.ones((1, 1))
            relative = self.distribution.relative_variance(
                rate, 0 * ones, self.mean_exposure * ones, ones
            )
            return np.asarray(typical * np.sqrt(relative[0]))
        rate = self.scaling.targets(typical / self.mean_exposure)
        variance = self.link.variance(rate, np.asarray(self.variance.noise_variance))
        return np.asarray(np.sqrt(variance) * self.scaling.y_scale * self.mean_exposure)

    def floats_per_row(self, *, with_std: bool) -> int:
        spread = self.variance.size if with_std and self.variance is not None else 0
        columns = len(self.scaling.columns) + (1 + 2 * with_std) * self.n_targets
        return max(self.function.size, spread) + 3 * columns

    def _mean(self, X: Array) -> tuple[Array, Array, Array]:
        """Return the mean in the user's units, the scaled one before bounds, and the process's."""
        z, noise, variance = self.function(X), self.noise, None
        lifted = z + noise.lift * noise(X, z) if noise and noise.lift.any() else z
        if self.variance is not None and (rows := self.link.needs_variance(lifted)).any():
            variance = np.zeros_like(z)
            variance[rows] = self.variance(X[rows])
        unbounded = self.link(lifted, variance)
        mean = self.scaling.outputs(unbounded)
        mean = mean if self.limits is None else self.limits(mean)
        if self.known is not None:
            found, inputs = self.known.find(X)
            unbounded = unbounded.copy()
            unbounded[found] = self.known.means[inputs]
            mean[found] = self.scaling.outputs(unbounded[found])
        return mean.clip(*self.bounds), unbounded, z


@dataclass(frozen=True, kw_only=True)
class JoinedPredictor(Predictor):
    """The predictors of targets that were fitted separately, side by side.

    It gives means and standard deviations. Anything more is to be asked of its `parts`: the fields
    that it inherits describe the first of them.
    """

    separate: tuple[Predictor, ...]
    order: Array  # each target's place among those of the parts, end to end

    @classmethod
    def of(cls, parts: Sequence[Predictor], order: Array) -> "JoinedPredictor":
        first = {each.name: getattr(parts[0], each.name) for each in fields(Predictor)}
        first["scoring_power"] = 0.0  # Deviances are not pooled.
        return cls(**first, separate=tuple(parts), order=order)

    @property
    def n_targets(self) -> int:
        return len(self.order)

    @property
    def parts(self) -> tuple[Predictor, ...]:
        return self.separate

    def joined(self, values: Sequence[Array], axis: int = -1) -> Array:
        return np.concatenate(values, axis).take(self.order, axis)

    def __call__(self, X: Array, first_row: int, *, with_std: bool, **options: Any) -> Array:
        each = [part(X, first_row, with_std=with_std, **options) for part in self.parts]
        return self.joined([a.reshape(len(X), 1 + with_std, -1) for a in each]).reshape(len(X), -1)

    def floats_per_row(self, *, with_std: bool) -> int:
        largest = max(part.floats_per_row(with_std=with_std) for part in self.parts)
        return largest + 6 * self.n_targets
