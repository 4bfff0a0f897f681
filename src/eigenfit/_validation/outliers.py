"""Residuals on a robust scale, and the warning about rows that are gross outliers."""

import numpy as np

from eigenfit._backend.rows import Block
from eigenfit._data.targets import is_skewed
from eigenfit._data.training_set import TrainingSet
from eigenfit._messages import Remedy, warn
from eigenfit._solvers.held_out import Validation
from eigenfit._solvers.solution import Solution
from eigenfit._types import Array

_LEAST_SCALE = 1e-6  # the floor of a robust standard deviation, over the target's spread
_MOST_PRECISION = 100  # the cap on a row's precision, over the median row's
_NORMAL_MAD = 0.6745  # the median absolute value of a standard normal variable

_GROSS = 12.0  # robust standard deviations, from which a residual is a gross outlier
_GROSS_SIZE = 0.1  # it must also pass this share of the target's spread
_SHIFT = 0.05  # of the mean, added to targets before their log
_GROSS_SHARE = 0.25  # the share of the squared error that outliers must hold to get a warning
_MUCH_LARGER = 1.5  # all the rows' error over the sample's, from which every row is searched
_PILED = 0.1  # the share of the rows at one exact value, from which they are a pile and no outliers
_FEWEST_ROWS = 8  # that make a pile, or give a robust standard deviation
_NAMED_ROWS = 5  # in the warning
_LEVELS, _ROWS_PER_LEVEL = 10, 100  # the most bins of the prediction, and the fewest rows in one


def every_residual(
    data: TrainingSet, solution: Solution, offset: Array | float = 0, piled: float = _PILED
) -> tuple[Array, Array, Array, Array]:
    """Return each row's position, prediction and weighted residual, and whether it is in a pile.

    Predictions are held out for the rows that were validated. If memory cannot hold every target of
    every row, only each row's worst residual is returned.
    """
    function, validation = solution.function, solution.every_row or solution.validation
    has_room = data.resources.fits(8 * data.count * data.rows.n_targets)
    sample = validation.sample
    held_out = sample.y - validation.residuals
    scale, values = _robust_scale(validation.residuals - offset), piles(data, piled)

    def summary(y: Array, predicted: Array) -> Array:
        residuals = y - predicted - offset
        if has_room:
            return np.hstack([predicted, residuals])
        worst = np.arange(len(y)), np.abs(residuals / scale).argmax(axis=1)
        return np.column_stack([predicted[:, 0], (residuals / scale)[worst] * scale[0]])

    def add_block(total: list[Array] | None, block: Block) -> list[Array]:
        fitted = function(block.X) if len(block.X) else block.y
        is_piled = _is_among(block.y, values)
        part = np.column_stack([block.positions, block.weights, is_piled, summary(block.y, fitted)])
        return [*(total or []), part]

    block_rows = data.resources.block_rows(2 * function.size + 4 * data.row_floats)
    parts = data.rows.fold(add_block, list.__add__, label="Finding outliers", block_rows=block_rows)
    table = np.concatenate(parts)
    table = table[np.argsort(table[:, 0])]
    positions = table[:, 0].astype(int)
    # A flexible fit passes through an outlier, and only leaving the row out shows it.
    is_single = sample.copies == 1
    scored = np.searchsorted(positions, sample.positions[is_single])
    table[scored, 3:] = summary(sample.y, held_out)[is_single]
    predictions, residuals = np.hsplit(table[:, 3:], 2)
    return positions, predictions, _weighted(residuals, table[:, 1]), table[:, 2] > 0


def piles(data: TrainingSet, share: float) -> Array:
    """Return the values of the target, such as zero, that more than this share of rows have."""
    sample = data.sample
    values, which = np.unique(sample.y.round(12), axis=0, return_inverse=True)
    counts = np.bincount(which.ravel(), sample.copies * ~sample.scatter.any(axis=1))
    return np.asarray(values[counts > max(share * sample.copies.sum(), _FEWEST_ROWS)])


