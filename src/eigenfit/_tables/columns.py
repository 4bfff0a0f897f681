"""Which column of a training file plays which part, and what the user is told about each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigenfit._data.geometry import is_sphere
from eigenfit._messages import Advice, InputError, Remedy, counted, listed, quoted, summarised
from eigenfit._tables import identifiers
from eigenfit._tables.cells import COMPASS, as_text, tidy
from eigenfit._tables.classes import classes_in
from eigenfit._tables.conventions import read_days, read_values
from eigenfit._tables.encodings import laid_out
from eigenfit._tables.inference import (
    Kind,
    are_codes,
    are_grades,
    clashing_labels,
    draw_sample,
    has_any,
    kind_of,
    quantities_of,
    survey_table,
)
from eigenfit._tables.labels import category, folded, label_counts, merged
from eigenfit._tables.matrices import has_unit_rows
from eigenfit._tables.placeholders import blanks_notices, require_real_target
from eigenfit._tables.preparation import (
    CategoryInput,
    DateInput,
    Extent,
    Input,
    NumberInput,
    Preparation,
    Quantity,
    placeholders_of,
)
from eigenfit._tables.table import Batch, Table, check_encoded_width, site_among, words
from eigenfit._types import BLANK

_SHORT_YEAR = r"^\s*[0-9]{2}[-/. ]\w+[-/. ][0-9]{2}(?:[ T]|$)"

_ZONE_ROWS = 20_000  # in which to look for times that show a zone

DECIMAL_COMMA = "Read numbers with a decimal comma, so 1,5 is one and a half."
_CONSTANT = "the same in every row"


@dataclass(frozen=True)
class Roles:
    """The columns that the user has given a role, with a field for each command-line flag."""

    target: str
    inputs: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    lat: str | None = None
    lon: str | None = None
    groups: str | None = None
    sigma: str | None = None
    x: str | None = None
    y: str | None = None
    exposure: str | None = None
    other_targets: tuple[str, ...] = ()  # Those after the first --target.

    def __post_init__(self) -> None:
        if (self.lat is None) != (self.lon is None):
            raise ValueError("--lat and --lon go together. Name both columns, or neither.")
        if (self.x is None) != (self.y is None):
            raise ValueError("--x and --y go together. Name both columns, or neither.")
        if self.x is not None and self.lat is not None:
            raise ValueError("A site is --lat and --lon, or --x and --y. Leave one pair out.")
        if self.weights is not None and self.sigma is not None:
            raise ValueError("--sigma sets the weights, to 1/σ². Give it or --weights, not both.")

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target, *self.other_targets)

    @property
    def outcomes(self) -> list[str]:
        """The targets, and any column that weighs them."""
        return [name for name in (*self.targets, self.weights, self.sigma) if name is not None]

    @property
    def site(self) -> tuple[str, ...]:
        return tuple(name for name in (self.lat, self.lon, self.x, self.y) if name is not None)

    def matched(self, table: Table) -> "Roles":
        """Return the roles with the table's own spelling of each name. Refuse any that clash."""

        def found(given: str | tuple[str, ...]) -> Any:
            if isinstance(given, str):
                return table.find(given)
            return tuple(dict.fromkeys(map(table.find, given)))

        roles = replace(self, **{k: found(v) for k, v in vars(self).items() if v is not None})
        roles._check_no_overlap()
        return roles

    def candidates(self, table: Table) -> tuple[str, ...]:
        """Return the columns that may become inputs."""
        if self.inputs or self.site:
            return tuple(dict.fromkeys(filter(None, (*self.inputs, *self.site, self.exposure))))
        taken = {*self.outcomes, self.groups, *self.ignore}
        return tuple(name for name in table.columns if name not in taken)

    def _check_no_overlap(self) -> None:
        given = {role: [v] if isinstance(v, str) else v or () for role, v in vars(self).items()}
        if self.target in self.other_targets:
            raise ValueError(f"{quoted(self.target)} is given to --target twice. Give it once.")
        given["target"] = self.targets
        given["inputs"] = [name for name in self.inputs if name not in (*self.site, self.exposure)]
        single = ("target", "weights", "sigma", "exposure", "lat", "lon", "x", "y")
        exclusive = (*single, "inputs", "ignore"), (*single, "categorical"), ("target", "groups")
        for group in exclusive:
            roles: dict[str, str] = {}
            for role, name in ((r, n) for r in group for n in given[r]):
                if roles.setdefault(name, role) != role:
                    raise ValueError(
                        f"{quoted(name)} is given to both --{roles[name]} and --{role}. "
                        "Give it one role."
                    )


