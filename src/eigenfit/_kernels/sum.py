"""A sum of profiles, each on its own map of the rows. Learned kernels take this form."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy.special
from numpy.typing import DTypeLike

from eigenfit._backend.distances import by_column, lanes_of
from eigenfit._backend.jit import compiled_sum
from eigenfit._backend.threads import spans, thread_each, unlocked_cached_property
from eigenfit._kernels.feature_map import FeatureMap
from eigenfit._kernels.kernel import Centred, Kernel, Precision
from eigenfit._kernels.profiles import Profile
from eigenfit._kernels.radial import fill_sum, term_table
from eigenfit._kernels.transforms import SideBySide, Transform, transformed
from eigenfit._types import Array

_STRIP_ROWS, _STRIP_PAIRS = (
    32,
    2**17,
)  # the fewest rows in a strip, and the pairs that it should have
_FEW_TARGETS = 8  # for more, a matrix product is faster than a sum for each
_BELOW = np.tri(2 * _STRIP_ROWS, k=-1, dtype=bool)
# Rounding a larger coordinate, times its term's amplitude, would cost the kernel too many digits.
_MOST_FLOAT32_COORDINATE = 16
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
        """Return random frequencies for Fourier features, and their importance weights.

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
    """The kernel Σ amplitude · profile(t(x), t(y)), where each term has its own transform t."""

    terms: tuple[Term, ...]

    @property
    def n_terms(self) -> int:
        return len(self.terms)

    def fill(self, A: Array, B: Array, out: Array) -> None:
        self.against(A).fill(B, out)

    def diagonal(self, X: Array) -> Array:
        return np.full(len(X), sum(term.amplitude for term in self.terms), float)

    def against(self, centres: Array, precision: Precision = "float64") -> "_CentredSum":
        parts = [term.rows(centres) for term in self.terms]
        pairs = zip(self.terms, parts, strict=True)
        table = term_table([term.profile.term(term.amplitude, Z.shape[1]) for term, Z in pairs])
        if precision == "float32":
            sizes = table["amplitude"] * [np.abs(Z).max(initial=0) for Z in parts]
            precision = "float32" if sizes.max() <= _MOST_FLOAT32_COORDINATE else "float64"
        return _CentredSum(self, _joined(parts, precision), table)

    def features(self, d: int, count: int, rng: np.random.Generator) -> FeatureMap:
        """Each feature is drawn from one term. Small terms get extra ones, with smaller weights."""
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
    """Return a sum's `embed`, given each term's amplitude, profile and transformed rows."""
    return np.hstack([math.sqrt(amplitude) * profile.embed(Z) for amplitude, profile, Z in terms])


@dataclass(frozen=True)
class _CentredSum(Centred):
    """`centres` holds each term's map of the centres, side by side."""

    kernel: Sum
    terms: Array  # a `term_table`

    @unlocked_cached_property
    def columns(self) -> Array:
        return by_column(self.centres)

    def fill(self, X: Array, out: Array) -> None:
        rows = self.mapped(X)
        # The loop runs along vectors of the columns, so those should not be a few rows.
        if len(X) < min(lanes_of(rows.dtype), self.size):
            self._fill(rows, self.columns, out.T)
        else:
            self._fill(self.centres, by_column(rows), out)

    def fill_upper(self, out: Array) -> None:
        rows, columns = self.centres, self.columns

        def fill_strip(strip: slice) -> None:
            part = out[strip].astype(rows.dtype, copy=False)
            fill_sum(self.terms, rows[strip], columns, part, strip.start)
            part[:, strip][_BELOW[: len(part), : len(part)]] = 0
            out[strip] = part

        thread_each(fill_strip, spans(len(rows), len(_BELOW)))

    def mapped(self, X: Array) -> Array:
        return _joined([term.rows(X) for term in self.kernel.terms], self.centres.dtype)

    def apply(self, coefficients: Array, X: Array) -> Array:
        return self._sums(self.columns, coefficients, self.mapped(X))

    def apply_chosen(self, chosen: Array, coefficients: Array, mapped: Array) -> Array:
        rows = np.ascontiguousarray(mapped, self.centres.dtype)
        return self._sums(by_column(self.centres, chosen), coefficients, rows)

    def _fill(self, rows: Array, columns: Array, out: Array) -> None:
        is_direct = out.flags.c_contiguous and out.dtype == rows.dtype

        def fill_strip(strip: slice) -> None:
            part = out[strip] if is_direct else np.empty(out[strip].shape, rows.dtype)
            fill_sum(self.terms, rows[strip], columns, part)
            out[strip] = part  # NumPy skips a copy onto itself

        thread_each(fill_strip, _strips(*out.shape))

    def _sums(self, columns: Array, coefficients: Array, rows: Array) -> Array:
        """Each row's sum is taken in float64, and in an order that the other rows do not affect."""
        size = len(coefficients)
        targets = np.ascontiguousarray(coefficients.reshape(size, -1).T, float)
        sums = np.empty((len(rows), len(targets)))

        def sum_strip(strip: slice) -> None:
            values = np.empty((strip.stop - strip.start, size), rows.dtype)
            fill_sum(self.terms, rows[strip], columns, values)
            if len(targets) > _FEW_TARGETS:
                np.matmul(values, targets.T, out=sums[strip])
            else:
                _inner_products(values, targets, sums[strip])

        thread_each(sum_strip, _strips(len(rows), size))
        return sums.reshape(len(rows), *coefficients.shape[1:])


def _strips(rows: int, columns: int) -> list[slice]:
    """Cut the rows of a matrix into strips that are each worth one call of a compiled loop."""
    return spans(rows, min(max(_STRIP_PAIRS // max(columns, 1), _STRIP_ROWS), 8 * _STRIP_ROWS))


def _joined(parts: list[Array], dtype: DTypeLike) -> Array:
    with np.errstate(over="ignore"):  # A row too far out for float32 is at an infinite distance.
        return np.concatenate(parts, axis=1, dtype=dtype)


@compiled_sum
def _inner_products(values: Array, targets: Array, out: Array) -> None:
    for i in range(len(values)):
        for t in range(len(targets)):
            total = 0.0
            for j in range(values.shape[1]):
                total += values[i, j] * targets[t, j]
            out[i, t] = total
