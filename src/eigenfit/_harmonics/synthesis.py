"""Fast transforms at d = 3, from coefficients to values at scattered sites, and their adjoints.

The Legendre transform goes from coefficients to rings. Ring k of R lies at colatitude
θ = (k + ½)π/R, and on it a field is Re Σ_m G[m, k] exp(imφ), with

    G[m, k] = Σ_l (C_lm − i S_lm) P_lm(cos θ_k).

No P_lm is stored. The recurrence in l runs on vectors of northern rings, fused with the sums, and
terms of even and odd l − m are kept apart, since their difference gives the southern rings.

A Fourier series in θ goes from rings to sites. A harmonic of degree l and order m is exp(imφ) times
a sum of cos kθ, for even m, or of sin kθ, for odd m, with k ≤ l. Call these waves. Arrays of them
are indexed [m, k], for m ≥ 0. A non-uniform FFT sums the waves over sites, or evaluates them there,
at a cost per site that is free of l.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft

from eigenfit._backend.elementary import angle_and_sine
from eigenfit._backend.jit import compiled, inlined
from eigenfit._backend.simd import add_product, add_scaled, lane_sum, load, store, zeros
from eigenfit._backend.threads import thread_count, thread_each
from eigenfit._solvers.posterior import Factorised
from eigenfit._types import Array

_LANES = 8  # a vector of 64 bytes; the adjoint, short of registers, uses half
_STEP = 4  # degrees in one sweep over the rings
_HEADROOM = 1e100  # lifts sin^m θ clear of underflow, up to the highest degree of `Harmonics`
_THREADED_WORK = 10**6  # degree² × rings for each thread; less does not pay for waking it
_PRECISE_DEGREE = 200  # of the waves; up to it the FFT is too small for full precision to cost much
_TOLERANCE = 1e-8
_THIN_PADDING, _FULL_PADDING = 1.25, 2.0  # FINUFFT's grid over the modes; precision needs the full


@dataclass(frozen=True)
class Field(Factorised):
    """A sum of harmonics at d = 3, which a non-uniform FFT evaluates at any sites."""

    coefficients: Array  # in the column order of `Harmonics`

    @property
    def degree(self) -> int:
        return math.isqrt(len(self.coefficients)) - 1

    @property
    def size(self) -> int:
        return 8

    @property
    def factor_floats(self) -> int:
        return 24 * len(self.coefficients)

    @cached_property
    def factorised(self) -> Array:
        """The field's Fourier modes in colatitude and longitude."""
        transform = LegendreTransform.of(self.degree, self.degree + 1)
        return _fourier_modes(transform.synthesise(self.coefficients))

    def __call__(self, X: Array) -> Array:
        return _at_sites(self.factorised, X)[:, None]


