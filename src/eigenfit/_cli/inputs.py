"""From a file and its flags to the arrays that a model is fitted on."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from eigenfit._cli.cluster import connected
from eigenfit._cli.output import tell
from eigenfit._cli.wording import collecting_warnings
from eigenfit._compute.arrays import rows_of
from eigenfit._compute.resources import Resources
from eigenfit._data.summary import Summary, summarise
from eigenfit._data.tables.preparation import NumberInput, Preparation
from eigenfit._data.tables.table import Table
from eigenfit._files.atomic import atomic_write
from eigenfit._files.table_model import model_inputs
from eigenfit._files.tables import (
    ReadOptions,
    Roles,
    cluster_arrays,
    learn_preparation,
    open_table,
    parts_of,
    require_parquet,
    training_arrays,
    training_places,
)


@dataclass(frozen=True)
class Dataset:
    X: Any
    y: Any
    weights: Any
    groups: Any
    summary: Summary
    preparation: Preparation
    notices: list[str]
    table: Table
    flags: Mapping[str, Any]

    @property
    def n_rows(self) -> int:
        """Those of positive weight."""
        return self.summary.count

    @property
    def geometry(self) -> str:
        if self.preparation.on_globe:
            return "globe" if len(self.preparation.inputs) > 2 else "sphere"
        return self.summary.geometry if self.preparation.is_numeric else "table"

    @property
    def target(self) -> str:
        return self.preparation.targets[0]

    def collecting_warnings(self) -> AbstractContextManager[list[str]]:
        """Collect the library's warnings, which then name rows by their lines in the file."""
        return collecting_warnings(
            self.flags, partial(training_places, self.table, self.preparation)
        )


@dataclass(frozen=True)
class Source:
    path: Path
    flags: Mapping[str, Any]  # all of a command's, by name

    def open(self) -> AbstractContextManager[Table]:
        options = {field.name: self.flags[field.name] for field in fields(ReadOptions)}
        options["missing"] = tuple(options["missing"] or ())
        return open_table(self.path, ReadOptions(**options))

    def notify(self, notices: Iterable[str]) -> None:
        if not self.flags["quiet"]:
            tell(notices)

    @contextmanager
    def dataset(
        self, scheduler: str | None = None, *, site_may_share: bool = False
    ) -> Iterator[Dataset]:
        with self.open() as table:
            if scheduler:
                require_parquet(table)
            roles = self._roles(table)
            preparation, notices = learn_preparation(table, roles, site_may_share=site_may_share)
            _check_latitude(preparation)
            with connected(scheduler) if scheduler else nullcontext():
                arrays = cluster_arrays if scheduler else training_arrays
                X, y, weights, groups = arrays(table, preparation)
                X = model_inputs(preparation, X)
                summary = summarise(rows_of(X, y[:, None], weights), Resources.of(None))
                yield Dataset(
                    X, y, weights, groups, summary, preparation, notices, table, self.flags
                )

    def _roles(self, table: Table) -> Roles:
        def names(flag: str) -> tuple[str, ...]:
            """Split at commas, unless a comma is part of a column's name."""
            lists = (
                [text] if text in table.columns else text.split(",")
                for text in self.flags[flag] or ()
            )
            return tuple(name for names in lists for name in names if name.strip())

        return Roles(
            target=self.flags["target"],
            inputs=names("inputs"),
            ignore=names("ignore"),
            categorical=names("categorical"),
            weights=self.flags.get("weights"),
            lat=self.flags["lat"],
            lon=self.flags["lon"],
            groups=self.flags.get("groups"),
            sigma=self.flags.get("sigma"),
        )


def writing(
    path: Path | None, *, sparing: Iterable[Path]
) -> AbstractContextManager[BinaryIO | None]:
    """Open an output before the work starts, so that a bad path fails at once."""
    if path is None:
        return nullcontext()
    for other in sparing:
        if other.is_dir() and path.is_file() and any(map(path.samefile, parts_of(other))):
            raise ValueError(f"{path} is a part of the table in {other}. Choose another name.")
        if path.resolve() == other.resolve() or (
            path.is_file() and other.exists() and path.samefile(other)
        ):
            raise ValueError(
                f"Writing {path} would overwrite another file in use. Choose another name."
            )
    return atomic_write(path)


def _check_latitude(preparation: Preparation) -> None:
    column = preparation.inputs[0]
    if (
        preparation.on_globe
        and isinstance(column, NumberInput)
        and max(column.maximum, -column.minimum) > 90
    ):
        raise ValueError(
            f"The latitude {column.name!r} runs from {column.minimum:g} to {column.maximum:g}, "
            "beyond ±90°. If latitude and longitude are swapped, name them with --lat and --lon; "
            "if it is a colatitude, use 90 minus it; if a value means blank, give it to --missing."
        )
