"""The labels of categories: which spellings mean the same, and finding a label among levels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from eigenfit._tables.placeholders import BLANKS
from eigenfit._tables.preparation import CategoryInput
from eigenfit._types import Array

NO_LEVEL = -1  # The code of a label that is none of the levels.
_REMEMBERED = 1 << 13  # spellings, for each category
_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)[.,]0$")
# As programs print a float. With a spare zero, as in 01 or 1.10, it is a label of its own.
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9]|(\.[0-9]+)?e-[0-9]+)")
_INTERVAL = re.compile(r"([(\[])(.+), (.+)([)\]])")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def label(cell: str | None) -> str:
    """Return a cell as the name of a category, spelt alike whichever program saved it."""
    text = " ".join(unicodedata.normalize("NFC", cell or "").split())
    return _WHOLE_NUMBER.sub(r"\1", text)


def folded(text: str) -> str:
    """Return a label in lower case and ordinary width, and without a last full stop."""
    return unicodedata.normalize("NFKC", text).lower().removesuffix(".")


def key_of(cell: str | None, missing: tuple[str, ...]) -> str:
    """Return what all spellings of a label have in common. For every kind of blank, that is ''."""
    return "" if (key := folded(label(cell))) in _blank_keys(missing) else key


@lru_cache
def _blank_keys(missing: tuple[str, ...]) -> frozenset[str]:
    return frozenset(folded(label(code)) for code in (*BLANKS, *missing))


def untyped(key: str) -> str:
    """Return a folded label of a float, a date or an interval in one form, whatever its type."""
    if ends := _INTERVAL.fullmatch(key):
        return f"{ends[1]}{untyped(label(ends[2]))}, {untyped(label(ends[3]))}{ends[4]}"
    if _FRACTION.fullmatch(key) and 1e-30 < abs(float(key)) < 1e6:
        return str(np.float32(key))
    if _ISO_DATE.match(key):
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(key.upper())
            return str(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time)
    return key


def coded(cells: Sequence[str | None], code_of: Callable[[str | None], float]) -> Array:
    """Return a number for each cell. `code_of` is asked once for each spelling."""
    codes = {cell: code_of(cell) for cell in set(cells)}
    return np.fromiter(map(codes.__getitem__, cells), np.float64, len(cells))


def label_counts(cells: Iterable[str | None]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        counts[label(cell)] += count
    return counts


def merged(counts: Mapping[str, int], missing: tuple[str, ...]) -> dict[str, int]:
    """Return the counts with each label's spellings under the commonest, and blanks as ''."""
    spellings = defaultdict(list)
    for text in sorted(counts):
        spellings[key_of(text, missing)].append(text)
    return {
        key and max(texts, key=counts.__getitem__): sum(counts[text] for text in texts)
        for key, texts in spellings.items()
    }


def category(name: str, counts: Mapping[str, int], seen: Iterable[str] = ()) -> CategoryInput:
    """Return a coded category, commonest level first. `seen` adds labels that the counts missed."""
    levels = sorted({*counts, *seen}, key=lambda text: (-counts.get(text, 0), text.lower(), text))
    return CategoryInput(name, tuple(levels), is_coded=True)


def one_hot(column: CategoryInput) -> CategoryInput:
    """Return the category with a column for each level, in alphabetical order."""
    levels = sorted(column.levels, key=lambda level: (level.lower(), level))
    return CategoryInput(column.name, tuple(levels))


class Levels:
    """Finds a label among a category's levels: by its spelling, or else in a looser form."""

    def __init__(self, column: CategoryInput, missing: Sequence[str]) -> None:
        self._column, self._missing = column, {folded(label(code)) for code in missing}
        self._exact = {level: position for position, level in enumerate(column.levels)}
        self._folded = {folded(level): position for level, position in self._exact.items()}
        self._untyped = {untyped(key): position for key, position in self._folded.items()}
        self.position = lru_cache(_REMEMBERED)(self._position)

    def _position(self, cell: str | None) -> float:
        """Return the position of the cell's level, or NaN if training never saw its label."""
        text = spelt = label(cell)
        key = folded(text)
        # A word such as None is a blank only if it was not a category in training.
        if key in self._missing or not (key in self._folded or key_of(text, ())):
            text = key = ""
        found = self._exact.get(text, self._folded.get(key, self._untyped.get(untyped(key))))
        if found is not None:
            return found
        return NO_LEVEL if any(map(self._column.has_unlisted, (text, spelt))) else np.nan
