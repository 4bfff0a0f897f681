"""Coordinate systems and rasters, which the extra `geo` reads and writes."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from eigenfit._data.geometry import Geometry
from eigenfit._data.locations import Locations
from eigenfit._messages import InputError, Remedy, listed, quoted
from eigenfit._types import Array

# What an axis may be called, by its name or by its CF attributes standard_name, axis and units.
_LATITUDE = {"lat", "latitude", "degrees_north"}
_NORTH = {*_LATITUDE, "y", "northing", "projection_y_coordinate"}
_EAST = {"lon", "long", "longitude", "degrees_east", "x", "easting", "projection_x_coordinate"}
_FILL = 1e20  # A larger value is a fill value, such as netCDF's default, even if none is declared.


def geo_module(name: str, purpose: str) -> Any:
    """Import a module of the extra `geo`, or say that `purpose` needs it."""
    try:
        return import_module(name)
    except ImportError:
        raise ValueError(
            f"{purpose} needs {name}. Install eigenfit with its extra 'geo'."
        ) from None


def coordinate_system(code: Any, geometry: Geometry) -> Any:
    """Return the pyproj.CRS that `code` names, after checking that it suits the geometry."""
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
    """Open a file lazily, and return its only layer, or that called `name`, as a DataArray.

    xarray reads netCDF, since it knows the axes by name. GDAL reads every other format.
    """
    rioxarray, xarray = geo_module("rioxarray", "A raster"), geo_module("xarray", "A raster")
    try:
        if xarray.backends.NetCDF4BackendEntrypoint().guess_can_open(path):
            geo_module("netCDF4", "A netCDF raster")
            undecoded = {"mask_and_scale": False, "decode_times": False, "decode_timedelta": False}
            file = xarray.open_dataset(path, decode_coords="all", cache=False, **undecoded)
            layers = {str(key): layer for key, layer in file.items() if layer.ndim > 1}
        else:
            layers = _gdal_bands(rioxarray, path)
    except OSError as error:
        raise ValueError(
            f"Cannot read {path} as a raster: {error} Give GeoTIFF or netCDF."
        ) from None
    found = list(layers) if len(layers) == 1 else [k for k in (name, "prediction") if k in layers]
    if not found:
        raise ValueError(
            f"{path} has the layers {listed(list(layers)) or '(none)'}. Name one {quoted(name)}, "
            "or keep only one."
        )
    return layers[found[0]]


def _gdal_bands(rioxarray: Any, path: Path) -> dict[str, Any]:
    """Return each band of a file under its description."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        file = rioxarray.open_rasterio(
            path.resolve(), mask_and_scale=True, band_as_variable=True, cache=False
        )
    if isinstance(file, list) or file.rio.transform().is_identity:
        raise ValueError(f"{path} does not say where it lies. Give one georeferenced grid.")
    names = [str(band.attrs.get("long_name", key)) for key, band in file.items()]
    return dict(zip(names if len(set(names)) == len(names) else file, file.values(), strict=True))


