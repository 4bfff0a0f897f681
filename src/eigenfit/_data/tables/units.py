"""Columns whose numbers all carry one unit, as in `12 kg`, or a point of the compass."""

import polars as pl

from eigenfit._data.tables.cells import tidy
from eigenfit._data.tables.names import is_coordinate
from eigenfit._data.tables.numbers import is_number

COMPASS, PER_CENT = "N, S, E or W", "%"
_UNIT = r"[0-9] ?(°?\p{L}[\p{L}/²³]*(?:m[23])?)$"
_ANGLE = (
    r"^(?<degrees>[0-9]+(?:[.,][0-9]+)?) ?[°º]? ?(?:(?<minutes>[0-9]+(?:[.,][0-9]+)?) ?['′’] ?)?"
    r"""(?:(?<seconds>[0-9]+(?:[.,][0-9]+)?) ?(?:["″”]|'') ?)?(?<side>[NSEW])$"""
)


def unit_of(cells: pl.Series) -> str | None:
    """What follows the numbers in a column, if it is the same wherever there is any."""
    if cells.dtype != pl.String or cells.cast(pl.Float64, strict=False).count() == len(cells):
        return None
    text = tidy(cells).drop_nulls()
    if is_coordinate(cells.name) and text.str.contains(_ANGLE).any():
        return COMPASS
    if text.str.ends_with(PER_CENT).any():
        return PER_CENT
    units = text.str.extract(_UNIT).drop_nulls()
    if len(units) <= len(text) / 2 or units.n_unique() > 1 or is_number(text).all():
        return None
    unit: str = units[0]
    if unit.removeprefix("°") in ("S", "W"):  # Dropping south or west would lose a sign.
        return None
    return unit if is_number(without_unit(text, unit)).sum() > len(text) / 2 else None


def without_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    """The same cells as bare numbers. Any that has another unit is left as it is."""
    # Per cent signs are part of a number's own spelling.
    if unit in (None, PER_CENT) or cells.dtype != pl.String:
        return cells
    text = cells.str.strip_chars()
    if unit != COMPASS:
        return text.str.strip_suffix(unit).str.strip_chars()
    parts = text.str.extract_groups(_ANGLE).struct.unnest()
    degrees, minutes, seconds = (
        parts[name].str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("degrees", "minutes", "seconds")
    )
    sign = 1 - 2 * parts["side"].is_in(["S", "W"]).cast(pl.Int8)
    angles = (degrees + minutes / 60 + seconds / 3600) * sign
    # Spelt without a decimal mark, to suit whichever the file uses.
    spelt = (angles * 1e12).round().cast(pl.Int64, strict=False).cast(pl.String) + "e-12"
    return text.zip_with(spelt.is_null(), spelt)
