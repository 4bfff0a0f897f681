"""The trend of a Gaussian process: none, a constant, or a constant and slopes.

The constant has a flat prior. Slopes have a Gaussian one, since a flat prior is singular on wide
or one-hot tables. They are then the linear kernel φ(x)·φ(y), where the basis φ holds their prior's
size (Rasmussen and Williams, section 2.7).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._backend.linalg import add_outer, subtract_product
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Kernel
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
    """k(x, y) + φ(x)·φ(y)"""

    kernel: Kernel
    slopes: tuple[Transform, ...]

    def basis(self, X: Array) -> Array:
        return np.ascontiguousarray(transformed(X, self.slopes))

    def fill(self, A: Array, B: Array, out: Array) -> None:
        self.kernel.fill(A, B, out)
        subtract_product(out, -self.basis(A), np.ascontiguousarray(self.basis(B).T))

    def fill_upper(self, X: Array, out: Array) -> None:
        self.kernel.fill_upper(X, out)
        add_outer(out.T, self.basis(X), 1)

    def against(self, A: Array) -> Callable[[Array, Array], None]:
        return partial(self._fill_against, self.kernel.against(A), -self.basis(A))

    def _fill_against(
        self, fill: Callable[[Array, Array], None], negated: Array, B: Array, out: Array
    ) -> None:
        fill(B, out)
        subtract_product(out, negated, np.ascontiguousarray(self.basis(B).T))

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """A slope is a very slow wave at its steepest. A few features in any draw are slopes."""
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

    def embed(self, X: Array) -> Array:
        return self.kernel.embed(X)

    def diagonal(self, X: Array) -> Array:
        return np.asarray(self.kernel.diagonal(X) + (self.basis(X) ** 2).sum(axis=1))
