"""From a file and its flags to the arrays that a model is fitted on, here or on a Dask cluster."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eigenfit._atomic import atomic_write
from eigenfit._backend.arrays import rows_of
from eigenfit._backend.resources import Resources
from eigenfit._cli.console import collecting_warnings, tell
from eigenfit._data.geometry import Geometry
from eigenfit._data.scaling import Summary, summarise
from eigenfit._estimators.labels import labels_at
from eigenfit._estimators.table_model import model_inputs
from eigenfit._maps.rasters import coordinate_system
from eigenfit._tables.classes import typed
from eigenfit._tables.columns import Roles, infer_preparation
from eigenfit._tables.matrices import (
    cluster_arrays,
    require_parquet,
    training_arrays,
    training_places,
)
from eigenfit._tables.opening import open_table
from eigenfit._tables.options import ReadOptions
from eigenfit._tables.parquet import parts_of
from eigenfit._tables.preparation import NumberInput, Preparation
from eigenfit._tables.table import Table

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    if find_spec("distributed") is None:
        raise ValueError("--scheduler needs Dask. Install eigenfit with its extra 'dask'.")
    from distributed import Client, KilledWorker

    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)  # It logs whole tracebacks.
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check that it is running, and "
            "that the address is like tcp://HOST:8786."
        ) from error
    with client:
        try:
            _check_installed(client, address)
            yield
        except KilledWorker as error:
            raise ValueError(
                f"Several workers of {address} died on the same task, most likely for lack of "
                "memory. Give them more, or lower --max-memory."
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ValueError(
                f"Lost the Dask scheduler at {address}. Start it again, and repeat the fit."
            ) from error


def _check_installed(client: Any, address: str) -> None:
    def has_eigenfit() -> bool:  # Local, so that it is sent whole and not by name.
        return find_spec("eigenfit") is not None

    workers = client.run(has_eigenfit)
    found = {f"scheduler at {address}": client.run_on_scheduler(has_eigenfit)}
    found |= {f"worker at {worker}": has for worker, has in workers.items()}
    if lacking := [where for where, has in found.items() if not has]:
        raise ValueError(
            f"The Dask {lacking[0]} cannot import eigenfit. Install the same version on the "
            "scheduler and on every worker."
        )
    if not workers:
        tell([f"Waiting for workers to join {address}."])


@dataclass(frozen=True)
class Dataset:
    """A training file as arrays, with the preparation that made them and the notices to show."""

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
        """The number of rows whose weight is positive."""
        return self.summary.count

    @property
    def geometry(self) -> str:
        if self.preparation.on_plane:
            return "plane"
        if self.preparation.on_globe:
            return "globe" if len(self.preparation.inputs) > 2 else "sphere"
        return self.summary.geometry if self.preparation.is_numeric else "table"

    @property
    def target(self) -> str:
        return self.preparation.targets[0]

    def in_system(self, crs: str | None) -> "Dataset":
        if crs is None:
            return self
        if not self.preparation.on_plane:
            raise ValueError("--crs is that of a plane. Name its coordinates with --x and --y.")
        coordinate_system(crs, Geometry.of("plane", 2))
        return replace(self, preparation=replace(self.preparation, crs=crs))

    def in_blocks(self, size: float | None) -> "Dataset":
        """Return the dataset with its rows grouped by the square that holds their site."""
        if size is None:
            return self
        geometry = Geometry.of(self.geometry, self.X.shape[1])
        if not geometry.is_map:
            raise ValueError(
                "--blocks needs sites. Name them with --x and --y, or --lat and --lon."
            )
        squares = geometry.blocks(np.asarray(self.X[:, : geometry.site_columns]), size)
        groups = np.unique(squares @ [1, 1j], return_inverse=True)[1]
        if not groups.any():
            raise ValueError(f"One block of side {size:g} holds every site. Make --blocks smaller.")
        notice = f"Validation leaves out each of {groups.max() + 1:,} blocks of side {size:g}"
        notices = [*self.notices, notice + " km" * geometry.is_round + "."]
        return replace(self, groups=groups, notices=notices)

    def collecting_warnings(self) -> AbstractContextManager[list[str]]:
        """Collect the library's warnings, which then name rows by their lines in the file."""
        return collecting_warnings(
            self.flags, partial(training_places, self.table, self.preparation)
        )


@dataclass(frozen=True)
class Source:
    """A file, and the flags that say how to read it."""

    path: Path
    flags: Mapping[str, Any]  # all of a command's, by name

    def open(self) -> AbstractContextManager[Table]:
        options: dict[str, Any] = {
            field.name: self.flags.get(field.name) for field in fields(ReadOptions)
        }
        codes = options["missing"] or ()
        options["missing"] = tuple(code for code in codes if code != "none")
        options["seeks_placeholders"] = "none" not in codes
        return open_table(self.path, ReadOptions(**options))

    def notify(self, notices: Iterable[str]) -> None:
        if not self.flags["quiet"]:
            tell(notices)

    @contextmanager
    def dataset(
        self,
        scheduler: str | None = None,
        *,
        site_may_share: bool = False,
        classify: bool | None = False,
    ) -> Iterator[Dataset]:
        with self.open() as table:
            if scheduler:
                require_parquet(table)
            roles = self._roles(table)
            preparation, notices = infer_preparation(
                table, roles, site_may_share=site_may_share, classify=classify
            )
            _check_latitude(preparation)
            with connected(scheduler) if scheduler else nullcontext():
                arrays = cluster_arrays if scheduler else training_arrays
                X, y, weights, groups = arrays(table, preparation)
                X = model_inputs(preparation, X)
                # Several targets may have blanks, and only the inputs' statistics are needed.
                summary = summarise(rows_of(X, X[:, :1], weights), Resources.of(None))
                if preparation.classes:
                    y = labels_at(typed(preparation.classes), y)
                data = Dataset(
                    X, y, weights, groups, summary, preparation, notices, table, self.flags
                )
                yield data.in_system(self.flags.get("crs")).in_blocks(self.flags.get("blocks"))

    def _roles(self, table: Table) -> Roles:
        def names(flag: str) -> tuple[str, ...]:
            """Split at commas, unless a comma is part of a column's name."""
            lists = (
                [text] if text in table.columns else text.split(",")
                for text in self.flags[flag] or ()
            )
            return tuple(name for names in lists for name in names if name.strip())

        lists = {flag: names(flag) for flag in ("inputs", "ignore", "categorical")}
        single = ("weights", "lat", "lon", "x", "y", "groups", "sigma", "exposure")
        given: dict[str, Any] = lists | {flag: self.flags.get(flag) for flag in single}
        targets = self.flags["target"]
        target, *others = [targets] if isinstance(targets, str) else targets
        return Roles(target, other_targets=tuple(others), **given)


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
