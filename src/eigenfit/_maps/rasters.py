"""Coordinate systems and rasters, which the extra `geo` reads and writes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from eigenfit._data.geometry import Geometry
from eigenfit._messages import InputError, Remedy, listed, quoted
from eigenfit._types import Array

_DEGREES = ("lon", "longitude", "long"), ("lat", "latitude")
_PLANE = ("x", "easting"), ("y", "northing")


def geo_module(name: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise ValueError(
            f"{purpose} needs {name}. Install eigenfit with its extra 'geo'."
        ) from None


def coordinate_system(code: Any, geometry: Geometry) -> Any:
    """A pyproj.CRS that suits the geometry, from anything that pyproj takes."""
    pyproj = geo_module("pyproj", "A coordinate system")
    try:
        system = pyproj.CRS.from_user_input(code)
    except pyproj.exceptions.CRSError:
        raise ValueError(
            f"{quoted(str(code))} is no known coordinate system. Give a code such as EPSG:32735."
        ) from None
    if system.is_geographic and not geometry.is_round:
        raise InputError(
            f"{system.name} is in degrees, which are no x and y of a plane.",
            "give the projected system that they are in",
            Remedy("fit degrees with {}", "from_lat_lon"),
        )
    if geometry.is_round and not system.is_geographic:
        raise ValueError(
            f"{system.name} is projected, but this model's grid is in degrees. Leave it out, and "
            "reproject the grid afterwards."
        )
    return system


def is_raster(value: Any) -> bool:
    return hasattr(value, "dims") and len(value.dims) > 0


def open_raster(path: Path, name: str) -> Any:
    """Lazily, so that only the part under the grid is read. Of several layers, the one so named."""
    rioxarray = geo_module("rioxarray", "A raster")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Dataset has no geotransform")
            raster = rioxarray.open_rasterio(path.resolve(), mask_and_scale=True, cache=False)
    except OSError as error:
        raise ValueError(
            f"Cannot read {path} as a raster: {error} Give GeoTIFF or netCDF."
        ) from None
    if isinstance(raster, list):
        raise ValueError(f"{path} holds several grids. Keep only that of {quoted(name)}.")
    if hasattr(raster, "data_vars"):
        layers = dict(raster.data_vars)
    elif isinstance(bands := raster.attrs.get("long_name"), tuple):
        layers = {str(band): raster[k] for k, band in enumerate(bands)}
    else:
        layers = {name: raster}
    if not (found := [key for key in (name, "prediction") if key in layers]):
        raise ValueError(
            f"{path} has the layers {listed(list(layers))}. Name one {quoted(name)}, or keep one."
        )
    if layers[found[0]].rio.transform().is_identity:
        raise ValueError(f"{path} does not say where it lies. Give a georeferenced raster.")
    return layers[found[0]]


@dataclass(frozen=True)
class Raster:
    """The values of one input, at the centres of pixels."""

    name: str
    values: Any  # a DataArray on y and x, both rising
    system: Any  # a pyproj.CRS, if it is known
    is_round: bool

    @classmethod
    def of(cls, name: str, array: Any, geometry: Geometry, site: Sequence[str]) -> "Raster":
        """`site` has the model's names for its coordinates, which the raster's may share."""
        geo_module("rioxarray", "A raster")
        about = f"The raster of {quoted(name)}"
        if not hasattr(array, "ndim"):
            raise ValueError(f"{about} is a Dataset. Give one of its variables.")
        system = array.rio.crs and geo_module("pyproj", about).CRS.from_user_input(array.rio.crs)
        array = array.squeeze(drop=True)
        own = ((), ()) if geometry.is_round else ((site[0].lower(),), (site[1].lower(),))
        east, north = (
            [
                dim
                for dim in array.dims
                if str(dim).lower() in sum(names, ()) and dim in array.coords
            ]
            for names in zip(_DEGREES, _PLANE, own, strict=True)
        )
        if not (array.ndim == 2 and len(east) == len(north) == 1):
            raise ValueError(
                f"{about} must have two dimensions with coordinates, x and y or lon and lat, and "
                f"no rotation; got {listed([*map(str, array.dims)])}. Select one layer, or "
                "reproject it."
            )
        if system:
            is_round = system.is_geographic
        else:  # Any grid may call its axes x and y, but a latitude is never beyond a pole.
            is_named = str(north[0]).lower() in _DEGREES[1] and north[0] not in site
            is_round = is_named or (geometry.is_round and abs(array[north[0]]).max() <= 91)
        if is_round != geometry.is_round:
            found = system.name if system else "degrees" if is_round else "projected coordinates"
            wanted = "degrees" if geometry.is_round else "the plane of its x and y"
            raise _elsewhere(about, found, f"the model is in {wanted}")
        array = array.reset_coords(drop=True).rename({east[0]: "x", north[0]: "y"})
        return cls(name, array.sortby(["y", "x"]).transpose("y", "x"), system or None, is_round)

    def at(self, east: Array, north: Array, *, is_smooth: bool) -> tuple[Array, Array]:
        """Its values at a grid's points, row by row, and whether it has one there.

        They are bilinear if smooth, and otherwise the nearest. Blanks do not spread.
        """
        x, y = (self.values[axis].values.astype(float) for axis in "xy")
        if self.is_round:
            edge = _edges(x)[0]
            east = edge + (east - edge) % 360
        (columns, east, is_across), (rows, north, is_along) = _within(x, east), _within(y, north)
        near = self.values.isel(x=columns, y=rows).load()
        near = near.assign_coords(x=x[columns], y=y[rows])
        nearest = near.sel(x=east, y=north, method="nearest")
        is_covered = (is_along[:, None] & is_across & nearest.notnull().values).ravel()
        if not is_smooth:
            return nearest.values.ravel(), is_covered
        if near.dtype.kind not in "biuf" or np.isinf(near).any():
            raise ValueError(f"The raster of {quoted(self.name)} must hold finite numbers or NaN.")
        total, weight = (
            part.astype(float).interp(x=east, y=north).values.ravel()
            for part in (near.fillna(0), near.notnull())
        )
        return total / np.where(is_covered, weight, 1), is_covered


def _edges(centres: Array) -> tuple[float, float]:
    return (3 * centres[0] - centres[1]) / 2, (3 * centres[-1] - centres[-2]) / 2


def _within(centres: Array, points: Array) -> tuple[Array, Array, Array]:
    """The pixels on either side of the points, the points held among them, and which are on one."""
    (low, high), held = _edges(centres), points.clip(centres[0], centres[-1])
    above = np.searchsorted(centres, held).clip(1)
    return np.union1d(above - 1, above), held, (low <= points) & (points <= high)


def common_system(geometry: Geometry, own: Any, given: Any, rasters: Sequence[Raster]) -> Any:
    """The one that the model, the caller and the rasters agree on. None if they all say nothing."""
    codes = {"the model": own, "the grid": given}
    systems = {who: coordinate_system(code, geometry) for who, code in codes.items() if code}
    systems |= {f"the raster of {quoted(r.name)}": r.system for r in rasters if r.system}
    if not systems:
        return None
    (first, system), *others = systems.items()
    for who, other in others:
        # A height's datum does not move a place, and files spell one system in many ways.
        a, b = ((each.sub_crs_list or [each])[0] for each in (system, other))
        if not a.equals(b, ignore_axis_order=True) and (a.to_epsg() or -1) != b.to_epsg():
            raise _elsewhere(who[0].upper() + who[1:], other.name, f"{first} is in {system.name}")
    return system


def _elsewhere(who: str, system: str, but: str) -> ValueError:
    return ValueError(
        f"{who} is in another coordinate system, {system}, but {but}. eigenfit moves no "
        "coordinates: reproject a raster first, or the grid afterwards, as gdalwarp does."
    )
