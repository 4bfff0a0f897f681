"""Each column as a chain of ramps between its quantiles. A warp is their weighted sum."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.jit import compiled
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
        return _accumulate(rises, self.starts, self.medians)

    def pull_back(self, gradient: Array, below: Array, fraction: Array) -> Array:
        """From the gradient in the warped cells to the gradient in the rises."""
        return _pull_back(gradient, below, fraction, self.starts, self.medians)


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


@compiled
def _accumulate(rises: Array, starts: Array, medians: Array) -> Array:
    values = np.zeros(len(rises))
    for c in range(len(medians)):
        for k in range(medians[c] + 1, starts[c + 1]):
            values[k] = values[k - 1] + rises[k]
        for k in range(medians[c], starts[c], -1):
            values[k - 1] = values[k] - rises[k]
    return values


@compiled
def _pull_back(
    gradient: Array, below: Array, fraction: Array, starts: Array, medians: Array
) -> Array:
    at_knots, at_rises = np.zeros(starts[-1] + 1), np.zeros(starts[-1])
    for i in range(len(gradient)):
        for c in range(len(medians)):
            at_knots[below[i, c]] += (1 - fraction[i, c]) * gradient[i, c]
            at_knots[below[i, c] + 1] += fraction[i, c] * gradient[i, c]
    for c in range(len(medians)):
        total = 0.0
        for k in range(starts[c + 1] - 1, medians[c], -1):
            total += at_knots[k]
            at_rises[k] = total
        total = 0.0
        for k in range(starts[c] + 1, medians[c] + 1):
            total -= at_knots[k - 1]
            at_rises[k] = total
    return at_rises
