"""Inferring the inputs of a training frame: what each column holds, and which to set aside."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from eigenfit._arguments import finite
from eigenfit._messages import listed, quoted, warn
from eigenfit._tables import identifiers
from eigenfit._tables.frames import columns_of, finite_numbers, names_of
from eigenfit._tables.labels import category, folded, label, label_counts
from eigenfit._tables.placeholders import blanks_notices, looks_like_code
from eigenfit._tables.preparation import (
    CategoryInput,
    DateInput,
    Extent,
    Input,
    NumberInput,
    Preparation,
    Quantity,
    ignored,
    placeholders_of,
)
from eigenfit._tables.series import (
    NUMBER_TYPES,
    SOURCE,
    objects_of,
    quantities,
    texts_of,
    type_letter,
)
from eigenfit._tables.table import is_named_as_date, sample_positions
from eigenfit._types import Array

_TIME_TYPES = (date, timedelta, np.datetime64, np.timedelta64)


@dataclass(frozen=True)
class Rules:
    """What the caller says about the values of a training frame or array."""

    missing: tuple[str, ...] = ()  # Codes that always mean a blank.
    seeks_placeholders: bool = False
    exposure: str | None = None  # A column of numbers that is taken exactly as it is.
    kept: Collection[str] = ()  # Columns that are never set aside.


def infer_inputs(frame: Any, rules: Rules, weights: Array | None = None) -> tuple[Input, ...]:
    """Return an input for every column, and warn of placeholders and of columns set aside.

    Rows of zero weight have no say.
    """
    columns = dict(zip(names_of(frame), columns_of(frame), strict=True))
    if weights is not None and not (finite("sample_weight", weights) > 0).any():
        weights = None  # The fit refuses these.
    rows = np.arange(len(frame)) if weights is None else np.flatnonzero(weights > 0)
    sample = rows[sample_positions(len(rows), len(columns))]
    inputs = _plain_numbers(frame, rules, sample) if weights is None else {}
    others = {name: cells for name, cells in columns.items() if name not in inputs}
    counts: dict[str, Counter[str]] = {}
    for name, column in _kinds(others, rules).items():
        if isinstance(column, Quantity):
            inputs[name] = _fitted(column, columns[name], rules, rows, sample, weights)
            continue
        texts, codes = texts_of(columns[name]), {folded(label(code)) for code in rules.missing}
        if codes:
            texts = [None if folded(label(text)) in codes else text for text in texts]
        counts[name] = label_counts(map(texts.__getitem__, sample.tolist()))
        inputs[name] = category(name, counts[name], map(label, set(texts)))

    objections = {
        name: None if name in rules.kept else _objection(inputs[name], cells, counts, sample)
        for name, cells in columns.items()
        if name != rules.exposure and inputs[name].treatment != "ignored"
    }
    reasons = identifiers.set_aside(objections)
    notices = identifiers.set_aside_notices(reasons)
    if reasons and len(reasons) == len(objections):
        raise ValueError(
            f"{SOURCE} has no column left to use as an input. {' '.join(map(str, notices))}"
        )
    found = tuple(ignored(inputs[n]) if n in reasons else inputs[n] for n in columns)
    for notice in (*notices, *blanks_notices(placeholders_of(found))):
        warn(notice.cause, *notice.remedies)
    return found


def _plain_numbers(frame: Any, rules: Rules, sample: Array) -> dict[str, Input]:
    """Return the columns that need no closer look, if the frame holds only finite numbers.

    They are summarised all at once, since a wide frame takes long column by column.
    """
    if rules.missing or (X := finite_numbers(frame)) is None:
        return {}
    medians = 2 * np.median(X[sample].astype(np.float64) / 2, axis=0)
    lows, highs = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    is_suspect = looks_like_code(lows) | looks_like_code(highs)
    statistics = np.transpose([medians, lows, highs]).tolist()
    return {
        name: NumberInput(name, median, low, high, decimal=".")
        for name, (median, low, high), skip in zip(
            names_of(frame), statistics, is_suspect, strict=True
        )
        if not (skip or is_named_as_date(name))
    }


def _kinds(columns: dict[str, Any], rules: Rules) -> dict[str, Input]:
    """Return the kind of input that each column is: by its type, or else by its text."""
    typed = {name: _typed_input(name, cells) for name, cells in columns.items()}
    found: dict[str, Quantity] = {}
    if untyped := {name: texts_of(columns[name]) for name in columns if typed[name] is None}:
        from eigenfit._tables.inference import quantities_in

        found = quantities_in(untyped, rules.missing, SOURCE)
    return {name: typed[name] or found.get(name) or CategoryInput(name, ()) for name in columns}


def _typed_input(name: str, column: Any) -> Input | None:
    """Return the kind of input that a column's type calls for, or None if its text must tell."""
    kind = type_letter(column)
    if kind == "V":
        raise ValueError(
            f"Column {quoted(name)} holds {column.dtype}, and not numbers, dates or text. "
            "Convert it, or leave it out."
        )
    if _is_categorical(column):
        return CategoryInput(name, ())
    if kind == "O":
        types = set(map(type, objects_of(column)))
        if not (filled := types - {type(None)}) or {bool, type(None)} == types:
            return CategoryInput(name, ())
        if all(issubclass(t, _TIME_TYPES) or t.__name__ == "Period" for t in filled):
            kind = "M"
        elif not all(issubclass(t, NUMBER_TYPES) for t in filled):
            return None
    if kind in "mM":
        return DateInput(name, has_zone=True)  # which reads times in UTC, until the zone is found
    number = NumberInput(name, decimal=".")
    if is_named_as_date(name) and np.fmax.reduce(quantities([number], [column], ())) > 1e7:
        from eigenfit._tables.inference import are_compact_dates

        return DateInput(name) if are_compact_dates(texts_of(column)) else number
    return number


