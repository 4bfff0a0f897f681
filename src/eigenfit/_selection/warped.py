"""The warped kernel for tables: one smooth term and two rough ones, each with its own warps.

    k = a₁ · Matérn 5/2(‖(u(x) − u(x′))(I + A)‖₂) + a₂ · exp(−‖v(x) − v(x′)‖₁) + a₃ · the same on w

Over long distances a rough term acts like a sum of steps in single columns, as boosted stumps do,
and over short ones like nearest neighbours. One starts as each, since training seldom turns one
into the other. A warp adds up its column's ramps, and the log of a ramp's rise is

    log width + the term's scale + the input's relevance + the encoded column's + t · bend + its own

where the bend is log(rank width / width), so that t = 0 is linear and t = 1 a rank transform. Each
summand has a Gaussian prior. Only relevance has a wide one: the rest would overfit short tables.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Matrix, Transform, Warp, interpolate, locate
from eigenfit._selection.families import Parameters, Prior, Pullback
from eigenfit._types import Array

_RAMPS = 12
_MOST_LEVELS = 25  # a column with no more values than this has a knot at each
_REACH = 0.5  # a trend goes on beyond the data for this share of their range, and then levels off
_TAIL = 0.01  # the share of rows at each end that may be wild
_WILD = 3.0  # a cell is wild this many times the other rows' range beyond them


@dataclass(frozen=True)
class Ramps:
    """Arrays hold an entry for each knot. The ramp of entry k rises from knot k − 1 to knot k."""

    knots: Array
    starts: Array  # each column's first knot
    medians: Array  # the knot of each column that warps send to zero
    widths: Array  # in standard deviations; zero at a column's first knot
    bends: Array  # the log of the width after a rank transform, over the width
    leaders: Array  # each ramp itself, or for one beyond the data, the ramp that it continues

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Ramps":
        knots, medians, widths, bends = zip(*(_column(x, weights) for x in X.T), strict=True)
        starts = np.cumsum([0, *map(len, knots)])
        leaders = np.arange(starts[-1])
        extended = np.diff(starts) > 2
        leaders[starts[:-1][extended] + 1] += 1
        leaders[starts[1:][extended] - 1] -= 1
        joined = np.concatenate
        return cls(
            joined(knots), starts, starts[:-1] + medians, joined(widths), joined(bends), leaders
        )

    @property
    def columns(self) -> Array:
        return np.repeat(np.arange(len(self.medians)), np.diff(self.starts))

    def values(self, rises: Array) -> Array:
        """The warp at each knot, when each ramp rises by this much."""
        return np.asarray(self._climbs[0] @ rises)

    def pull_back(self, gradient: Array, below: Array, fraction: Array) -> Array:
        """From the gradient in the warped cells to the gradient in the rises."""
        cells, size = below.ravel(), len(self.knots)
        above = np.bincount(cells, (gradient * fraction).ravel(), size)
        at_knots = np.bincount(cells, gradient.ravel(), size) - above
        at_knots[1:] += above[:-1]
        return np.asarray(self._climbs[1] @ at_knots)

    @cached_property
    def _climbs(self) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]:
        """±1 for each ramp between a knot and its column's median, and the transpose."""
        knots = np.arange(len(self.knots))
        medians = self.medians[self.columns]
        counts, firsts = np.abs(knots - medians), np.minimum(knots, medians) + 1
        ends = np.cumsum(counts)
        ramps = np.arange(ends[-1]) + np.repeat(firsts - ends + counts, counts)
        entries = np.repeat(np.sign(knots - medians), counts).astype(float), ramps, np.r_[0, ends]
        climbs = scipy.sparse.csr_array(entries, shape=(len(knots), len(knots)))
        return climbs, climbs.T.tocsr()


def _column(x: Array, weights: Array) -> tuple[Array, int, Array, Array]:
    levels, level = np.unique(x, return_inverse=True)
    if len(levels) == 1:
        return levels, 0, np.zeros(1), np.zeros(1)
    shares = np.bincount(level, weights) / weights.sum()
    cumulative = np.cumsum(shares)

    def quantiles(*at: float) -> Array:
        return levels[np.minimum(np.searchsorted(cumulative, np.add(at, 1e-9)), len(levels) - 1)]

    low, median, high = quantiles(_TAIL, 0.5, 1 - _TAIL)
    margin = _WILD * (high - low) or np.inf
    tame = levels[(levels >= low - margin) & (levels <= high + margin)]
    knots = tame
    if len(tame) > _MOST_LEVELS:
        inner = quantiles(*np.arange(1, _RAMPS) / _RAMPS)
        knots = np.unique([tame[0], median, *inner, tame[-1]])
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
_RELEVANCE, _ENCODED, _BEND, _OWN, _MIXING = 2.0, 0.5, 0.35, 0.3, 0.3


@dataclass(frozen=True)
class WarpedFamily:
    """theta holds each term's summands in turn, and then A."""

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
                _indicators(ramps.leaders),
            ]
        )

        def term(scale: float, t: float) -> Prior:
            return Prior.joined(
                Prior.block(1, math.log(scale), 3),
                Prior.block(inputs, 0, _RELEVANCE),
                Prior.block(d, 0, _ENCODED, rate=0.5),
                Prior.block(d, t, _BEND, rate=0.5),
                Prior.block(int(ramps.leaders.max()) + 1, 0, _OWN, rate=0.5),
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
        smooth, *rough = (interpolate(ramps.values(term), *cells) for term in rises)

        def pullback(gradients: Sequence[Array]) -> Array:
            in_smooth, *in_rough = gradients
            in_metric = np.empty(0)
            if self.mixed:
                in_metric, in_smooth = smooth.T @ in_smooth, in_smooth @ metric.T
            in_rises = [ramps.pull_back(term, *cells) for term in (in_smooth, *in_rough)]
            return np.append((self._transposed @ (rises * in_rises).T).T, in_metric)

        return [smooth @ metric if self.mixed else smooth, *rough], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        ramps, (rises, metric) = self.ramps, self._unpack(theta)
        smooth, *rough = (Warp(ramps.knots, ramps.values(term), ramps.starts) for term in rises)
        return [(smooth, Matrix(metric)) if self.mixed else (smooth,), *((w,) for w in rough)]

    @cached_property
    def _transposed(self) -> scipy.sparse.csr_array:
        return self.design.T.tocsr()

    def _unpack(self, theta: Array) -> tuple[Array, Array]:
        """The (terms, ramps) rises, and I + A."""
        summands, mixing = np.split(theta, [len(theta) - self.mixed**2])
        logs = self.design @ summands.reshape(len(self.profiles), -1).T
        metric = np.eye(self.mixed) + mixing.reshape(self.mixed, self.mixed)
        return np.multiply(self.ramps.widths, np.exp(logs.T), order="C"), metric


def _indicators(index: Array, values: Array | float = 1.0) -> scipy.sparse.csr_array:
    """Row k holds its value in column index[k]."""
    rows = np.arange(len(index))
    return scipy.sparse.csr_array((np.full(len(rows), values), (rows, index)))
