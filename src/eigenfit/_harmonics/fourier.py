"""Between scattered sites and rings, by way of Fourier series in colatitude θ and longitude φ.

A harmonic of degree l and order m is exp(imφ) times a sum of cos kθ, for even m, or of sin kθ, for
odd m, with k ≤ l. Call these waves. Arrays of them are indexed [m, k], for m ≥ 0. A non-uniform
FFT sums the waves over sites, or evaluates them there, at a cost per site that is free of l.
"""

from typing import Any

import finufft
import numpy as np
import scipy.fft

from eigenfit._types import Array

_PRECISE_DEGREE = 200  # of the waves; up to it the FFT is too small for full precision to cost much
_TOLERANCE = 1e-8
_THIN_PADDING, _FULL_PADDING = 1.25, 2.0  # FINUFFT's grid over the modes; precision needs the full


def wave_sums(X: Array, values: Array, degree: int) -> tuple[Array, Array]:
    """Σ v × each conjugate wave up to `degree`, for the real and imaginary parts v of `values`."""
    modes = 2 * degree + 1
    colatitudes, longitudes = _angles(X)
    options = _options(modes, precise=degree <= _PRECISE_DEGREE)
    sums = finufft.nufft2d1(longitudes, colatitudes, values, (modes, modes), isign=-1, **options)
    up, down = sums[:, degree:], sums[:, degree::-1]
    even, odd = slice(degree % 2, None, 2), slice(1 - degree % 2, None, 2)
    up[even] += down[even]
    up[odd] = 1j * (up[odd] - down[odd])
    east, west = up[degree:], up[degree::-1].conj()
    return (east + west) / 4, (east - west) / 4j


def exact_wave_sums(X: Array, values: Array, degree: int) -> tuple[Array, Array]:
    """The same term by term, to rounding, which a test for the degree of noise-free data needs."""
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
    """The working memory of `wave_sums`, apart from the rows."""
    padding = _FULL_PADDING if degree <= _PRECISE_DEGREE else _THIN_PADDING
    return int(2 * (1 + padding**2) * (2 * degree + 16) ** 2)


def spread_on_rings(sums: Array, rings: int) -> Array:
    """Fourier series of signed weights on rings, which sum every wave as the sites did."""
    series = np.empty((len(sums), rings), complex)
    series[::2] = scipy.fft.idct(sums[::2], n=rings)
    series[1::2] = scipy.fft.idst(sums[1::2, 1:], n=rings) if len(sums) > 1 else 0
    series *= 2
    return series


def fourier_modes(series: Array) -> Array:
    """The field that has these series on more rings than its degree, as `at_sites` takes it."""
    (orders, rings), degree = series.shape, len(series) - 1
    modes = np.zeros((orders, 2 * degree + 1), complex)
    modes[::2, degree:] = scipy.fft.dct(series[::2])[:, :orders] / (2 * rings)
    modes[1::2, degree + 1 :] = scipy.fft.dst(series[1::2])[:, :degree] / (2j * rings)
    modes[:, :degree] = modes[:, :degree:-1] * (-1) ** np.arange(orders)[:, None]
    return modes


def at_sites(modes: Array, X: Array) -> Array:
    if not len(X):
        return np.empty(0)
    colatitudes, longitudes = _angles(X)
    options = _options(modes.shape[1], precise=True)
    values = finufft.nufft2d2(longitudes, colatitudes, modes, isign=1, **options)
    # FINUFFT centres the orders on zero, and ours start there.
    return np.asarray((values * np.exp(1j * (len(modes) // 2) * longitudes)).real)


def _angles(X: Array) -> tuple[Array, Array]:
    x, y, z = X.T
    return np.arctan2(np.sqrt(x * x + y * y), z), np.arctan2(y, x)


def _powers(turns: Array, degree: int) -> Array:
    powers = np.ones((degree + 1, len(turns)), complex)
    for k in range(degree):
        np.multiply(powers[k], turns, out=powers[k + 1])
    return powers


def _options(modes: int, *, precise: bool) -> dict[str, Any]:
    """One thread, since ours run transforms side by side. Rounding grows with the modes."""
    if precise:
        return {"eps": max(1e-14, 3e-16 * modes), "upsampfac": _FULL_PADDING, "nthreads": 1}
    return {"eps": _TOLERANCE, "upsampfac": _THIN_PADDING, "nthreads": 1}
