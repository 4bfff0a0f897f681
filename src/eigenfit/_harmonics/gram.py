"""The harmonics' Gram matrix Σ w Y Yᵀ at d = 3, from sums of waves over the sites.

A product of two harmonics is a sum of waves of twice the degree. So its sum over the sites equals,
exactly, a sum over a regular grid with signed weights. Multiplying by the matrix is then:
synthesise on that grid, multiply by the weights, and apply the adjoint.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from eigenfit._compute.basis import evaluate
from eigenfit._compute.threads import spans, thread_fold
from eigenfit._harmonics.fourier import spread_on_rings
from eigenfit._harmonics.legendre import LegendreTransform
from eigenfit._sphere.degrees import column_degrees, column_orders
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_BAND_RINGS = 32  # few enough to stay in the cache between the two FFTs


@dataclass(frozen=True)
class _Band:
    """Neighbouring rings. Those near a pole carry few orders, so they need few points."""

    rings: slice
    orders: int
    weights: Array  # (rings, points)

    @classmethod
    def of(cls, rings: slice, orders: int, weight_series: Array) -> "_Band":
        points = scipy.fft.next_fast_len(4 * orders - 3, real=True)
        weights = scipy.fft.irfft(weight_series[: 2 * orders - 1, rings].T, points)
        return cls(rings, orders, weights * (points / 2))

    def multiply(self, series: Array) -> None:
        part = series[: self.orders, self.rings].T
        part[:, 0] *= 2  # irfft counts every other order twice
        values = scipy.fft.irfft(part, self.weights.shape[1])
        values *= self.weights
        part[:] = scipy.fft.rfft(values)[:, : self.orders]


@dataclass(frozen=True)
class GramOperator:
    """Multiplies by the matrix without forming it, in about degree³ operations."""

    transform: LegendreTransform
    bands: list[_Band]

    @classmethod
    def of(cls, weight_sums: Array) -> "GramOperator":
        transform = LegendreTransform.of(len(weight_sums) // 2, len(weight_sums))
        series = spread_on_rings(weight_sums, len(transform.colatitudes))
        bands = spans(series.shape[1], _BAND_RINGS)
        return cls(transform, [_Band.of(b, int(transform.orders[b].max()), series) for b in bands])

    def __call__(self, coefficients: Array) -> Array:
        series = self.transform.synthesise(coefficients)
        workers = self.transform.workers
        thread_fold(lambda _, band: band.multiply(series), self.bands, workers=workers)
        return self.transform.adjoint(series)


def gram_matrix(weight_sums: Array) -> Array:
    """The matrix itself. On a ring, each harmonic is a constant times a sine or cosine."""
    rings, degree = len(weight_sums), len(weight_sums) // 2
    points, size = 2 * rings, (degree + 1) ** 2
    weights = scipy.fft.irfft(spread_on_rings(weight_sums, rings).T, points)
    orders, is_sine = column_orders(degree)
    wave = np.arange(size) - column_degrees(3, degree) ** 2  # the highest degree has one of each
    phases = np.outer(orders[-rings:], 2 * np.pi * np.arange(points) / points)
    waves = np.where(is_sine[-rings:, None], np.sin(phases), np.cos(phases))

    colatitudes = (np.arange(rings) + 0.5) * np.pi / rings
    meridian = np.column_stack([np.sin(colatitudes), np.zeros(rings), np.cos(colatitudes)])
    heights = evaluate(Harmonics(3, degree), meridian)[np.arange(size) - is_sine]

    matrix = np.empty((size, size))
    for j, own in enumerate(waves):
        columns, ring_sums = np.flatnonzero(wave == j), (waves * own) @ weights.T
        matrix[columns] = heights[columns] @ (heights * ring_sums[wave]).T
    return matrix
