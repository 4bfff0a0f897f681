"""From the values of a table's inputs to a model's matrix, and what in them deserves a warning.

Values have one column for each input. That of a number or a date has NaN for a blank. That of a
category has the position of each row's level, as `Levels` gives it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from tempfile import SpooledTemporaryFile
from typing import TypeAlias

import numpy as np

from eigenfit._data.geometry import lengths, off_sphere
from eigenfit._messages import listed, quoted, warn
from eigenfit._tables.labels import NO_LEVEL, Levels
from eigenfit._tables.placeholders import blanks_notices, ends_of, looks_like_code
from eigenfit._tables.preparation import (
    CategoryInput,
    DateInput,
    Input,
    Preparation,
    Quantity,
    placeholders_of,
)
from eigenfit._tables.table import batch_rows
from eigenfit._types import Array

Place: TypeAlias = Callable[[int], str]  # Where a row stands in its source, as in 'line 3'.

_IN_MEMORY_BYTES = 1 << 26
_FAR = 0.5  # Of the training range, beyond either end of it.
_SINGLE_PRECISION = 1e-7
_UNSEEN = "{} has a category that training never saw. It counts as none of the known ones."
_FILLED = "Filled a blank {} with the training median."
_FAR_OUT = "{} is far outside the training range. Predictions there are extrapolations."


class Encoder:
    """Encodes values by a preparation, which it has turned into arrays and look-ups for speed."""

    def __init__(self, preparation: Preparation) -> None:
        self.preparation, self.names = preparation, preparation.names
        self.width, inputs = len(preparation.columns), preparation.inputs
        self.levels = {
            column.name: Levels(column, preparation.missing_codes)
            for column in inputs
            if isinstance(column, CategoryInput)
        }
        treatments = np.array([column.treatment for column in inputs])
        self._is_value, self._is_level = treatments == "value", treatments == "levels"
        self._is_coded = np.array([isinstance(c, CategoryInput) and c.is_coded for c in inputs])
        self._indicators = np.flatnonzero(treatments == "indicator")
        self.is_identity = preparation.is_numeric and self._is_value.sum() == self.width
        self._starts = np.cumsum([0, *(len(column.labels) for column in inputs[:-1])])
        quantities = [c if isinstance(c, Quantity) else Quantity(c.name) for c in inputs]
        self._parts = [(j, partial(c.part, p)) for j, c in enumerate(quantities) for p in c.parts]
        self._medians, self._lows, self._highs = np.transpose(
            [(c.median, c.minimum, c.maximum) for c in quantities]
        )
        self._had_blanks = np.array([c.had_blanks for c in quantities])
        self._is_exposure = np.array([name == preparation.exposure for name in self.names])
        self._quantities, self._is_date = quantities, [isinstance(c, DateInput) for c in inputs]
        self._is_searched = self._is_value & ~self._is_exposure & preparation.seeks_placeholders
        # An empty column of text has the one level of a blank.
        self._constants = self._starts[[c.name in self.levels for c in inputs] & ~self._is_level]

    def matrix(self, values: Array) -> Array:
        """Return the model's matrix: the values with blanks filled, their levels and parts."""
        X, is_value = np.zeros((len(values), self.width)), self._is_value
        numbers = values[:, is_value]
        X[:, self._starts[is_value]] = np.where(np.isnan(numbers), self._medians[is_value], numbers)
        X[:, self._starts[self._is_coded]] = np.fmax(values[:, self._is_coded], NO_LEVEL)
        rows, inputs = np.nonzero((values >= 0) & (self._is_level & ~self._is_coded))
        X[rows, self._starts[inputs] + values[rows, inputs].astype(np.intp)] = 1
        X[:, self._constants] = 1
        if self._indicators.size:
            X[:, self._starts[self._indicators]] = self._indicated(values)
        for place, (j, part) in enumerate(self._parts, self.width - len(self._parts)):
            X[:, place] = part(values[:, j])
        return X

    def blocks(self, values: Array) -> Iterator[Array]:
        """Return the matrix in blocks of rows that are small enough to hold."""
        step = batch_rows(self.width)
        return (self.matrix(values[start : start + step]) for start in range(0, len(values), step))

    def _indicated(self, values: Array) -> Array:
        only = self._lows[self._indicators]
        return np.asarray(
            np.abs(values[:, self._indicators] - only) <= _SINGLE_PRECISION * abs(only)
        )

    def unseen(self, values: Array) -> Array:
        """Return where a category, or an indicator, has a value that training never saw."""
        found = np.isnan(values) & self._is_level
        if (columns := self._indicators).size:
            found[:, columns] = ~(np.isnan(values[:, columns]) | self._indicated(values))
        return np.asarray(found)

    def filled(self, values: Array) -> Array:
        """Return where a blank takes the median."""
        return np.asarray(np.isnan(values) & self._is_value)

    def far(self, values: Array) -> Array:
        """Return where a value is far outside the training range."""
        low, high = self._lows / 2, self._highs / 2  # Halved, they cannot overflow.
        offsets = values - (low + high)
        if self.preparation.on_globe:
            offsets[:, 1] = (offsets[:, 1] + 180) % 360 - 180
        is_far = np.abs(offsets) / (1 + 2 * _FAR) > high - low
        return np.asarray(is_far & self._is_value & ~self._is_exposure)

    def warn(self, values: Array, *, in_full: bool = False) -> None:
        """Warn of unseen categories, and of blanks where training had none.

        `in_full` adds every filled blank and every extrapolation. No value or row is named, so
        Python shows each warning once, however often it recurs.
        """
        filled = self.filled(values) & (in_full | ~self._had_blanks)
        findings = {_UNSEEN: self.unseen(values), _FILLED: filled}
        if in_full:
            findings[_FAR_OUT] = self.far(values)
        for text, found in findings.items():
            if found.any():
                warn(text.format(listed([self.names[j] for j in np.flatnonzero(found.any(0))])))

    def code_suspects(self, values: Array) -> Array:
        """Return the inputs whose smallest or largest value is a usual code, and new."""
        ends = np.array([f.reduce(values, axis=0) for f in (np.fmin, np.fmax)], float)
        is_new = ((ends < self._lows) | (ends > self._highs)) & self._is_searched
        if is_new.any():  # which is seldom, and one row must be quick
            is_day = looks_like_code(ends, is_date=True)
            is_new &= np.where(self._is_date, is_day, looks_like_code(ends))
        return np.flatnonzero(is_new.any(axis=0))

    def blank_new_placeholders(self, values: Array, *, is_quiet: bool) -> list[tuple[str, str]]:
        """Put NaN in place of the placeholders that training did not have, and return them.

        A code is real if it is near the values of training, or near the other new values.
        """
        found: list[tuple[str, str]] = []
        for j in self.code_suspects(values) if len(values) else ():
            column = self._quantities[j].with_placeholders(ends_of(values[:, j]), is_fitted=True)
            values[:, j] = column.without_codes(values[:, j])
            found += placeholders_of([column])
        for notice in () if is_quiet else blanks_notices(found):
            warn(notice.cause, *notice.remedies)
        return found

    def require_exposures(self, values: Array, place: Place) -> None:
        """Refuse a blank or negative exposure, which nothing can stand in for."""
        for j in np.flatnonzero(self._is_exposure):
            if (rows := np.flatnonzero(~(values[:, j] >= 0))).size:
                problem = "blank" if np.isnan(values[rows[0], j]) else "negative"
                raise ValueError(
                    f"The exposure {quoted(self.names[j])} is {problem} on {place(rows[0])}. "
                    "Give it a value of zero or more, or drop that row."
                )

    def require_whole_sites(self, values: Array, place: Place) -> None:
        if (blanks := np.isnan(values[:, self.preparation.coordinates])).any():
            row, j = np.argwhere(blanks)[0]
            raise ValueError(
                f"Column {quoted(self.names[j])} has a blank coordinate on {place(row)}, and a "
                "site needs them all. A missing-value code counts as a blank. Drop that row."
            )

    def whole_sites(self, values: Array, place: Place, source: str) -> Array:
        """Return which rows have all their coordinates, and refuse a row that is off the sphere.

        The model would refuse it too, but could not name its line.
        """
        is_whole = ~np.isnan(values[:, self.preparation.coordinates]).any(axis=1)
        if self.preparation.on_plane:
            return np.asarray(is_whole)
        if self.preparation.on_globe:
            sizes, is_off = values[:, 0], np.abs(values[:, 0]) > 90
            problem = "a latitude of {:g}, beyond ±90°. Check that it is not the longitude"
        else:
            X = self.matrix(values)
            sizes, is_off = lengths(X), off_sphere(X)
            problem = (
                "inputs of length {:g}, but the model was fitted on the unit sphere. "
                "Divide each row by its length"
            )
        if (rows := np.flatnonzero(is_off & is_whole)).size:
            raise ValueError(f"On {place(rows[0])}, {source} has {problem.format(sizes[rows[0]])}.")
        return np.asarray(is_whole)


@lru_cache(maxsize=64)
def encoder_of(preparation: Preparation) -> Encoder:
    """Return a preparation's encoder.

    It is cached here, so that predicting never changes a model.
    """
    return Encoder(preparation)


def encoded_alone(column: Input, values: Array) -> Array:
    """Return the columns of the matrix that one input fills, in their order there."""
    return Encoder(Preparation(None, (column,))).matrix(values[:, None].astype(np.float64))


def stacked(blocks: Iterable[Array], width: int) -> Array:
    """Return blocks of rows as one matrix. A large one is a read-only map of a temporary file."""
    try:
        # Pages that are written through a map stay resident. Those of a plain write do not.
        with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
            for block in blocks:
                spool.write(block.data)
            is_large = spool.tell() > _IN_MEMORY_BYTES
            spool.seek(0)
            if is_large:
                return np.memmap(spool, dtype=np.float64, mode="r").reshape(-1, width)
            return np.frombuffer(spool.read()).reshape(-1, width).copy()
    except OSError as error:
        raise ValueError(
            f"Cannot keep the encoded rows in a temporary file: {error.strerror or error}. "
            "Set TMPDIR to a folder with more room."
        ) from error
