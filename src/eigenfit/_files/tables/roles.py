"""Which column plays which part."""

from collections.abc import Sequence
from dataclasses import dataclass

from eigenfit._data.tables.table import Table
from eigenfit._data.tables.wording import quoted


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
    groups: str | None = None
    sigma: str | None = None

    def __post_init__(self) -> None:
        if (self.lat is None) != (self.lon is None):
            raise ValueError("--lat and --lon go together. Name both columns, or neither.")
        if self.weights is not None and self.sigma is not None:
            raise ValueError("--sigma sets the weights, to 1/σ². Give it or --weights, not both.")

    @property
    def outcomes(self) -> list[str]:
        """The target, and any column that weighs it."""
        return [name for name in (self.target, self.weights, self.sigma) if name is not None]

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
            groups=optional(self.groups),
            sigma=optional(self.sigma),
        )
        roles._check_no_overlap()
        return roles

    def candidates(self, table: Table) -> tuple[str, ...]:
        """The columns that may become inputs."""
        if self.inputs or self.site:
            return tuple(dict.fromkeys((*self.inputs, *self.site)))
        taken = {*self.outcomes, self.groups, *self.ignore}
        return tuple(name for name in table.columns if name not in taken)

    def _check_no_overlap(self) -> None:
        single: dict[str, Sequence[str | None]] = {
            "--target": [self.target],
            "--weights": [self.weights],
            "--sigma": [self.sigma],
            "--lat": [self.lat],
            "--lon": [self.lon],
        }
        inputs = [name for name in self.inputs if name not in self.site]
        exclusive: list[dict[str, Sequence[str | None]]] = [
            {**single, "--inputs": inputs, "--ignore": self.ignore},
            {**single, "--categorical": self.categorical},
            {"--target": [self.target], "--groups": [self.groups]},
        ]
        for group in exclusive:
            flags: dict[str | None, str] = {}
            for flag, names in group.items():
                for name in names:
                    if name is not None and flags.setdefault(name, flag) != flag:
                        raise ValueError(
                            f"{quoted(name)} is given to both {flags[name]} and {flag}. "
                            "Give it one role."
                        )
