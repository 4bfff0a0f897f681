"""Which column plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from eigenfit._files.tables.names import words
from eigenfit._files.tables.table import Table
from eigenfit._files.tables.wording import quoted

_DEGREES = "(?: (?:in|deg|degrees?|dd|decimal|n|north|e|east|wgs ?84))*"
_LATITUDE = re.compile(f"(?:\\w+ ){{0,2}}(?:lat|latitude|latitud|breitengrad){_DEGREES}")
_LONGITUDE = re.compile(f"(?:\\w+ ){{0,2}}(?:lon|long|lng|longitude|longitud|längengrad){_DEGREES}")


@dataclass(frozen=True)
class Roles:
    """One field for each command-line flag of the same name."""

    target: str
    inputs: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    lat: str | None = None
    lon: str | None = None

    def __post_init__(self) -> None:
        if (self.lat is None) != (self.lon is None):
            raise ValueError("--lat and --lon go together. Name both columns, or neither.")

    @property
    def site(self) -> tuple[str, ...]:
        return () if self.lat is None or self.lon is None else (self.lat, self.lon)

    def matched(self, table: Table) -> "Roles":
        """The same roles under the table's own names, checked against one another."""

        def optional(name: str | None) -> str | None:
            return None if name is None else table.find(name)

        def each(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(map(table.find, names)))

        roles = Roles(
            target=table.find(self.target),
            inputs=each(self.inputs),
            ignore=each(self.ignore),
            categorical=each(self.categorical),
            weights=optional(self.weights),
            lat=optional(self.lat),
            lon=optional(self.lon),
        )
        roles._check_no_overlap()
        return roles

    def candidates(self, table: Table) -> tuple[str, ...]:
        """The columns that may become inputs."""
        if self.inputs or self.site:
            return tuple(dict.fromkeys((*self.inputs, *self.site)))
        taken = {self.target, self.weights, *self.ignore}
        return tuple(name for name in table.columns if name not in taken)

    def _check_no_overlap(self) -> None:
        single: dict[str, Sequence[str | None]] = {
            "--target": [self.target],
            "--weights": [self.weights],
            "--lat": [self.lat],
            "--lon": [self.lon],
        }
        inputs = [name for name in self.inputs if name not in self.site]
        for group in (
            {**single, "--inputs": inputs, "--ignore": self.ignore},
            {**single, "--categorical": self.categorical},
        ):
            flags: dict[str | None, str] = {}
            for flag, names in group.items():
                for name in names:
                    if name is not None and flags.setdefault(name, flag) != flag:
                        raise ValueError(
                            f"{quoted(name)} is given to both {flags[name]} and {flag}. "
                            "Give it one role."
                        )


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
