"""Residuals on a robust scale: Huber's weights, and the rows that are gross outliers."""

from collections.abc import Callable

import numpy as np

from eigenfit._backend.rows import Block
from eigenfit._data.training_set import TrainingSet
from eigenfit._solvers.log_link import Exponentiated
from eigenfit._solvers.solution import Solution
from eigenfit._types import Array

_HUBER = 2.0  # in robust standard deviations; 99% efficient on Gaussian noise
_TAIL = 6.0
_LEAST_SCALE = 1e-6  # of the target's spread
_MOST_PRECISION = 100
_NORMAL_MAD = 0.6745

_GROSS = 12.0
_GROSS_SIZE = 0.1  # of the target's spread
_GROSS_SHARE = 0.25  # of all the squared error
_LEVELS, _ROWS_PER_LEVEL = 10, 100

Difference = Callable[[Array, Array], Array]  # from targets and predictions to residuals


def every_residual(
    data: TrainingSet, solution: Solution, difference: Difference = np.subtract
) -> tuple[Array, Array, Array]:
    """Each row's position, prediction and weighted residual: held out wherever that is known.

    If there is no room for every target of every row, a row stands by its worst target.
    """
    function, validation = solution.function, solution.every_row or solution.validation
    has_room = data.resources.fits(8 * data.count * data.rows.n_targets)
    sample = validation.sample
    held_out = sample.y - validation.residuals
    scale = _robust_scale(difference(sample.y, held_out))

    def summary(y: Array, predicted: Array) -> Array:
        residuals = difference(y, predicted)
        if has_room:
            return np.hstack([predicted, residuals])
        worst = np.arange(len(y)), np.abs(residuals / scale).argmax(axis=1)
        return np.column_stack([predicted[:, 0], (residuals / scale)[worst] * scale[0]])

    def add_block(total: list[Array] | None, block: Block) -> list[Array]:
        fitted = function(block.X) if len(block.X) else block.y
        part = np.column_stack([block.positions, block.weights, summary(block.y, fitted)])
        return [*(total or []), part]

    block_rows = data.resources.block_rows(2 * function.size + 4 * data.row_floats)
    parts = data.rows.fold(add_block, list.__add__, label="Finding outliers", block_rows=block_rows)
    table = np.concatenate(parts)
    table = table[np.argsort(table[:, 0])]
    positions = table[:, 0].astype(int)
    # A flexible fit passes through an outlier, and only leaving the row out shows it.
    is_single = sample.copies == 1
    scored = np.searchsorted(positions, sample.positions[is_single])
    table[scored, 2:] = summary(sample.y, held_out)[is_single]
    predictions, residuals = np.hsplit(table[:, 2:], 2)
    return positions, predictions, weighted(residuals, table[:, 1])


def weighted(residuals: Array, precision: Array) -> Array:
    """Residuals as a row of the usual precision would have them, within reason."""
    ratio = precision / max(float(np.median(precision)), 1e-300)
    return np.asarray(residuals * np.sqrt(ratio.clip(0, _MOST_PRECISION))[:, None])


def huber_weights(data: TrainingSet, solution: Solution) -> Array:
    """A factor for each position: 1, then c/|z| as Huber has it, and in the far tail 1/|z|³.

    There a row's weighted square falls to zero, so that outliers cannot inflate the noise against
    which a degree, a ridge and the error bars are judged. A log target is judged in logs.
    """
    positions, _, residuals = every_residual(data, solution, _difference(solution))
    z = np.maximum(_standardised(residuals), _HUBER)
    factors = np.ones(data.rows.shape[0])
    factors[positions] = _HUBER / z * np.minimum(1, _TAIL / z) ** 2
    return factors


def _difference(solution: Solution) -> Difference:
    if not isinstance(solution.function, Exponentiated):
        return np.subtract
    log, validation = solution.function.link.inverse, solution.validation
    y = validation.sample.y
    # Predictions are means, which lie above the typical row, and far above it after an outlier.
    offset = np.median(log(y) - log(y - validation.residuals), axis=0)
    return lambda truth, predicted: log(truth) - log(predicted) - offset


def is_in_tail(factors: Array) -> Array:
    return np.asarray(factors < _HUBER / _TAIL)


def gross_rows(predictions: Array, residuals: Array) -> Array:
    """The rows whose errors are gross and matter to the total, worst first.

    A row is compared with those of similar prediction, since noise often grows with the target.
    """
    z = np.empty(len(residuals))
    levels = min(max(len(z) // _ROWS_PER_LEVEL, 1), _LEVELS)
    for rows in np.array_split(np.argsort(predictions[:, 0]), levels):
        z[rows] = _standardised(residuals[rows])
    z = np.minimum(z, _standardised(residuals))
    squares = (residuals**2).max(axis=1)
    gross = np.flatnonzero((z > _GROSS) & (squares > _GROSS_SIZE**2))
    if squares[gross].sum() < _GROSS_SHARE * squares.sum():
        return gross[:0]
    return gross[np.argsort(-squares[gross])]


def _standardised(residuals: Array) -> Array:
    """Each row's largest residual, over its target's robust standard deviation."""
    return np.asarray((np.abs(residuals) / _robust_scale(residuals)).max(axis=1))


def _robust_scale(residuals: Array) -> Array:
    return np.asarray(np.maximum(np.median(np.abs(residuals), axis=0) / _NORMAL_MAD, _LEAST_SCALE))
