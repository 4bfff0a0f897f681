"""Choosing the inputs among the columns of a training file, and saying what became of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eigenfit._data.geometry import is_sphere
from eigenfit._data.tables import learning
from eigenfit._data.tables.cells import tidy
from eigenfit._data.tables.kinds import Kind, kind_of
from eigenfit._data.tables.names import site_among
from eigenfit._data.tables.preparation import Input, NumberInput, Preparation
from eigenfit._data.tables.survey import draw_sample, survey_table
from eigenfit._data.tables.table import Table
from eigenfit._data.tables.wording import counted, listed, quoted
from eigenfit._files.tables import notices, suspects
from eigenfit._files.tables.arrays import has_unit_rows
from eigenfit._files.tables.roles import Roles

_CONSTANT = "the same in every row"
_COUNTER = "a row counter (--inputs overrides this)"
_INDEX = "the stored index of a data frame (--inputs overrides this)"


def learn_preparation(
    table: Table, roles: Roles, *, site_may_share: bool = False
) -> tuple[Preparation, list[str]]:
    """Learn how to turn `table` into a matrix, and say all that was done, from opening it on.

    A latitude and a longitude are a site on the globe if they are the only inputs, or if the model
    is one whose `site_may_share` its rows with others.
    """
    roles = roles.matched(table)
    selector = _Selector(table, roles)
    site = roles.site if site_may_share or set(selector.candidates) == set(roles.site) else ()
    inputs = selector.select(site)
    numbers = {column.name: column for column in inputs if isinstance(column, NumberInput)}
    named = roles.site or site_among(list(numbers))
    if named and not site:
        # Only now is it known what else is left. From here on, a blank coordinate costs its row.
        is_alone = set(named) == {column.name for column in inputs}
        if is_alone or (site_may_share and _is_complete_site(*map(numbers.__getitem__, named))):
            site, inputs = named, selector.select(named, alone=is_alone)

    preparation = Preparation(
        target=roles.target,
        inputs=inputs,
        weights=roles.weights,
        missing_codes=table.notation.missing,
        on_globe=bool(site),
        n_unnamed_columns=None if table.has_header else len(table.columns),
        groups=roles.groups,
        sigma=roles.sigma,
    )
    learning.check_encoded_width(sum(preparation.widths), table.name)
    has_blanks = any(isinstance(column, NumberInput) and column.had_blanks for column in inputs)
    if has_blanks and not site and has_unit_rows(table, preparation):
        # Filling a blank would take its row off the sphere.
        preparation = replace(preparation, inputs=selector.select(preparation.names, alone=True))
    of_site = notices.of_site(table, roles, preparation, named)
    return preparation, [*table.notices, *selector.notices, *of_site]


def _is_complete_site(lat: NumberInput, lon: NumberInput) -> bool:
    """Whether columns that only have the names of a site are one, and in every row."""
    sizes = [max(column.maximum, -column.minimum) for column in (lat, lon)]
    return sizes[0] <= 90 and sizes[1] <= 720 and not (lat.had_blanks or lon.had_blanks)


class _Selector:
    """Holds the sample and the readers, and the notices of the latest selection."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self.table, self.roles, self.missing = table, roles, table.notation.missing
        self.candidates = roles.candidates(table)
        table.require_readable([*roles.outcomes, *self.candidates, *filter(None, [roles.groups])])
        self.sample, self.positions = draw_sample(table, [*roles.outcomes, *self.candidates])
        self.chosen = {*roles.inputs, *roles.site, *roles.categorical}
        self.identifiers = {
            name
            for name in self.candidates
            if name not in self.chosen and self._is_identifier(name)
        }
        self.kinds = {
            name: self._kind(name)
            for name in (*roles.outcomes, *self.candidates)
            if name not in self.identifiers
        }
        self.readers = learning.column_readers(table, self.kinds)
        self.notices: list[str] = []

    def _is_identifier(self, name: str) -> bool:
        cells = self.sample.column(name)
        # pandas and R save their row labels, however shuffled, in a first column with no name.
        if self.table.has_header and name == self.table.columns[0] == "1":
            is_alone = "2" not in self.table.columns and len(self.candidates) > 1
            is_labels = is_alone and suspects.holds_keys(cells)
            return is_labels and kind_of(cells, self.missing) is Kind.NUMBER
        return suspects.is_named_identifier(name, cells)

    def _kind(self, name: str) -> Kind:
        cells = self.sample.column(name)
        kind = kind_of(cells, self.missing)
        if name in self.roles.outcomes or name in self.roles.site:
            if kind not in (Kind.NUMBER, Kind.EMPTY):
                raise ValueError(
                    f"Column {quoted(name)} must hold numbers, but has the likes of "
                    f"{quoted(str(tidy(cells, self.missing).max()))}. Choose another column, or "
                    "write it as numbers."
                )
            return Kind.NUMBER
        return Kind.TEXT if name in self.roles.categorical and kind is not Kind.NESTED else kind

    def select(self, site: Sequence[str], *, alone: bool = False) -> tuple[Input, ...]:
        """The inputs, learnt from the rows that have a target, a weight and any `site`."""
        self.notices = notices.of_notation(self.readers.values())
        self._keep_rows_with([*self.roles.outcomes, *site])
        others = [name for name in self._worth_keeping(site) if name not in site]
        kept = [*site] if alone else [*site, *others]
        inputs = tuple(
            learning.quantity(self.readers[name], self.values[name], self.extents[name])
            if name in self.readers
            else learning.category(name, self.levels[name])
            for name in kept
        )
        numbers = [n for n in (self.roles.target, *kept) if self.kinds[n] is Kind.NUMBER]
        self.notices += notices.of_codes({n: self.values[n] for n in numbers}, self.extents)
        self.notices += notices.of_dates(inputs, self.sample)
        self.notices += notices.of_blanks(inputs, self.extents)
        self.notices += notices.of_categories(inputs, self.spellings, self.levels)
        return inputs

    def _keep_rows_with(self, required: Sequence[str]) -> None:
        survey = survey_table(self.table, self.readers, required)
        if not survey.n_rows:
            raise ValueError(
                f"No row of {self.table.name} has a value for {' and '.join(map(quoted, required))}"
                ". Check the choice of columns, and any --missing codes."
            )
        self.extents = survey.extents
        for name, count in (+survey.n_dropped).items():
            self.notices.append(f"Dropped {counted(count, 'row')} with no {quoted(name)}.")
        usable = ~np.any([np.isnan(self.readers[n].read(self.sample)) for n in required], axis=0)
        self.sample, self.positions = self.sample.where(usable), self.positions[usable]
        self.values = {name: reader.read(self.sample) for name, reader in self.readers.items()}
        texts = [name for name, kind in self.kinds.items() if kind is Kind.TEXT]
        self.spellings = {name: learning.label_counts(self.sample.column(name)) for name in texts}
        self.levels = {name: learning.merged(self.spellings[name], self.missing) for name in texts}

    def _worth_keeping(self, site: Sequence[str]) -> Sequence[str]:
        reasons = {name: None if name in site else self._fault(name) for name in self.candidates}
        if all(reasons.values()):  # With nothing else to go on, the rows' labels are the input.
            reasons = {n: None if why in (_COUNTER, _INDEX) else why for n, why in reasons.items()}
        set_aside = defaultdict(list)
        for name, reason in reasons.items():
            if reason:
                set_aside[reason].append(name)
        asides = [f"Set aside {listed(names)}: {reason}." for reason, names in set_aside.items()]
        kept = [name for name, reason in reasons.items() if not reason]
        if not kept:
            why = " ".join(asides) or "Check --ignore and --delimiter."
            raise ValueError(f"{self.table.name} has no column left to use as an input. {why}")
        self.notices += asides
        return kept

    def _fault(self, name: str) -> str | None:
        """Why a column should not be an input, if there is a reason."""
        if name in self.identifiers:
            return "an identifier (--inputs overrides this)"
        kind = self.kinds[name]
        if kind is Kind.NESTED:
            return "not numbers, dates or text"
        if kind is Kind.EMPTY or (kind is not Kind.TEXT and self.extents[name].is_empty):
            return "no values"
        if name in self.chosen:
            return None
        if name in self.table.index:
            return _INDEX
        if kind is Kind.TEXT:
            filled = [count for level, count in self.levels[name].items() if level]
            if suspects.is_free_text(len(filled), sum(filled)):
                return "text that seldom repeats, like an identifier (--inputs overrides this)"
            return _CONSTANT if len(self.levels[name]) < 2 else None
        if self.extents[name].minimum == self.extents[name].maximum:
            return None if self._starts_on_sphere() else _CONSTANT
        is_counter = suspects.is_row_counter(name, self.values[name], self.positions)
        return _COUNTER if is_counter else None

    def _starts_on_sphere(self) -> bool:
        """Points on a sphere need every coordinate, even one that never changes."""
        X = np.transpose([self.values[n][:100] for n in self.candidates if n in self.values])
        return is_sphere(X) and not np.isnan(X).any(axis=1).all()
