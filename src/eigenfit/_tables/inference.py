"""Inferring from a training table what each column holds, and how to encode it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import polars as pl

from eigenfit._messages import InputError, Remedy, quoted
from eigenfit._tables.cells import (
    as_text,
    is_number,
    is_readable,
    key_of,
    label,
    tidy,
    unit_of,
    without_unit,
)
from eigenfit._tables.conventions import DateReader, Reader, date_readers, number_readers
from eigenfit._tables.dates import is_date
from eigenfit._tables.preparation import CategoryInput, DateInput, Input, NumberInput
from eigenfit._tables.table import MAX_COLUMNS, Batch, Table, require_threads
from eigenfit._types import Array

_FEW = 10


class Kind(Enum):
    NUMBER = auto()
    DATE = auto()
    TEXT = auto()
    EMPTY = auto()
    NESTED = auto()


def kind_of(cells: pl.Series, missing: tuple[str, ...]) -> Kind:
    if not is_readable(cells.dtype):
        return Kind.NESTED
    if cells.dtype.is_numeric():
        return Kind.NUMBER
    if cells.dtype.is_temporal():
        return Kind.DATE
    if cells.dtype == pl.String and cells.cast(pl.Float64, strict=False).count() > 0.9 * len(cells):
        return Kind.NUMBER
    text = tidy(cells, missing).drop_nulls()
    if text.is_empty():
        return Kind.EMPTY
    if not text.str.contains(r"\d").any():
        return Kind.TEXT
    if _prevails(text, is_number(text)):
        return Kind.NUMBER
    if _prevails(text, is_date(text)):
        return Kind.DATE
    return Kind.NUMBER if _is_measure(text) else Kind.TEXT


def _is_measure(text: pl.Series) -> bool:
    """Whether these are numbers with a unit, as opposed to a few labels like 2WD, 4WD and FWD."""
    unit = unit_of(text)
    if unit is None:
        return False
    is_value = is_number(without_unit(text, unit))
    is_varied = text.filter(is_value).n_unique() > _FEW
    return is_value.all() or (is_varied and _prevails(text, is_value))


def _prevails(text: pl.Series, is_value: pl.Series) -> bool:
    """Whether these are values with stray words, as opposed to labels of which some are digits."""
    share = is_value.sum() / len(text)
    if text.filter(~is_value).n_unique() > _FEW:
        return share >= 0.8
    return share >= 0.5 or text.filter(is_value).n_unique() > _FEW


_SAMPLE_CELLS = 1 << 21
_FEWEST_SAMPLE_ROWS = 1000


def draw_sample(table: Table, columns: Sequence[str]) -> tuple[Batch, Array]:
    """All the rows, or a fixed random choice from a large table, and their positions."""
    require_threads()
    size = min(table.n_rows, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)))
    positions = np.sort(np.random.default_rng(0).choice(table.n_rows, size, replace=False))
    parts, start = [], 0
    for batch in table.batches(columns, "Sampling rows"):
        first, last = np.searchsorted(positions, [start, start + len(batch)])
        part = batch[positions[first:last] - start]
        # Picked strings point into their batch, and would keep all of it alive unless copied.
        parts.append(Batch(pl.DataFrame([*map(_copied, part.cells)]), part.lines, part.unit))
        start += len(batch)
    cells = pl.concat([part.cells for part in parts], how="vertical_relaxed", rechunk=True)
    return Batch(cells, np.concatenate([part.lines for part in parts]), parts[0].unit), positions


def _copied(cells: pl.Series) -> pl.Series:
    return cells + "" if cells.dtype == pl.String else cells


@dataclass
class Extent:
    """The range of a column, and how many blanks it has."""

    minimum: float = np.inf
    maximum: float = -np.inf
    n_blank: int = 0

    @property
    def is_empty(self) -> bool:
        return self.minimum > self.maximum

    def include(self, values: Array) -> None:
        self.minimum = float(np.fmin.reduce(values, initial=self.minimum))
        self.maximum = float(np.fmax.reduce(values, initial=self.maximum))
        self.n_blank += int(np.isnan(values).sum())


@dataclass
class Survey:
    """Exact facts about the rows that have everything required of them."""

    extents: dict[str, Extent]
    n_rows: int = 0
    n_dropped: Counter[str] = field(default_factory=Counter)  # By the first column lacking.


def survey_table(
    table: Table, readers: Mapping[str, Reader], required: Sequence[str] = ()
) -> Survey:
    """Read every cell, so that a bad one is found before any fitting starts."""
    survey = Survey({name: Extent() for name in readers})
    for batch in table.batches(list(readers), "Checking columns") if readers else ():
        for name in required:
            is_filled = ~np.isnan(readers[name].read(batch))
            survey.n_dropped[name] += len(batch) - int(is_filled.sum())
            batch = batch.where(is_filled)
        survey.n_rows += len(batch)
        for name, reader in readers.items():
            survey.extents[name].include(reader.read(batch))
    return survey


MAX_LEVELS = 100
_FEW_LABELS = 20
_IS_VALUE = {Kind.NUMBER: is_number, Kind.DATE: is_date}


def frame_inputs(table: Table, categorical: Collection[str]) -> tuple[Input, ...]:
    """An input for every column of a data frame. Its text is taken as it stands."""
    sample, _ = draw_sample(table, table.columns)
    kinds = {
        cells.name: Kind.TEXT if cells.name in categorical else _kind_in_frame(cells)
        for cells in sample.cells
    }
    readers = column_readers(table, kinds, takes_booleans=True)
    extents = survey_table(table, readers).extents
    return tuple(
        quantity(readers[name], readers[name].read(sample), extents[name])
        if name in readers
        else category(name, label_counts(sample.column(name)))
        for name in table.columns
    )


def _kind_in_frame(cells: pl.Series) -> Kind:
    kind = Kind.NUMBER if cells.dtype == pl.Boolean else kind_of(cells, ())
    if kind is Kind.NESTED:
        raise ValueError(
            f"Column {quoted(cells.name)} holds {cells.dtype}, and not numbers, dates or text. "
            "Convert it, or leave it out."
        )
    if kind in (Kind.NUMBER, Kind.DATE) and cells.dtype == pl.String:
        distinct, is_value = tidy(cells).drop_nulls().unique(), _IS_VALUE[kind]
        if len(distinct) <= _FEW_LABELS and not is_value(distinct).all():
            return Kind.TEXT  # such as 1, 2 and 3+
    return kind


def column_readers(
    table: Table, kinds: Mapping[str, Kind], *, takes_booleans: bool = False
) -> dict[str, Reader]:
    """A reader for each column of numbers or dates."""
    numbers = [name for name, kind in kinds.items() if kind is Kind.NUMBER]
    dates = {name: None for name, kind in kinds.items() if kind is Kind.DATE}
    return {
        **number_readers(table, numbers, takes_booleans=takes_booleans),
        **date_readers(table, dates),
    }


def quantity(reader: Reader, sampled: Array, extent: Extent) -> NumberInput | DateInput:
    low, high = (0.0, 0.0) if extent.is_empty else (extent.minimum, extent.maximum)
    filled = sampled[~np.isnan(sampled)]
    # Halved, the two middle values cannot overflow when they are added.
    median = 2 * float(np.median(filled / 2)) if len(filled) else low
    if isinstance(reader, DateReader):
        return DateInput(reader.name, median, low, high, reader.order, extent.n_blank > 0)
    return NumberInput(reader.name, median, low, high, extent.n_blank > 0)


def category(name: str, counts: Mapping[str, int]) -> CategoryInput:
    """The commonest labels, in alphabetical order."""
    commonest = sorted(counts, key=lambda level: (-counts[level], level.lower(), level))
    levels = sorted(commonest[:MAX_LEVELS], key=lambda level: (level.lower(), level))
    return CategoryInput(name, tuple(levels))


def label_counts(cells: pl.Series) -> Counter[str]:
    counts: Counter[str] = Counter()
    for text, count in Counter(as_text(cells).to_list()).items():
        counts[label(text)] += count
    return counts


def merged(counts: Mapping[str, int], missing: tuple[str, ...]) -> dict[str, int]:
    """Labels as a file means them: each under its commonest spelling, and blanks under ''."""
    spellings = defaultdict(list)
    for text in sorted(counts):
        spellings[key_of(text, missing)].append(text)
    return {
        key and max(texts, key=counts.__getitem__): sum(counts[text] for text in texts)
        for key, texts in spellings.items()
    }


def check_encoded_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"With its categories encoded, {source} has more than the limit of "
            f"{MAX_COLUMNS:,} columns.",
            "remove some",
            Remedy("leave them out with {}", "--ignore"),
        )