def infer_preparation(
    table: Table,
    roles: Roles,
    *,
    site_may_share: bool = False,
    classify: bool | None = False,
) -> tuple[Preparation, list[str]]:
    """Return how to turn `table` into a matrix, and the notices of all that was done to it.

    A latitude and a longitude are a site on the globe if they are the only inputs. They are one
    beside other inputs too if `site_may_share`, which says that the model can take that. Such a
    model also makes a plane of an easting and a northing. If `classify` is None, the target holds
    classes if it is text.
    """
    roles = roles.matched(table)
    selector = _Selector(table, roles, classify)
    on_plane, is_alone = roles.x is not None, set(selector.candidates) == set(roles.site)
    site = roles.site if site_may_share or on_plane or is_alone else ()
    inputs = selector.select(site)
    numbers = {column.name: column for column in inputs if isinstance(column, NumberInput)}
    numbers.pop(roles.exposure or "", None)
    named = roles.site or site_among(list(numbers))
    if not named and site_may_share:
        named = site_among(list(numbers), on_plane=True)
        on_plane = bool(named)
    if named and not site:
        # The other inputs are known only now. If this is a site, rows that lack it are dropped.
        is_alone = set(named) == {column.name for column in inputs}
        columns = [numbers[name] for name in named]
        if is_alone or (site_may_share and _is_complete_site(*columns, on_plane=on_plane)):
            site, inputs = named, selector.select(named, alone=is_alone)

    preparation = Preparation(
        target=roles.target,
        inputs=inputs,
        weights=roles.weights,
        missing_codes=table.options.missing,
        on_globe=bool(site) and not on_plane,
        on_plane=bool(site) and on_plane,
        n_unnamed_columns=None if table.has_header else len(table.columns),
        groups=roles.groups,
        sigma=roles.sigma,
        other_targets=roles.other_targets,
        classes=selector.classes,
        exposure=roles.exposure,
        seeks_placeholders=table.options.seeks_placeholders,
    )
    check_encoded_width(len(preparation.columns), table.name)
    has_blanks = any(isinstance(column, NumberInput) and column.had_blanks for column in inputs)
    if has_blanks and not site and has_unit_rows(table, preparation):
        # Filling a blank would take its row off the sphere.
        preparation = replace(preparation, inputs=selector.select(preparation.names, alone=True))
    of_site = _site_notices(table, roles, preparation, named, on_plane=on_plane)
    return preparation, [*table.notices, *selector.notices, *of_site]


def _is_complete_site(lat: NumberInput, lon: NumberInput, *, on_plane: bool) -> bool:
    """Return whether two columns that are named like a site hold a valid one in every row."""
    sizes = [max(column.maximum, -column.minimum) for column in (lat, lon)]
    return (on_plane or (sizes[0] <= 90 and sizes[1] <= 720)) and not (
        lat.had_blanks or lon.had_blanks
    )


