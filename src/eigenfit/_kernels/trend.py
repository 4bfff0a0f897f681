"""The trend of a Gaussian process: none, a constant, or a constant and slopes.

The constant has a flat prior. Slopes have a Gaussian one, since a flat prior is singular on wide
or one-hot tables. They are then the linear kernel φ(x)·φ(y), where the basis φ holds their prior's
size (Rasmussen and Williams, section 2.7).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._backend.linalg import add_outer, subtract_product
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Centred, Kernel, Precision
from eigenfit._kernels.transforms import SideBySide, Transform, transformed
from eigenfit._types import Array

_SLOW = 1e-4  # a wave of this frequency is straight to 1e-9 across the rows


@dataclass(frozen=True)
class Trend:
    has_constant: bool
    slopes: tuple[Transform, ...] = ()  # from rows to φ

    @property
    def name(self) -> str | None:
        return "linear" if self.slopes else "constant" if self.has_constant else None

    def added_to(self, kernel: Kernel) -> Kernel:
        return Trended(kernel, self.slopes) if self.slopes else kernel


NO_TREND, CONSTANT = Trend(has_constant=False), Trend(has_constant=True)


@dataclass(frozen=True)
class Trended(Kernel):
    """The kernel k(x, y) + φ(x)·φ(y), which adds slopes with a Gaussian prior."""

    kernel: Kernel
    slopes: tuple[Transform, ...]

    def basis(self, X: Array) -> Array:
        return np.ascontiguousarray(transformed(X, self.slopes))

    def fill(self, A: Array, B: Array, out: Array) -> None:
        self.against(A).fill(B, out)

    def against(self, centres: Array, precision: Precision = "float64") -> Centred:
        return _CentredTrend(self, self.basis(centres), self.kernel.against(centres, precision))

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """A few of the features stand for slopes: each is a sine so slow that it is straight."""
        waves, p = self.kernel.features(d, count, rng), self.basis(np.ones((1, d))).shape[1]
        share = min(2 * p / count, 0.25)
        is_slope = rng.random((count, 1)) < share
        turns = _SLOW / (2 * math.pi) * rng.standard_normal((count, p))
        own = np.column_stack([turns, np.zeros_like(waves.affine[:, 1:]), np.full(count, 0.25)])
        affine = np.where(is_slope, own, np.pad(waves.affine, ((0, 0), (p, 0))))
        weights = (1 if waves.weights is None else waves.weights) / math.sqrt(1 - share)
        weights = np.where(is_slope[:, 0], 1 / (_SLOW * math.sqrt(2 * share)), weights)
        chains = SideBySide((self.slopes, waves.transforms))
        return replace(waves, affine=affine, transforms=(chains,), weights=weights)

    @property
    def is_positive(self) -> bool:
        return self.kernel.is_positive

    @property
    def n_terms(self) -> int:
        return self.kernel.n_terms

    def embed(self, X: Array) -> Array:
        return self.kernel.embed(X)

    def diagonal(self, X: Array) -> Array:
        return np.asarray(self.kernel.diagonal(X) + (self.basis(X) ** 2).sum(axis=1))


@dataclass(frozen=True)
class _CentredTrend(Centred):
    """`centres` holds φ at each centre, and `rest` is the kernel without the trend."""

    kernel: Trended
    rest: Centred

    def fill(self, X: Array, out: Array) -> None:
        self.rest.fill(X, out)
        subtract_product(out, self.centres, np.negative(self.kernel.basis(X).T, order="C"))

    def fill_upper(self, out: Array) -> None:
        self.rest.fill_upper(out)
        add_outer(out.T, self.centres.astype(out.dtype), 1)

    def apply(self, coefficients: Array, X: Array) -> Array:
        trend = self.kernel.basis(X) @ (self.centres.T @ coefficients)
        return np.asarray(self.rest.apply(coefficients, X) + trend)

    def mapped(self, X: Array) -> Array:
        return np.hstack([self.kernel.basis(X), self.rest.mapped(X)])

    def apply_chosen(self, chosen: Array, coefficients: Array, mapped: Array) -> Array:
        slopes = self.centres.take(chosen, axis=0).T @ coefficients
        rest = self.rest.apply_chosen(chosen, coefficients, mapped[:, len(slopes) :])
        return np.asarray(rest + mapped[:, : len(slopes)] @ slopes)
