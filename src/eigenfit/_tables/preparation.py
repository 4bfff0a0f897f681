"""What was learnt about a table's columns. Model files keep these records, so fields must stay."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from eigenfit._types import Array, Labels


@dataclass(frozen=True)
class NumberInput:
    """Numbers, passed on as they are. The median fills blanks."""

    name: str
    median: float
    minimum: float
    maximum: float
    had_blanks: bool = False


@dataclass(frozen=True)
class DateInput:
    """Dates, passed on as days since 1970. The median fills blanks."""

    name: str
    median: float
    minimum: float
    maximum: float
    order: str | None  # How the training file wrote the likes of 01/02/2024, if it did.
    had_blanks: bool = False


@dataclass(frozen=True)
class CategoryInput:
    """Text, passed on as one column of 0 or 1 for each level. The level '' is a blank."""

    name: str
    levels: tuple[str, ...]


Input: TypeAlias = NumberInput | DateInput | CategoryInput


@dataclass(frozen=True)
class Preparation:
    """How the rows of a table become the rows of a matrix."""

    target: str | None  # None if it was given in Python without a name.
    inputs: tuple[Input, ...]
    weights: str | None = None
    missing_codes: tuple[str, ...] = ()
    # The first two inputs are a latitude and a longitude, in that order and in degrees.
    on_globe: bool = False
    # Where the training file had no header, how many columns it had.
    n_unnamed_columns: int | None = None
    groups: str | None = None
    sigma: str | None = None
    other_targets: tuple[str, ...] = ()
    # Learnt from a data frame in Python: each of its columns is an input, in the same order.
    from_frame: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        return () if self.target is None else (self.target, *self.other_targets)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @property
    def coordinates(self) -> slice:
        """Which inputs make up a site, if the model has sites. No blank in them can be filled."""
        return slice(2 if self.on_globe else None)

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(column, NumberInput) for column in self.inputs)

    @property
    def widths(self) -> list[int]:
        """How many columns of the matrix each input fills."""
        return [len(c.levels) if isinstance(c, CategoryInput) else 1 for c in self.inputs]

    @property
    def owners(self) -> Array:
        """For each column that the model sees, the position of the input that it came from."""
        owners = np.repeat(np.arange(len(self.inputs)), self.widths)
        # A site becomes x and y, which go with the longitude, and z, which is the latitude's.
        return np.r_[1, 1, 0, owners[2:]] if self.on_globe else owners

    @property
    def labels(self) -> Labels | None:
        """None on the globe, where two inputs make three columns."""
        if self.on_globe:
            return None
        return tuple(
            (column.name, level)
            for column in self.inputs
            for level in (column.levels if isinstance(column, CategoryInput) else [None])
        )

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """A name for each column of the matrix."""
        names: list[str] = []
        for column in self.inputs:
            if isinstance(column, CategoryInput):
                names += [f"{column.name}={level or '(blank)'}" for level in column.levels]
            else:
                names.append(column.name)
        return tuple(names)
