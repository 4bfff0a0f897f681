"""A map of what a model predicts on the ordinary sphere, beside what was measured there."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from eigenfit._compute.arrays import map_rows
from eigenfit._compute.resources import Resources
from eigenfit._estimators.fitted import Predictor
from eigenfit._report.drawing import INK, describe, panels
from eigenfit._sphere.points import from_lat_lon
from eigenfit._types import Array

_GRID_POINTS = 30_000
_REGIONAL_SPAN = 200  # degrees of longitude; sites that cover more get a map of the world
_COLOURS = "viridis"


@dataclass(frozen=True)
class Window:
    """The part of the world that is drawn, in degrees. `east` passes 180 at the date line."""

    west: float
    east: float
    south: float
    north: float

    @classmethod
    def around(cls, lat: Array, lon: Array) -> "Window":
        ordered = np.sort(lon)
        gaps = np.diff(ordered, append=ordered[0] + 360)
        west, span = ordered[(gaps.argmax() + 1) % len(gaps)], 360 - gaps.max()
        if span > _REGIONAL_SPAN:
            return cls(-180, 180, -90, 90)
        margin = 0.08 * max(span, np.ptp(lat)) or 1
        south, north = max(lat.min() - margin, -90), min(lat.max() + margin, 90)
        return cls(west - margin, west + span + margin, south, north)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        return self.west, self.east, self.south, self.north

    @property
    def aspect(self) -> float:
        """Width over height on the ground, at the middle latitude."""
        shrink = np.cos(np.radians((self.south + self.north) / 2))
        return float(np.clip(shrink * (self.east - self.west) / (self.north - self.south), 0.5, 3))

    def grid(self) -> tuple[Array, Array]:
        """The latitudes, as a column, and the longitudes of the centres of a map's cells."""
        rows = round(np.sqrt(_GRID_POINTS / self.aspect))
        lat = np.linspace(self.south, self.north, 2 * rows + 1)[1::2]
        return lat[:, None], np.linspace(self.west, self.east, 2 * (_GRID_POINTS // rows) + 1)[1::2]


def maps(predictor: Predictor, sites: Array, measured: Array) -> list[Figure]:
    """A figure for each column of `measured`, which holds the model's first targets."""
    x, y, z = sites.T
    lat, lon = np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))
    window = Window.around(lat, lon)
    grid_lat, grid_lon = window.grid()
    fields = map_rows(
        partial(predictor, with_std=False),
        from_lat_lon(grid_lat, grid_lon),
        columns=len(predictor.scaling.y_scale),
        block_rows=Resources.of(None).block_rows(2 * predictor.floats_per_row(with_std=False)),
        label="Drawing the map",
    ).T.reshape(-1, len(grid_lat), len(grid_lon))
    lon = window.west + (lon - window.west) % 360
    return [
        _map(window, field, lat, lon, values)
        for field, values in zip(fields, measured.T, strict=False)
    ]


def _map(window: Window, field: Array, lat: Array, lon: Array, measured: Array) -> Figure:
    if window.aspect > 1.5:
        figure, both = panels(1, 2, height=1.4 + 16 / max(window.aspect, 2))
    else:
        figure, both = panels(2, height=min(0.9 + 3.9 / window.aspect, 6))
    predictions, sites = both
    # The measurements set the colours, so that wild values in a gap cannot wash the rest out.
    scale = Normalize(measured.min(), measured.max())
    image = predictions.imshow(
        field, _COLOURS, scale, aspect="auto", origin="lower", extent=window.extent
    )
    size = float(np.clip(40_000 / len(lat), 6, 30))
    sites.scatter(lon, lat, size, measured, cmap=_COLOURS, norm=scale, linewidths=0)
    predictions.grid(visible=False)
    for axes, title in ((predictions, "Predicted"), (sites, "Measured, at the sites")):
        axes.axis(window.extent)
        axes.set_box_aspect(1 / window.aspect)
        axes.locator_params(nbins=6, steps=[1, 2, 3, 5, 6, 10])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda east, _: _longitude(east)))
        describe(axes, title, "Longitude, degrees east", "Latitude, degrees north")
    bar = figure.colorbar(image, ax=both, extend="both", shrink=0.7, aspect=30)
    bar.ax.tick_params(labelcolor=INK, labelsize=9)
    return figure


def _longitude(east: float) -> str:
    return f"{east - 360 * round(east / 360):g}".replace("-", "−")
