"""Maps of a model on the globe: its predictions, their error bars, the data and the residuals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.spatial import KDTree

from eigenfit._backend.resources import Resources
from eigenfit._data.geometry import from_lat_lon
from eigenfit._estimators.base import Regressor, fitted_of, predict_rows
from eigenfit._harmonics.synthesis import Field
from eigenfit._report.given_rows import Sample
from eigenfit._report.page import Block, Picture, rounded
from eigenfit._report.plots import INK, describe, mosaic, png
from eigenfit._solvers.error_bars import ErrorBars
from eigenfit._types import Array

_FAINT = 0.3
_REGIONAL_SPAN = 200  # degrees of longitude; sites that cover more get a map of the world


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
            return World()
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

    @property
    def area(self) -> float:
        """On the unit sphere."""
        heights = np.sin(np.radians([self.south, self.north]))
        return float(np.radians(self.east - self.west) * np.ptp(heights))

    def pixels(self, count: int) -> tuple[Array, Array]:
        """The latitude and longitude of each pixel of an image, or NaN where it is off the map."""
        rows = round(np.sqrt(count / self.aspect))
        x, y = np.meshgrid(
            np.linspace(self.west, self.east, 2 * (count // rows) + 1)[1::2],
            np.linspace(self.south, self.north, 2 * rows + 1)[1::2],
        )
        return y, x

    def project(self, lat: Array, lon: Array) -> tuple[Array, Array]:
        return self.west + (lon - self.west) % 360, lat

    def frame(self, axes: Axes, title: str) -> None:
        axes.axis(self.extent)
        axes.set_box_aspect(1 / self.aspect)
        axes.grid(visible=False)
        axes.locator_params(nbins=6, steps=[1, 2, 3, 5, 6, 10])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda east, _: _longitude(east)))
        describe(axes, title, "Longitude, degrees east", "Latitude, degrees north")


@dataclass(frozen=True)
class World(Window):
    """Mollweide's projection: x = lon cos t and y = 90 sin t, where 2t + sin 2t = π sin lat."""

    west: float = -180
    east: float = 180
    south: float = -90
    north: float = 90

    def pixels(self, count: int) -> tuple[Array, Array]:
        y, x = super().pixels(count)
        t = np.arcsin(y / 90)
        lon = x / np.cos(t)
        return np.where(np.abs(lon) <= 180, _mollweide_latitude(t), np.nan), lon

    def project(self, lat: Array, lon: Array) -> tuple[Array, Array]:
        angles = np.linspace(-np.pi / 2, np.pi / 2, 2001)
        t = np.interp(lat, _mollweide_latitude(angles), angles)
        return lon * np.cos(t), 90 * np.sin(t)

    def frame(self, axes: Axes, title: str) -> None:
        describe(axes, title, "", "")
        axes.set(xlim=(-200, 182), ylim=(-92, 92), aspect="equal")
        axes.set_axis_off()
        for lon in range(-180, 181, 60):
            x, y = self.project(np.linspace(-90, 90, 181), np.array(lon))
            axes.plot(x, y, color=INK, lw=0.5, alpha=1 if abs(lon) == 180 else _FAINT)
        for north in range(-60, 61, 30):
            x, y = self.project(np.full(2, north), np.array([-180, 180]))
            axes.plot(x, y, color=INK, lw=0.5, alpha=_FAINT)
            label = f"{abs(north)}°{'N' * (north > 0)}{'S' * (north < 0)}"
            axes.text(
                x[0] - 3 - abs(north) / 6, y[0], label, ha="right", va="center", size=8, c=INK
            )


def _mollweide_latitude(t: Array) -> Array:
    return np.asarray(np.degrees(np.arcsin(np.clip((2 * t + np.sin(2 * t)) / np.pi, -1, 1))))


def _longitude(east: float) -> str:
    return f"{east - 360 * round(east / 360):g}".replace("-", "−")


_PIXELS, _FINE_PIXELS, _LEAST_PIXELS = 40_000, 400_000, 2000
_ERROR_FLOPS = 5e10
_FAR_SPACINGS = 1.9  # evenly scattered sites leave one place in 100,000 this far from them all
_ALWAYS_FAR = 0.5  # radians
_GREY = "#c9ced4"


@dataclass(frozen=True)
class _Images:
    """Each is (targets, rows, columns), with NaN off the map."""

    view: Window
    predictions: Array
    errors: Array | None
    reach: float  # how far from a site a place is far, as a chord
    is_far: Array  # (rows, columns)

    @classmethod
    def of(cls, model: Regressor, sites: Array) -> "_Images":
        view, predictor = Window.around(*_lat_lon(sites)), fitted_of(model).predictor
        count = _FINE_PIXELS if isinstance(predictor.function, Field) else _PIXELS
        pixels, errors = _Pixels(view, count), None
        reach = min(_FAR_SPACINGS * np.sqrt(view.area / len(sites)), _ALWAYS_FAR)
        distances = KDTree(sites).query(pixels.sites, distance_upper_bound=reach)[0]
        if predictor.variance is not None and _has_room(model, predictor.variance):
            quick = max(int(_ERROR_FLOPS / predictor.variance.size**2), _LEAST_PIXELS)
            coarse = _Pixels(view, min(count, quick))
            errors = coarse.images(predict_rows(model, coarse.sites, return_std=True)[1])
        predictions = pixels.images(predict_rows(model, pixels.sites))
        return cls(view, predictions, errors, reach, pixels.images(distances)[0] > reach)


class _Pixels:
    def __init__(self, view: Window, count: int) -> None:
        lat, lon = view.pixels(count)
        self.is_on_map = np.isfinite(lat)
        self.sites = from_lat_lon(lat[self.is_on_map], lon[self.is_on_map])

    def images(self, values: Array) -> Array:
        columns = values.reshape(len(self.sites), -1).T
        images = np.full((len(columns), *self.is_on_map.shape), np.nan)
        images[:, self.is_on_map] = columns
        return images


