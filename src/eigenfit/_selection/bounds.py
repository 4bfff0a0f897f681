"""The bounds of a target: those that the user gave, or the limits at which it piles up."""

from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from eigenfit._arguments import is_auto
from eigenfit._data.targets import TargetSummary, recurs
from eigenfit._data.training_set import TrainingSet
from eigenfit._messages import InputError, Remedy
from eigenfit._selection.series import time_basis
from eigenfit._types import Array

Bounds: TypeAlias = Literal["auto"] | tuple[float | None, float | None] | None

_OPEN = np.array([[-np.inf], [np.inf]])  # no bound at either end
_PILE_SHARE = 0.03  # the least share of the weight at one value that makes a pile
_PILE_INPUTS = 5  # and the fewest different inputs at which the value must occur
_ROUNDING = 1e-12  # relative: dividing by an exposure can take a rate this far past its bound


def given_bounds(bounds: Any) -> Array:
    """Check the setting, and return its ends as a column, with infinity where none is given."""
    if bounds is None or is_auto(bounds):
        return _OPEN
    is_pair = isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2
    if is_pair and all(end is None or isinstance(end, Real) for end in bounds):
        ends = np.where([[end is None] for end in bounds], _OPEN, np.array(bounds, float)[:, None])
        if ends[0] < ends[1]:
            return ends
    raise ValueError(
        "bounds must be 'auto', None, or a pair (low, high) in which low is below high and either "
        f"may be None; got {bounds!r}."
    )


def checked_bounds(bounds: Bounds, summary: TargetSummary) -> Array:
    """Return the given bounds as (2, targets), and refuse a training target that lies outside."""
    ends = given_bounds(bounds).repeat(len(summary.is_whole), axis=1)
    is_inside = np.isclose(summary.extremes.clip(*ends), summary.extremes, rtol=_ROUNDING, atol=0)
    for end, target in np.argwhere(~is_inside):
        subject = "The target over its exposure" if summary.is_rate else "The target"
        raise InputError(
            f"{subject} is {summary.extremes[end, target]:g} in {{rows}}, which is "
            f"{('below its lower', 'above its upper')[end]} bound of {ends[end, target]:g}.",
            "correct that row",
            Remedy("widen the {}", "bounds"),
            rows=[int(summary.positions[end, target])],
        )
    return ends


def piled_bounds(data: TrainingSet, summary: TargetSummary) -> Array:
    """Return the extremes at which the targets pile up, as (2, targets), and elsewhere infinity.

    None are sought with an exposure. In a series, a pile that is one run of rows in time is a
    plateau and no bound, unless it is at zero.
    """
    ends, (low, high) = _OPEN.repeat(len(summary.is_whole), axis=1), summary.extremes
    if data.exposure is not None:
        return ends
    for end, target in np.argwhere((summary.shares >= _PILE_SHARE) & (low < high)):
        value = summary.extremes[end, target]
        is_floor = end == 0 and value == 0
        if recurs(data, target, value, _PILE_INPUTS) and (
            is_floor or not _is_plateau(data, target, value)
        ):
            ends[end, target] = value
    return ends


def _is_plateau(data: TrainingSet, target: int, value: float) -> bool:
    """Return whether the rows with this value are one run in time."""
    if (basis := time_basis(data)) is None:
        return False
    sample, scaled = data.sample, data.scaling.targets(np.array(value))[target]
    is_piled = sample.y[np.argsort(basis(sample.X)[:, 0]), target] == scaled
    return bool(np.count_nonzero(np.diff(is_piled, prepend=False, append=False)) == 2)
