"""Checks on arguments, with errors that say what would work."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from eigenfit._types import Array, Seed

_LARGEST = 1e150  # squares of anything larger overflow


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def integer(name: str, value: Any, minimum: int, *, also: str = "") -> int:
    """Check and return an integer of at least `minimum`.

    `also` is added to the error, to name any other values that the caller accepts.
    """
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}{also}; got {value!r}.")
    return int(value)


def number(name: str, value: Any, *, zero: bool = False, also: str = "") -> float:
    """Check and return a finite positive number. With `zero`, 0 is accepted too."""
    valid = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not valid or value < 0 or (value == 0 and not zero):
        kind = "a finite number of at least 0" if zero else "a finite positive number"
        raise ValueError(f"{name} must be {kind}{also}; got {value!r}.")
    return float(value)


def integer_or_auto(name: str, value: Any, minimum: int) -> int | None:
    """Check and return an integer, or return None for "auto"."""
    return None if is_auto(value) else integer(name, value, minimum, also=", or 'auto'")


def number_or_auto(name: str, value: Any, *, zero: bool = False) -> float | None:
    """Check and return a number, or return None for "auto"."""
    return None if is_auto(value) else number(name, value, zero=zero, also=", or 'auto'")


def choice(name: str, value: Any, options: Collection[str | None], *, also: str = "") -> None:
    """Raise an error unless the value is one of the options."""
    if not isinstance(value, str | None) or value not in options:
        listed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {listed}{also}; got {value!r}.")


def finite(name: str, values: Array, first_row: int = 0) -> Array:
    """Return `values`, or raise an error that names the first NaN, infinite or huge entry."""
    if values.size and not -_LARGEST < values.min() <= values.max() < _LARGEST:
        where = np.argwhere(~(np.abs(np.atleast_1d(values)) < _LARGEST))[0]
        value = np.atleast_1d(values)[tuple(where)]
        place = f"row {first_row + where[0]}"
        if values.ndim == 2 and values.shape[1] > 1:
            place += f", column {where[1]}"
        if np.isfinite(value):
            raise ValueError(
                f"{name} holds {value:.3g} in {place}, too large to square. Rescale it."
            )
        raise ValueError(
            f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} in {place}. "
            "Drop that row or fill the value in."
        )
    return values


def unmasked(values: Any) -> Any:
    """Return a masked array with NaN at its masked entries, and anything else as it is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    return np.where(values.mask, np.nan, values.data) if np.ma.is_masked(values) else values.data


def matrix(name: str, values: Any) -> Array:
    """Check and return a finite float64 array with two dimensions."""
    if np.iscomplexobj(values):
        raise ValueError(f"{name} is complex. Give its real and imaginary parts as columns.")
    array = np.asarray(unmasked(values), dtype=np.float64)
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"{name} must have the shape (rows, coordinates); got {array.shape}. "
            "Reshape one row with .reshape(1, -1), or one column with .reshape(-1, 1)."
        )
    return finite(name, array)


def generator(random_state: Seed, purpose: str) -> np.random.Generator:
    """Return a random generator for one purpose.

    Each purpose has its own stream. Otherwise random weights would repeat the values of rows that
    the user drew with the same seed.
    """
    return np.random.default_rng([fixed_seed(random_state), *purpose.encode()])


def fixed_seed(random_state: Seed) -> int:
    """Return an integer seed that can be reused: the one given, or one drawn from a generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator | None):
        return int(np.random.default_rng(random_state).integers(2**63))
    return integer("random_state", random_state, 0, also=", a NumPy generator or None")


def sampling_seed(random_state: Seed) -> int:
    """Return the seed that picks the sample. It is fixed by default, so that a fit repeats."""
    return fixed_seed(0 if random_state is None else random_state) % 2**64
