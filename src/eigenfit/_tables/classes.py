"""A file's target that holds classes: telling it from numbers, and reading it as their codes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from eigenfit._messages import InputError, Remedy, quoted
from eigenfit._tables.cells import as_text, is_number
from eigenfit._tables.labels import Levels, coded, folded, key_of, label, label_counts
from eigenfit._tables.preparation import CategoryInput, Quantity
from eigenfit._tables.table import Table
from eigenfit._types import MOST_CLASSES, Array

_MOST_RARE = 20
_OUTCOMES = ("none", "-")  # These are blanks in an input, but real classes, as "mild" and "+" are.
_BOOLEANS = {"false": False, "true": True}


@dataclass(frozen=True)
class ClassColumn(Quantity):
    """A target of labels, which is read as each label's position among `classes`."""

    classes: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    @cached_property
    def _levels(self) -> Levels:
        return Levels(CategoryInput(self.name, tuple(map(label, self.classes))), self.missing)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_levels"}

    def codes(self, cells: pl.Series) -> Array:
        """Return each cell's position among the classes, or NaN if it is blank or no class."""
        return coded(as_text(cells).to_list(), self._levels.position)


def classes_in(table: Table, name: str) -> ClassColumn:
    """Return the classes of a column, each under its commonest spelling.

    Every row is read, since a sample could miss a rare class.
    """
    counts, missing = Counter[str](), table.options.missing
    codes = {folded(label(code)) for code in missing}
    spellings: dict[str, str] = {}
    for batch in table.batches([name], "Finding the classes"):
        counts += label_counts(as_text(batch.column(name)).to_list())
        spellings = {
            folded(text): text
            for text in sorted(counts, key=lambda text: (counts[text], text))
            if key_of(text, missing) or folded(text) in set(_OUTCOMES) - codes
        }
        if len(spellings) > MOST_CLASSES:
            break
    labels = [*spellings.values()]
    n_filled = sum(count for text, count in counts.items() if folded(text) in spellings)
    _check(name, labels, n_filled)
    classes = tuple(labels[k] for k in np.argsort(typed(labels)))
    return ClassColumn(name, classes=classes, missing=missing)


def _check(name: str, labels: list[str], n_rows: int) -> None:
    cells, is_many = pl.Series(labels, dtype=pl.String), len(labels) > MOST_CLASSES
    is_varied = is_many or len(labels) > max(_MOST_RARE, n_rows / 2) or len(labels) == n_rows
    fractions = cells.filter(is_number(cells) & cells.str.contains("[.,]"))
    if is_varied and len(fractions) > len(labels) / 2:
        raise InputError(
            f"Column {quoted(name)} is continuous: it holds the likes of {quoted(fractions[0])}, "
            "which are no classes.",
            Remedy("fit it as numbers, without {}", "--classify"),
            "choose another column",
        )
    if len(labels) == n_rows > 4:
        raise ValueError(
            f"Column {quoted(name)} has another label in every row, like an identifier, so it "
            "holds no classes. Choose another column."
        )
    if is_many:
        raise ValueError(
            f"Column {quoted(name)} has over {MOST_CLASSES} different labels, which is the most "
            "classes that a model can have. Merge the rare ones, or choose another column."
        )


def typed(labels: list[str] | tuple[str, ...]) -> Array:
    """Return the labels as booleans or integers if they all are, and otherwise as text."""
    if all(folded(text) in _BOOLEANS for text in labels):
        return np.array([_BOOLEANS[folded(text)] for text in labels], dtype=bool)
    integers = pl.Series(labels).cast(pl.Int64, strict=False)
    is_exact = integers.cast(pl.String).to_list() == list(labels)
    return integers.to_numpy() if is_exact else np.array(labels)
