"""Cells as text: tidying them, and telling which are blank."""

from collections.abc import Sequence

import polars as pl

_BLANKS = (
    *("", "?", "-", "--", "–", "—", ".", "..", "\\n"),
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "missing"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)


def is_readable(dtype: pl.DataType) -> bool:
    """Whether each cell holds one plain value, as opposed to a list, bytes or an object."""
    return not (dtype.is_nested() or dtype.is_object() or dtype == pl.Binary)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as strings."""
    if is_readable(cells.dtype) and cells.dtype != pl.Duration:
        return cells.cast(pl.String)
    texts = [None if cell is None else str(cell) for cell in cells.to_list()]
    return pl.Series(cells.name, texts, pl.String)


def tidy(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Text without stray spaces, and null wherever it stands for a missing value."""
    text = as_text(cells).str.strip_chars()
    blanks = [*_BLANKS, *(code.strip().lower() for code in missing)]
    return text.set(text.str.to_lowercase().is_in(blanks).fill_null(False), None)


def labels(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Cells as names of categories, spelt alike whichever program saved them. A blank is ''."""
    text = tidy(cells).str.normalize("NFC").str.replace_all(r"\s+", " ")
    return tidy(text.str.replace(r"^(-?[0-9]+)[.,]0$", "${1}"), missing).fill_null("")
