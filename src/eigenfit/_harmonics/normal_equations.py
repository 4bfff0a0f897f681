"""The harmonics' normal equations at d = 3, summed in one pass and kept in about 9 degree² numbers.

A product of two harmonics is a sum of waves of twice the degree. So the Gram matrix Σ w Y Yᵀ over
the sites equals, exactly, a sum over a regular grid with signed weights. Multiplying by the matrix
is then: synthesise on that grid, multiply by the weights, and apply the adjoint.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.fft

from eigenfit._backend.basis import Moments, evaluate, moments
from eigenfit._backend.resources import FLOAT_BYTES, Resources
from eigenfit._backend.rows import Block, Rows
from eigenfit._backend.threads import spans, thread_count, thread_fold
from eigenfit._data.training_set import TrainingSet
from eigenfit._harmonics.main_field import find_main_field
from eigenfit._harmonics.synthesis import (
    LegendreTransform,
    exact_wave_sums,
    spread_on_rings,
    wave_floats,
    wave_sums,
)
from eigenfit._sphere.degrees import column_degrees, column_orders
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_BAND_RINGS = 32  # few enough to stay in the cache between the two FFTs
_FLOATS_PER_ROW = 24
_LEAST_BLOCK, _MOST_BLOCK = 2**15, 2**20  # rows; each block pays for one FFT
_PASS_BYTES = 1.2e9  # more threads' grids than this only contend for the memory bus

WaveSums = Callable[[Array, Array, int], tuple[Array, Array]]


@dataclass(frozen=True)
class Equations:
    """The sums over the rows that make up the normal equations.

    Those of two blocks of rows add up. They include the sums of every lower degree, down to the
    degree of the main field.
    """

    weight_sums: Array  # Σ w × each wave up to twice the degree, which gives the Gram matrix
    target_sums: Array  # Σ w y Y
    squares: float  # Σ w y²
    main: Array = field(default_factory=lambda: np.zeros(1))  # coefficients already taken from y

    @classmethod
    def of(
        cls, X: Array, y: Array, weights: Array, degree: int, sums: WaveSums = wave_sums
    ) -> "Equations":
        if not len(X):
            return cls(np.zeros((2 * degree + 1,) * 2, complex), np.zeros((degree + 1) ** 2), 0.0)
        # The targets share one complex transform with the weights, so they go at unit size.
        squares = float(np.sum(weights * y**2))
        size = math.sqrt(squares / weights.sum()) if squares else 1.0
        of_weights, of_targets = sums(X, weights * (1 + 1j * y / size), 2 * degree)
        transform = LegendreTransform.of(degree, degree + 1)
        series = spread_on_rings(of_targets[: degree + 1, : degree + 1], len(transform.colatitudes))
        return cls(of_weights, size * transform.adjoint(series), squares)

    @property
    def degree(self) -> int:
        return len(self.weight_sums) // 2

    @property
    def total_weight(self) -> float:
        return float(self.weight_sums[0, 0].real)

    @property
    def origin(self) -> Array:
        """Return the main field's coefficients, from which the unknowns are measured."""
        return np.pad(self.main, (0, len(self.target_sums) - len(self.main)))

    def up_to(self, degree: int) -> "Equations":
        weight_sums = np.ascontiguousarray(self.weight_sums[: 2 * degree + 1, : 2 * degree + 1])
        target_sums = self.target_sums[: (degree + 1) ** 2]
        return replace(self, weight_sums=weight_sums, target_sums=target_sums)

    def __add__(self, other: "Equations") -> "Equations":
        return Equations(*map(operator.add, vars(self).values(), vars(other).values()))


def sum_equations(data: TrainingSet, degree: int, lowest: int | None = None) -> Equations:
    """Return the equations up to `degree`, after subtracting the main field if there is one.

    The main field's degree is at most `lowest`, so that `up_to(lowest)` still holds.
    """
    main = find_main_field(data, degree if lowest is None else lowest)
    if main is None:
        return _sum_by_fft(data.rows, degree, data.resources)
    equations = _sum_by_fft(main.subtracted(data).rows, degree, data.resources)
    return replace(equations, main=main.coefficients)


def _sum_by_fft(rows: Rows, degree: int, resources: Resources) -> Equations:
    """Return the equations by a non-uniform FFT. Each thread sums large blocks on its own grid."""
    spare = resources.memory // FLOAT_BYTES - pass_floats(degree)
    most_rows = int(np.clip(spare // (2 * _FLOATS_PER_ROW), 1024, _MOST_BLOCK))
    each = pass_floats(degree) + _FLOATS_PER_ROW * min(most_rows, rows.shape[0])
    workers = min(
        thread_count(), resources.workers(each), 1 + int(_PASS_BYTES / FLOAT_BYTES / each)
    )
    blocks = workers * math.ceil(rows.shape[0] / (workers * most_rows))
    block_rows = max(math.ceil(rows.shape[0] / blocks), min(_LEAST_BLOCK, most_rows))
    return _fold(rows, degree, wave_sums, block_rows, workers)


def pass_floats(degree: int) -> int:
    """Return the floats that each thread of `sum_equations` holds, apart from its rows."""
    return wave_floats(2 * degree) + 32 * (degree + 1) ** 2


def _fold(
    rows: Rows, degree: int, sums: WaveSums, block_rows: int, workers: int | None
) -> Equations:
    def add_block(total: Equations | None, block: Block) -> Equations:
        new = Equations.of(block.X, block.y[:, 0], block.weights, degree, sums)
        return new if total is None else total + new

    return rows.fold(
        add_block, operator.add, label="Summing over rows", block_rows=block_rows, workers=workers
    )


@dataclass(frozen=True)
class RingMoments(Moments):
    """The normal matrix at d = 3, with the far smaller sums that it was built from."""

    equations: Equations


def sum_moments(rows: Rows, degree: int, resources: Resources) -> Moments:
    if rows.shape[1] == 3:
        return moments_by_rings(rows, degree, resources)
    return moments(rows, Harmonics(rows.shape[1], degree), resources)


def moments_by_rings(rows: Rows, degree: int, resources: Resources) -> RingMoments:
    """Return what `moments` does for `Harmonics(3, degree)` and one target, but more quickly."""
    block_rows, size = resources.block_rows(16 * (degree + 1)), (degree + 1) ** 2
    equations = _fold(rows, degree, exact_wave_sums, block_rows, None)
    matrix = np.empty((size + 2, size + 2))
    matrix[:size, :size] = gram_matrix(equations.weight_sums)
    matrix[-1] = matrix[:, -1] = np.append(equations.target_sums, [0, equations.squares])
    matrix[size] = matrix[0]  # the constant is the first harmonic
    matrix[:, size] = matrix[:, 0]
    return RingMoments(matrix, size, equations)


@dataclass(frozen=True)
class _Band:
    """A band of neighbouring rings of latitude, with the grid's weights on them.

    Rings near a pole carry few orders, so they need few points.
    """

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
    """The Gram matrix as a function, which multiplies a vector in about degree³ operations."""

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
    """Return the Gram matrix in full.

    It is summed ring by ring, since on a ring each harmonic is a constant times a sine or a cosine.
    """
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