class _Selector:
    """Chooses and describes a table's inputs, from a sample and from a pass over all the rows.

    `select` may run twice, since whether two columns are a site depends on what else is kept.
    """

    def __init__(self, table: Table, roles: Roles, classify: bool | None) -> None:
        self.classify = classify
        self.table, self.roles, self.missing = table, roles, table.options.missing
        self.candidates = roles.candidates(table)
        table.require_readable([*roles.outcomes, *self.candidates, *filter(None, [roles.groups])])
        self.sample, self.positions = draw_sample(table, [*roles.outcomes, *self.candidates])
        self.chosen = {*roles.inputs, *roles.site, *roles.categorical, roles.exposure}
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
        self.quantities = quantities_of(table, self.kinds)
        for name, column in self.quantities.items():
            if isinstance(column, DateInput):
                cells = self.sample.column(name)
                cells = cells.gather_every(1 + len(cells) // _ZONE_ROWS)
                days = read_days(column, cells, self.missing)
                self.quantities[name] = column.with_zone(cells, days)
        self.classes: tuple[str, ...] = ()
        if self.kinds[roles.target] is Kind.TEXT:
            self.quantities[roles.target] = target = classes_in(table, roles.target)
            self.classes = target.classes
        self.notices: list[str] = []

    def _is_identifier(self, name: str) -> bool:
        cells = self.sample.column(name)
        # pandas and R save their row labels, however shuffled, in a first column with no name.
        if self.table.has_header and name == self.table.columns[0] == "1":
            is_alone = "2" not in self.table.columns and len(self.candidates) > 1
            is_labels = is_alone and identifiers.holds_keys(as_text(cells))
            return is_labels and kind_of(cells, self.missing) is Kind.NUMBER
        is_key = identifiers.is_identifier(name, lambda: as_text(cells))
        return is_key and kind_of(cells, self.missing) is not Kind.NESTED

    def _kind(self, name: str) -> Kind:
        cells = self.sample.column(name)
        kind = kind_of(cells, self.missing)
        is_target = (name,) == self.roles.targets
        if self.classify and self.roles.other_targets:
            raise ValueError("A classifier has one target. Give --target once with --classify.")
        if is_target and (self.classify or (self.classify is None and kind is Kind.TEXT)):
            return Kind.TEXT
        if name in (*self.roles.outcomes, *self.roles.site, self.roles.exposure):
            if kind not in (Kind.NUMBER, Kind.EMPTY):
                raise InputError(
                    f"Column {quoted(name)} must hold numbers, but has the likes of "
                    f"{quoted(str(tidy(cells, self.missing).max()))}.",
                    "choose another column",
                    "write it as numbers",
                    *[Remedy("fit its classes with {}", "--classify")] * is_target,
                )
            return Kind.NUMBER
        are_labels = kind is Kind.NUMBER and (are_codes(cells) or are_grades(cells, self.missing))
        is_text = name in self.roles.categorical or are_labels
        return Kind.TEXT if is_text and kind is not Kind.NESTED else kind

    def select(self, site: Sequence[str], *, alone: bool = False) -> tuple[Input, ...]:
        """Return the inputs, inferred from the rows that have a target, a weight and any `site`."""
        has_commas = any(getattr(c, "decimal", None) == "," for c in self.quantities.values())
        self.notices = [*[DECIMAL_COMMA] * has_commas, *unit_notices(self.quantities.values())]
        others = [name for name in self.roles.outcomes if name not in self.roles.targets]
        self._keep_rows_with([self.roles.targets, *((name,) for name in (*others, *site))])
        if self.classes:
            self.notices.append(
                f"Read {quoted(self.roles.target)} as {len(self.classes)} "
                f"class{'es' * (len(self.classes) > 1)}: {listed(self.classes)}."
            )
        others = [name for name in self._worth_keeping(site) if name not in site]
        kept = [*site] if alone else [*site, *others]
        inputs = laid_out(tuple(map(self._fitted, kept)))
        numbers = [name for name in kept if self.kinds[name] is Kind.NUMBER]
        self.notices += as_flags(blanks_notices(placeholders_of(inputs)))
        self.notices += _clash_notices([n for n in others if n in numbers], self.sample)
        self.notices += _dates_notices(inputs, self.sample)
        self.notices += _blanks_notices(inputs, self.extents)
        self.notices += _categories_notices(inputs, self.spellings)
        return inputs

    def _fitted(self, name: str) -> Input:
        if (column := self.quantities.get(name)) is None:
            return category(name, self.levels[name])
        column = column.fitted(self.values[name], self.extents[name])
        # A blank exposure is refused, with its line, when the rows are encoded.
        return replace(column, treatment="value") if name == self.roles.exposure else column

    def _keep_rows_with(self, required: Sequence[tuple[str, ...]]) -> None:
        survey = survey_table(self.table, self.quantities, required, self.roles.weights)
        while self.table.options.seeks_placeholders and self._finds_placeholders(survey.extents):
            survey = survey_table(self.table, self.quantities, required, self.roles.weights)
        if survey.n_rows and self.roles.weights and survey.extents[self.roles.weights].is_empty:
            raise ValueError(f"Every weight in {quoted(self.roles.weights)} is zero. Check it.")
        self.extents = survey.extents
        either = {names: " or ".join(map(quoted, names)) for names in required}
        empty = [quoted(name) for name in self.roles.targets if self.extents[name].is_empty]
        if empty:
            lacking = empty[0] if survey.n_rows else " and ".join(either.values())
            raise ValueError(
                f"No row of {self.table.name} has a value for {lacking}. Check the choice of "
                "columns, and any --missing codes."
            )
        for names, count in (+survey.n_dropped).items():
            self.notices.append(f"Dropped {counted(count, 'row')} with no {either[names]}.")
        columns, sample = self.quantities, self.sample
        groups = ([columns[name] for name in names] for names in required)
        usable = np.all([has_any(group, sample, self.missing) for group in groups], axis=0)
        self.sample, self.positions = sample.where(usable), self.positions[usable]
        self.values = {n: read_values(c, self.sample, self.missing) for n, c in columns.items()}
        texts = [name for name, kind in self.kinds.items() if kind is Kind.TEXT]
        self.spellings = {
            name: label_counts(as_text(self.sample.column(name)).to_list()) for name in texts
        }
        self.levels = {name: merged(self.spellings[name], self.missing) for name in texts}

    def _finds_placeholders(self, extents: Mapping[str, Extent]) -> bool:
        """Mark the inputs' placeholders, and return whether any is new. Refuse one in a target."""
        for name in () if self.classes else self.roles.targets:
            require_real_target(f"The target {quoted(name)}", extents[name].ends)
        found = {
            name: column.with_placeholders(extents[name].ends)
            for name, column in self.quantities.items()
            if name in self.candidates and name != self.roles.exposure and not column.placeholders
        }
        self.quantities |= found
        return any(column.placeholders for column in found.values())

    def _worth_keeping(self, site: Sequence[str]) -> Sequence[str]:
        """Return the candidates that become inputs, and give notice of the others."""
        objections = {
            name: None if name in site else self._objection(name)
            for name in self.candidates
            if name != self.roles.exposure
        }
        reasons = identifiers.set_aside(objections)
        notices = as_flags(identifiers.set_aside_notices(reasons))
        if len(reasons) == len(objections):
            why = " ".join(notices) or "Check --ignore and --delimiter."
            raise ValueError(f"{self.table.name} has no column left to use as an input. {why}")
        self.notices += notices
        return [name for name in self.candidates if name not in reasons]

    def _objection(self, name: str) -> str | None:
        """Return why a column should not be an input, if there is a reason."""
        if name in self.identifiers:
            return identifiers.IDENTIFIER
        kind = self.kinds[name]
        if kind is Kind.NESTED:
            return "not numbers, dates or text"
        if kind is Kind.EMPTY or (kind is not Kind.TEXT and self.extents[name].is_empty):
            return "no values"
        if name in self.chosen:
            return None
        if name in self.table.index:
            return identifiers.STORED_INDEX
        if kind is Kind.TEXT:
            levels = self.levels[name]
            return _CONSTANT if len(levels) < 2 else identifiers.objection_to_text(levels)
        if self.extents[name].is_constant:
            return None if self.extents[name].n_blank or self._starts_on_sphere() else _CONSTANT
        is_counter = identifiers.is_row_counter(name, self.values[name], self.positions)
        return identifiers.COUNTER if is_counter else None

    def _starts_on_sphere(self) -> bool:
        """Return whether the first rows have unit length. Then even a constant column is needed."""
        X = np.transpose([self.values[n][:100] for n in self.candidates if n in self.values])
        return is_sphere(X) and not np.isnan(X).any(axis=1).all()


def as_flags(notices: Iterable[Advice]) -> list[str]:
    """Return the notices as text, with those of their remedies that are flags."""
    flags = {"--inputs": "--inputs", "missing=()": "--missing none"}
    return [notice.worded(flags.get) for notice in notices]


def unit_notices(quantities: Collection[Quantity]) -> list[str]:
    columns = defaultdict(list)
    for column in quantities:
        if isinstance(column, NumberInput) and column.unit not in (None, COMPASS):
            columns[column.unit].append(column.name)
    return [
        f"Read {listed(names)} without the unit, so {quoted(f'12{unit}')} is 12."
        for unit, names in columns.items()
    ]


def _dates_notices(inputs: Sequence[Input], sample: Batch) -> list[str]:
    """Return a notice of each date's range, which shows whether it was read in the right order."""
    notices = []
    for column in inputs:
        if not isinstance(column, DateInput):
            continue
        first, last = (
            np.datetime64(int(day // 1), "D") for day in (column.minimum, column.maximum)
        )
        read = f"dates from {first} to {last}"
        if column.zone is None:
            read = "times" if column.minimum >= 0 and column.maximum < 1 else "durations, in days"
        order, advice = column.order, ""
        if order != "ymd" and as_text(sample.column(column.name)).str.contains(_SHORT_YEAR).any():
            order, advice = order or "dmy", " If the year comes first, pass --date-order ymd."
        in_order = f", in the order {order}" if order else ""
        notices.append(f"Read {quoted(column.name)} as {read}{in_order}.{advice}")
    return notices


def _blanks_notices(inputs: Sequence[Input], extents: Mapping[str, Extent]) -> list[str]:
    filled, indicators = {}, []
    for column in inputs:
        if column.treatment == "indicator":
            indicators.append(column.name)
        elif isinstance(column, Quantity) and column.had_blanks:
            blanks = counted(extents[column.name].n_blank, "blank")
            median = f", {column.median:g}" if isinstance(column, NumberInput) else ""
            marked = " The model is told which rows were blank." * (BLANK in column.parts)
            filled[column.name] = (
                f"Filled {blanks} in {quoted(column.name)} with the median{median}.{marked}"
            )
    notices = summarised(filled, "Filled blanks with the median in")
    if indicators:
        notices.append(f"Encoded {listed(indicators)} as 1 for the only value, and 0 for a blank.")
    return notices


def _clash_notices(names: Sequence[str], sample: Batch) -> list[str]:
    notices = {
        name: f"Read {listed(pair)} in {quoted(name)} as one number. If they are labels, pass "
        "--categorical."
        for name in names
        if (pair := clashing_labels(sample.column(name)))
    }
    return summarised(notices, "Read the likes of 1.1 and 1.10 as one number in")


def _categories_notices(
    inputs: Sequence[Input], spellings: Mapping[str, Collection[str]]
) -> list[str]:
    encoded = {}
    for column in inputs:
        if not isinstance(column, CategoryInput):
            continue
        name = column.name
        blanks = ", one of them for blanks" if "" in column.levels else ""
        has_cases = len({folded(text) for text in spellings[name]}) < len(spellings[name])
        cases = ", ignoring letter case" if has_cases else ""
        encoded[name] = f"Encoded {quoted(name)} as {len(column.levels)} categories{blanks}{cases}."
    return summarised(encoded, "Encoded as categories the text of")


def _site_notices(
    table: Table, roles: Roles, preparation: Preparation, site: Sequence[str], *, on_plane: bool
) -> list[str]:
    if not site:  # The names x and y are too common to mean a map, so they only get a hint.
        site = [name for axis in "xy" for name in preparation.names if words(name) == axis]
        if [*map(words, site)] != ["x", "y"] or has_unit_rows(table, preparation):
            return []
        on_plane = True
    both = f"{quoted(site[0])} and {quoted(site[1])}"
    if on_plane and not preparation.has_site:
        return [f"If {both} are coordinates on a map, name them with --x and --y."]
    if not preparation.has_site:
        return [
            f"Beside other inputs, {both} are ordinary numbers here, which breaks at the date line "
            "and the poles. The default model makes a site of them if every row has both, in "
            "degrees."
        ]
    beside = f", beside {listed(preparation.names[2:])}" if preparation.names[2:] else ""
    kind = (
        "x and y of sites on a plane"
        if on_plane
        else "latitude and longitude of sites on the globe"
    )
    notices = [f"Read {both} as the {kind}{beside}."]
    taken = {*roles.outcomes, roles.groups, *roles.ignore, *site}
    others = [name for name in table.columns if name not in taken]
    if others and roles.site and not roles.inputs:
        notices.append(f"The site is the only input. To use {listed(others)} too, pass --inputs.")
    return notices
