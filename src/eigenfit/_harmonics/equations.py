"""The normal equations at d = 3, summed in one pass and kept in about 9 degree² numbers."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenfit._compute.resources import FLOAT_BYTES, Resources
from eigenfit._compute.rows import Block, Rows
from eigenfit._compute.threads import thread_count
from eigenfit._harmonics.fourier import exact_wave_sums, spread_on_rings, wave_floats, wave_sums
from eigenfit._harmonics.legendre import LegendreTransform
from eigenfit._types import Array

_FLOATS_PER_ROW = 24
_LEAST_BLOCK, _MOST_BLOCK = 2**15, 2**20  # rows; each block pays for one FFT
_PASS_BYTES = 1.2e9  # more threads' grids than this only contend for the memory bus

WaveSums = Callable[[Array, Array, int], tuple[Array, Array]]


@dataclass(frozen=True)
class Equations:
    """They add over rows, and they hold those of every lower degree."""

    weight_sums: Array  # Σ w × each wave up to twice the degree, which gives the Gram matrix
    target_sums: Array  # Σ w y Y
    squares: float  # Σ w y²

    @classmethod
    def of(
        cls, X: Array, y: Array, weights: Array, degree: int, sums: WaveSums = wave_sums
    ) -> "Equations":
        if not len(X):
            return cls(np.zeros((2 * degree + 1,) * 2, complex), np.zeros((degree + 1) ** 2), 0.0)
        of_weights, of_targets = sums(X, weights * (1 + 1j * y), 2 * degree)
        transform = LegendreTransform.of(degree, degree + 1)
        series = spread_on_rings(of_targets[: degree + 1, : degree + 1], len(transform.colatitudes))
        return cls(of_weights, transform.adjoint(series), float(np.sum(weights * y**2)))

    @property
    def degree(self) -> int:
        return len(self.weight_sums) // 2

    @property
    def total_weight(self) -> float:
        return float(self.weight_sums[0, 0].real)

    def up_to(self, degree: int) -> "Equations":
        weight_sums = np.ascontiguousarray(self.weight_sums[: 2 * degree + 1, : 2 * degree + 1])
        return Equations(weight_sums, self.target_sums[: (degree + 1) ** 2], self.squares)

    def __add__(self, other: "Equations") -> "Equations":
        return Equations(*map(operator.add, vars(self).values(), vars(other).values()))


def sum_equations(rows: Rows, degree: int, resources: Resources) -> Equations:
    """By non-uniform FFT. Each thread takes blocks as large as it can, on a grid of its own."""
    spare = resources.memory // FLOAT_BYTES - pass_floats(degree)
    most_rows = int(np.clip(spare // (2 * _FLOATS_PER_ROW), 1024, _MOST_BLOCK))
    each = pass_floats(degree) + _FLOATS_PER_ROW * min(most_rows, rows.shape[0])
    workers = min(
        thread_count(), resources.workers(each), 1 + int(_PASS_BYTES / FLOAT_BYTES / each)
    )
    blocks = workers * math.ceil(rows.shape[0] / (workers * most_rows))
    block_rows = max(math.ceil(rows.shape[0] / blocks), min(_LEAST_BLOCK, most_rows))
    return _fold(rows, degree, wave_sums, block_rows, workers)


def sum_equations_exactly(rows: Rows, degree: int, resources: Resources) -> Equations:
    return _fold(rows, degree, exact_wave_sums, resources.block_rows(16 * (degree + 1)), None)


def pass_floats(degree: int) -> int:
    """What each thread of `sum_equations` holds, apart from its rows."""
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
