"""How a table's columns become a matrix. Model files keep these records, so fields must stay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from eigenfit._messages import counted
from eigenfit._tables.calendar import calendar_column, cycles_shown
from eigenfit._tables.table import find_name
from eigenfit._types import BLANK, Array, Label, Labels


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
    Each of its `parts` fills another column, after those of all the inputs.
    """

    name: str
    median: float = 0.0
    minimum: float = 0.0
    maximum: float = 0.0
    had_blanks: bool = False
    treatment: Literal["value", "indicator", "ignored"] = "value"
    parts: tuple[str, ...] = ()

    @property
    def labels(self) -> Labels:
        return (Label(self.name),)

    def part(self, part: str, values: Array) -> Array:
        """The column of one of its `parts`, from values that have NaN for a blank."""
        assert part == BLANK
        return np.asarray(np.isnan(values))

    def fitted(self, sample: Array, extent: Extent) -> Self:
        """The same input, with the statistics of its training values, and the parts that vary."""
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
            parts=(BLANK,) if extent.n_blank and low < high else (),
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
    zone: str | None = None  # That of its calendar. Durations and times of day have none.

    @property
    def labels(self) -> Labels:
        return (Label(self.name, is_time=self.zone is not None and self.treatment == "value"),)

    def part(self, part: str, values: Array) -> Array:
        if part == BLANK:
            return super().part(part, values)
        days = np.where(np.isnan(values), self.median, values)
        return calendar_column(part, days, self.zone or "UTC")

    def fitted(self, sample: Array, extent: Extent) -> Self:
        column = super().fitted(sample, extent)
        cycles = cycles_shown(sample[~np.isnan(sample)], self.zone) if self.zone else ()
        return replace(column, parts=column.parts + cycles)


@dataclass(frozen=True)
class CategoryInput:
    """Text, as a column of 0 or 1 for each level, or coded as the level's position in one column.

    The level '' is a blank.
    """

    name: str
    levels: tuple[str, ...]
    # Checksums of the other labels in training, which may be too many and too long to keep.
    rare: tuple[int, ...] = field(default=(), hash=False, repr=False)
    is_coded: bool = False
    parts = ()

    @property
    def labels(self) -> Labels:
        if self.is_coded:
            return (Label(self.name, levels=self.levels),)
        return tuple(Label(self.name, level) for level in self.levels)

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
    on_plane: bool = False  # The first two inputs are x and y,
    crs: str | None = None  # in this coordinate system, if it is known.
    classes: tuple[str, ...] = ()  # Those of a file's target, if it holds classes.
    exposure: str | None = None  # The input that holds each row's exposure.

    @property
    def has_site(self) -> bool:
        return self.on_globe or self.on_plane

    @property
    def targets(self) -> tuple[str, ...]:
        return () if self.target is None else (self.target, *self.other_targets)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @property
    def coordinates(self) -> slice:
        """Which inputs make up a site, if the model has sites. No blank in them can be filled."""
        return slice(2 if self.has_site else None)

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(column, NumberInput) for column in self.inputs)

    @property
    def columns(self) -> Labels:
        """Those of the matrix: each input's own, and then the parts of them all."""
        own = (label for column in self.inputs for label in column.labels)
        return (*own, *(Label(c.name, part=part) for c in self.inputs for part in c.parts))

    @property
    def labels(self) -> Labels:
        """The columns that the model sees.

        A site on the globe becomes x and y, which go with the longitude, and z, the latitude's.
        """
        if not self.on_globe:
            return self.columns
        lat, lon, *others = self.columns
        return (Label(lon.name, "x"), Label(lon.name, "y"), Label(lat.name, "z"), *others)

    @property
    def input_index(self) -> Array:
        """For each column that the model sees, the position of the input that it came from."""
        positions = {name: position for position, name in enumerate(self.names)}
        return np.array([positions[label.name] for label in self.labels])

    @property
    def exposure_column(self) -> int | None:
        """The position of the exposure among the columns that the model sees."""
        return None if self.exposure is None else self.labels.index(Label(self.exposure))

    @property
    def feature_index(self) -> Array:
        """The same, but that each part is on its own, to have its own length in a kernel."""
        is_part = np.array([label.part is not None for label in self.labels])
        return np.where(is_part, len(self.inputs) - 1 + np.cumsum(is_part), self.input_index)

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """A name for each column of the matrix."""
        return tuple(
            name + f" ({part})" * bool(part) if level is None else f"{name}={level or '(blank)'}"
            for name, level, part, *_ in self.columns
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
