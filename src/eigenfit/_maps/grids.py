"""A model's predictions on a grid of sites, with its other inputs from values or rasters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from eigenfit._arguments import integer, number
from eigenfit._backend.progress import listening, task
from eigenfit._backend.resources import FLOAT_BYTES, Resources
from eigenfit._backend.threads import spans
from eigenfit._data.geometry import Geometry
from eigenfit._data.locations import Locations
from eigenfit._estimators.base import Estimator, fitted_of, predict_rows
from eigenfit._estimators.joint import samples_at
from eigenfit._estimators.labels import class_names
from eigenfit._estimators.table_model import TableEstimator
from eigenfit._maps.rasters import Raster, common_system, geo_module, is_raster
from eigenfit._messages import InputError, Remedy, holding_warnings, issue, listed, quoted, warn
from eigenfit._tables import frames
from eigenfit._tables.encoder import Encoder
from eigenfit._tables.preparation import Input, NumberInput, Preparation
from eigenfit._tables.table import find_name
from eigenfit._types import Array, Seed

Region: TypeAlias = Sequence[float]  # west, east, south and north

GLOBE = (-180.0, 180.0, -90.0, 90.0)
_BAND_POINTS = 2**19
_MOST_POINTS = 2**28 - 1  # of float64 in one variable, as SciPy writes netCDF 3
_DECIMALS = 10  # so that ten steps of 0.1 make 1
_ANY = 1e300
_SMALLER = "give a wider spacing", Remedy("a smaller {}", "region")


@dataclass(frozen=True)
class Grid:
    geometry: Geometry
    east: Array
    north: Array
    spacing: float

    @classmethod
    def of(
        cls, geometry: Geometry, spacing: float, region: Region, *, is_closed: bool = False
    ) -> "Grid":
        """From the south-west corner, edges included. Unless closed, no meridian comes twice."""
        (west, east, south, north), is_round = region, geometry.is_round
        width = east + 360 - west if is_round and east < west else east - west
        is_within = not is_round or (south >= -90 and north <= 90 and width <= 360)
        if not (is_within and 0 <= width < math.inf and 0 <= north - south < math.inf):
            limits = " It may span 360° of longitude, and latitudes from −90 to 90." * is_round
            raise ValueError(
                f"A region is west, east, south and north, in that order; got {west:g}, {east:g}, "
                f"{south:g}, {north:g}.{limits}"
            )
        rows, columns = np.floor(np.divide([north - south, width], spacing) + 1e-6) + 1
        if rows * columns > _MOST_POINTS:
            raise InputError(
                f"A spacing of {spacing:g} makes {rows * columns:.2g} points, which is too many "
                "for memory or for one file.",
                *_SMALLER,
            )
        decimals = _DECIMALS + max(0, -math.floor(math.log10(spacing)) - 3)
        steps = np.round(spacing * np.arange(columns), decimals)
        if is_closed and not (is_round and steps[-1] == 360):
            raise ValueError(
                "Only a grid round the whole globe can be closed, and its spacing must divide 360°."
            )
        steps = steps[steps < 360] if is_round and not is_closed else steps
        northings = np.round(south + spacing * np.arange(rows), decimals).clip(max=north)
        return cls(geometry, np.round(west + steps, decimals) + 0.0, northings + 0.0, spacing)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.north), len(self.east)

    @property
    def axes(self) -> dict[str, tuple[Array, dict[str, str]]]:
        """The values and the CF attributes of each, northward first."""

        def axis(meaning: str, letter: str, **more: str) -> dict[str, str]:
            return {"standard_name": meaning, "long_name": meaning, "axis": letter, **more}

        if self.geometry.is_round:
            return {
                "lat": (self.north, axis("latitude", "Y", units="degrees_north")),
                "lon": (self.east, axis("longitude", "X", units="degrees_east")),
            }
        return {
            "y": (self.north, axis("projection_y_coordinate", "Y")),
            "x": (self.east, axis("projection_x_coordinate", "X")),
        }


def _around(locations: Locations, spacing: float) -> Region:
    """The least region that holds them, and whose edges are multiples of the spacing."""
    with np.errstate(over="ignore"):
        edges = np.round(np.divide(locations.extent, spacing), 6).clip(-_ANY, _ANY)
    (west, south), (east, north) = np.floor(edges[::2]) * spacing, np.ceil(edges[1::2]) * spacing
    if not locations.geometry.is_round:
        return west, east, south, north
    west, east = GLOBE[:2] if east - west >= 360 - 2 * spacing else (west, east)
    return west, east, max(south, -90), min(north, 90)


@dataclass(frozen=True)
class Covariates:
    """The inputs after the site. Each has a raster, or one value as the encoder takes it."""

    inputs: tuple[Input, ...]
    sources: tuple[Raster | float, ...]
    missing_codes: tuple[str, ...]

    @classmethod
    def of(cls, model: Estimator, at: Mapping[Any, Any]) -> "Covariates":
        fitted = fitted_of(model)
        geometry, preparation = fitted.predictor.scaling.geometry, fitted.preparation
        if preparation is None:
            names = getattr(model, "feature_names_in_", range(model.n_features_in_))
            columns = (NumberInput(str(name), 0, -_ANY, _ANY, decimal=".") for name in names)
            preparation = Preparation(None, tuple(columns))
        first = 2 if preparation.has_site else geometry.site_columns
        inputs, given = preparation.inputs[first:], _by_name(at, preparation.names, first)
        if lacking := [c.name for c in inputs if c.name not in given and c.treatment != "ignored"]:
            raise InputError(
                f"The model also needs the input {listed(lacking)} at each point of the grid.",
                Remedy("give a value or a raster with {}", "at"),
            )
        sources = tuple(
            Raster.of(column.name, value, geometry, preparation.names[:first])
            if is_raster(value := given.get(column.name))
            else _read(column, [value], preparation.missing_codes).item()
            for column in inputs
        )
        return cls(inputs, sources, preparation.missing_codes)

    @property
    def rasters(self) -> list[Raster]:
        return [source for source in self.sources if isinstance(source, Raster)]

    def rows(self, sites: Array, east: Array, north: Array, wanted: Array) -> tuple[Array, Array]:
        """The model's matrix at those of the wanted points that every raster covers, and which."""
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
    """A number may be written as in training, or plainly. A raster's 3.0 is the category 3."""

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


