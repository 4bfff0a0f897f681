"""Deciding what becomes of each column of a training table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from eigenfit._compute.tolerances import UNIT_LENGTH
from eigenfit._files.tables import kinds
from eigenfit._files.tables.cells import labels
from eigenfit._files.tables.encoder import Encoder
from eigenfit._files.tables.kinds import Kind
from eigenfit._files.tables.limits import MAX_COLUMNS
from eigenfit._files.tables.preparation import (
    CategoryInput,
    DateInput,
    Input,
    NumberInput,
    Preparation,
)
from eigenfit._files.tables.readers import (
    DateReader,
    NumberReader,
    date_readers,
    number_readers,
    unit_notices,
)
from eigenfit._files.tables.roles import Roles, site_among
from eigenfit._files.tables.survey import draw_sample, survey_table
from eigenfit._files.tables.table import Table
from eigenfit._files.tables.wording import counted, listed, quoted

MAX_LEVELS = 100
_CONSTANT = "the same in every row"
_COUNTER = "a row counter (--inputs overrides this)"


def learn_preparation(table: Table, roles: Roles) -> tuple[Preparation, list[str]]:
    """Learn how to turn `table` into a matrix, and say all that was done, from opening it on."""
    roles = roles.matched(table)
    learner = _Learner(table, roles)
    site = roles.site if set(learner.candidates) == set(roles.site) else ()
    inputs = learner.learn(site)
    if not site and len(inputs) == 2 and all(isinstance(c, NumberInput) for c in inputs):
        # Only now is it known that nothing else is left. A blank then costs its row.
        site = site_among([column.name for column in inputs])
        if site:
            inputs = learner.learn(site)

    preparation = Preparation(
        target=roles.target,
        inputs=inputs,
        weights=roles.weights,
        missing_codes=table.options.missing,
        on_globe=bool(site),
        n_unnamed_columns=None if table.has_header else len(table.columns),
    )
    if len(preparation.encoded_names) > MAX_COLUMNS:
        raise ValueError(
            f"With its categories encoded, {table.name} has more than the limit of "
            f"{MAX_COLUMNS:,} columns. Leave some out with --ignore or --inputs."
        )
    has_blanks = any(learner.extents[c.name].n_blank for c in inputs if isinstance(c, NumberInput))
    if has_blanks and Encoder.for_training(preparation, table).on_sphere:
        # Filling a blank would take its row off the sphere.
        preparation = replace(preparation, inputs=learner.learn([c.name for c in inputs]))
    return preparation, [*table.notices, *learner.notices, *_site_notices(table, roles, site)]


def _site_notices(table: Table, roles: Roles, site: Sequence[str]) -> list[str]:
    if not site:
        flat = "With other inputs beside them, --lat and --lon are used as ordinary numbers."
        return [flat] if roles.site else []
    notices = [
        f"Read {quoted(site[0])} and {quoted(site[1])} as the latitude and longitude of sites "
        "on the globe."
    ]
    taken = {roles.target, roles.weights, *roles.ignore, *site}
    others = [name for name in table.columns if name not in taken]
    if others and roles.site and not roles.inputs:
        notices.append(f"The site is the only input. To use {listed(others)} too, pass --inputs.")
    return notices


class _Learner:
    """Holds the sample and the readers, and gathers the notices."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table, self.roles, self.missing = table, roles, table.options.missing
        self.candidates = roles.candidates(table)
        self.outcomes = [name for name in (roles.target, roles.weights) if name is not None]
        self.sample, self.positions = draw_sample(table, [*self.outcomes, *self.candidates])
        self.chosen = {*roles.inputs, *roles.site, *roles.categorical}
        self.identifiers = {
            name
            for name in self.candidates
            if name not in self.chosen and self._is_identifier(name)
        }
        self.kinds = {
            name: self._kind(name)
            for name in (*self.outcomes, *self.candidates)
            if name not in self.identifiers
        }
        numbers = [name for name, kind in self.kinds.items() if kind is Kind.NUMBER]
        dates = [name for name, kind in self.kinds.items() if kind is Kind.DATE]
        self.readers: dict[str, NumberReader | DateReader] = {
            **number_readers(table, numbers, self.missing),
            **date_readers(table, dict.fromkeys(dates), self.missing),
        }
        self.notices: list[str] = []

    def _is_identifier(self, name: str) -> bool:
        cells = self.sample.cells[name]
        # pandas and R save their row labels, however shuffled, in a first column with no name.
        if self.table.has_header and name == self.table.columns[0] == "1":
            others = self.table.columns[1:]
            is_labels = "2" not in others and len(self.candidates) > 1 and kinds.holds_keys(cells)
            return is_labels and kinds.kind_of(cells, self.missing) is Kind.NUMBER
        return kinds.is_named_identifier(name, cells)

    def _kind(self, name: str) -> Kind:
        kind = kinds.kind_of(self.sample.cells[name], self.missing)
        if name in self.outcomes or name in self.roles.site:
            if kind not in (Kind.NUMBER, Kind.EMPTY):
                example = labels(self.sample.cells[name], self.missing).max()
                raise ValueError(
                    f"Column {quoted(name)} must hold numbers, but has the likes of "
                    f"{quoted(str(example))}. Choose another column, or write it as numbers."
                )
            return Kind.NUMBER
        return Kind.TEXT if name in self.roles.categorical and kind is not Kind.NESTED else kind

    def learn(self, site: Sequence[str]) -> tuple[Input, ...]:
        """The inputs, learnt from the rows that have a target, a weight and any `site`."""
        self.notices = []
        if any(isinstance(r, NumberReader) and r.decimal == "," for r in self.readers.values()):
            self.notices.append("Read numbers with a decimal comma, so 1,5 is one and a half.")
        self.notices += unit_notices(self.readers.values())
        self._keep_rows_with([*self.outcomes, *site])
        self._note_numbers([self.roles.target])
        reasons = {name: None if name in site else self._fault(name) for name in self.candidates}
        if all(reasons.values()):  # With nothing else to go on, the row number is the input.
            reasons = {name: None if why == _COUNTER else why for name, why in reasons.items()}
        set_aside = defaultdict(list)
        for name, reason in reasons.items():
            if reason:
                set_aside[reason].append(name)
        asides = [f"Set aside {listed(names)}: {reason}." for reason, names in set_aside.items()]
        kept = site or [name for name, reason in reasons.items() if not reason]
        if not kept:
            why = " ".join(asides) or "Check --ignore and --delimiter."
            raise ValueError(f"{self.table.name} has no column left to use as an input. {why}")
        self.notices += asides
        self._note_numbers([name for name in kept if self.kinds[name] is Kind.NUMBER])
        return tuple(
            self._category(name) if self.kinds[name] is Kind.TEXT else self._quantity(name)
            for name in kept
        )

    def _keep_rows_with(self, required: Sequence[str]) -> None:
        survey = survey_table(self.table, self.readers, required, self.roles.weights)
        if not survey.n_rows:
            raise ValueError(
                f"No row of {self.table.name} has a value for {' and '.join(map(quoted, required))}"
                ". Check the choice of columns, and any --missing codes."
            )
        self.extents = survey.extents
        if self.roles.weights is not None and not self.extents[self.roles.weights].maximum:
            raise ValueError(f"Every weight in {quoted(self.roles.weights)} is zero. Check it.")
        for name, count in (+survey.n_dropped).items():
            self.notices.append(f"Dropped {counted(count, 'row')} with no {quoted(name)}.")
        blank = [np.isnan(self.readers[name].read(self.sample)) for name in required]
        usable = np.flatnonzero(~np.any(blank, axis=0))
        self.sample, self.positions = self.sample[usable], self.positions[usable]
        self.values = {name: reader.read(self.sample) for name, reader in self.readers.items()}

    def _fault(self, name: str) -> str | None:
        """Why a column should not be an input, if there is a reason."""
        if name in self.identifiers:
            return "an identifier (--inputs overrides this)"
        kind = self.kinds[name]
        if kind is Kind.NESTED:
            return "not numbers, dates or text"
        if kind is Kind.EMPTY or (kind is not Kind.TEXT and self._is_empty(name)):
            return "no values"
        if name in self.chosen:
            return None
        if kind is Kind.TEXT:
            text = labels(self.sample.cells[name], self.missing).str.to_lowercase()
            filled = text.filter(text != "")
            if kinds.is_free_text(filled.n_unique(), len(filled)):
                return "text that seldom repeats, like an identifier (--inputs overrides this)"
            return _CONSTANT if text.n_unique() < 2 else None
        if self.extents[name].minimum == self.extents[name].maximum:
            return None if self._rows_have_unit_length() else _CONSTANT
        return _COUNTER if kinds.is_row_counter(name, self.values[name], self.positions) else None

    def _is_empty(self, name: str) -> bool:
        return self.extents[name].minimum > self.extents[name].maximum

    def _rows_have_unit_length(self) -> bool:
        """Points on a sphere need every coordinate, even one that never changes."""
        columns = [self.values[name][:100] for name in self.candidates if name in self.values]
        lengths = np.hypot.reduce(columns, axis=0)
        errors = np.abs(lengths[~np.isnan(lengths)] - 1)
        return len(columns) > 1 and len(errors) > 0 and bool(np.all(errors <= UNIT_LENGTH))

    def _note_numbers(self, names: Sequence[str]) -> None:
        suspects = defaultdict(list)
        for name in names:
            values, extent = self.values[name], self.extents[name]
            filled = values[~np.isnan(values)]
            code = kinds.likely_missing_code(filled, extent.minimum, extent.maximum)
            if code is not None:
                suspects[repr(code).removesuffix(".0")].append(name)
        self.notices += [
            f"{code} in {listed(columns)} looks like a code for a missing value, but was used as "
            f"a number. If it is a code, pass --missing={code}."
            for code, columns in suspects.items()
        ]

    def _quantity(self, name: str) -> NumberInput | DateInput:
        values, extent, reader = self.values[name], self.extents[name], self.readers[name]
        filled = values[~np.isnan(values)]
        # Halved, the two middle values cannot overflow when they are added.
        median = 2 * float(np.median(filled / 2)) if len(filled) else extent.minimum
        blanks = f"Filled {counted(extent.n_blank, 'blank')} in {quoted(name)} with the median"
        if isinstance(reader, DateReader):
            order = f", in the order {reader.order}" if reader.order else ""
            self.notices.append(f"Read {quoted(name)} as dates or times{order}.")
            self.notices += [f"{blanks}."] if extent.n_blank else []
            return DateInput(name, median, extent.minimum, extent.maximum, reader.order)
        self.notices += [f"{blanks}, {median:g}."] if extent.n_blank else []
        return NumberInput(name, median, extent.minimum, extent.maximum)

    def _category(self, name: str) -> CategoryInput:
        spellings = labels(self.sample.cells[name], self.missing).to_frame("label")
        label = pl.col("label")
        levels = (
            spellings.group_by(label.str.to_lowercase().alias("key"))
            .agg(label.mode().min(), count=pl.len())
            .sort("count", "key", descending=[True, False])
        )
        kept = levels.head(MAX_LEVELS).sort("key")["label"].to_list()
        notice = f"Encoded {quoted(name)} as {len(kept)} categories"
        if "" in kept:
            notice += ", one of them for blanks"
        if levels.height < spellings["label"].n_unique():
            notice += ", ignoring letter case"
        if levels.height > MAX_LEVELS:
            notice += f"; its {levels.height - MAX_LEVELS:,} rarer values count as none of them"
        self.notices.append(f"{notice}.")
        return CategoryInput(name, tuple(kept))
