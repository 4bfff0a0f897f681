"""The learned kernel for tables: one smooth term and two rough ones, each with its own warps.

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

import numpy as np
import scipy.sparse

from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Matrix, Transform
from eigenfit._kernels.warp import Warp, interpolate, locate
from eigenfit._learning.family import Parameters, Prior, Pullback
from eigenfit._learning.ramps import Ramps
from eigenfit._types import Array

_MOST_MIXED = 64  # past this many columns there is no A
_AMPLITUDES = (0.5, 0.5, 0.05)
_NOISE = 0.01  # low, or columns that matter only in fine detail are dropped before that shows
# The priors' standard deviations. That of A is for the length of a column.
_RELEVANCE, _ENCODED, _BEND, _OWN, _MIXING = 2.0, 0.5, 0.35, 0.3, 0.3


@dataclass(frozen=True)
class TableFamily:
    """theta holds each term's summands in turn, and then A."""

    ramps: Ramps
    design: scipy.sparse.csr_array  # from one term's summands to the logs of its rises
    prior: Prior
    mixed: int  # the order of A
    profiles = (PROFILES["matern52"], PROFILES["laplace_l1"], PROFILES["laplace_l1"])

    @classmethod
    def of(cls, X: Array, weights: Array, owners: Array) -> "TableFamily":
        """`owners` says which input each column encodes: a category has one for each level."""
        ramps, d = Ramps.of(X, weights), X.shape[1]
        owners, columns = np.unique(owners, return_inverse=True)[1], ramps.columns
        inputs = int(owners.max()) + 1
        design = scipy.sparse.hstack(
            [
                _indicators(np.zeros_like(columns)),
                _indicators(owners[columns]),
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
        return Parameters(self.prior.means, np.array(_AMPLITUDES), _NOISE)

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
            return np.append((rises * in_rises) @ self.design, in_metric)

        return [smooth @ metric if self.mixed else smooth, *rough], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        ramps, (rises, metric) = self.ramps, self._unpack(theta)
        smooth, *rough = (Warp(ramps.knots, ramps.values(term), ramps.starts) for term in rises)
        return [(smooth, Matrix(metric)) if self.mixed else (smooth,), *((w,) for w in rough)]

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
