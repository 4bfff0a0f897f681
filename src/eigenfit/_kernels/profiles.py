"""The named kernels. To add one, write its formula here and list it in `PROFILES`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from eigenfit._backend.distances import distances
from eigenfit._backend.elementary import angle_and_sine, decay
from eigenfit._backend.jit import compiled
from eigenfit._backend.threads import thread_each, tiles
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Kernel
from eigenfit._types import Array

Sampler: TypeAlias = Callable[[int, int, np.random.Generator], FeatureMap]

_NO_SLOPES = np.empty(0)


@dataclass(frozen=True)
class Profile(Kernel):
    """A kernel that is a function of the distance between two rows.

    With `categories`, a row ends with the code of its level in each, and then with each one's gap.
    Two different levels are that far apart, so one comparison serves for any number of levels.
    """

    name: str
    # From distances to values, in place. Unless it is angular, it also writes d value / d distance
    # to a second array, if that is not empty.
    formula: Callable[[Array, Array], None] = field(repr=False)
    sampler: Sampler | None = field(repr=False)
    norm: int = 2  # the formula takes the L1 distance, or the square of the L2 distance
    freedom: int | None = None  # of its spectral density, if that is a multivariate Student's t
    is_angular: bool = False  # defined on unit rows
    is_named: bool = True  # offered to users
    is_automatic: bool = True  # tried by kernel="auto"
    categories: int = 0

    def fill(self, A: Array, B: Array, out: Array) -> None:
        A, columns = np.ascontiguousarray(A), np.ascontiguousarray(B.T)
        thread_each(lambda rows: self.fill_tile(A[rows], columns, out[rows]), tiles(len(A), len(B)))

    def fill_tile(self, A: Array, B_columns: Array, out: Array) -> None:
        distances(A, B_columns, out, self.norm, self.categories)
        self.formula(out.reshape(-1), _NO_SLOPES)

    def split(self, rows: Array) -> list[Array]:
        """Their numbers, codes and gaps."""
        last = rows.shape[1] - self.categories
        first = last - self.categories
        parts = rows[:, :first], rows[:, first:last], rows[:, last:]
        return [np.ascontiguousarray(part) for part in parts]

    def embed(self, X: Array) -> Array:
        """The levels are strung along a line, so that those of a small part of it lie together."""
        if not self.categories:
            return X
        numbers, codes, gaps = self.split(X)
        return np.hstack([numbers, codes * gaps])

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        if self.sampler is None:
            raise ValueError(f"The {self.name!r} kernel has no random features.")
        return self.sampler(d, count, rng)

    def __reduce__(self) -> tuple[Callable[[str, int], "Profile"], tuple[str, int]]:
        """By name, since a pickled formula would be compiled again."""
        return named_profile, (self.name, self.categories)


def named_profile(name: str, categories: int) -> Profile:
    return replace(PROFILES[name], categories=categories) if categories else PROFILES[name]


@compiled
def _rbf(values: Array, slopes: Array) -> None:
    """exp(−r²/2)"""
    for i in range(values.size):
        values[i] = e = decay(values[i] / 2)
        if slopes.size:
            slopes[i] = -e / 2


@compiled
def _matern52(values: Array, slopes: Array) -> None:
    """(1 + s + s²/3) exp(−s), with s = √5 r"""
    for i in range(values.size):
        s = math.sqrt(5 * values[i])
        e = decay(s)
        values[i] = (1 + s + s * s * (1 / 3)) * e
        if slopes.size:
            slopes[i] = (-5 / 6) * (1 + s) * e


@compiled
def _matern32(values: Array, slopes: Array) -> None:
    """(1 + s) exp(−s), with s = √3 r"""
    for i in range(values.size):
        s = math.sqrt(3 * values[i])
        e = decay(s)
        values[i] = (1 + s) * e
        if slopes.size:
            slopes[i] = -1.5 * e


@compiled
def _laplace(values: Array, slopes: Array) -> None:
    """exp(−r)"""
    for i in range(values.size):
        r = math.sqrt(values[i])
        values[i] = e = decay(r)
        if slopes.size:
            slopes[i] = -e / (2 * r) if r > 0 else 0.0  # equal rows stay equal


@compiled
def _laplace_l1(values: Array, slopes: Array) -> None:
    """exp(−r), with r the L1 distance"""
    for i in range(values.size):
        values[i] = e = decay(values[i])
        if slopes.size:
            slopes[i] = -e


@compiled
def _ntk(values: Array, _: Array) -> None:
    """(1 + cos θ)(π − θ) / 2π, which is equation 2"""
    for i in range(values.size):
        angle = angle_and_sine(values[i])[0]
        values[i] = max(1 - values[i] / 4, 0.0) * (1 - angle * (1 / math.pi))


@compiled
def _ntk_unaugmented(values: Array, _: Array) -> None:
    """cos θ (π − θ) / 2π"""
    for i in range(values.size):
        angle = angle_and_sine(values[i])[0]
        values[i] = (0.5 - values[i] / 4) * (1 - angle * (1 / math.pi))


@compiled
def _relu(values: Array, _: Array) -> None:
    """(sin θ + (π − θ) cos θ) / π"""
    for i in range(values.size):
        angle, sine = angle_and_sine(values[i])
        values[i] = sine * (1 / math.pi) + (1 - angle * (1 / math.pi)) * (1 - values[i] / 2)


def _gaussian(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    return FeatureMap.fourier(rng.standard_normal((count, d)), rng)


def _student(freedom: int, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    """Multivariate t: the spectral density of the Matérn kernel of order freedom / 2."""
    normal = rng.standard_normal((count, d))
    return FeatureMap.fourier(normal * np.sqrt(freedom / rng.chisquare(freedom, (count, 1))), rng)


def _cauchy(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    return FeatureMap.fourier(rng.standard_cauchy((count, d)), rng)


def _neurons(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    affine = rng.standard_normal((count, d + 1))
    affine[:, d] = 0
    return FeatureMap("relu", affine, np.empty((count, 0)), 1 / math.sqrt(count))


def _gradients(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    """The gradient of a neuron, along a random direction."""
    gates = rng.standard_normal((count, d))
    return FeatureMap("gated", rng.standard_normal((count, d + 1)), gates, 1 / math.sqrt(count))


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("ntk", _ntk, _gradients, is_angular=True),
        Profile("rbf", _rbf, _gaussian),
        Profile("matern52", _matern52, partial(_student, 5), freedom=5),
        Profile("matern32", _matern32, partial(_student, 3), freedom=3, is_named=False),
        Profile("laplace", _laplace, partial(_student, 1), freedom=1),
        Profile("laplace_l1", _laplace_l1, _cauchy, norm=1),
        Profile("relu", _relu, _neurons, is_angular=True, is_automatic=False),
        Profile("ntk_unaugmented", _ntk_unaugmented, None, is_angular=True, is_named=False),
    )
}
NAMES = tuple(name for name, profile in PROFILES.items() if profile.is_named)
AUTOMATIC = tuple(name for name in NAMES if PROFILES[name].is_automatic)
