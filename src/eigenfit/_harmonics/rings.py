"""The harmonics' normal equations at d = 3, at a cost per row of degree² and not degree⁴.

A product of two harmonics is a trigonometric polynomial of twice the degree in colatitude and
longitude. So its sum over the sites equals, exactly, a weighted sum over a regular grid of both
angles, whose weights follow from the sites' Fourier moments. On each ring of that grid a harmonic
is a constant times a sine or cosine, which makes the grid's own sums cheap.
"""

import operator

import numpy as np

from eigenfit._compute.basis import Moments, evaluate
from eigenfit._compute.blas import mirror_lower
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import Block, Rows
from eigenfit._sphere.degrees import column_degrees
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array


def moments_by_rings(rows: Rows, degree: int, resources: Resources) -> Moments:
    """What `moments` gives for `Harmonics(3, degree)` and one target."""
    points = 4 * degree + 1

    def add_block(total: Array | None, block: Block) -> Array:
        x, y, z = block.X.T
        down = _waves(z + 1j * np.hypot(x, y), points)
        around = _waves(np.exp(1j * np.arctan2(y, x)), points)
        factors = block.weights * block.y[:, 0] ** np.arange(3)[:, None]  # w, wy and wy²
        sums = np.array([(down * factor) @ around.T for factor in factors[:2]])
        sums = np.append(sums, factors[2].sum())
        return sums if total is None else total + sums

    block_rows = resources.block_rows(8 * points)
    sums: Array = rows.fold(
        add_block, operator.add, label="Summing over rows", block_rows=block_rows
    )

    angles = np.exp(2j * np.pi * np.arange(points) / points)
    grid = _waves(angles, points)
    interpolate = grid / (grid**2).sum(axis=1, keepdims=True)  # the waves are orthogonal there
    weights, weighted_y = interpolate.T @ sums[:-1].reshape(2, points, points) @ interpolate

    # The column l² + j has the j-th wave in longitude, times a function of the ring.
    size = (degree + 1) ** 2
    wave = np.arange(size) - column_degrees(3, degree) ** 2
    meridian = np.column_stack([angles.imag, np.zeros(points), angles.real])
    is_sine = (wave > 0) & (wave % 2 == 0)
    heights = evaluate(Harmonics(3, degree), meridian)[np.arange(size) - is_sine]
    waves = grid[: 2 * degree + 1]

    matrix = np.zeros((size + 2, size + 2))
    for j, own in enumerate(waves):
        columns, ring_sums = np.flatnonzero(wave == j), (waves * own) @ weights.T
        matrix[columns, :size] = heights[columns] @ (heights * ring_sums[wave]).T
    matrix[size, :size], matrix[size, size] = matrix[0, :size], matrix[0, 0]
    matrix[-1, :size] = (heights * (waves @ weighted_y.T)[wave]).sum(axis=1)
    matrix[-1, size:] = matrix[-1, 0], sums[-1]
    return Moments(mirror_lower(matrix), size)


def _waves(turns: Array, count: int) -> Array:
    """1, cos a, sin a, cos 2a, sin 2a, … down the rows, from the unit complex numbers exp(ia)."""
    waves, power = np.ones((count, len(turns))), turns
    for k in range(1, count, 2):
        waves[k], waves[k + 1], power = power.real, power.imag, power * turns
    return waves
