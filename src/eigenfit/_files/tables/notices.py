"""What the user is told about the columns of a file."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from eigenfit._data.tables.cells import as_text, folded
from eigenfit._data.tables.preparation import (
    CategoryInput,
    DateInput,
    Input,
    NumberInput,
    Preparation,
)
from eigenfit._data.tables.readers import NumberReader, Reader
from eigenfit._data.tables.survey import Extent
from eigenfit._data.tables.table import Batch, Table
from eigenfit._data.tables.units import COMPASS
from eigenfit._data.tables.wording import counted, listed, quoted, summarised
from eigenfit._files.tables.roles import Roles
from eigenfit._files.tables.suspects import likely_missing_code
from eigenfit._types import Array

_SHORT_YEAR = r"^\s*[0-9]{2}[-/. ]\w+[-/. ][0-9]{2}(?:[ T]|$)"


def of_notation(readers: Collection[Reader]) -> list[str]:
    has_commas = any(isinstance(r, NumberReader) and r.decimal == "," for r in readers)
    commas = ["Read numbers with a decimal comma, so 1,5 is one and a half."] if has_commas else []
    return commas + of_units(readers)


def of_units(readers: Collection[Reader]) -> list[str]:
    columns = defaultdict(list)
    for reader in readers:
        if isinstance(reader, NumberReader) and reader.unit not in (None, COMPASS):
            columns[reader.unit].append(reader.name)
    return [
        f"Read {listed(names)} without the unit, so {quoted(f'12{unit}')} is 12."
        for unit, names in columns.items()
    ]


def of_codes(samples: Mapping[str, Array], extents: Mapping[str, Extent]) -> list[str]:
    suspects = defaultdict(list)
    for name, values in samples.items():
        extent = extents[name]
        code = likely_missing_code(values[~np.isnan(values)], extent.minimum, extent.maximum)
        if code is not None:
            suspects[repr(code).removesuffix(".0")].append(name)
    return [
        f"{code} in {listed(columns)} looks like a code for a missing value, but was used as "
        f"a number. If it is a code, pass --missing={code}."
        for code, columns in suspects.items()
    ]


def of_dates(inputs: Sequence[Input], sample: Batch) -> list[str]:
    """The range shows at a glance whether the dates were read in the right order."""
    notices = []
    for column in inputs:
        if not isinstance(column, DateInput):
            continue
        first, last = (
            np.datetime64(int(day // 1), "D") for day in (column.minimum, column.maximum)
        )
        is_times = column.minimum >= 0 and column.maximum < 1
        read = "times" if is_times else f"dates from {first} to {last}"
        order, doubt = column.order, ""
        if order != "ymd" and as_text(sample.column(column.name)).str.contains(_SHORT_YEAR).any():
            order, doubt = order or "dmy", " If the year comes first, pass --date-order ymd."
        in_order = f", in the order {order}" if order else ""
        notices.append(f"Read {quoted(column.name)} as {read}{in_order}.{doubt}")
    return notices


def of_blanks(inputs: Sequence[Input], extents: Mapping[str, Extent]) -> list[str]:
    notices = {}
    for column in inputs:
        if not isinstance(column, CategoryInput) and column.had_blanks:
            blanks = counted(extents[column.name].n_blank, "blank")
            median = f", {column.median:g}" if isinstance(column, NumberInput) else ""
            notices[column.name] = (
                f"Filled {blanks} in {quoted(column.name)} with the median{median}."
            )
    return summarised(notices, "Filled blanks with the median in")


def of_categories(
    inputs: Sequence[Input],
    spellings: Mapping[str, Collection[str]],
    levels: Mapping[str, Collection[str]],
) -> list[str]:
    encoded, cut = {}, {}
    for column in inputs:
        if not isinstance(column, CategoryInput):
            continue
        name, n_kept = column.name, len(column.levels)
        blanks = ", one of them for blanks" if "" in column.levels else ""
        has_cases = len({folded(text) for text in spellings[name]}) < len(spellings[name])
        cases = ", ignoring letter case" if has_cases else ""
        encoded[name] = f"Encoded {quoted(name)} as {n_kept} categories{blanks}{cases}."
        if n_rare := len(levels[name]) - n_kept:
            cut[name] = f"In {quoted(name)}, {n_rare:,} rarer values count as none of those."
    return [
        *summarised(encoded, "Encoded as categories the text of"),
        *summarised(cut, "Kept only the commonest values of"),
    ]


def of_site(table: Table, roles: Roles, preparation: Preparation, site: Sequence[str]) -> list[str]:
    if not site:
        return []
    both = f"{quoted(site[0])} and {quoted(site[1])}"
    if not preparation.on_globe:
        return [
            f"Beside other inputs, {both} are ordinary numbers here, which breaks at the date line "
            "and the poles. The default model makes a site of them if every row has both, in "
            "degrees."
        ]
    beside = f", beside {listed(preparation.names[2:])}" if preparation.names[2:] else ""
    notices = [f"Read {both} as the latitude and longitude of sites on the globe{beside}."]
    taken = {*roles.outcomes, roles.groups, *roles.ignore, *site}
    others = [name for name in table.columns if name not in taken]
    if others and roles.site and not roles.inputs:
        notices.append(f"The site is the only input. To use {listed(others)} too, pass --inputs.")
    return notices
