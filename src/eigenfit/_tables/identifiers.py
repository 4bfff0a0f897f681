"""Columns that only tell rows apart: identifiers, row counters and free text.

A model can learn nothing from them that holds for a new row, and they are often private. So they
are set aside, and none of their values is kept.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from statistics import median

import numpy as np

from eigenfit._messages import Advice, Remedy, listed
from eigenfit._tables.labels import key_of
from eigenfit._tables.table import words
from eigenfit._types import Array

IDENTIFIER = "an identifier"
COUNTER = "a row counter"
STORED_INDEX = "the stored index of a data frame"
UNIQUE_TEXT = "text that seldom repeats, like an identifier"
FREE_TEXT = "free text, which seldom repeats"

_AS_INPUT = Remedy("keep it with {}", "--inputs")
_AS_CATEGORY = Remedy("keep it with {}", "astype('category')")
_REMEDIES: dict[str, tuple[Remedy | str, ...]] = {
    IDENTIFIER: (_AS_INPUT, _AS_CATEGORY),
    COUNTER: (_AS_INPUT, Remedy("keep it with {}", "astype(float)")),
    STORED_INDEX: (_AS_INPUT,),
    UNIQUE_TEXT: (_AS_INPUT, _AS_CATEGORY),
    FREE_TEXT: (
        "to use it, turn it into numbers first, as scikit-learn's TfidfVectorizer and then "
        "TruncatedSVD do",
    ),
}

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier|no|nr)|id .*|index|idx|key|unnamed \d+|index level \d+"
    r"|(row|record|serial|sample|case|obs|s|sl|sr) ?(id|no|nr|num|number|index)?"
)
_MEASURE_NAME = re.compile(
    r"(.* )?(t|x|n|age|time|step|epoch|period|(second|minute|hour|day|week|month|year)s?)( .*)?"
)
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]*[1-9][0-9]*(e-[0-9]+)?|[-+]?[0-9]+e-[0-9]+")
_MOST_RARE_LABELS = 20
_FEWEST_WORDS = 4  # in a typical cell of free text


def is_identifier(name: str, cells: Callable[[], Iterable[str | None]]) -> bool:
    """Return whether a column is named as an identifier and holds keys, reading it only then."""
    is_named = _IDENTIFIER_NAME.fullmatch(words(name)) and not _MEASURE_NAME.fullmatch(words(name))
    return bool(is_named) and holds_keys(cells())


def holds_keys(cells: Iterable[str | None]) -> bool:
    """Return whether a column has no fractions, and hardly repeats itself."""
    keys = [key for cell in cells if (key := key_of(cell, ()))]
    return len(set(keys)) > max(2, 0.9 * len(keys)) and not any(map(_FRACTION.fullmatch, keys))


def is_row_counter(name: str, values: Array, positions: Array) -> bool:
    """Return whether a column counts the rows from 0 or 1, and is not named as a measurement."""
    offsets = values - positions
    counts = len(values) > 4 and offsets[0] in (0, 1) and bool(np.all(offsets == offsets[0]))
    return counts and not _MEASURE_NAME.fullmatch(words(name))


def objection_to_text(counts: Mapping[str, int]) -> str | None:
    """Return why labels with these counts repeat too seldom to be categories, if they do."""
    labels = [text for text in counts if text]
    n_filled = sum(counts[text] for text in labels)
    if not (len(labels) == n_filled > 4 or len(labels) > max(_MOST_RARE_LABELS, n_filled / 2)):
        return None
    is_prose = median(len(text.split()) for text in labels) >= _FEWEST_WORDS
    return FREE_TEXT if is_prose else UNIQUE_TEXT


def set_aside(objections: Mapping[str, str | None]) -> dict[str, str]:
    """Return the columns to set aside, with the reasons, given any objection to each column.

    If nothing else is left to learn from, the order of the rows is the input.
    """
    kept = (None, COUNTER, STORED_INDEX) if all(objections.values()) else (None,)
    return {name: why for name, why in objections.items() if why and why not in kept}


def set_aside_notices(reasons: Mapping[str, str]) -> list[Advice]:
    """Return a notice for each reason, which names the columns and quotes none of their values."""
    columns = defaultdict(list)
    for name, why in reasons.items():
        columns[why].append(name)
    return [
        Advice(f"Set aside {listed(names)}: {why}.", *_REMEDIES.get(why, ()))
        for why, names in columns.items()
    ]
