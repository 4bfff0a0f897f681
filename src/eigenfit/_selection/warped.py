"""The warped kernel for tables: one smooth term and two rough ones, each with its own warps.

    k = a₁ · Matérn 5/2(‖(u(x) − u(x′))(I + A)‖₂) + a₂ · exp(−‖v(x) − v(x′)‖₁) + a₃ · the same on w

u, v and w warp each column by a rising, piecewise linear function. With long length scales, a rough
term acts like a sum of steps in single columns, as boosted stumps do. With short ones, it acts like
nearest neighbours. One term starts in each state, since training seldom turns one into the other.

A piece of a warp, from one knot to the next, is called a ramp. The log of a ramp's rise is

    log width + the term's scale + the input's relevance + the column's + t · shift + its own

where the shift is log(rank width / width), so that t = 0 is linear and t = 1 a rank transform. Each
summand has a Gaussian prior. Only relevance has a wide one: the rest would overfit short tables.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from eigenfit._backend.jit import compiled
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Matrix, Transform, Warp, interpolate, locate
from eigenfit._selection.families import Parameters, Prior, Pullback
from eigenfit._types import Array

_RAMPS = 12
_MOST_LEVELS = 25  # a column with no more values than this has a knot at each
_REACH = 0.5  # a trend goes on beyond the data for this share of their range, and then levels off
_TAIL = 0.01  # the share of rows at each end that may be outliers
_OUTLYING = 3.0  # a value this many times the other rows' range beyond them gets no knot


@dataclass(frozen=True)
class Ramps:
    """The knots of every column's warp, end to end. Ramp k rises from knot k − 1 to knot k."""

    knots: Array
    starts: Array  # each column's first knot
    medians: Array  # the knot of each column that warps send to zero
    widths: Array  # in standard deviations; zero at a column's first knot
    bends: Array  # each ramp's shift: the log of its width in ranks, over its width
    slope_of: Array  # the ramp whose slope each has: itself, or beyond the data, its neighbour

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Ramps":
        knots, medians, widths, bends = zip(*(_column(x, weights) for x in X.T), strict=True)
        starts = np.cumsum([0, *map(len, knots)])
        slope_of = np.arange(starts[-1])
        extended = np.diff(starts) > 2
        slope_of[starts[:-1][extended] + 1] += 1
        slope_of[starts[1:][extended] - 1] -= 1
        joined = np.concatenate
        return cls(
            joined(knots), starts, starts[:-1] + medians, joined(widths), joined(bends), slope_of
        )

    @property
    def columns(self) -> Array:
        return np.repeat(np.arange(len(self.medians)), np.diff(self.starts))

    def values(self, rises: Array) -> Array:
        """Return each term's warps at the knots, from the (terms, knots) rises of the ramps."""
        values = np.zeros(rises.shape)
        _add_up_rises(self.starts, self.medians, np.atleast_2d(rises), np.atleast_2d(values))
        return values

    def pull_back(self, gradients: Sequence[Array], below: Array, fraction: Array) -> Array:
        """Return the gradient in the (terms, knots) rises, from each term's in its warped cells."""
        in_values, in_rises = np.zeros((2, len(gradients), len(self.knots) + 1))
        for gradient, own, out in zip(gradients, in_values, in_rises, strict=True):
            cells = below.ravel(), fraction.ravel(), gradient.ravel()
            _pull_back_rises(self.starts, self.medians, *cells, own, out)
        return np.asarray(in_rises[:, :-1])


@compiled
def _add_up_rises(starts: Array, medians: Array, rises: Array, values: Array) -> None:
    """Each warp is zero at its column's median knot, so the sums run outwards from there."""
    for t in range(len(rises)):
        for c in range(len(medians)):
            for k in range(medians[c] + 1, starts[c + 1]):
                values[t, k] = values[t, k - 1] + rises[t, k]
            for k in range(medians[c], starts[c], -1):
                values[t, k - 1] = values[t, k] - rises[t, k]


@compiled
def _pull_back_rises(
    starts: Array,
    medians: Array,
    below: Array,
    fraction: Array,
    in_cells: Array,
    in_values: Array,
    in_rises: Array,
) -> None:
    """Apply the transpose of `interpolate`, and then that of `_add_up_rises`."""
    for i in range(len(below)):
        in_values[below[i]] += in_cells[i] * (1 - fraction[i])
        in_values[below[i] + 1] += in_cells[i] * fraction[i]
    for c in range(len(medians)):
        total = 0.0
        for k in range(starts[c + 1] - 1, medians[c], -1):
            in_rises[k] = total = total + in_values[k]
        total = 0.0
        for k in range(starts[c] + 1, medians[c] + 1):
            in_rises[k] = total = total - in_values[k - 1]


