"""The record of how a table's columns become a matrix. A model file keeps it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from operator import ge, gt
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from eigenfit._messages import counted, quoted
from eigenfit._tables.calendar import calendar_column, cycles_shown, flags_shown
from eigenfit._tables.placeholders import ends_of, placeholders_among, spelt
from eigenfit._tables.table import find_name, is_coordinate
from eigenfit._tables.zones import lacks_zone, on_clock, zone_of
from eigenfit._types import BLANK, Array, Label, Labels


@dataclass(frozen=True)
class Extent:
    """The smallest and the largest values of a column, and how many blanks it has."""

    ends: tuple[float, ...] = ()  # in order, with as many as it takes to tell placeholders
    n_blank: int = 0

    @property
    def is_empty(self) -> bool:
        return not self.ends

    @property
    def is_constant(self) -> bool:
        return len(self.ends) == 1

    def including(self, values: Array) -> "Extent":
        return Extent(ends_of(values, *self.ends), self.n_blank + int(np.isnan(values).sum()))


@dataclass(frozen=True)
class Quantity:
    """Numbers or dates, which fill one column of the matrix.

    That column has the value, with the median for a blank. If training had one value and blanks, it
    is an indicator: 1 for that value, and otherwise 0. If training had only blanks, or set the
    input aside, it is ignored. Each of its `parts` fills another column, after all the inputs.
    """

    name: str
    median: float = 0.0
    minimum: float = 0.0
    maximum: float = 0.0
    had_blanks: bool = False
    treatment: Literal["value", "indicator", "ignored"] = "value"
    parts: tuple[str, ...] = ()
    placeholders: tuple[float, ...] = ()  # those that training found, and read as blanks

    @property
    def labels(self) -> Labels:
        return (Label(self.name),)

    def part(self, part: str, values: Array) -> Array:
        """Return the column of one of its `parts`, from values that have NaN for a blank."""
        assert part == BLANK
        return np.asarray(np.isnan(values))

    def with_placeholders(self, ends: Sequence[float], *, is_fitted: bool = False) -> Self:
        """Return the input with the placeholders among the `ends` of some values.

        Once it `is_fitted`, every value within the range of training is real.
        """
        found = placeholders_among(
            ends,
            is_date=isinstance(self, DateInput),
            is_angle=is_coordinate(self.name),
            real=(self.minimum, self.maximum) if is_fitted else (),
        )
        return replace(self, placeholders=found)

    def without_codes(
        self, values: Array, missing: tuple[str, ...] = (), *, is_single: bool = False
    ) -> Array:
        """Return the values, with NaN for its placeholders and for the `missing` codes."""
        codes = np.append(self.placeholders, self._named(missing, is_single))
        return np.where(np.isin(values, codes), np.nan, values) if len(codes) else values

    def _named(self, missing: tuple[str, ...], is_single: bool) -> Array:
        return named_codes(missing, getattr(self, "decimal", None) or ".", is_single=is_single)

    def fitted(self, sample: Array, extent: Extent, weights: Array | None = None) -> Self:
        """Return the input with the statistics of its training values, and the parts that vary."""
        if extent.is_empty:
            return replace(self, had_blanks=True, treatment="ignored")
        low, high, is_filled = extent.ends[0], extent.ends[-1], ~np.isnan(sample)
        weights = np.ones(len(sample)) if weights is None else weights
        filled = sample[is_filled, None]
        return replace(
            self,
            median=weighted_median(filled, weights[is_filled]).item() if len(filled) else low,
            minimum=low,
            maximum=high,
            had_blanks=extent.n_blank > 0,
            treatment="indicator" if extent.n_blank and low == high else "value",
            parts=(BLANK,) if extent.n_blank and low < high else (),
        )


def weighted_median(X: Array, weights: Array) -> Array:
    """Return the median that each column would have if each row were repeated by its weight."""
    if not np.ptp(weights):
        return np.asarray(2 * np.median(X / 2, axis=0))  # Halved, two values cannot overflow.
    order = np.argsort(X, axis=0)
    values, totals = np.take_along_axis(X, order, 0), np.cumsum(weights[order], axis=0)
    lower, upper = (np.argmax(is_past(totals, totals[-1] / 2), 0) for is_past in (ge, gt))
    return np.asarray(np.take_along_axis(values / 2, np.array([lower, upper]), 0).sum(axis=0))


@lru_cache
def named_codes(missing: tuple[str, ...], decimal: str = ".", *, is_single: bool = False) -> Array:
    """Return those of the user's codes that are numbers, in the precision of the column."""
    if not missing:
        return np.empty(0)
    from eigenfit._tables.cells import numbers_among

    codes = numbers_among(missing, decimal)
    with np.errstate(over="ignore"):  # In single precision, -999.9 is another number.
        return codes.astype(np.float32).astype(np.float64) if is_single else codes