@dataclass(frozen=True)
class Raster:
    """The values of one input, at the centres of pixels."""

    name: str
    values: Any  # a DataArray on y and x, both rising
    system: Any  # a pyproj.CRS, if it is known
    is_round: bool
    limits: Array  # A number outside them is blank.

    @classmethod
    def of(cls, name: str, array: Any, geometry: Geometry, site: Sequence[str]) -> "Raster":
        """Check and decode a DataArray. Its axes may also have the model's own names, in `site`."""
        geo_module("rioxarray", "A raster")
        about = f"The raster of {quoted(name)}"
        if not hasattr(array, "ndim"):
            raise ValueError(f"{about} is a Dataset. Give one of its variables.")
        system = array.rio.crs and geo_module("pyproj", about).CRS.from_user_input(array.rio.crs)
        array, limits = _decoded(array, about), _valid_range(array, about)
        own = [set(), set()] if geometry.is_round else [{each.lower()} for each in site]
        east, north = (
            [dim for dim in array.indexes if _axis_names(array[dim]) & names]
            for names in (_EAST | own[0], _NORTH | own[1])
        )
        if not (array.ndim == 2 and len(east) == len(north) == 1 and east != north):
            raise ValueError(
                f"{about} must have two dimensions with coordinates, x and y or lon and lat, and "
                f"no rotation; got {listed([*map(str, array.dims)])}. Select one layer, or "
                "reproject it."
            )
        if system:  # A rotated pole's system is geographic too, but is derived from another.
            is_round = system.is_geographic and not system.is_derived
        else:  # Any grid may call its axes x and y, but a latitude is never beyond a pole.
            is_named = bool(_axis_names(array[north[0]]) & _LATITUDE) and north[0] not in site
            is_round = is_named or (geometry.is_round and abs(array[north[0]]).max() <= 91)
        if is_round != geometry.is_round:
            found = system.name if system else "degrees" if is_round else "projected coordinates"
            wanted = "degrees" if geometry.is_round else "the plane of its x and y"
            raise _other_system(about, found, f"the model is in {wanted}")
        array = array.rename({east[0]: "x", north[0]: "y"}).sortby(["y", "x"]).transpose("y", "x")
        return cls(name, array, system or None, is_round, limits)

    def in_unit_of(self, system: Any, sites: Locations | None) -> "Raster":
        """Return the raster with its axes converted to the unit of the grid's coordinate system.

        Without a system, the model's unit is unknown. Axes that are not in metres are then taken
        to be in that unit only if they reach the middle of the training sites.
        """
        values = self.values
        for k, axis in enumerate("xy"):
            if self.is_round or not (unit := str(values[axis].attrs.get("units", ""))):
                continue
            about = f"The raster of {quoted(self.name)} has its axes in {quoted(unit)}"
            centres, metres = values[axis].values.astype(float), _metres_in(unit)
            if system is not None:
                if metres is None:
                    raise ValueError(f"{about}, which is no known length. Convert them to metres.")
                factor = metres / system.axis_info[0].unit_conversion_factor
                if not math.isclose(factor, 1, rel_tol=1e-5):  # "feet" may mean either foot.
                    values = values.assign_coords({axis: centres * factor})
            elif metres not in (None, 1) and sites is not None:
                low, high = _outer_edges(centres)
                if not low <= np.median(sites.coordinates[:, k]) <= high:
                    raise InputError(
                        f"{about}, and the model's sites seem to be in another unit.",
                        Remedy("name their coordinate system with {}", "crs"),
                        "convert the axes to their unit",
                    )
        return replace(self, values=values)

    def at(self, east: Array, north: Array, *, is_smooth: bool) -> tuple[Array, Array]:
        """Return the values at a grid's points, row by row, and a mask of those that have one.

        They are interpolated bilinearly if `is_smooth`, and are otherwise the nearest pixel's. A
        point is blank only if its nearest pixel is.
        """
        x, y = (self.values[axis].values.astype(float) for axis in "xy")
        if self.is_round:
            edge = _outer_edges(x)[0]
            east = edge + (east - edge) % 360
        (columns, east, is_across), (rows, north, is_along) = _locate(x, east), _locate(y, north)
        near = self.values.isel(x=columns, y=rows).load()
        near = near.assign_coords(x=x[columns], y=y[rows])
        if near.dtype.kind in "iuf":
            near = near.where((self.limits[0] <= near) & (near <= self.limits[1]))
        nearest = near.sel(x=east, y=north, method="nearest")
        is_covered = (is_along[:, None] & is_across & nearest.notnull().values).ravel()
        if not is_smooth:
            return nearest.values.ravel(), is_covered
        if near.dtype.kind not in "biuf":
            raise ValueError(f"The raster of {quoted(self.name)} must hold numbers.")
        total, weight = (
            part.astype(float).interp(x=east, y=north).values.ravel()
            for part in (near.fillna(0), near.notnull())
        )
        return total / np.where(is_covered, weight, 1), is_covered


