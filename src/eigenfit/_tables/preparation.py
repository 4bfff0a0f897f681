"""How a table's columns become a matrix. Model files keep these records, so fields must stay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from eigenfit._messages import counted
from eigenfit._tables.table import find_name
from eigenfit._types import Array, Labels


@dataclass(frozen=True)
class Extent:
    """The range of a column, and how many blanks it has."""

    minimum: float = np.inf
    maximum: float = -np.inf
    n_blank: int = 0

    @property
    def is_empty(self) -> bool:
        return self.minimum > self.maximum

    def including(self, values: Array) -> "Extent":
        return Extent(
            float(np.fmin.reduce(values, initial=self.minimum)),
            float(np.fmax.reduce(values, initial=self.maximum)),
            self.n_blank + int(np.isnan(values).sum()),
        )


@dataclass(frozen=True)
class Quantity:
    """Numbers or dates, which fill one column of the matrix.

    That has the value, with the median for a blank. If training had one value and blanks, it is an
    indicator: 1 for that value, and otherwise 0. If training had only blanks, the input is ignored.
    """

    name: str
    median: float = 0.0
    minimum: float = 0.0
    maximum: float = 0.0
    had_blanks: bool = False
    treatment: Literal["value", "indicator", "ignored"] = "value"

    def fitted(self, sample: Array, extent: Extent) -> Self:
        """The same input, with the statistics of its training values."""
        if extent.is_empty:
            return replace(self, had_blanks=True, treatment="ignored")
        low, high, filled = extent.minimum, extent.maximum, sample[~np.isnan(sample)]
        return replace(
            self,
            # Halved, the two middle values cannot overflow when they are added.
            median=2 * float(np.median(filled / 2)) if len(filled) else low,
            minimum=low,
            maximum=high,
            had_blanks=extent.n_blank > 0,
            treatment="indicator" if extent.n_blank and low == high else "value",
        )


@dataclass(frozen=True)
class NumberInput(Quantity):
    """Numbers, and how they are written as text."""

    decimal: str | None = None  # None if it is not known, and then neither is the unit.
    unit: str | None = None


@dataclass(frozen=True)
class DateInput(Quantity):
    """Dates as days since 1970 in UTC, or durations in days."""

    order: str | None = None  # How the likes of 01/02/2024 are written, if it is known.
    has_zone: bool | None = None


@dataclass(frozen=True)
class CategoryInput:
    """Text, passed on as one column of 0 or 1 for each level. The level '' is a blank."""

    name: str
    levels: tuple[str, ...]
    # Checksums of the other labels in training, which may be too many and too long to keep.
    rare: tuple[int, ...] = field(default=(), hash=False, repr=False)

    @property
    def treatment(self) -> Literal["levels", "ignored"]:
        return "ignored" if self.levels == ("",) else "levels"


Input: TypeAlias = Quantity | CategoryInput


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
    # Inferred from a data frame in Python: each of its columns is an input, in the same order.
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
        return tuple(
            column.name if level is None else f"{column.name}={level or '(blank)'}"
            for column in self.inputs
            for level in getattr(column, "levels", [None])
        )

    def matched(
        self,
        columns: Sequence[str],
        source: str,
        outcomes: Sequence[str] = (),
        *,
        has_header: bool = True,
        find: Callable[[str], str] | None = None,
    ) -> dict[str, str]:
        """Which of a table's `columns` holds each of `outcomes`, and each input."""
        n_trained, n_given = self.n_unnamed_columns, len(columns)
        # pandas numbers unnamed columns from 0, and would be matched one column out.
        is_named = has_header and list(columns) != [*map(str, range(n_given))]

        def locate(name: str) -> str:
            if is_named or n_trained is None or self.target is None or not name.isdecimal():
                return find(name) if find else find_name(name, columns, source)
            if n_given == n_trained:
                return columns[int(name) - 1]
            # Names that are only positions shift when the target is left out.
            if n_given + 1 == n_trained and name != self.target:
                return columns[int(name) - 1 - (int(name) > int(self.target))]
            raise ValueError(
                f"{source} has no header and {counted(n_given, 'column')}, so they cannot be "
                f"matched with the {n_trained} of the training file. Give it the same columns, "
                "with or without the target."
            )

        found = {name: locate(name) for name in (*outcomes, *self.names)}
        if len(set(found.values())) < len(found):
            raise ValueError(
                f"{source} has one column for two inputs whose names differ only in case or "
                "spacing. Give it both, spelt as in training."
            )
        return found
