"""Coordinate systems and rasters, which the extra `geo` reads and writes."""

from importlib import import_module
from typing import Any

from eigenfit._data.geometry import Geometry
from eigenfit._messages import InputError, Remedy, quoted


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