def _decoded(array: Any, about: str) -> Any:
    """Return a DataArray with its no-data value, scale and offset applied, and no axis of one step.

    xarray and rioxarray keep these in `attrs` until they are applied, so none is applied twice.
    """
    if {"scales", "offsets"} & array.attrs.keys():
        raise ValueError(f"{about} has a scale for each band. Open it with mask_and_scale=True.")
    if not {"_FillValue", "missing_value"} & {*array.attrs, *array.encoding}:
        nodata = array.rio.nodata  # which rioxarray finds under other names too
        array = array if nodata is None else array.assign_attrs(_FillValue=nodata)
    layer = (
        array.squeeze(drop=True).reset_coords(drop=True).drop_encoding().to_dataset(name="layer")
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has multiple fill values")
        return geo_module("xarray", about).decode_cf(layer, decode_timedelta=False)["layer"]


def _valid_range(array: Any, about: str) -> Array:
    """Return the least and the greatest value that is not blank. xarray leaves this to its caller.

    CF gives them in the units of the stored numbers, so they hold only for an array that is as its
    file has it. xarray drops the `encoding` of an array that has been changed.
    """
    attrs, widest = array.attrs, np.array([-_FILL, _FILL])
    limits = np.asarray(attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")]))
    is_stored = "source" in array.encoding and not {"scale_factor", "add_offset"} & {
        *array.encoding
    }
    if not is_stored or limits.dtype != array.dtype or limits.dtype.kind not in "iuf":
        return widest
    limits = _decoded(type(array)(limits, attrs=attrs), about).values
    return np.sort(np.where(np.isnan(limits), widest, limits))


def _axis_names(axis: Any) -> set[str]:
    meaning = axis.attrs.get("standard_name") or axis.attrs.get("axis")
    return {str(name).lower() for name in (axis.name, meaning, axis.attrs.get("units"))}


def _metres_in(unit: str) -> float | None:
    """Return the length of a unit such as "km", "meters" or "0.3048 metre", or None if unknown."""
    spelt = unit.strip().lower().replace("meter", "metre").replace("feet", "foot").replace("_", " ")
    count, name = re.findall(r"(\d+\.?\d*)?\s*(.*?)s?$", spelt)[0]
    for known in geo_module("pyproj", "A raster").get_units_map(category="linear").values():
        if name in (known.name.lower(), known.proj_short_name):
            return float(count or 1) * float(known.conv_factor)
    return None


def _outer_edges(centres: Array) -> tuple[float, float]:
    return (3 * centres[0] - centres[1]) / 2, (3 * centres[-1] - centres[-2]) / 2


def _locate(centres: Array, points: Array) -> tuple[Array, Array, Array]:
    """Find points along one axis of a raster.

    Return the pixels on either side of them, the points clipped to the range of the pixels'
    centres, and a mask of those that lie on the raster.
    """
    (low, high), clipped = _outer_edges(centres), points.clip(centres[0], centres[-1])
    above = np.searchsorted(centres, clipped).clip(1)
    return np.union1d(above - 1, above), clipped, (low <= points) & (points <= high)


def common_system(geometry: Geometry, own: Any, given: Any, rasters: Sequence[Raster]) -> Any:
    """Return the system that the model, the caller and the rasters agree on, if any names one."""
    codes = {"the model": own, "the grid": given}
    systems = {who: coordinate_system(code, geometry) for who, code in codes.items() if code}
    systems |= {f"the raster of {quoted(r.name)}": r.system for r in rasters if r.system}
    if not systems:
        return None
    (first, system), *others = systems.items()
    for who, other in others:
        # Ignore a vertical datum, and compare EPSG codes: files spell one system in many ways.
        a, b = ((each.sub_crs_list or [each])[0] for each in (system, other))
        if not a.equals(b, ignore_axis_order=True) and (a.to_epsg() or -1) != b.to_epsg():
            raise _other_system(
                who[0].upper() + who[1:], other.name, f"{first} is in {system.name}"
            )
    return system


def _other_system(who: str, system: str, but: str) -> ValueError:
    return ValueError(
        f"{who} is in another coordinate system, {system}, but {but}. eigenfit moves no "
        "coordinates: reproject a raster first, or the grid afterwards, as gdalwarp does."
    )
