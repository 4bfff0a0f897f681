"""The one kind of table that every file becomes: its names, its batches of rows, its limits."""

import difflib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from eigenfit._backend.progress import task
from eigenfit._messages import InputError, Remedy, listed, quoted
from eigenfit._tables.options import ReadOptions
from eigenfit._types import Array

if TYPE_CHECKING:
    import polars as pl

MAX_COLUMNS = 20_000

_BATCH_CELLS = 1 << 22
_SAMPLE_CELLS = 1 << 21
_FEWEST_SAMPLE_ROWS = 1000
_DEGREES = "(?: (?:in|deg|degrees?|dd|decimal|n|north|e|east|wgs ?84))*"
_LATITUDE = re.compile(f"(?:\\w+ ){{0,2}}(?:lat|latitude|latitud|breitengrad){_DEGREES}")
_LONGITUDE = re.compile(f"(?:\\w+ ){{0,2}}(?:lon|long|lng|longitude|longitud|längengrad){_DEGREES}")
_DATE_NAME = re.compile(r"date|datum|fecha|ymd|yyyymmdd|\b(?:days?|dt|dob|time|jour|data)\b")
_METRES = "(?: (?:in|m|km|ft|met(?:re|er)s|feet|utm))*"
_EASTING = re.compile(f"(?:\\w+ ){{0,2}}eastings?{_METRES}")
_NORTHING = re.compile(f"(?:\\w+ ){{0,2}}northings?{_METRES}")

_users: set[int] = set()  # Of this process and its ancestors, those that used Polars' threads.


def require_threads() -> None:
    """Refuse to use Polars in a forked process whose parent has, since it would hang there."""
    if _users - {os.getpid()}:
        raise RuntimeError(
            "A forked process cannot fit on text, or read numbers or dates from text, once its "
            "parent has. Start it with multiprocessing's 'spawn' or 'forkserver' method. To "
            "predict, it is enough to convert those columns to numbers and datetimes."
        )
    _users.add(os.getpid())


def check_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{source} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Keep fewer columns, with one row for each observation."
        )


def check_encoded_width(n_columns: int, source: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has more than the limit of {MAX_COLUMNS:,} columns, once its categories "
            "are encoded.",
            "remove some",
            Remedy("leave them out with {}", "--ignore"),
        )


def column_names(headings: Sequence[str], source: str) -> tuple[str, ...]:
    """Return tidy names. A column with no heading is named by its position, counting from 1."""
    check_width(len(headings), source)
    names = [spaced(heading) for heading in headings]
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


def spaced(name: object) -> str:
    """Return a name as text, without stray spaces."""
    return " ".join(str(name).split())


def words(name: str) -> str:
    """Return a name as words in lower case, with a space between them: 'siteID' is 'site id'."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", split.casefold()))


def is_coordinate(name: str) -> bool:
    return any(pattern.fullmatch(words(name)) for pattern in (_LATITUDE, _LONGITUDE))


def is_named_as_date(name: str) -> bool:
    return bool(_DATE_NAME.search(words(name)))


def site_among(names: Sequence[str], *, on_plane: bool = False) -> tuple[str, ...]:
    """Return the only two columns named as latitude and longitude, or as easting and northing."""
    found = [
        [name for name in names if pattern.fullmatch(words(name))]
        for pattern in ((_EASTING, _NORTHING) if on_plane else (_LATITUDE, _LONGITUDE))
    ]
    site = (*found[0], *found[1])
    return site if all(found) and len(set(site)) == len(site) == 2 else ()


def find_name(wanted: str, names: Sequence[str], source: str, noun: str = "column") -> str:
    """Return the name that `wanted` means: itself, or the only one in another case or spacing."""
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
    return spaced(unicodedata.normalize("NFKC", name).casefold())


def _without_spacing(name: str) -> str:
    return re.sub(r"[ _-]", "", _without_case(name))


def batch_rows(n_columns: int) -> int:
    """Return how many rows of this width to hold at once."""
    return max(1, _BATCH_CELLS // max(n_columns, 8))


def sample_positions(n_rows: int, n_columns: int) -> Array:
    """Return the positions of all the rows, or of a fixed random sample if the table is large."""
    size = min(n_rows, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def days_of(cells: Any) -> Array:
    """Return a Polars series or an array of a temporal type in days, with NaN for blanks."""
    ticks = np.asarray(cells.to_physical() if str(cells.dtype) == "Time" else cells)
    if ticks.dtype.kind not in "mM":
        ticks = ticks.astype("m8[ns]")
    # One resolution for all, so that the same instant gives the same float.
    return np.asarray(
        ticks.astype(f"{ticks.dtype.kind}8[us]").view("m8[us]") / np.timedelta64(1, "D")
    )


def offsets_of(cells: Any) -> Array:
    """Return each time's offset from UTC in seconds, or NaN if the series or array has no zone."""
    if getattr(cells.dtype, "time_zone", None) is None:
        return np.full(len(cells), np.nan)
    return np.asarray(86_400 * days_of(cells.dt.base_utc_offset() + cells.dt.dst_offset())).round()


