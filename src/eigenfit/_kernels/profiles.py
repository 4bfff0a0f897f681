"""The named kernels. To add one, write its formula here and list it in `PROFILES`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from eigenfit._backend.distances import distances
from eigenfit._backend.elementary import angle_and_sine
from eigenfit._backend.jit import compiled
from eigenfit._backend.threads import thread_each, tiles
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.radial import Radial
from eigenfit._types import Array

Sampler: TypeAlias = Callable[[int, int, np.random.Generator], FeatureMap]


@dataclass(frozen=True)
class Profile(Kernel):
    """A kernel that is a function of the distance between two rows.

    With `categories`, a row ends with the code of its level in each, and then with each one's gap.
    Two different levels are that far apart, so one comparison serves for any number of levels.
    """

    name: str
    # It turns a flat array of distances into the kernel's values, in place.
    formula: Radial | Callable[[Array], None] = field(repr=False)
    sampler: Sampler | None = field(repr=False)
    norm: int = 2  # the formula takes the L1 distance, or the square of the L2 distance
    freedom: int | None = None  # of its spectral density, if that is a multivariate Student's t
    is_angular: bool = False  # defined on unit rows
    is_named: bool = True  # offered to users
    is_automatic: bool = True  # tried by kernel="auto"
    categories: int = 0

    def fill(self, A: Array, B: Array, out: Array) -> None:
        A, columns = np.ascontiguousarray(A), np.ascontiguousarray(B.T)

        def fill_tile(rows: slice) -> None:
            distances(A[rows], columns, out[rows], self.norm, self.categories)
            self.formula(out[rows].reshape(-1))

        thread_each(fill_tile, tiles(len(A), len(B)))

    def term(self, amplitude: float, width: int) -> tuple[float, int, int, int, Radial]:
        """Return its entry in a `term_table`, for rows with this many coordinates."""
        if not isinstance(self.formula, Radial):
            raise ValueError(f"The {self.name!r} kernel cannot be a term of a sum.")
        return amplitude, width, self.norm, self.categories, self.formula

    def split(self, rows: Array) -> list[Array]:
        """Return three parts of the rows: the numbers, the categories' codes and their gaps."""
        last = rows.shape[1] - self.categories
        first = last - self.categories
        parts = rows[:, :first], rows[:, first:last], rows[:, last:]
        return [np.ascontiguousarray(part) for part in parts]

    def embed(self, X: Array) -> Array:
        """A category's levels are placed along a line, so that a small region holds few of them."""
        if not self.categories:
            return X
        numbers, codes, gaps = self.split(X)
        return np.hstack([numbers, codes * gaps])

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        if self.sampler is None:
            raise ValueError(f"The {self.name!r} kernel has no random features.")
        return self.sampler(d, count, rng)

    def __reduce__(self) -> tuple[Callable[[str, int], "Profile"], tuple[str, int]]:
        """It is pickled by name, since a pickled formula would be compiled again."""
        return named_profile, (self.name, self.categories)


def named_profile(name: str, categories: int) -> Profile:
    return replace(PROFILES[name], categories=categories) if categories else PROFILES[name]


@compiled
def _ntk(values: Array) -> None:
    """(1 + cos θ)(π − θ) / 2π, the neural tangent kernel"""
    for i in range(values.size):
        angle = angle_and_sine(values[i])[0]
        values[i] = max(1 - values[i] / 4, 0.0) * (1 - angle * (1 / math.pi))


@compiled
def _ntk_unaugmented(values: Array) -> None:
    """cos θ (π − θ) / 2π"""
    for i in range(values.size):
        angle = angle_and_sine(values[i])[0]
        values[i] = (0.5 - values[i] / 4) * (1 - angle * (1 / math.pi))


@compiled
def _relu(values: Array) -> None:
    """(sin θ + (π − θ) cos θ) / π"""
    for i in range(values.size):
        angle, sine = angle_and_sine(values[i])
        values[i] = sine * (1 / math.pi) + (1 - angle * (1 / math.pi)) * (1 - values[i] / 2)


def _gaussian(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    return FeatureMap.fourier(rng.standard_normal((count, d)), rng)


def _student(freedom: int, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    """Draw from the multivariate t, the spectral density of a Matérn of order freedom / 2."""
    normal = rng.standard_normal((count, d))
    return FeatureMap.fourier(normal * np.sqrt(freedom / rng.chisquare(freedom, (count, 1))), rng)


def _cauchy(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    return FeatureMap.fourier(rng.standard_cauchy((count, d)), rng)


def _neurons(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    affine = rng.standard_normal((count, d + 1))
    affine[:, d] = 0
    return FeatureMap("relu", affine, np.empty((count, 0)), 1 / math.sqrt(count))


def _gradients(d: int, count: int, rng: np.random.Generator) -> FeatureMap:
    """Draw features that are each a random neuron's gradient along a random direction."""
    gates = rng.standard_normal((count, d))
    return FeatureMap("gated", rng.standard_normal((count, d + 1)), gates, 1 / math.sqrt(count))


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("ntk", _ntk, _gradients, is_angular=True),
        # exp(−r²/2)
        Profile("rbf", Radial(0.5, False), _gaussian),
        # (1 + s + s²/3) exp(−s), with s = √5 r
        Profile("matern52", Radial(5, True, 1, 1 / 3), partial(_student, 5), freedom=5),
        # (1 + s) exp(−s), with s = √3 r
        Profile("matern32", Radial(3, True, 1), partial(_student, 3), freedom=3, is_named=False),
        # exp(−r)
        Profile("laplace", Radial(1, True), partial(_student, 1), freedom=1),
        # exp(−r), with r the L1 distance
        Profile("laplace_l1", Radial(1, False), _cauchy, norm=1),
        Profile("relu", _relu, _neurons, is_angular=True, is_automatic=False),
        Profile("ntk_unaugmented", _ntk_unaugmented, None, is_angular=True, is_named=False),
    )
}
NAMES = tuple(name for name, profile in PROFILES.items() if profile.is_named)
AUTOMATIC = tuple(name for name in NAMES if PROFILES[name].is_automatic)
