"""Writing a map to a file: CSV, netCDF under the CF conventions, or GeoTIFF."""

import io
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from scipy.io import netcdf_file

from eigenfit._maps.grids import Map
from eigenfit._maps.rasters import geo_module
from eigenfit._types import Array

# Written out here, so that a netCDF file of the globe does not need pyproj.
_WGS84 = {
    "grid_mapping_name": "latitude_longitude",
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "crs_wkt": 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]',
}


def write_csv(wanted: Map, stream: BinaryIO) -> None:
    grid = wanted.grid
    for rows, layers in wanted.bands():
        north, east = np.meshgrid(grid.north[rows], grid.east, indexing="ij")
        columns = dict(zip([*grid.axes, *wanted.labels], [north, east, *layers], strict=True))
        frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
        frame = frame if grid.geometry.is_round else frame.select("x", pl.exclude("x"))
        stream.write(frame.fill_nan(None).write_csv(include_header=rows.start == 0).encode())


def write_netcdf(wanted: Map, stream: BinaryIO) -> None:
    grid, system, layers = wanted.grid, wanted.system, wanted.layers(copies=4)
    mapping = system.to_cf() if system else _WGS84 if grid.geometry.is_round else None
    unit = wanted.units
    shared: dict[str, Any] = {"_FillValue": np.nan} | ({"units": unit} if unit else {})
    buffer = io.BytesIO()  # SciPy seeks in its file, and closes it
    with netcdf_file(buffer, "w", version=2) as file:
        file.Conventions, file.source = b"CF-1.8", b"eigenfit"
        for name, (values, attributes) in grid.axes.items():
            file.createDimension(name, len(values))
            _add_variable(file, name, (name,), values, _axis_unit(system, attributes))
        if mapping is not None:
            _set_attributes(file.createVariable("crs", "i", ()), mapping)
            file.variables["crs"].data[...] = 0
            shared |= {"grid_mapping": "crs", "coordinates": "crs"}
        labels = wanted.labels
        for name, label, layer in zip(
            _variable_names(list(labels)), labels.values(), layers, strict=True
        ):
            _add_variable(file, name, tuple(grid.axes), layer, {"long_name": label, **shared})
        file.flush()
        with buffer.getbuffer() as written:
            stream.write(written)
        buffer.close()


def _axis_unit(system: Any, attributes: dict[str, str]) -> dict[str, str]:
    return ({"units": system.cs_to_cf()[0]["units"]} if system else {}) | attributes


def _add_variable(
    file: netcdf_file, name: str, axes: tuple[str, ...], values: Array, about: Mapping[str, Any]
) -> None:
    variable = file.createVariable(name, "d", axes)
    variable[:] = values
    extremes = [np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)]
    _set_attributes(
        variable, {**about, "actual_range": extremes}
    )  # GMT reads a grid's extent from this


def _set_attributes(variable: Any, attributes: Mapping[str, Any]) -> None:
    """Set attributes as UTF-8 and float64. SciPy would write Latin-1 and single precision."""
    for name, value in attributes.items():
        setattr(variable, name, value.encode() if isinstance(value, str) else np.float64(value))


def _variable_names(names: list[str]) -> list[str]:
    """Return names that netCDF allows. If two would then be equal, all are numbered instead."""
    plain = [re.sub(r"[^\w.@+-]", "_", name, flags=re.ASCII) for name in names]
    is_clash = len(set(plain)) < len(plain)
    return [f"probability_{n}" for n in range(1, len(names) + 1)] if is_clash else plain


def write_geotiff(wanted: Map, stream: BinaryIO) -> None:
    """Write a band for each layer, with north up and each point at the centre of a pixel."""
    rasterio, grid = geo_module("rasterio", "GeoTIFF"), wanted.grid
    layers, step, (height, width) = wanted.layers(copies=3), grid.spacing, grid.shape
    corner = grid.east[0] - step / 2, grid.north[-1] + step / 2
    with rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            height=height,
            width=width,
            count=len(layers),
            dtype="float64",
            nodata=np.nan,
            interleave="band",
            crs=wanted.system or ("EPSG:4326" if grid.geometry.is_round else None),
            transform=rasterio.transform.from_origin(*corner, step, step),
        ) as file:
            file.write(layers[:, ::-1])
            file.descriptions, file.units = list(wanted.labels), [wanted.units or ""] * len(layers)
        stream.write(memory.getbuffer())


WRITERS = {".csv": write_csv, ".nc": write_netcdf, ".tif": write_geotiff, ".tiff": write_geotiff}
