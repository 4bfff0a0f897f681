"""A model's inputs other than the site, at a grid's points: each is one value, or a raster."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from eigenfit._estimators.base import Estimator, fitted_of
from eigenfit._maps.rasters import Raster, common_system, is_raster
from eigenfit._messages import InputError, Remedy, listed, quoted
from eigenfit._tables import frames
from eigenfit._tables.encoder import Encoder
from eigenfit._tables.preparation import Input, NumberInput, Preparation
from eigenfit._tables.table import find_name
from eigenfit._types import Array


@dataclass(frozen=True)
class Covariates:
    """The inputs after the site, and where each one's values come from."""

    inputs: tuple[Input, ...]
    sources: tuple[Raster | float, ...]  # A float is a value as the encoder takes it.
    missing_codes: tuple[str, ...]
    system: Any  # the pyproj.CRS that the model, the caller and the rasters share, or None

    @classmethod
    def of(cls, model: Estimator, at: Mapping[Any, Any], crs: Any) -> "Covariates":
        """Match `at` to the model's inputs. An exposure that it lacks is 1, which maps a rate."""
        fitted = fitted_of(model)
        geometry, preparation = fitted.predictor.scaling.geometry, fitted.preparation
        if preparation is None:
            names = getattr(model, "feature_names_in_", range(model.n_features_in_))
            preparation = Preparation(None, tuple(_any_number(str(name)) for name in names))
        first = 2 if preparation.has_site else geometry.site_columns
        inputs, given = preparation.inputs[first:], _by_name(at, preparation.names, first)
        if (exposure := _exposure_name(model, preparation)) is not None:
            given.setdefault(exposure, 1.0)
            # The prediction is proportional to the exposure, so no value of it is an extrapolation.
            inputs = tuple(_any_number(c.name) if c.name == exposure else c for c in inputs)
        if lacking := [c.name for c in inputs if c.name not in given and c.treatment != "ignored"]:
            raise InputError(
                f"The model also needs the input {listed(lacking)} at each point of the grid.",
                Remedy("give a value or a raster with {}", "at"),
            )
        rasters = {
            name: Raster.of(name, value, geometry, preparation.names[:first])
            for name, value in given.items()
            if is_raster(value)
        }
        system = common_system(geometry, preparation.crs, crs, list(rasters.values()))
        sources = tuple(
            rasters[column.name].in_unit_of(system, fitted.locations)
            if column.name in rasters
            else _read(column, [given.get(column.name)], preparation.missing_codes).item()
            for column in inputs
        )
        return cls(inputs, sources, preparation.missing_codes, system)

    def rows(self, sites: Array, east: Array, north: Array, wanted: Array) -> tuple[Array, Array]:
        """Return the model's input matrix, and a mask of the points that it has a row for.

        Those are the `wanted` points at which every raster has a value.
        """
        if not self.inputs:
            return sites[wanted], wanted
        values = np.empty((len(sites), len(self.inputs)))
        for column, source, out in zip(self.inputs, self.sources, values.T, strict=True):
            if not isinstance(source, Raster):
                out[:] = source
                continue
            is_number = isinstance(column, NumberInput)
            cells, is_covered = source.at(east, north, is_smooth=is_number)
            wanted = wanted & is_covered
            if is_number:
                out[:] = cells
            else:
                distinct, codes = np.unique(cells[wanted], return_inverse=True)
                out[wanted] = _read(column, list(distinct), self.missing_codes)[codes]
        encoder = Encoder(Preparation(None, self.inputs, missing_codes=self.missing_codes))
        encoder.warn(values[wanted], in_full=True)
        return np.hstack([sites[wanted], encoder.matrix(values[wanted])]), wanted


def _by_name(at: Mapping[Any, Any], names: Sequence[str], first: int) -> dict[str, Any]:
    """Return `at` with the inputs' own names as keys. The `first` names are the site's."""
    found = {}
    for key, value in at.items():
        is_position = isinstance(key, Integral) and 0 <= int(key) < len(names)
        name = names[key] if is_position else find_name(str(key), names, "The model", "input")
        if name in names[:first]:
            raise ValueError(f"The input {quoted(name)} is the grid's own site. Leave it out.")
        if name in found:
            raise ValueError(f"The input {quoted(name)} is given twice. Keep one.")
        found[name] = value
    return found


def _read(column: Input, cells: list[Any], missing: tuple[str, ...]) -> Array:
    """Return one input's values as the encoder takes them.

    A number may be written as in the training file, or plainly. A raster's 3.0 is the category 3.
    """

    def plain(cell: Any) -> Any:
        cell = cell.values[()] if hasattr(cell, "dims") else cell
        if np.ndim(cell):
            raise ValueError(
                f"The input {quoted(column.name)} needs one value, or an xarray.DataArray with "
                f"coordinates; got {type(cell).__name__}."
            )
        with suppress(ValueError):
            if isinstance(cell, str) and isinstance(column, NumberInput) and not column.unit:
                return float(cell)
        return int(cell) if isinstance(cell, np.floating) and cell.is_integer() else cell

    cells, alone = list(map(plain, cells)), Preparation(None, (column,), missing_codes=missing)
    try:
        return frames.read([cells], alone)[:, 0]
    except ValueError as error:
        kind = "a number" if isinstance(column, NumberInput) else "a date, such as 2024-05-31,"
        raise ValueError(
            f"The input {quoted(column.name)} needs {kind} or a raster; got "
            f"{quoted(str(cells[0]))}."
        ) from error


def _any_number(name: str) -> NumberInput:
    """Return a numeric input for which no value is outside the training range."""
    return NumberInput(name, minimum=-1e300, maximum=1e300, decimal=".")


def _exposure_name(model: Estimator, preparation: Preparation) -> str | None:
    column = preparation.exposure or getattr(model, "exposure", None)
    return preparation.names[int(column)] if isinstance(column, Integral) else column
