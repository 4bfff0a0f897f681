"""Numbers as people write them."""

import polars as pl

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


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Each cell as a float, or null where it is not a number with this decimal mark."""
    swapped = text if decimal == "." else text.str.replace_many([".", ","], [",", "."])
    values = swapped.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    rest = (values.is_null() & text.str.contains(r"\d")).arg_true()
    if rest.is_empty():
        return values
    return values.scatter(rest, _parse_bare(_bare(text.gather(rest)), decimal))


def is_number(text: pl.Series) -> pl.Series:
    """Whether each cell is a number with one decimal mark or the other."""
    return parse_numbers(text, ".").is_not_null() | parse_numbers(text, ",").is_not_null()


def decimal_evidence(text: pl.Series) -> pl.Series:
    """For each cell, the decimal mark that it needs, if any.

    That is '.' or ',', or else '.?' or ',?' for the likes of 1.234 and 1,234, where the mark
    might as well separate thousands.
    """
    bare = _bare(text)
    point, comma = (_parse_bare(bare, mark).is_not_null() for mark in ".,")
    doubt = bare.str.extract("([.,])") + "?"
    return pl.select(
        pl.when(point & comma)
        .then(doubt)
        .when(point)
        .then(pl.lit("."))
        .when(comma)
        .then(pl.lit(","))
    ).to_series()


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
