"""Cells as people write them: blanks, numbers, and numbers with a unit."""

from collections.abc import Sequence

import polars as pl

from eigenfit._tables.placeholders import BLANKS
from eigenfit._tables.table import is_coordinate
from eigenfit._types import Array

_PLAIN_CHARACTERS = dict(
    zip("０１２３４５６７８９．，＋－−–’\u00a0\u202f\u2009", "0123456789.,+---'   ", strict=True)
) | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff", "")
_REWRITES = (
    (r"^([-+(]?) *[$€£¥₹] *", "${1}"),
    (r" *[$€£¥₹%](\)?)$", "${1}"),
    (r"^(.*?) *° *[SW]$", "-${1}"),
    (r" *° *[NE]?$", ""),
    (r"(\.[0-9]*)[dD]([-+][0-9]+)$", "${1}e${2}"),  # Fortran's exponents
    (r"^\((.*)\)$", "-${1}"),
    (r"^(.*[0-9])-$", "-${1}"),
)
_GROUP_MARKS = {".": "[,' ]", ",": "[.' ]"}

COMPASS, PER_CENT = "N, S, E or W", "%"
_UNIT = r"[0-9] ?(°?\p{L}[\p{L}/²³]*(?:m[23])?)$"
_ANGLE = (
    r"^(?<degrees>[0-9]+(?:[.,][0-9]+)?) ?[°º]? ?(?:(?<minutes>[0-9]+(?:[.,][0-9]+)?) ?['′’] ?)?"
    r"""(?:(?<seconds>[0-9]+(?:[.,][0-9]+)?) ?(?:["″”]|'') ?)?(?<side>[NSEW])$"""
)


def is_readable(dtype: pl.DataType) -> bool:
    """Return whether each cell holds one plain value, as opposed to a list, bytes or an object."""
    return not (dtype.is_nested() or dtype.is_object() or dtype == pl.Binary)


def as_text(cells: pl.Series) -> pl.Series:
    """Return cells of any type as strings."""
    if is_readable(cells.dtype) and cells.dtype != pl.Duration:
        return cells.cast(pl.String)
    texts = [None if cell is None else str(cell) for cell in cells.to_list()]
    return pl.Series(cells.name, texts, pl.String)


def tidy(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Return the cells as text without stray spaces, and null wherever they mean a blank."""
    text = as_text(cells).str.strip_chars()
    blanks = [*BLANKS, *(code.strip().lower() for code in missing)]
    return text.set(text.str.to_lowercase().is_in(blanks).fill_null(False), None)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Return each cell as a float, or null where it is not a number with this decimal mark."""
    swapped = text if decimal == "." else text.str.replace_many([".", ","], [",", "."])
    values = swapped.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    rest = (values.is_null() & text.str.contains(r"\d")).arg_true()
    if rest.is_empty():
        return values
    return values.scatter(rest, _parse_bare(_bare(text.gather(rest)), decimal))


def numbers_among(texts: Sequence[str], decimal: str) -> Array:
    """Return those of the texts that are numbers, with this decimal mark or else with a point."""
    cells = pl.Series(texts, dtype=pl.String)
    numbers = parse_numbers(cells, decimal).fill_null(parse_numbers(cells, "."))
    return numbers.drop_nulls().to_numpy()


def is_number(text: pl.Series) -> pl.Series:
    """Return whether each cell is a number with one decimal mark or the other."""
    return parse_numbers(text, ".").is_not_null() | parse_numbers(text, ",").is_not_null()


def decimal_evidence(text: pl.Series) -> pl.Series:
    """Return the decimal mark that each cell needs, if it needs one.

    That is '.' or ','. It is '.?' or ',?' for a cell such as 1.234 or 1,234, where the mark might
    as well separate thousands.
    """
    bare = _bare(text)
    point, comma = (_parse_bare(bare, mark).is_not_null() for mark in ".,")
    ambiguous = bare.str.extract("([.,])") + "?"
    return pl.select(
        pl.when(point & comma)
        .then(ambiguous)
        .when(point)
        .then(pl.lit("."))
        .when(comma)
        .then(pl.lit(","))
    ).to_series()


def two_spellings(cells: pl.Series) -> tuple[str, str] | None:
    """Return two cells that differ only in extra zeros, such as 1.1 and 1.10, if there are any."""
    text = cells.unique().str.strip_chars().str.replace(r"^([0-9]+)\.0$", "${1}").unique().sort()
    text = text.filter(text.str.contains(r"^[0-9]+(\.[0-9]+)?$"))
    bare = text.str.replace(r"^0+([0-9])", "${1}").str.replace(r"(\.[0-9]+?)0+$", "${1}")
    repeated = bare.filter(bare.is_duplicated())
    return None if repeated.is_empty() else tuple(text.filter(bare == repeated[0]).head(2))


def _bare(text: pl.Series) -> pl.Series:
    """Drop currency, per cent and degree signs, and put a plain minus sign in front."""
    text = text.str.strip_chars()
    if text.str.contains(r"[^0-9.,eE+-]|-$").any():
        text = text.str.replace_many(_PLAIN_CHARACTERS)
        for pattern, replacement in _REWRITES:
            text = text.str.replace(pattern, replacement)
    return text


def _parse_bare(bare: pl.Series, decimal: str) -> pl.Series:
    group = _GROUP_MARKS[decimal]
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    valid = bare.str.contains(
        f"^[-+]?(?:[0-9]*|{grouped})(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"
    )
    plain = bare.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~valid.fill_null(False), None)


def unit_of(cells: pl.Series) -> str | None:
    """Return the unit that follows the numbers in a column, if most of its cells agree on one."""
    if cells.dtype != pl.String or cells.cast(pl.Float64, strict=False).count() == len(cells):
        return None
    text = tidy(cells).drop_nulls()
    if is_coordinate(cells.name) and text.str.contains(_ANGLE).any():
        return COMPASS
    if text.str.ends_with(PER_CENT).any():
        return PER_CENT
    units = text.str.extract(_UNIT).drop_nulls()
    if len(units) <= len(text) / 2 or is_number(text).all():
        return None
    unit: str = units.mode().sort()[0]
    if unit.removeprefix("°") in ("S", "W"):  # Dropping south or west would lose a sign.
        return None
    return unit if is_number(without_unit(text, unit)).sum() > len(text) / 2 else None


def without_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    """Return the cells without this unit. A cell with another unit is left as it is."""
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