def _is_categorical(column: Any) -> bool:
    return str(column.dtype).lower().startswith(("categ", "enum", "dictionary"))


def _fitted(
    column: Quantity, cells: Any, rules: Rules, rows: Array, sample: Array, weights: Array | None
) -> Quantity:
    """Return an input with the zone, the placeholders and the statistics of its column."""
    if isinstance(column, DateInput):
        column = column.with_zone(cells, quantities([column], [cells], rules.missing)[:, 0])
    values = quantities([column], [cells], rules.missing)[:, 0]
    extent = Extent().including(values[rows])
    if rules.seeks_placeholders and column.name != rules.exposure:
        column = column.with_placeholders(extent.ends)
    if column.placeholders:
        values = column.without_codes(values)
        extent = Extent().including(values[rows])
    return column.fitted(values[sample], extent, None if weights is None else weights[sample])


def _objection(
    column: Input, cells: Any, counts: dict[str, Counter[str]], sample: Array
) -> str | None:
    """Return why a column only tells rows apart, if it does."""
    name = column.name
    if isinstance(column, DateInput) or _is_categorical(cells):
        return None
    if identifiers.is_identifier(name, lambda: texts_of(getattr(cells, "iloc", cells)[sample])):
        return identifiers.IDENTIFIER
    if isinstance(column, CategoryInput):
        return identifiers.objection_to_text(counts[name])
    # Like an array's, a column without a name in words is whatever the user made it.
    if type_letter(cells) in "iu" and not name.isdecimal():
        values = quantities([column], [cells], ())[sample, 0]
        return identifiers.COUNTER if identifiers.is_row_counter(name, values, sample) else None
    return None


def with_roles(preparation: Preparation, geometry: str) -> Preparation:
    """Return the preparation with its site marked, once that and the exposure are found to fit.

    On a plane, the first two columns are the site.
    """
    inputs: Sequence[Input] = preparation.inputs
    on_plane = geometry == "plane" and len(inputs) >= 2
    if on_plane and (others := [c.name for c in inputs[:2] if not isinstance(c, NumberInput)]):
        raise ValueError(
            f"On a plane the first two columns are x and y, but there are text or dates in "
            f"{listed(others)}. Put the coordinates first."
        )
    if preparation.exposure is not None:
        position = preparation.names.index(preparation.exposure)
        exposure = f"The exposure {quoted(preparation.exposure)}"
        if not isinstance(column := inputs[position], NumberInput):
            raise ValueError(
                f"{exposure} must hold numbers. Convert it to numbers in a unit of your choice, "
                "such as years."
            )
        if on_plane and position < 2:
            raise ValueError(
                f"{exposure} is one of the first two columns, which on a plane are x and y. Put "
                "the coordinates first."
            )
        as_given = replace(column, treatment="value", parts=())
        inputs = (*inputs[:position], as_given, *inputs[position + 1 :])
    return replace(preparation, inputs=tuple(inputs), on_plane=on_plane)
