"""`eigenfit grid` and `eigenfit coefficients`: a model's map or its harmonics, for other tools."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from eigenfit._arguments import number
from eigenfit._cli.applying import load_estimator
from eigenfit._cli.console import collecting_warnings, tell
from eigenfit._cli.dataset import writing
from eigenfit._estimators.base import fitted_of
from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._harmonics.dense import Normalization
from eigenfit._maps.coefficients import write_coefficients
from eigenfit._maps.grid_files import WRITERS
from eigenfit._maps.grid_points import parse_region
from eigenfit._maps.grids import Map
from eigenfit._maps.rasters import open_raster
from eigenfit._messages import quoted

_RASTERS = (".tif", ".tiff", ".nc", ".nc4", ".grd", ".vrt", ".asc", ".img")
_NOTABLE = 0.01  # A notice is given if this share of the map is far from the data.


def grid(path: Path, out: Path, flags: Mapping[str, Any]) -> None:
    region, suffix = parse_region(flags["region"], "--region"), out.suffix.lower()
    if suffix not in WRITERS:
        raise ValueError("A grid is netCDF, GeoTIFF or CSV. End --out in .nc, .tif or .csv.")
    if flags["units"] is not None and suffix == ".csv":
        raise ValueError("A CSV file has no place for --units. Leave it out, or end --out in .nc.")
    if flags["max_distance"] is not None:
        number("--max-distance", flags["max_distance"])
    model, at = load_estimator(path), _inputs(flags["at"] or ())
    rasters = {name: value for name, value in at.items() if isinstance(value, Path)}
    with (
        writing(out, sparing=[path, *rasters.values()]) as file,
        collecting_warnings(flags) as warnings,
    ):
        wanted = Map.of(
            *(model, flags["spacing"], region),
            at=at | {name: open_raster(raster, name) for name, raster in rasters.items()},
            units=flags["units"],
            is_closed=flags["closed"],
            **{name: flags[name] for name in ("std", "max_distance", "crs", "samples", "seed")},
        )
        assert file
        WRITERS[suffix](wanted, file)
    if not flags["quiet"]:
        tell(_notices(wanted, suffix))
    tell(warnings)


def _inputs(pairs: Sequence[str]) -> dict[str, str | Path]:
    """Return what each --at gives: a value as text, or the path of a raster."""
    found: dict[str, str | Path] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not value:
            raise ValueError(f"--at takes NAME=VALUE or NAME=FILE; got {quoted(pair)}.")
        if name in found:
            raise ValueError(f"--at gives {quoted(name)} twice. Keep one.")
        suffix, is_file = Path(value).suffix.lower(), Path(value).is_file()
        if suffix in _RASTERS and not is_file:
            raise ValueError(f"There is no raster {value}. Check the name given to --at.")
        found[name] = Path(value) if is_file and suffix[1:2].isalpha() else value
    return found


def _notices(wanted: Map, suffix: str) -> Iterator[str]:
    grid, locations = wanted.grid, fitted_of(wanted.model).locations
    is_round = grid.geometry.is_round
    if locations and wanted.max_distance is None and (share := wanted.far_share()) >= _NOTABLE:
        reach = f"{float(f'{locations.spacing:.2g}'):.10g}"
        yield (
            f"{share:.0%} of the map is over {reach}{' km' * is_round} from every site, too far "
            f"from the data to trust. To leave it blank, pass --max-distance {reach}."
        )
    if not is_round and wanted.system is None and suffix != ".csv":
        yield "The file has no coordinate system. To place it on other maps, name one with --crs."
    if is_round and suffix == ".nc" and np.isclose(len(grid.east) * grid.spacing, 360):
        yield "No meridian comes twice. To shift its longitudes in GMT, as -Rg does, pass --closed."


def coefficients(path: Path, normalization: str, out: Path, *, with_std: bool) -> None:
    model = load_estimator(path)
    if not isinstance(model, HarmonicRegressor) or model.n_features_in_ != 3:
        raise ValueError(
            f"{path} holds no harmonics on the globe. Fit a latitude and a longitude with --model "
            "harmonic."
        )
    with writing(out, sparing=[path]) as file:
        if file:
            write_coefficients(model, cast(Normalization, normalization), file, with_std=with_std)
