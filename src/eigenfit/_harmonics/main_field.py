"""Low degrees that dwarf the rest of a field, as the dipole does in the Earth's magnetic field.

A misfit is a difference of sums over the rows, and the rounding of those sums would hide all else.
So they are taken of what a rough fit to those degrees leaves. That shifts the unknowns, and changes
neither the model nor its prior.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._backend.basis import evaluate
from eigenfit._backend.rows import Block, MappedRows
from eigenfit._data.training_set import TrainingSet
from eigenfit._sphere.degrees import degree_within, projection_rank
from eigenfit._sphere.harmonics import Harmonics
from eigenfit._types import Array

_ROWS, _ROWS_PER_HARMONIC = 1000, 10
_ROUNDING, _DWARFED = 1e-11, 1e-2  # the least and the most that it may leave of the target
_GAIN = 10  # higher degrees must shrink what is left by this much
_WILD = 10  # coefficients so much larger than the target cancel on the sites, as in a small region


@dataclass(frozen=True)
class MainField:
    basis: Harmonics
    coefficients: Array
    remainder: float  # the root mean square of what it leaves

    def subtracted(self, data: TrainingSet, unit: float = 1.0) -> TrainingSet:
        """With what it leaves for the target, measured in `unit`."""
        sample, rows = data.sample, MappedRows(data.rows, partial(self._of_block, unit), data.d)
        y, scatter = self._left(sample.X, sample.y) / unit, sample.scatter / unit**2
        return replace(data, rows=rows, sample=replace(sample, y=y, scatter=scatter))

    def _of_block(self, unit: float, block: Block) -> Block:
        return block._replace(y=self._left(block.X, block.y) / unit)

    def _left(self, X: Array, y: Array) -> Array:
        return np.asarray(y - self.basis.apply(self.coefficients, X)[:, None])


def find_main_field(data: TrainingSet, max_degree: int) -> MainField | None:
    """By least squares on a few rows. There is none if they leave much, or only rounding."""
    sample = data.sample[:_ROWS]
    top = min(degree_within(data.d, len(sample) / _ROWS_PER_HARMONIC), max_degree)
    columns = np.vstack([evaluate(Harmonics(data.d, top), sample.X), sample.y.T])
    columns *= np.sqrt(sample.weights / sample.weights.sum())
    R = np.asarray(np.linalg.qr(columns.T, mode="r"))
    left = np.sqrt(np.append(np.cumsum(R[::-1, -1] ** 2)[::-1], 0))  # after each count of harmonics
    whole, remainders = left[0], left[[projection_rank(data.d, k) for k in range(top + 1)]]
    if not _ROUNDING * whole < remainders[-1] < _DWARFED * whole:
        return None
    basis = Harmonics(data.d, int(np.argmax(remainders < _GAIN * remainders[-1])))
    coefficients = np.linalg.lstsq(R[: basis.size, : basis.size], R[: basis.size, -1])[0]
    if np.linalg.norm(coefficients) > _WILD * whole:
        return None
    return MainField(basis, coefficients, float(remainders[basis.degree]))