def maps(model: Regressor, sample: Sample, names: list[str]) -> Iterator[Block]:
    """A figure for each of `names`, which are those of the model's first targets."""
    images, scores = _Images.of(model, sample.X), fitted_of(model).scores
    sites, residuals, kind = sample.X, sample.truth - sample.predicted, "on the given rows"
    if sample.validated_X is not None:
        sites, residuals, kind = sample.validated_X, scores.truth - scores.held_out, "held out"
    yield _legend(images, sample)
    for k, name in enumerate(names):
        if len(names) > 1:
            yield f"Target: {name}"
        figure, axes = _layout(images.view, has_errors=images.errors is not None)
        scale = _draw_predictions(axes["predicted"], images, k, sample.truth[:, k])
        _draw_sites(axes["measured"], images.view, sample.X, sample.truth[:, k], "viridis", scale)
        _finish(axes["measured"], images.view, "Measured, at the sites", "Measurement")
        balanced = CenteredNorm(halfrange=np.abs(residuals[:, k]).max() or 1)
        _draw_sites(axes["residuals"], images.view, sites, residuals[:, k], "coolwarm", balanced)
        _finish(axes["residuals"], images.view, f"Residuals, {kind}", "Measured − predicted")
        if images.errors is not None:
            _draw_errors(axes["errors"], images.view, images.errors[k])
        yield Picture(png(figure), f"Maps of {name}: predictions, measurements and errors")
        yield _ranges(images, k, sample.truth[:, k])


def _has_room(model: Regressor, variance: ErrorBars) -> bool:
    resources = Resources.of(model.max_memory)
    return resources.fits(variance.factor_floats)


def _legend(images: _Images, sample: Sample) -> str:
    projection = (
        "The projection is Mollweide's, which keeps areas. It is centred on longitude 0, with a "
        "meridian every 60°. "
    )
    count = f"the {sample.drawn_from:,}"
    if len(sample.X) < sample.drawn_from:
        count = f"{len(sample.X):,} sampled from {count}"
    degrees = rounded(np.degrees(2 * np.arcsin(images.reach / 2)), 2)
    return (
        f"{projection * isinstance(images.view, World)}The sites shown are {count} given to this "
        f"report. Grey marks any place over {degrees}° from all of them, where a prediction is an "
        "extrapolation that validation has not tested. Each colour bar is in the target's units, "
        "and spans every value that is drawn."
    )


def _ranges(images: _Images, target: int, measured: Array) -> str:
    def span(values: Array) -> str:
        return f"from {rounded(np.nanmin(values))} to {rounded(np.nanmax(values))}"

    predictions = images.predictions[target]
    text = f"The measurements shown run {span(measured)}, and the whole map {span(predictions)}."
    if images.is_far.any():
        text += f" Under the grey, it runs {span(predictions[images.is_far])}."
    return text


def _layout(view: Window, *, has_errors: bool) -> tuple[Figure, dict[str, Axes]]:
    wide = ["predicted", "errors"][: 1 + has_errors]
    if view.aspect > 1.5:
        rows = [[name, name] for name in wide] + [["measured", "residuals"]]
        heights = [1 + 9 / max(view.aspect, 2)] * len(wide) + [1.2 + 4.5 / view.aspect]
    else:
        rows = [["predicted", "measured"], ["errors" if has_errors else ".", "residuals"]]
        heights = [min(1.6 + 4.2 / view.aspect, 7)] * 2
    return mosaic(rows, heights)


def _draw_predictions(axes: Axes, images: _Images, target: int, measured: Array) -> Normalize:
    near = np.where(images.is_far, np.nan, images.predictions[target])
    values = np.append(near, measured)
    scale = Normalize(np.nanmin(values), np.nanmax(values))
    _image(axes, images.view, 0 * images.predictions[target], ListedColormap([_GREY]), None)
    _image(axes, images.view, near, "viridis", scale)
    _finish(axes, images.view, "Predicted", "Prediction")
    return scale


def _draw_errors(axes: Axes, view: Window, errors: Array) -> None:
    low, high = np.nanmin(errors), np.nanmax(errors)
    _image(
        axes, view, errors, "magma_r", (LogNorm if 0 < 20 * low < high else Normalize)(low, high)
    )
    _finish(axes, view, "Error bar", "Standard deviation of a new measurement")


def _image(
    axes: Axes, view: Window, values: Array, colours: str | ListedColormap, scale: Normalize | None
) -> None:
    axes.imshow(values, colours, scale, aspect="auto", origin="lower", extent=view.extent)


def _draw_sites(
    axes: Axes, view: Window, sites: Array, values: Array, colours: str, scale: Normalize
) -> None:
    size = float(np.clip(20_000 / len(sites), 4, 30))
    axes.scatter(*view.project(*_lat_lon(sites)), size, values, cmap=colours, norm=scale, lw=0)


def _finish(axes: Axes, view: Window, title: str, label: str) -> None:
    drawn: ScalarMappable = [*axes.collections, *axes.images][-1]
    view.frame(axes, title)
    bar = axes.figure.colorbar(drawn, ax=axes, location="bottom", shrink=0.7, aspect=35, pad=0.02)
    if not isinstance(drawn.norm, LogNorm):
        bar.locator = MaxNLocator(5)
    bar.set_label(label, color=INK, fontsize=9.5)
    bar.ax.tick_params(which="both", labelcolor=INK, labelsize=9)


def _lat_lon(sites: Array) -> tuple[Array, Array]:
    x, y, z = sites.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))
