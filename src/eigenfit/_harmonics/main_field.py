"""The main field: low degrees that are far stronger than the rest, as the Earth's dipole is.

The residual sum of squares is a difference of sums over the rows, and a main field would make the
rounding of those sums hide everything else. So the sums are taken after subtracting a rough fit of
those degrees. That shifts the unknowns, and changes neither the model nor its prior.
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
_LEAST_REMAINDER, _MOST_REMAINDER = 1e-11, 1e-2  # relative to the target's root mean square
_GAIN = 10  # a higher degree is included only if it shrinks the remainder by this factor
_MOST_NORM = 10  # over the target's; larger coefficients only cancel, as in a small region


@dataclass(frozen=True)
class MainField:
    """A rough least-squares fit of the strong low degrees."""

    basis: Harmonics
    coefficients: Array
    remainder: float  # the root mean square of the target once it is subtracted

    def subtracted(self, data: TrainingSet, unit: float = 1.0) -> TrainingSet:
        """Return the data with this field subtracted from the target, in units of `unit`."""
        sample, rows = data.sample, MappedRows(data.rows, partial(self._of_block, unit), data.d)
        y, scatter = self._left(sample.X, sample.y) / unit, sample.scatter / unit**2
        return replace(data, rows=rows, sample=replace(sample, y=y, scatter=scatter))

    def _of_block(self, unit: float, block: Block) -> Block:
        return block._replace(y=self._left(block.X, block.y) / unit)

    def _left(self, X: Array, y: Array) -> Array:
        return np.asarray(y - self.basis.apply(self.coefficients, X)[:, None])


def find_main_field(data: TrainingSet, max_degree: int) -> MainField | None:
    """Return the main field, fitted to a few rows, or None if the target has none.

    It has none if the low degrees leave a large remainder, or leave nothing but rounding error.
    """
    sample = data.sample[:_ROWS]
    top = min(degree_within(data.d, len(sample) / _ROWS_PER_HARMONIC), max_degree)
    columns = np.vstack([evaluate(Harmonics(data.d, top), sample.X), sample.y.T])
    columns *= np.sqrt(sample.weights / sample.weights.sum())
    R = np.asarray(np.linalg.qr(columns.T, mode="r"))
    left = np.sqrt(np.append(np.cumsum(R[::-1, -1] ** 2)[::-1], 0))  # after each count of harmonics
    whole, remainders = left[0], left[[projection_rank(data.d, k) for k in range(top + 1)]]
    if not _LEAST_REMAINDER * whole < remainders[-1] < _MOST_REMAINDER * whole:
        return None
    basis = Harmonics(data.d, int(np.argmax(remainders < _GAIN * remainders[-1])))
    coefficients = np.linalg.lstsq(R[: basis.size, : basis.size], R[: basis.size, -1])[0]
    if np.linalg.norm(coefficients) > _MOST_NORM * whole:
        return None
    return MainField(basis, coefficients, float(remainders[basis.degree]))
