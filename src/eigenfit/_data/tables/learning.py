"""Learning from a training table how to encode each of its columns."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from eigenfit._data.tables.cells import as_text, key_of, label, tidy
from eigenfit._data.tables.conventions import date_readers, number_readers
from eigenfit._data.tables.dates import is_date
from eigenfit._data.tables.kinds import Kind, kind_of
from eigenfit._data.tables.names import MAX_COLUMNS
from eigenfit._data.tables.numbers import is_number
from eigenfit._data.tables.preparation import CategoryInput, DateInput, Input, NumberInput
from eigenfit._data.tables.readers import DateReader, Reader
from eigenfit._data.tables.survey import Extent, draw_sample, survey_table
from eigenfit._data.tables.table import Table
from eigenfit._data.tables.wording import quoted
from eigenfit._messages import InputError, Remedy
from eigenfit._types import Array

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
