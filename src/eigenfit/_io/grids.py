"""A model's predictions on a grid of latitudes and longitudes, as CF netCDF or as CSV."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import polars as pl
from scipy.io import netcdf_file

from eigenfit._backend.progress import listening, task
from eigenfit._backend.resources import Resources
from eigenfit._backend.threads import spans
from eigenfit._data.geometry import from_lat_lon
from eigenfit._estimators.base import Regressor, fitted_of, predict_rows
from eigenfit._types import Array

_BAND_POINTS = 2**19
_MOST_POINTS = 2**28 - 1  # of float64 in one variable, as SciPy writes netCDF 3
_DECIMALS = 10  # so that ten steps of 0.1 make 1


@dataclass(frozen=True)
class Grid:
    lat: Array
    lon: Array

    @classmethod
    def of(cls, spacing: float, west: float, east: float, south: float, north: float) -> "Grid":
        """From the south-west corner. The edges are included, but no meridian comes twice."""
        width = east - west if east >= west else east + 360 - west
        if not (-90 <= south <= north <= 90 and 0 <= width <= 360):
            raise ValueError(
                "A region is west, east, south and north, in that order. It may span 360° of "
                f"longitude, and latitudes from −90 to 90; got {west:g}, {east:g}, {south:g}, "
                f"{north:g}."
            )
        if not 0 < spacing < math.inf:
            raise ValueError(f"The spacing must be a positive number of degrees; got {spacing:g}.")
        rows, columns = np.floor(np.divide([north - south, width], spacing) + 1e-9) + 1
        if rows * columns > _MOST_POINTS:
            raise ValueError(
                f"A spacing of {spacing:g}° makes {rows * columns:.2g} points, which is too many "
                "for one file. Give a wider spacing, or a smaller region."
            )
        lat = np.round(south + spacing * np.arange(rows), _DECIMALS).clip(max=north)
        lon = np.round(spacing * np.arange(columns), _DECIMALS)
        return cls(lat + 0.0, np.round(west + lon[lon < 360], _DECIMALS) + 0.0)


def predicts_from_sites(model: Regressor) -> bool:
    """Whether its only input is a site on the ordinary sphere."""
    scaling = fitted_of(model).predictor.scaling
    geometry = scaling.geometry
    return geometry.is_round and geometry.is_map and model.n_features_in_ == geometry.site_columns


def write_csv(model: Regressor, grid: Grid, stream: BinaryIO, *, with_std: bool) -> None:
    for rows, values in _bands(model, grid, with_std=with_std):
        lat, lon = np.meshgrid(grid.lat[rows], grid.lon, indexing="ij")
        frame = pl.DataFrame({"lat": lat.ravel(), "lon": lon.ravel(), **values})
        stream.write(frame.write_csv(include_header=rows.start == 0).encode())


def write_netcdf(
    model: Regressor, grid: Grid, stream: BinaryIO, *, with_std: bool, units: str | None
) -> None:
    labels, points = _labels(model, with_std=with_std), len(grid.lat) * len(grid.lon)
    Resources.of(None).require(
        3 * len(labels) * points, f"A netCDF grid of {points:,} points", "write CSV"
    )
    buffer = io.BytesIO()  # SciPy seeks in its file, and closes it
    with netcdf_file(buffer, "w", version=2) as file:
        file.Conventions, file.source = b"CF-1.8", b"eigenfit"
        _add_axis(file, "lat", grid.lat, "latitude", "degrees_north", "Y")
        _add_axis(file, "lon", grid.lon, "longitude", "degrees_east", "X")
        for name, label in labels.items():
            variable = file.createVariable(name, "d", ("lat", "lon"))
            variable.long_name = label.encode()
            if units:
                variable.units = units.encode()
        for rows, values in _bands(model, grid, with_std=with_std):
            for name, column in values.items():
                file.variables[name][rows] = column.reshape(-1, len(grid.lon))
        for variable in file.variables.values():  # GMT reads a grid's extent from this
            variable.actual_range = np.array([variable.data.min(), variable.data.max()])
        file.flush()
        stream.write(buffer.getvalue())
        buffer.close()


def _add_axis(
    file: netcdf_file, name: str, values: Array, meaning: str, units: str, axis: str
) -> None:
    file.createDimension(name, len(values))
    variable = file.createVariable(name, "d", (name,))
    variable[:] = values
    variable.standard_name = variable.long_name = meaning.encode()
    variable.units, variable.axis = units.encode(), axis.encode()


def _labels(model: Regressor, *, with_std: bool) -> dict[str, str]:
    """Each output's name, and its description. A target's own name may not be a valid one."""
    fitted = fitted_of(model)
    count, named = (
        fitted.predictor.n_targets,
        fitted.preparation.targets if fitted.preparation else (),
    )
    targets = named or ([fitted.target or "y"] if count == 1 else [f"y[{k}]" for k in range(count)])
    outputs = {"prediction": "{}"}
    if with_std:
        outputs["std"] = "standard deviation of a new measurement of {}"
    return {
        name if count == 1 else f"{name}_{number}": label.format(target)
        for name, label in outputs.items()
        for number, target in enumerate(targets, 1)
    }


def _bands(
    model: Regressor, grid: Grid, *, with_std: bool
) -> Iterator[tuple[slice, dict[str, Array]]]:
    names = _labels(model, with_std=with_std)
    with task("Predicting the grid", len(grid.lat)) as advance:
        for rows in spans(len(grid.lat), max(_BAND_POINTS // len(grid.lon), 1)):
            sites = from_lat_lon(grid.lat[rows, None], grid.lon)
            with listening(None):
                outputs = predict_rows(model, sites, return_std=with_std)
            columns = np.column_stack(outputs if with_std else [outputs]).T
            yield rows, dict(zip(names, columns, strict=True))
            advance(rows.stop - rows.start)
