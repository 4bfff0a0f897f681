"""Input warping: a monotone, piecewise linear map of each column."""

from dataclasses import dataclass

import numpy as np

from eigenfit._compute.jit import compiled
from eigenfit._types import Array


@dataclass(frozen=True)
class Warp:
    """Column c interpolates `values` between `knots`, from starts[c] up to starts[c + 1].

    It is constant beyond its first and last knot.
    """

    knots: Array
    values: Array
    starts: Array

    def __call__(self, X: Array) -> Array:
        below, fraction = locate(np.ascontiguousarray(X), self.knots, self.starts)
        return interpolate(self.values, below, fraction)


@compiled
def locate(X: Array, knots: Array, starts: Array) -> tuple[Array, Array]:
    """For each cell, the knot at or below it, and its share of the way to the next."""
    below, fraction = np.empty(X.shape, np.int32), np.zeros(X.shape)
    for i in range(len(X)):
        for c in range(X.shape[1]):
            k, last = starts[c], starts[c + 1] - 1
            for other in range(k + 1, last + 1):
                k += knots[other] <= X[i, c]
            below[i, c] = k
            if k < last and X[i, c] > knots[k]:
                fraction[i, c] = (X[i, c] - knots[k]) / (knots[k + 1] - knots[k])
    return below, fraction


@compiled
def interpolate(values: Array, below: Array, fraction: Array) -> Array:
    out: Array = np.empty(fraction.shape)
    for i in range(len(out)):
        for c in range(out.shape[1]):
            k, t = below[i, c], fraction[i, c]
            out[i, c] = values[k] + t * (values[k + 1] - values[k]) if t else values[k]
    return out