@dataclass(frozen=True)
class Batch:
    """Some rows: their cells as the source holds them, and where each row stands in it."""

    cells: "pl.DataFrame"
    lines: Array
    unit: Literal["line", "row"]

    @classmethod
    def of_rows(cls, cells: "pl.DataFrame", first: int) -> "Batch":
        return cls(cells, first + np.arange(cells.height), "row")

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Array) -> "Batch":
        return Batch(self.cells[rows], self.lines[rows], self.unit)

    def column(self, name: str) -> "pl.Series":
        return self.cells.get_column(name)

    def where(self, kept: Array) -> "Batch":
        return self if kept.all() else self[np.flatnonzero(kept)]

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Table:
    """Named columns that can be read any number of times, a batch at a time."""

    name: str
    columns: tuple[str, ...]
    n_rows: int
    read: Callable[[Sequence[str]], Iterator[Batch]]
    options: ReadOptions = field(default_factory=ReadOptions)
    notices: tuple[str, ...] = ()
    has_header: bool = True
    delimiter: str | None = None  # Of a text file. It hints at the decimal mark.
    index: tuple[str, ...] = ()  # The columns in which pandas stored its row labels.
    unreadable: dict[str, str] = field(default_factory=dict)  # Types, whose cells come as nulls.

    def __post_init__(self) -> None:
        if not self.n_rows or not self.columns:
            raise ValueError(f"{self.name} has no rows of data. Check that it was saved in full.")

    def find(self, name: str) -> str:
        """Return the column that `name` means."""
        try:
            return find_name(name, self.columns, self.name)
        except ValueError as error:
            # The name may be right and the layout misjudged, so tell how the file was read.
            cause = " ".join([str(error), *self.notices])
            if not (self.delimiter and (self.notices or len(self.columns) == 1)):
                raise ValueError(cause) from None
            raise InputError(
                cause,
                Remedy("say where the table starts with {}", "--skip-rows"),
                Remedy("what separates its cells with {}", "--delimiter"),
            ) from None

    def require_readable(self, columns: Iterable[str]) -> None:
        for name in columns:
            if name in self.unreadable:
                raise InputError(
                    f"Column {quoted(name)} of {self.name} has the type {self.unreadable[name]}, "
                    "which cannot be read.",
                    "save it as plain numbers, dates or text",
                    Remedy("leave it out with {}", "--ignore"),
                )

    def batches(self, columns: Sequence[str], label: str) -> Iterator[Batch]:
        """Read `columns` from top to bottom, reporting progress under `label`."""
        with task(label, self.n_rows) as advance:
            for batch in self.read(columns):
                yield batch
                advance(len(batch))