@dataclass(frozen=True)
class Map:
    """All that is asked of a grid, checked before any of the work."""

    model: Estimator
    grid: Grid
    covariates: Covariates
    system: Any  # a pyproj.CRS, if it is known
    with_std: bool
    max_distance: float | None
    samples: int
    seed: Seed

    @classmethod
    def of(
        cls,
        model: Any,
        spacing: float,
        region: Region | None,
        *,
        at: Mapping[Any, Any],
        std: bool,
        max_distance: float | None,
        crs: Any,
        samples: int,
        seed: Seed,
        is_closed: bool = False,
    ) -> "Map":
        model = model.estimator if isinstance(model, TableEstimator) else model
        if not isinstance(model, Estimator):
            raise ValueError(f"A grid needs one of eigenfit's models, not {type(model).__name__}.")
        fitted = fitted_of(model)
        geometry, locations = fitted.predictor.scaling.geometry, fitted.locations
        if not geometry.is_map:
            raise ValueError(
                "A map needs a site on a plane, or a site on the globe alone or beside other "
                "inputs, and this model has none. Fit it with --x and --y, or --lat and --lon; or "
                "in Python with geometry='plane', or on `from_lat_lon(lat, lon)`."
            )
        if not 0 < spacing < math.inf:
            unit = "of degrees" if geometry.is_round else "in the unit of x and y"
            raise ValueError(f"The spacing must be a positive number {unit}; got {spacing:g}.")
        if fitted.classes is not None and (std or samples):
            raise ValueError("A classifier's grid holds probabilities, with no std or samples.")
        if max_distance is not None and locations is None:
            raise InputError(
                "This model was saved without its sites, so no distance from them is known.",
                "fit it again",
                Remedy("leave out {}", "max_distance"),
            )
        if region is None:
            region = GLOBE if locations is None else _around(locations, spacing)
        grid = Grid.of(geometry, spacing, region, is_closed=is_closed)
        covariates = Covariates.of(model, at)
        own = fitted.preparation and fitted.preparation.crs
        system = common_system(geometry, own, crs, covariates.rasters)
        return cls(model, grid, covariates, system, std, max_distance, samples, seed)

    @property
    def labels(self) -> dict[str, str]:
        """Each layer's name, and its description. A target's own name may not be a valid one."""
        fitted = fitted_of(self.model)
        if fitted.classes is not None:
            return {f"probability_{name}": f"probability of {name}" for name in class_names(fitted)}
        count = fitted.predictor.n_targets
        unnamed = [fitted.target or "y"] if count == 1 else [f"y[{k}]" for k in range(count)]
        targets = (fitted.preparation and fitted.preparation.targets) or unnamed
        outputs = {"prediction": "{}"}
        if self.with_std:
            outputs["std"] = "standard deviation of a new measurement of {}"
        for draw in range(1, self.samples + 1):
            outputs[f"sample_{draw}"] = "conditional simulation of {}"
        return {
            name if count == 1 else f"{name}_{place}": label.format(target)
            for name, label in outputs.items()
            for place, target in enumerate(targets, 1)
        }

    def bands(self) -> Iterator[tuple[slice, Array]]:
        """Some rows of the grid at a time: (layers, rows, columns), with NaN where it is blank."""
        (height, width), is_empty = self.grid.shape, True
        if self.samples:  # They are joint, so all the points are drawn at once.
            self._require_memory(4)
        step = height if self.samples else max(_BAND_POINTS // width, 1)
        with task("Predicting the grid", height) as advance, holding_warnings() as warnings:
            for rows in spans(height, step):
                X, is_filled = self._rows(self.grid.east, self.grid.north[rows])
                layers = np.full((len(self.labels), len(is_filled)), np.nan)
                if len(X):
                    with listening(None):
                        layers[:, is_filled], is_empty = self._predicted(X).T, False
                yield rows, layers.reshape(len(layers), -1, width)
                advance(rows.stop - rows.start)
        for warning in {str(each): each for each in warnings}.values():
            issue(warning)
        if is_empty:
            warn(
                "The whole grid is blank: each point is off a raster, or too far from the data.",
                Remedy("check {}", "region"),
            )

    def layers(self, copies: int) -> Array:
        """The whole of it, if there is room for this many copies."""
        self._require_memory(copies)
        whole = np.empty((len(self.labels), *self.grid.shape))
        for rows, layers in self.bands():
            whole[:, rows] = layers
        return whole

    def far_share(self) -> float:
        """Of the area that is not blank, beyond the data's spacing from every site."""
        locations, grid = fitted_of(self.model).locations, self.grid
        east, north = (axis[:: 1 + len(axis) // 256] for axis in (grid.east, grid.north))
        with holding_warnings():
            X, is_filled = self._rows(east, north)
        if locations is None or not len(X):
            return 0.0
        areas = np.cos(np.radians(north * grid.geometry.is_round)).repeat(len(east))
        is_far = locations.distances(X[:, : grid.geometry.site_columns]) > locations.spacing
        return float(np.average(is_far, weights=areas[is_filled]))

    def _rows(self, east: Array, north: Array) -> tuple[Array, Array]:
        sites = self.grid.geometry.sites(east, north[:, None])
        locations = fitted_of(self.model).locations
        wanted = np.ones(len(sites), bool)
        if locations is not None and self.max_distance is not None:
            wanted = locations.distances(sites) <= self.max_distance
        return self.covariates.rows(sites, east, north, wanted)

    def _predicted(self, X: Array) -> Array:
        predicted = predict_rows(self.model, X, return_std=self.with_std)
        columns = [*predicted] if self.with_std else [predicted]
        if self.samples:
            draws = samples_at(
                self.model, X, self.samples, random_state=self.seed, include_noise=True
            )
            columns += list(np.moveaxis(draws, -1, 0))
        return np.column_stack(columns)

    def _require_memory(self, copies: int) -> None:
        points, resources = math.prod(self.grid.shape), Resources.of(None)
        if not resources.fits(floats := copies * len(self.labels) * points):
            raise InputError(
                f"A grid of {points:,} points needs about {floats * FLOAT_BYTES / 1e6:,.0f} MB of "
                f"memory, but the limit is {resources.memory / 1e6:,.0f} MB.",
                *_SMALLER,
                Remedy("fewer {}", "samples")
                if self.samples
                else Remedy("end {} in .csv", "--out"),
            )


def predict_grid(
    model: Any,
    spacing: float,
    *,
    region: Region | None = None,
    at: Mapping[Any, Any] | None = None,
    std: bool = False,
    max_distance: float | None = None,
    crs: Any = None,
    samples: int = 0,
    random_state: Seed = None,
) -> Any:
    """A model's map, as an xarray.Dataset on x and y, or on lat and lon.

    Parameters
    ----------
    model : any fitted model with a site on a plane or on the globe
    spacing : float
        The step between points: in the coordinates' unit on a plane, and in degrees on the globe.
    region : (west, east, south, north), or None to cover the data
    at : dict
        Each of the other inputs, by its name or its position in X: one value, or a DataArray to
        interpolate. Outside a DataArray, and where it is blank, so is the map.
    std : bool
        Add "std" beside "prediction". A classifier has "probability_<class>" in place of both.
    max_distance : float or None
        Leave blank whatever is farther from every training site; in kilometres on the globe.
    crs : anything that pyproj takes, such as "EPSG:32735"
        The system that the coordinates are in, unless the model or a DataArray tells it.
    samples : int
        Add this many conditional simulations, from "sample_1" on, drawn with `random_state`.
    """
    xarray = geo_module("xarray", "predict_grid")
    if not isinstance(at := {} if at is None else at, Mapping):
        raise ValueError(f"at must be a dict of the other inputs; got {type(at).__name__}.")
    wanted = Map.of(
        *(model, number("spacing", spacing), region_of(region, "region")),
        at=at,
        std=std,
        max_distance=None if max_distance is None else number("max_distance", max_distance),
        crs=crs,
        samples=integer("samples", samples, 0),
        seed=random_state,
    )
    axes, layers = wanted.grid.axes, zip(wanted.labels.items(), wanted.layers(1), strict=True)
    dataset = xarray.Dataset(
        {name: (list(axes), layer, {"long_name": label}) for (name, label), layer in layers},
        {name: (name, *axis) for name, axis in axes.items()},
    )
    geo_module("rioxarray", "predict_grid")
    return dataset if wanted.system is None else dataset.rio.write_crs(wanted.system)


def region_of(edges: Any, name: str) -> Region | None:
    """From four numbers, or their text. "data" is None."""
    is_text = isinstance(edges, str)
    if edges is None or (is_text and edges == "data"):
        return None
    try:
        west, east, south, north = map(float, edges.split(",") if is_text else edges)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be 'data', or four numbers, W,E,S,N, such as -30,60,20,75; got {edges!r}."
        ) from None
    return west, east, south, north
