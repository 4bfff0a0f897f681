"""Naming columns, and finding the one that the user means."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from eigenfit._data.tables.wording import listed, quoted
from eigenfit._messages import InputError, Remedy

MAX_COLUMNS = 20_000

_DEGREES = "(?: (?:in|deg|degrees?|dd|decimal|n|north|e|east|wgs ?84))*"
_LATITUDE = re.compile(f"(?:\\w+ ){{0,2}}(?:lat|latitude|latitud|breitengrad){_DEGREES}")
_LONGITUDE = re.compile(f"(?:\\w+ ){{0,2}}(?:lon|long|lng|longitude|longitud|längengrad){_DEGREES}")


def check_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep fewer columns, with one row for each observation."
        )


def column_names(headings: Sequence[str], source: str) -> tuple[str, ...]:
    """Tidy names. A column with no heading is named by its position, counting from 1."""
    check_width(len(headings), source)
    names = [" ".join(heading.split()) for heading in headings]
    # Polars takes some names for patterns. A space after them stops that, and changes no match.
    names = [f"{name} " if re.fullmatch(r"\*|\^.*\$", name) else name for name in names]
    counts = Counter(filter(None, names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {listed(repeated)}.",
            "rename them",
            Remedy("say where the table starts with {}", "--skip-rows"),
            Remedy("pass {} if those are not names", "--no-header"),
        )
    return tuple(
        name or (f"unnamed {position}" if str(position) in counts else str(position))
        for position, name in enumerate(names, start=1)
    )


def words(name: str) -> str:
    """A name in lower case, with one space for each break between words: 'siteID' is 'site id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_coordinate(name: str) -> bool:
    return any(pattern.fullmatch(words(name)) for pattern in (_LATITUDE, _LONGITUDE))


def site_among(names: Sequence[str]) -> tuple[str, ...]:
    """The latitude and the longitude, if one column has a usual name for each."""
    found = [
        [name for name in names if pattern.fullmatch(words(name))]
        for pattern in (_LATITUDE, _LONGITUDE)
    ]
    site = (*found[0], *found[1])
    return site if all(found) and len(set(site)) == len(site) == 2 else ()


def find_name(wanted: str, names: Sequence[str], source: str, noun: str = "column") -> str:
    """The name that `wanted` means: itself, or else the only one that differs just in style."""
    if wanted in names:
        return wanted
    for simplify in (_without_case, _without_spacing):
        matches = [name for name in names if simplify(name) == simplify(wanted)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(
                f"{quoted(wanted)} could mean any of {listed(matches)} in {source}. "
                "Spell it exactly."
            )
    by_key = {_without_spacing(name): name for name in names}
    nearest = difflib.get_close_matches(_without_spacing(wanted), by_key, n=1)
    guess = f" Did you mean {quoted(by_key[nearest[0]])}?" if nearest else ""
    raise ValueError(
        f"{source} has no {noun} {quoted(wanted)}.{guess} Its {noun}s are {listed(names, 20)}."
    )


def _without_case(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _without_spacing(name: str) -> str:
    return re.sub(r"[ _-]", "", _without_case(name))
