"""A model's predictions on a grid, as named layers."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eigenfit._arguments import integer, number
from eigenfit._backend.progress import listening, task
from eigenfit._backend.resources import FLOAT_BYTES, Resources
from eigenfit._backend.threads import spans
from eigenfit._estimators.base import Estimator, fitted_of, predict_rows
from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.joint import samples_at
from eigenfit._estimators.labels import class_names
from eigenfit._estimators.table_model import TableModel
from eigenfit._maps.covariates import Covariates
from eigenfit._maps.grid_points import FEWER_POINTS, Edges, Grid, Region, edges_of, parse_region
from eigenfit._maps.rasters import geo_module
from eigenfit._messages import InputError, Remedy, holding_warnings, issue, warn
from eigenfit._types import Array, Seed

_BAND_POINTS = 2**19  # predicted at a time
_MOST_SAMPLES = 2**16 - 3  # A GeoTIFF holds these beside the prediction and its std.


@dataclass(frozen=True)
class Map:
    """A request for a map, checked before any prediction is made."""

    model: Estimator
    grid: Grid
    covariates: Covariates
    labels: dict[str, str]  # each layer's name, and its description
    units: str | None  # the target's
    with_std: bool
    max_distance: float | None
    samples: int
    seed: Seed

    @classmethod
    def of(
        cls,
        model: Any,
        spacing: float,
        region: Region,
        *,
        at: Mapping[Any, Any],
        std: bool,
        max_distance: float | None,
        crs: Any,
        samples: int,
        seed: Seed,
        units: str | None = None,
        is_closed: bool = False,
    ) -> "Map":
        model = model.estimator if isinstance(model, TableModel) else model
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
        if max_distance is not None and locations is None:
            raise InputError(
                "This model was saved without its sites, so no distance from them is known.",
                "fit it again",
                Remedy("leave out {}", "max_distance"),
            )
        grid = Grid.of(geometry, spacing, edges_of(region, locations, spacing), is_closed=is_closed)
        if samples:  # They are joint draws, so all the points are held at once.
            layers = (1 + std + samples) * fitted.predictor.n_targets
            _require_memory(grid, 4 * layers, Remedy("fewer {}", "samples"))
        if samples > _MOST_SAMPLES:
            raise InputError(
                f"A grid holds at most {_MOST_SAMPLES:,} samples; got {samples:,}.",
                Remedy("ask for fewer {}", "samples"),
            )
        labels, covariates = _labels(fitted, std, samples, units), Covariates.of(model, at, crs)
        return cls(model, grid, covariates, labels, units, std, max_distance, samples, seed)

    @property
    def system(self) -> Any:
        """The grid's pyproj.CRS, or None if it is not known."""
        return self.covariates.system

    def bands(self) -> Iterator[tuple[slice, Array]]:
        """Yield some rows of the grid at a time, as (layers, rows, columns). A blank is NaN."""
        (height, width), is_empty = self.grid.shape, True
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
        """Return the whole map, or refuse if memory would not hold this many copies of it."""
        _require_memory(self.grid, copies * len(self.labels), Remedy("end {} in .csv", "--out"))
        whole = np.empty((len(self.labels), *self.grid.shape))
        for rows, layers in self.bands():
            whole[:, rows] = layers
        return whole

    def far_share(self) -> float:
        """Return the share of the mapped area that is too far from every site to trust."""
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


def _labels(fitted: Fitted, std: bool, samples: int, units: str | None) -> dict[str, str]:
    """Return each layer's name and description.

    Several targets are numbered, since a target's own name may not be valid in a file.
    """
    if classes := class_names(fitted):
        if std or samples:
            raise ValueError("A classifier's grid holds probabilities, with no std or samples.")
        if units is not None:
            raise ValueError("A classifier's grid holds probabilities. Leave out --units.")
        return {f"probability_{name}": f"probability of {name}" for name in classes}
    count = fitted.predictor.n_targets
    unnamed = [fitted.target or "y"] if count == 1 else [f"y[{k}]" for k in range(count)]
    targets = (fitted.preparation and fitted.preparation.targets) or unnamed
    outputs = {"prediction": "{}"}
    if std:
        outputs["std"] = "standard deviation of a new measurement of {}"
    for draw in range(1, samples + 1):
        outputs[f"sample_{draw}"] = "conditional simulation of {}"
    return {
        name if count == 1 else f"{name}_{place}": label.format(target)
        for name, label in outputs.items()
        for place, target in enumerate(targets, 1)
    }


def _require_memory(grid: Grid, floats_per_point: int, remedy: Remedy) -> None:
    points, resources = math.prod(grid.shape), Resources.of(None)
    if not resources.fits(floats := floats_per_point * points):
        raise InputError(
            f"A grid of {points:,} points needs about {floats * FLOAT_BYTES / 1e6:,.0f} MB of "
            f"memory, but the limit is {resources.memory / 1e6:,.0f} MB.",
            *FEWER_POINTS,
            remedy,
        )


def predict_grid(
    model: Any,
    spacing: float,
    *,
    region: Edges | str | None = None,
    at: Mapping[Any, Any] | None = None,
    std: bool = False,
    max_distance: float | None = None,
    crs: Any = None,
    samples: int = 0,
    random_state: Seed = None,
) -> Any:
    """Return a model's map, as an xarray.Dataset on x and y, or on lat and lon.

    Parameters
    ----------
    model : any fitted model with a site on a plane or on the globe
    spacing : float
        The step between points: in the coordinates' unit on a plane, and in degrees on the globe.
    region : (west, east, south, north), "data" or None
        "data" covers the training sites. So does None, but it gives a worldwide survey the globe.
    at : dict
        Each of the other inputs, by its name or its position in X: one value, or a DataArray to
        interpolate. Outside a DataArray, and where it is blank, so is the map. An exposure that is
        left out is 1, so that the map shows a rate.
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
        *(model, number("spacing", spacing), parse_region(region, "region")),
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
