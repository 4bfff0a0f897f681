"""A sum of profiles, each on its own map of the rows. Learned kernels take this form."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.special

from eigenfit._backend.distances import LANES
from eigenfit._backend.threads import spans, thread_each, tiles
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import STRIP, Kernel
from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.transforms import SideBySide, Transform, transformed
from eigenfit._types import Array

_PROBES = 64
_USEFUL_PHASE = 1.5  # radians, that a wave should turn across the data
_WIDENING = 5  # the variance that a Gaussian's frequencies gain, over all columns
_SHORT_WAVE = 1e6  # radians, for each unit of a code


@dataclass(frozen=True)
class Term:
    amplitude: float
    profile: Profile  # of distance, so that it is 1 between equal rows
    transforms: tuple[Transform, ...]

    def rows(self, X: Array) -> Array:
        return np.ascontiguousarray(transformed(X, self.transforms))

    def frequencies(
        self, d: int, count: int, rng: np.random.Generator, emphasis: float = 1
    ) -> tuple[Array, Array]:
        """Draws for Fourier features, and the spectral density over the density they came from.

        A learned term is often far wider than the data, so that most of its waves are nearly
        straight there, and a few carry the fit. So shorter waves are favoured, the more so with
        `emphasis`. A Matérn's frequencies are normals over a χ, which is drawn at the quantile uᵏ
        of a uniform u. A Gaussian's are widened along the columns in which the rows spread.

        Across a category, a wave is either flat, or so short that each level has a random phase.
        """
        probes = self.rows(rng.standard_normal((_PROBES, d)))  # as scaled rows roughly are
        numbers, _, (gaps, *_) = self.profile.split(probes)
        width, freedom = numbers.shape[1], self.profile.freedom
        if freedom is None:
            waves = 2 * math.pi * self.profile.features(width, count + 1, rng).affine[1:, :-1]
            factors = ratios = np.ones(count)
            if self.profile.norm == 2:
                variances = numbers.var(axis=0)
                gains = _WIDENING * math.sqrt(emphasis) * variances / (variances.sum() or 1)
                ratios = np.exp(np.log1p(gains).sum() / 2 - waves**2 @ gains / 2)
                waves = waves * np.sqrt(1 + gains)
        else:
            spread = max(float(np.linalg.norm(self.profile.embed(probes).std(axis=0))), 1e-3)
            k = max(1 + freedom * math.log(_USEFUL_PHASE / spread), emphasis)
            u = 1 - rng.random(count)
            squares = 2 * scipy.special.gammaincinv(freedom / 2, np.maximum(u**k, 1e-30))
            factors, ratios = np.sqrt(freedom / squares), k * u ** (k - 1)
            waves = rng.standard_normal((count, width)) * factors[:, None]
        exponents = np.outer(factors, gaps) ** self.profile.norm / self.profile.norm
        is_short = rng.exponential(size=exponents.shape) < exponents
        across = _SHORT_WAVE * is_short * rng.standard_normal(exponents.shape)
        return np.hstack([waves, across, np.zeros_like(across)]), ratios


@dataclass(frozen=True)
class Sum(Kernel):
    """Σ amplitude · profile(t(x), t(y))"""

    terms: tuple[Term, ...]

    def fill(self, A: Array, B: Array, out: Array) -> None:
        self.against(A)(B, out)

    def fill_upper(self, X: Array, out: Array) -> None:
        """The rows are mapped once, and not for each strip."""
        mapped = [term.rows(X) for term in self.terms]
        columns = _by_column(mapped)

        def fill_strip(rows: slice) -> None:
            later = [np.ascontiguousarray(each[:, rows.start :]) for each in columns]
            _fill(self.terms, [each[rows] for each in mapped], later, out[rows, rows.start :])
            out[rows, rows] = np.triu(out[rows, rows])

        thread_each(fill_strip, spans(len(X), STRIP // 2))

    def against(self, A: Array) -> Callable[[Array, Array], None]:
        return _Against(self.terms, [term.rows(A) for term in self.terms])

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """By importance sampling: each feature comes from one term, and small terms get extra."""
        amplitudes = np.array([term.amplitude for term in self.terms])
        chances = np.sqrt(amplitudes) / np.sqrt(amplitudes).sum()
        sources, variances, blocks = rng.choice(len(chances), count, p=chances), np.empty(count), []
        for t, term in enumerate(self.terms):
            own = np.flatnonzero(sources == t)
            frequencies, ratios = term.frequencies(d, len(own), rng)
            variances[own] = ratios * amplitudes[t] / chances[t] if len(own) else 0
            blocks.append(np.zeros((count, frequencies.shape[1])))
            blocks[t][own] = frequencies
        chains = SideBySide(tuple(term.transforms for term in self.terms))
        features = FeatureMap.fourier(np.hstack(blocks), rng)
        return replace(features, transforms=(chains,), weights=np.sqrt(variances))

    def embed(self, X: Array) -> Array:
        return embedding((t.amplitude, t.profile, t.rows(X)) for t in self.terms)


def embedding(terms: Iterable[tuple[float, Profile, Array]]) -> Array:
    """From each term's amplitude, profile and rows."""
    return np.hstack([math.sqrt(amplitude) * profile.embed(Z) for amplitude, profile, Z in terms])


@dataclass(frozen=True)
class _Against:
    """A sum's `fill`, for rows A that each term has mapped once."""

    terms: tuple[Term, ...]
    rows: list[Array]

    def __call__(self, B: Array, out: Array) -> None:
        others = [term.rows(B) for term in self.terms]
        if len(B) >= min(LANES, len(out)):
            _fill(self.terms, self.rows, _by_column(others), out)
        else:  # The loops run along the longer side.
            _fill(self.terms, others, self._columns, turned := np.empty(out.shape[::-1]))
            out[:] = turned.T

    @cached_property
    def _columns(self) -> list[Array]:
        return _by_column(self.rows)


def _fill(terms: Sequence[Term], rows: list[Array], columns: list[Array], out: Array) -> None:
    """From each term's mapped rows, and the others by column."""
    amplitudes = np.array([term.amplitude for term in terms])

    def fill_tile(part: slice) -> None:
        values = np.empty((len(terms), *out[part].shape))
        for term, A, B, own in zip(terms, rows, columns, values, strict=True):
            term.profile.fill_tile(A[part], B, own)
        out[part] = np.dot(amplitudes, values.reshape(len(terms), -1)).reshape(values.shape[1:])

    thread_each(fill_tile, tiles(*out.shape))


def _by_column(rows: list[Array]) -> list[Array]:
    return [np.ascontiguousarray(each.T) for each in rows]
