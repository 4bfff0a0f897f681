"""Cells as text: tidying them, and telling which are blank."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from eigenfit._types import Array

_BLANKS = frozenset(
    {
        *("", "?", "-", "--", "–", "—", ".", "..", "\\n"),
        *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "missing"),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    }
)
_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)[.,]0$")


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


def label(cell: str | None) -> str:
    """A cell as the name of a category, spelt alike whichever program saved it."""
    text = " ".join(unicodedata.normalize("NFC", cell or "").split())
    return _WHOLE_NUMBER.sub(r"\1", text)


def folded(text: str) -> str:
    """A label without what seldom tells two apart: case, width and a last full stop."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".")


@lru_cache
def _blank_keys(missing: tuple[str, ...]) -> frozenset[str]:
    """The folded labels that stand for a missing value."""
    return frozenset(folded(label(code)) for code in (*_BLANKS, *missing))


def key_of(text: str, missing: tuple[str, ...]) -> str:
    """What is the same in all spellings of a label. For every kind of blank, it is ''."""
    return "" if (key := folded(text)) in _blank_keys(missing) else key


def coded(cells: pl.Series, code_of: Callable[[str], int]) -> Array:
    """An integer for each cell's label. `code_of` is asked once for each spelling."""
    texts = as_text(cells).to_list()
    codes = {text: code_of(label(text)) for text in dict.fromkeys(texts)}
    return np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts))