@dataclass(frozen=True)
class NumberInput(Quantity):
    """Numbers, and how they are written as text."""

    decimal: str | None = None  # None if it is not known, and then neither is the unit.
    unit: str | None = None


@dataclass(frozen=True)
class DateInput(Quantity):
    """Dates as days since 1970 in UTC, or durations in days."""

    order: str | None = None  # How a date such as 01/02/2024 is written, if that is known.
    has_zone: bool | None = None  # None if it is not known. Every time is then read in UTC.
    zone: str | None = None  # That of its calendar. Durations and times of day have none.

    @property
    def labels(self) -> Labels:
        return (Label(self.name, is_time=self.zone is not None and self.treatment == "value"),)

    def part(self, part: str, values: Array) -> Array:
        if part == BLANK:
            return super().part(part, values)
        days = np.where(np.isnan(values), self.median, values)
        return calendar_column(part, days, self.zone or "UTC")

    def with_zone(self, cells: Any, days: Array) -> Self:
        """Return the input with the zone of its training cells, whose times in UTC are `days`."""
        has_zone, zone = zone_of(cells, days)
        return replace(self, has_zone=has_zone, zone=zone)

    def on_clock(self, days: Array, offsets: Array) -> Array:
        """Return times with these offsets from UTC as training counted them."""
        if self.has_zone is None:
            return days
        return on_clock(days, offsets, (self.zone or "UTC") if self.has_zone else None)

    def lost_zone(self, cells: Any, days: Array) -> bool:
        """Return whether training had a zone, and some of these cells have none."""
        return bool(self.has_zone) and lacks_zone(cells, days)

    @property
    def about_lost_zone(self) -> str:
        return (
            f"{quoted(self.name)} had a time zone in training, and has none here. It was read as "
            f"local time in {self.zone or 'UTC'}."
        )

    def _named(self, missing: tuple[str, ...], is_single: bool) -> Array:
        days = []
        for code in missing:
            with suppress(ValueError):
                days.append(datetime.fromisoformat(code).replace(tzinfo=UTC).timestamp() / 86_400)
        return self.on_clock(np.array(days), np.full(len(days), np.nan))

    def fitted(self, sample: Array, extent: Extent, weights: Array | None = None) -> Self:
        column, days = super().fitted(sample, extent, weights), sample[~np.isnan(sample)]
        if self.zone is None:
            return column
        calendar = cycles_shown(days, self.zone) + flags_shown(days, self.zone)
        return replace(column, parts=column.parts + calendar)


@dataclass(frozen=True)
class CategoryInput:
    """Text, as a column of 0 or 1 for each level, or coded as the level's position in one column.

    The level '' is a blank. If that is the only level, the input is ignored.
    """

    name: str
    levels: tuple[str, ...]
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

    def has_unlisted(self, text: str) -> bool:
        """Return whether training saw a label that is not among the levels."""
        return False


Input: TypeAlias = Quantity | CategoryInput


def ignored(column: Input) -> Input:
    """Return an input that keeps the column's name and place, but none of its values."""
    if isinstance(column, CategoryInput):
        return CategoryInput(column.name, ("",))
    return NumberInput(column.name, treatment="ignored", decimal=".")


def placeholders_of(inputs: Sequence[Input]) -> Iterator[tuple[str, str]]:
    """Yield the name of an input and one of its placeholders, as a user would write it."""
    for column in inputs:
        for code in column.placeholders if isinstance(column, Quantity) else ():
            yield column.name, spelt(code, is_date=isinstance(column, DateInput))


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
    seeks_placeholders: bool = False  # Whether new rows are searched for codes such as −999.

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
        """The labels of the matrix's columns: each input's own, and then all their parts."""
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
        """For each column that the model sees, the position of its length scale in a kernel.

        The levels of a category share one, and each part of an input has its own.
        """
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
        """Return which of a table's `columns` holds each of `outcomes`, and each input."""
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