@dataclass(frozen=True)
class LegendreTransform:
    """The transform between harmonic coefficients and Fourier series on rings of latitude."""

    degree: int
    colatitudes: Array
    orders: Array  # for each ring, how many orders are not negligible there
    tables: tuple[Array, ...]

    @classmethod
    def of(cls, degree: int, least_rings: int) -> "LegendreTransform":
        pairs = -(-least_rings // (2 * _LANES)) * _LANES
        colatitudes = (np.arange(2 * pairs) + 0.5) * np.pi / (2 * pairs)
        # Past its turning point, m = l sin θ, P_lm falls as an Airy function.
        turning = degree * np.sin(colatitudes[_LANES - 1 : pairs : _LANES])
        orders = np.minimum(turning + 12 * np.cbrt(turning) + 10, degree + 1).astype(int)
        orders = np.repeat(orders, _LANES)
        first_rings = np.searchsorted(orders, np.arange(degree + 1), side="right")
        north = colatitudes[:pairs]
        tables = (np.cos(north), first_rings, _sectoral(degree, north), *_recurrence(degree))
        return cls(degree, colatitudes, np.append(orders, orders[::-1]), tables)

    @property
    def workers(self) -> int:
        work = self.degree**2 * len(self.colatitudes)
        return max(1, min(thread_count(), work // _THREADED_WORK))

    def synthesise(self, coefficients: Array) -> Array:
        """Return G, of shape (orders, rings), from coefficients in the order of `Harmonics`."""
        series = np.empty((self.degree + 1, len(self.colatitudes)), complex)
        self._run(_synthesise, np.ascontiguousarray(coefficients), series)
        return series

    def adjoint(self, series: Array) -> Array:
        """Return each harmonic's sum against a function g, from Σ g exp(−imφ) along each ring."""
        coefficients = np.empty((self.degree + 1) ** 2)
        self._run(_adjoint, coefficients, np.ascontiguousarray(series))
        return coefficients

    def _run(self, loop: Callable[..., None], coefficients: Array, series: Array) -> None:
        workers = self.workers  # dealt the orders in turn, since low ones cost the most
        shares = [np.arange(first, self.degree + 1, workers) for first in range(workers)]
        thread_each(lambda orders: loop(orders, *self.tables, coefficients, series), shares)


def _sectoral(degree: int, colatitudes: Array) -> Array:
    """Return P_mm on each ring, scaled up by `_HEADROOM` so that it does not underflow."""
    m = np.arange(1, degree + 1)[:, None]
    growth = np.sqrt((1 + (m == 1)) * (2 * m + 1) / (2 * m)) * np.sin(colatitudes)
    return np.cumprod(np.vstack([np.full(len(colatitudes), _HEADROOM), growth]), axis=0)


@compiled
def _recurrence(degree: int) -> tuple[Array, Array]:
    """Return the slopes and the scales of the recurrence for P_lm.

    With j = l − m, P_lm = scales[m, j] Q_j, and Q_j = slopes[m, j] x Q_(j−1) + Q_(j−2).

    The scales take up the factor of the second term, which saves a product in each step.
    """
    slopes, scales = np.zeros((2, degree + 1, degree + 1 + _STEP))
    for m in range(degree + 1):
        scales[m, :2], previous = 1 / _HEADROOM, 0.0
        for j in range(1, degree - m + 1):
            factor = np.sqrt((4 * (m + j) ** 2 - 1) / (j * (2 * m + j)))
            if j > 1:
                scales[m, j] = -factor / previous * scales[m, j - 2]
            slopes[m, j], previous = factor * scales[m, j - 1] / scales[m, j], factor
    return slopes, scales


@inlined
def _column(degree: int, order: int) -> int:
    """Return the column of the cosine harmonic. The sine, if there is one, follows it."""
    return degree * degree + max(2 * order - 1, 0)


@compiled
def _synthesise(
    orders: Array,
    heights: Array,
    first_rings: Array,
    sectoral: Array,
    slopes: Array,
    scales: Array,
    coefficients: Array,
    series: Array,
) -> None:
    zero, pairs = zeros(heights, 64), len(heights)
    real, imaginary, sums = np.empty(len(series) + 1), np.empty(len(series) + 1), np.empty(32)
    for m in orders:
        count, slope, out = len(series) - m, slopes[m], series[m]
        real[count] = imaginary[count] = 0
        for j in range(count):
            column = _column(m + j, m)
            real[j] = scales[m, j] * coefficients[column]
            imaginary[j] = -scales[m, j] * coefficients[column + 1] if m else 0.0
        out[: first_rings[m]] = out[2 * pairs - first_rings[m] :] = 0
        for ring in range(first_rings[m], pairs, _LANES):
            even, odd, x = load(zero, sectoral, m * pairs + ring), zero, load(zero, heights, ring)
            even_real = even_imaginary = odd_real = odd_imaginary = zero
            for j in range(0, count, 2):
                even_real = add_scaled(even_real, even, real[j])
                even_imaginary = add_scaled(even_imaginary, even, imaginary[j])
                odd = add_product(odd, add_scaled(zero, x, slope[j + 1]), even)
                odd_real = add_scaled(odd_real, odd, real[j + 1])
                odd_imaginary = add_scaled(odd_imaginary, odd, imaginary[j + 1])
                even = add_product(even, add_scaled(zero, x, slope[j + 2]), odd)
            store(sums, 0, even_real)
            store(sums, _LANES, even_imaginary)
            store(sums, 2 * _LANES, odd_real)
            store(sums, 3 * _LANES, odd_imaginary)
            for i in range(_LANES):
                symmetric = complex(sums[i], sums[i + _LANES])
                antisymmetric = complex(sums[i + 2 * _LANES], sums[i + 3 * _LANES])
                out[ring + i] = symmetric + antisymmetric
                out[2 * pairs - 1 - ring - i] = symmetric - antisymmetric


@compiled
def _adjoint(
    orders: Array,
    heights: Array,
    first_rings: Array,
    sectoral: Array,
    slopes: Array,
    scales: Array,
    coefficients: Array,
    series: Array,
) -> None:
    zero, pairs = zeros(heights, 32), len(heights)
    evens, odds, parts = np.empty(pairs), np.empty(pairs), np.empty((4, pairs))
    sums = np.empty(2 * _STEP)
    for m in orders:
        for ring in range(first_rings[m], pairs):
            north, south = series[m, ring], series[m, 2 * pairs - 1 - ring]
            parts[0, ring], parts[1, ring] = (north + south).real, (north + south).imag
            parts[2, ring], parts[3, ring] = (north - south).real, (north - south).imag
            evens[ring], odds[ring] = sectoral[m, ring], 0
        for j in range(0, len(series) - m, _STEP):
            _sweep(zero, first_rings[m], heights, slopes[m, j + 1 :], parts, evens, odds, sums)
            for i in range(min(_STEP, len(series) - m - j)):
                column = _column(m + j + i, m)
                coefficients[column] = scales[m, j + i] * sums[2 * i]
                if m:
                    coefficients[column + 1] = -scales[m, j + i] * sums[2 * i + 1]


@inlined
def _sweep(
    zero: object,
    first_ring: int,
    heights: Array,
    slope: Array,
    parts: Array,
    evens: Array,
    odds: Array,
    sums: Array,
) -> None:
    """Sum the next four degrees against `parts` over all rings, and advance the recurrence."""
    pairs, a, b, c, d = len(heights), slope[0], slope[1], slope[2], slope[3]
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
    for ring in range(first_ring, pairs, _LANES // 2):
        x, q0 = load(zero, heights, ring), load(zero, evens, ring)
        q1 = add_product(load(zero, odds, ring), add_scaled(zero, x, a), q0)
        q2 = add_product(q0, add_scaled(zero, x, b), q1)
        q3 = add_product(q1, add_scaled(zero, x, c), q2)
        real, imaginary = load(zero, parts, ring), load(zero, parts, pairs + ring)
        s0, s1 = add_product(s0, q0, real), add_product(s1, q0, imaginary)
        s4, s5 = add_product(s4, q2, real), add_product(s5, q2, imaginary)
        real, imaginary = load(zero, parts, 2 * pairs + ring), load(zero, parts, 3 * pairs + ring)
        s2, s3 = add_product(s2, q1, real), add_product(s3, q1, imaginary)
        s6, s7 = add_product(s6, q3, real), add_product(s7, q3, imaginary)
        store(evens, ring, add_product(q2, add_scaled(zero, x, d), q3))
        store(odds, ring, q3)
    sums[0], sums[1], sums[2], sums[3] = lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3)
    sums[4], sums[5], sums[6], sums[7] = lane_sum(s4), lane_sum(s5), lane_sum(s6), lane_sum(s7)


def wave_sums(X: Array, values: Array, degree: int) -> tuple[Array, Array]:
    """Return Σ v × each conjugate wave up to `degree`, for v = Re `values` and v = Im `values`."""
    modes = 2 * degree + 1
    colatitudes, longitudes = _angles(X)
    options = _options(modes, precise=degree <= _PRECISE_DEGREE)
    sums = _finufft().nufft2d1(longitudes, colatitudes, values, (modes, modes), isign=-1, **options)
    up, down = sums[:, degree:], sums[:, degree::-1]
    even, odd = slice(degree % 2, None, 2), slice(1 - degree % 2, None, 2)
    up[even] += down[even]
    up[odd] = 1j * (up[odd] - down[odd])
    east, west = up[degree:], up[degree::-1].conj()
    return (east + west) / 4, (east - west) / 4j


def exact_wave_sums(X: Array, values: Array, degree: int) -> tuple[Array, Array]:
    """Return what `wave_sums` does, but summed term by term.

    The result is exact to rounding, which the degree test needs on noise-free data.
    """
    x, y, z = X.T
    radius = np.sqrt(x * x + y * y)
    turns = np.divide(x - 1j * y, radius, out=np.ones(len(X), complex), where=radius > 0)
    down, around = _powers(z + 1j * radius, degree), _powers(turns, degree)
    sums = np.empty((2, degree + 1, degree + 1), complex)
    for parity, waves in enumerate((down.real, down.imag)):
        orders = np.ascontiguousarray(around[parity::2].T).view(float)
        for total, factors in zip(sums, (values.real, values.imag), strict=True):
            total[parity::2] = ((waves * factors) @ orders).view(complex).T
    return sums[0], sums[1]


def wave_floats(degree: int) -> int:
    """Return the floats of working memory that `wave_sums` needs, apart from the rows."""
    padding = _FULL_PADDING if degree <= _PRECISE_DEGREE else _THIN_PADDING
    return int(2 * (1 + padding**2) * (2 * degree + 16) ** 2)


def spread_on_rings(sums: Array, rings: int) -> Array:
    """Return the Fourier series of signed weights on rings that have the sites' wave sums."""
    series = np.empty((len(sums), rings), complex)
    series[::2] = scipy.fft.idct(sums[::2], n=rings)
    series[1::2] = scipy.fft.idst(sums[1::2, 1:], n=rings) if len(sums) > 1 else 0
    series *= 2
    return series


def _fourier_modes(series: Array) -> Array:
    """Return a field's two-dimensional Fourier modes, from its series on the rings.

    The rings must outnumber its degree.
    """
    (orders, rings), degree = series.shape, len(series) - 1
    modes = np.zeros((orders, 2 * degree + 1), complex)
    modes[::2, degree:] = scipy.fft.dct(series[::2])[:, :orders] / (2 * rings)
    modes[1::2, degree + 1 :] = scipy.fft.dst(series[1::2])[:, :degree] / (2j * rings)
    modes[:, :degree] = modes[:, :degree:-1] * (-1) ** np.arange(orders)[:, None]
    return modes


def _at_sites(modes: Array, X: Array) -> Array:
    """Return the values at unit rows of the field with these Fourier modes."""
    if not len(X):
        return np.empty(0)
    colatitudes, longitudes = _angles(X)
    options = _options(modes.shape[1], precise=True)
    values = _finufft().nufft2d2(longitudes, colatitudes, modes, isign=1, **options)
    # FINUFFT centres the orders on zero, and ours start there.
    return np.asarray((values * np.exp(1j * (len(modes) // 2) * longitudes)).real)


def _angles(X: Array) -> tuple[Array, Array]:
    """Return the colatitudes and the longitudes of unit rows, in radians."""
    angles = np.empty((2, len(X)))
    _fill_angles(
        np.ascontiguousarray(X, dtype=np.float64).reshape(3 * len(X)), angles[0], angles[1]
    )
    return angles[0], angles[1]


@compiled
def _fill_angles(flat: Array, colatitudes: Array, longitudes: Array) -> None:
    """This loop vectorises, and so is several times faster than NumPy's arctan2."""
    for i in range(len(colatitudes)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        radius = math.sqrt(x * x + y * y)
        colatitudes[i] = _angle(z, radius)
        longitude = math.copysign(_angle(x / radius, y / radius), y)
        longitudes[i] = longitude if radius > 0 else 0.0


@inlined
def _angle(cosine: float, sine: float) -> float:
    """Return the angle from 0 to π, by way of the chord to the nearer end of the axis."""
    acute = angle_and_sine((1 - abs(cosine)) ** 2 + sine * sine)[0]
    return acute if cosine >= 0 else math.pi - acute


def _powers(turns: Array, degree: int) -> Array:
    powers = np.ones((degree + 1, len(turns)), complex)
    for k in range(degree):
        np.multiply(powers[k], turns, out=powers[k + 1])
    return powers


def _finufft() -> Any:
    """Return the FINUFFT module.

    It is imported late, since it brings an OpenMP runtime, which on macOS can clash with PyTorch's.
    """
    import finufft

    return finufft


def _options(modes: int, *, precise: bool) -> dict[str, Any]:
    """Return FINUFFT's options. It gets one thread, since transforms run side by side.

    The finest tolerance that it can meet grows with the number of modes.
    """
    if precise:
        return {"eps": max(1e-14, 3e-16 * modes), "upsampfac": _FULL_PADDING, "nthreads": 1}
    return {"eps": _TOLERANCE, "upsampfac": _THIN_PADDING, "nthreads": 1}