def _column(x: Array, weights: Array) -> tuple[Array, int, Array, Array]:
    """Return a column's knots, the position of its median knot, its widths and its shifts."""
    levels, level = np.unique(x, return_inverse=True)
    if len(levels) == 1:
        return levels, 0, np.zeros(1), np.zeros(1)
    shares = np.bincount(level, weights) / weights.sum()
    cumulative = np.cumsum(shares)

    def quantiles(*at: float) -> Array:
        return levels[np.minimum(np.searchsorted(cumulative, np.add(at, 1e-9)), len(levels) - 1)]

    low, median, high = quantiles(_TAIL, 0.5, 1 - _TAIL)
    margin = _OUTLYING * (high - low) or np.inf
    usual = levels[(levels >= low - margin) & (levels <= high + margin)]
    knots = usual
    if len(usual) > _MOST_LEVELS:
        inner = quantiles(*np.arange(1, _RAMPS) / _RAMPS)
        knots = np.unique([usual[0], median, *inner, usual[-1]])
    ranks = cumulative - shares / 2
    widths = np.diff(knots) / _spread(levels.clip(knots[0], knots[-1]), shares)
    rank_widths = np.diff(np.interp(knots, levels, ranks)) / _spread(ranks, shares)
    if len(knots) > 2:
        reach = _REACH * (knots[-1] - knots[0])
        first, last = reach / np.diff(knots)[[0, -1]]
        knots = np.r_[knots[0] - reach, knots, knots[-1] + reach]
        widths, rank_widths = (np.r_[first * w[0], w, last * w[-1]] for w in (widths, rank_widths))
    return (
        knots,
        int(np.searchsorted(knots, median)),
        np.r_[0, widths],
        np.r_[0, np.log(rank_widths / widths)],
    )


def _spread(values: Array, shares: Array) -> float:
    return float(np.sqrt(shares @ (values - shares @ values) ** 2))


_MOST_MIXED = 64  # past this many columns there is no A
_AMPLITUDES = (0.5, 0.5, 0.05)
_NOISE = 0.01  # low, or columns that matter only in fine detail are dropped before that shows
# The priors' standard deviations. That of A is for the length of a column.
_RELEVANCE, _ENCODED, _RANKED, _OWN, _MIXING = 2.0, 0.5, 0.35, 0.3, 0.3


@dataclass(frozen=True)
class WarpedFamily:
    """The family of warped kernels. theta holds each term's summands in turn, and then A."""

    ramps: Ramps
    design: scipy.sparse.csr_array  # from one term's summands to the logs of its rises
    prior: Prior
    mixed: int  # the order of A
    profiles = (PROFILES["matern52"], PROFILES["laplace_l1"], PROFILES["laplace_l1"])

    @classmethod
    def of(cls, X: Array, weights: Array, feature_index: Array) -> "WarpedFamily":
        """`feature_index` is the same for the columns of one input, such as a category's levels."""
        ramps, d = Ramps.of(X, weights), X.shape[1]
        feature_index, columns = np.unique(feature_index, return_inverse=True)[1], ramps.columns
        inputs = int(feature_index.max()) + 1
        design = scipy.sparse.hstack(
            [
                _indicators(np.zeros_like(columns)),
                _indicators(feature_index[columns]),
                _indicators(columns),
                _indicators(columns, ramps.bends),
                _indicators(ramps.slope_of),
            ]
        )

        def term(scale: float, t: float) -> Prior:
            return Prior.joined(
                Prior.block(1, math.log(scale), 3),
                Prior.block(inputs, 0, _RELEVANCE),
                Prior.block(d, 0, _ENCODED, rate=0.5),
                Prior.block(d, t, _RANKED, rate=0.5),
                Prior.block(int(ramps.slope_of.max()) + 1, 0, _OWN, rate=0.5),
            )

        mixed = d if d <= _MOST_MIXED else 0
        prior = Prior.joined(
            term(0.5 / math.sqrt(inputs), t=0.1),
            term(0.5 / inputs, t=0.5),
            term(4 / inputs, t=0.5),
            Prior.block(mixed**2, 0, _MIXING / math.sqrt(d), rate=0.25 / math.sqrt(d)),
        )
        return cls(ramps, scipy.sparse.csr_array(design), prior, mixed)

    @property
    def start(self) -> Parameters:
        return Parameters(self.profiles, self.prior.means, np.array(_AMPLITUDES), _NOISE)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        ramps, (rises, metric) = self.ramps, self._unpack(theta)
        cells = locate(X, ramps.knots, ramps.starts)
        smooth, *rough = (interpolate(values, *cells) for values in ramps.values(rises))

        def pullback(gradients: Sequence[Array]) -> Array:
            in_smooth, *in_rough = gradients
            in_metric = np.empty(0)
            if self.mixed:
                in_metric, in_smooth = smooth.T @ in_smooth, in_smooth @ metric.T
            in_rises = ramps.pull_back([in_smooth, *in_rough], *cells)
            return np.append((self._transposed @ (rises * in_rises).T).T, in_metric)

        return [smooth @ metric if self.mixed else smooth, *rough], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        ramps, (rises, metric) = self.ramps, self._unpack(theta)
        smooth, *rough = (Warp(ramps.knots, values, ramps.starts) for values in ramps.values(rises))
        return [(smooth, Matrix(metric)) if self.mixed else (smooth,), *((w,) for w in rough)]

    @cached_property
    def _transposed(self) -> scipy.sparse.csr_array:
        return self.design.T.tocsr()

    def _unpack(self, theta: Array) -> tuple[Array, Array]:
        """Return the (terms, ramps) rises, and the matrix I + A."""
        count = len(theta) - self.mixed**2
        summands, mixing = theta[:count], theta[count:]
        logs = self.design @ summands.reshape(len(self.profiles), -1).T
        metric = np.eye(self.mixed) + mixing.reshape(self.mixed, self.mixed)
        return np.multiply(self.ramps.widths, np.exp(logs.T), order="C"), metric


def _indicators(index: Array, values: Array | float = 1.0) -> scipy.sparse.csr_array:
    """Return the matrix whose row k holds one value, in column index[k]."""
    rows = np.arange(len(index))
    return scipy.sparse.csr_array((np.full(len(rows), values), (rows, index)))