def _is_among(y: Array, values: Array) -> Array:
    return np.asarray((np.abs(y[:, None] - values) < 1e-9).all(axis=2).any(axis=1))


def _weighted(residuals: Array, precision: Array) -> Array:
    """Return the residuals rescaled to those of a row of median precision."""
    ratio = precision / max(float(np.median(precision)), 1e-300)
    return np.asarray(residuals * np.sqrt(ratio.clip(0, _MOST_PRECISION))[:, None])


def warn_of_outliers(
    data: TrainingSet,
    solution: Solution,
    validation: Validation,
    sizes: Array,
    *,
    is_log: bool,
) -> None:
    """Warn if a few gross outliers hold much of the held-out error.

    `sizes` holds the size that the noise model expects of each residual, over the usual size.
    """
    sample = validation.sample
    positions, predictions = sample.positions, sample.y - validation.residuals
    # Studentised, since a row far from the others is hard to predict without being wrong.
    precision = sample.weights * (1 if validation.leverage is None else 1 - validation.leverage)
    residuals = _weighted(validation.residuals, precision)
    is_piled = _is_among(sample.y, piles(data, _PILED))
    if validation.score > _MUCH_LARGER * sample.mean_square(validation.residuals).mean():
        # The error of all the rows is far above the sample's, so the culprits are elsewhere.
        positions, predictions, residuals, is_piled = every_residual(data, solution)
        sizes = np.ones(1)
    z = [
        standardised(residuals / sizes.clip(1), is_piled),
        _among_like_rows(predictions[:, 0], residuals, is_piled),
    ]
    zero = data.scaling.zero
    if not is_log and is_skewed(data) and (data.sample.y >= zero).all():
        # Noise that grows with the target, as a price's does, is ordinary in logs.
        shift = _SHIFT * np.maximum(np.mean(data.sample.y - zero, axis=0), _LEAST_SCALE)
        ends = [np.maximum(y - zero, 0) + shift for y in (predictions + residuals, predictions)]
        z.append(standardised(np.log(ends[0] / ends[1]), is_piled))
    squares = (residuals**2).max(axis=1)
    gross = np.flatnonzero((np.min(z, axis=0) > _GROSS) & (squares > _GROSS_SIZE**2) & ~is_piled)
    if squares[gross].sum() <= _GROSS_SHARE * squares.sum():
        return
    gross = positions[gross[np.argsort(-squares[gross])]]
    count = "one row" if len(gross) == 1 else f"{len(gross):,} rows, worst"
    warn(
        f"The held-out error is gross in {count} at {{rows}}. Outliers distort the fit and its "
        "validation.",
        "check those values",
        Remedy("discount them with {}, in a kernel or harmonic model", "loss='huber'"),
        rows=gross[:_NAMED_ROWS].tolist(),
    )


def _among_like_rows(predictions: Array, residuals: Array, is_piled: Array) -> Array:
    """Return the residuals standardised in bins of the prediction, as noise may grow with it."""
    z = np.empty(len(residuals))
    levels = min(max(len(z) // _ROWS_PER_LEVEL, 1), _LEVELS)
    for rows in np.array_split(np.argsort(predictions), levels):
        z[rows] = standardised(residuals[rows], is_piled[rows])
    return z


def standardised(residuals: Array, is_piled: Array) -> Array:
    """Return each row's largest residual, over its target's robust standard deviation.

    Rows in a pile are left out of that deviation, since they say nothing of how the others scatter.
    """
    others = residuals[~is_piled] if np.count_nonzero(~is_piled) >= _FEWEST_ROWS else residuals
    return np.asarray((np.abs(residuals) / _robust_scale(others)).max(axis=1))


def _robust_scale(residuals: Array) -> Array:
    return np.asarray(np.maximum(np.median(np.abs(residuals), axis=0) / _NORMAL_MAD, _LEAST_SCALE))
