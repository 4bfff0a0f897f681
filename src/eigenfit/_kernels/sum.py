"""A sum of profiles, each on its own map of the rows. Learned kernels take this form."""

import math
from dataclasses import dataclass

import numpy as np

from eigenfit._compute.jit import compiled
from eigenfit._compute.threads import thread_each, tiles
from eigenfit._kernels.features import FeatureMap
from eigenfit._kernels.kernel import Kernel
from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.transforms import SideBySide, Transform, transformed
from eigenfit._types import Array


@dataclass(frozen=True)
class Term:
    amplitude: float
    profile: Profile  # of distance, so that it is 1 between equal rows
    transforms: tuple[Transform, ...]

    def rows(self, X: Array) -> Array:
        return np.ascontiguousarray(transformed(X, self.transforms))


@dataclass(frozen=True)
class Sum(Kernel):
    """Σ amplitude · profile(t(x), t(y))"""

    terms: tuple[Term, ...]

    def fill(self, A: Array, B: Array, out: Array) -> None:
        mapped = [(t, t.rows(A), np.ascontiguousarray(t.rows(B).T)) for t in self.terms]

        def fill_tile(part: slice) -> None:
            total, values = out[part], np.empty(out[part].shape)
            total[:] = 0
            for term, rows, columns in mapped:
                term.profile.fill_tile(rows[part], columns, values)
                _add_scaled(total, values, term.amplitude)

        thread_each(fill_tile, tiles(len(A), len(B)))

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """Each feature comes from one term, drawn in proportion to its amplitude."""
        amplitudes = np.array([term.amplitude for term in self.terms])
        owners = rng.choice(len(amplitudes), count, p=amplitudes / amplitudes.sum())
        frequencies, phases = [], np.empty(count)
        for t, term in enumerate(self.terms):
            affine = term.profile.features(term.rows(np.ones((1, d))).shape[1], count, rng).affine
            frequencies.append(affine[:, :-1] * (owners == t)[:, None])
            np.copyto(phases, affine[:, -1], where=owners == t)
        return FeatureMap(
            "cosine",
            np.column_stack([*frequencies, phases]),
            np.empty((count, 0)),
            math.sqrt(amplitudes.sum() / count),
            (SideBySide(tuple(term.transforms for term in self.terms)),),
        )

    def embed(self, X: Array) -> Array:
        return np.hstack([math.sqrt(term.amplitude) * term.rows(X) for term in self.terms])


@compiled
def _add_scaled(total: Array, values: Array, factor: float) -> None:
    for i in range(len(total)):
        for j in range(total.shape[1]):
            total[i, j] += factor * values[i, j]
