"""Maps of a model with a site: its predictions, their error bars, the data and the residuals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from eigenfit._data.geometry import Geometry
from eigenfit._data.locations import Locations
from eigenfit._estimators.base import Estimator, fitted_of, has_error_bars, predict_rows
from eigenfit._estimators.fitted import Fitted
from eigenfit._harmonics.synthesis import Field
from eigenfit._report.given_rows import GivenRows
from eigenfit._report.page import Block, Picture, rounded
from eigenfit._report.plots import INK, describe, mosaic, png
from eigenfit._report.privacy import GROUP_ROWS, group_means, once_each
from eigenfit._report.variogram import variogram
from eigenfit._tables.preparation import CategoryInput
from eigenfit._types import Array

_FAINT = 0.3  # the opacity of meridians and parallels
_REGIONAL_SPAN = 200  # degrees of longitude; sites that cover more get a map of the world
_ASPECTS = 0.5, 3  # a narrower or a flatter survey gets more margin


@dataclass(frozen=True)
class Window:
    """The part of a plane that is drawn, with one scale for both axes."""

    west: float
    east: float
    south: float
    north: float
    geometry = Geometry.of("plane", 2)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        return self.west, self.east, self.south, self.north

    @property
    def aspect(self) -> float:
        """The width over the height, as distances on the ground."""
        return (self.east - self.west) / (self.north - self.south)

    def padded(self) -> Self:
        margin = 0.08 * max(self.east - self.west, self.north - self.south) or 1
        wider = self._grown(margin, margin)
        change = float(np.clip(wider.aspect, *_ASPECTS)) / wider.aspect
        width, height = wider.east - wider.west, wider.north - wider.south
        return wider._grown(width * max(change - 1, 0) / 2, height * max(1 / change - 1, 0) / 2)

    def _grown(self, across: float, along: float) -> Self:
        edges = np.add(self.extent, [-across, across, -along, along])
        return type(self)(*edges.tolist())

    def pixels(self, count: int) -> tuple[Array, Array]:
        """Return the northing and easting of about `count` pixels, with NaN for any off the map."""
        rows = round(np.sqrt(count / self.aspect))
        x, y = np.meshgrid(
            np.linspace(self.west, self.east, 2 * (count // rows) + 1)[1::2],
            np.linspace(self.south, self.north, 2 * rows + 1)[1::2],
        )
        return y, x

    def project(self, north: Array, east: Array) -> tuple[Array, Array]:
        return east, north

    def frame(self, axes: Axes, title: str) -> None:
        axes.axis(self.extent)
        axes.set_box_aspect(1 / self.aspect)
        axes.grid(visible=False)
        self._label(axes, title)

    def _label(self, axes: Axes, title: str) -> None:
        axes.locator_params(nbins=4)
        describe(axes, title, "x", "y")
        axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))


@dataclass(frozen=True)
class Region(Window):
    """A part of the globe in degrees, true to scale at its middle. `east` may pass 180."""

    geometry = Geometry.of("sphere", 3)

    @property
    def aspect(self) -> float:
        return float(np.cos(np.radians((self.south + self.north) / 2)) * super().aspect)

    def _grown(self, across: float, along: float) -> Self:
        grown = super()._grown(min(across, (360 - self.east + self.west) / 2), along)
        return replace(grown, south=max(grown.south, -90), north=min(grown.north, 90))

    def project(self, north: Array, east: Array) -> tuple[Array, Array]:
        return self.west + (east - self.west) % 360, north

    def _label(self, axes: Axes, title: str) -> None:
        axes.locator_params(nbins=6, steps=[1, 2, 3, 5, 6, 10])
        axes.xaxis.set_major_formatter(FuncFormatter(lambda east, _: _longitude(east)))
        describe(axes, title, "Longitude, degrees east", "Latitude, degrees north")


@dataclass(frozen=True)
class World(Region):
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

    def project(self, north: Array, east: Array) -> tuple[Array, Array]:
        angles = np.linspace(-np.pi / 2, np.pi / 2, 2001)
        t = np.interp(north, _mollweide_latitude(angles), angles)
        return east * np.cos(t), 90 * np.sin(t)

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


def _window(locations: Locations) -> Window:
    west, east, *_ = extent = locations.extent
    if not locations.geometry.is_round:
        return Window(*extent).padded()
    return World() if east - west > _REGIONAL_SPAN else Region(*extent).padded()


def _mollweide_latitude(t: Array) -> Array:
    return np.asarray(np.degrees(np.arcsin(np.clip((2 * t + np.sin(2 * t)) / np.pi, -1, 1))))


def _longitude(east: float) -> str:
    return f"{east - 360 * round(east / 360):g}".replace("-", "−")


_PIXELS, _FINE_PIXELS, _LEAST_PIXELS = 40_000, 400_000, 2000
_ERROR_FLOPS = 5e10  # the most that the map of error bars may cost
_ALWAYS_FAR = 3200  # km
_GREY = "#c9ced4"


@dataclass(frozen=True)
class _Images:
    """The model's values at a window's pixels, as (targets, rows, columns), NaN off the map."""

    view: Window
    predictions: Array
    errors: Array | None
    reach: float  # A place beyond this distance from every training site is drawn grey.
    is_far: Array  # (rows, columns)
    others: Array  # the columns after the site, which every pixel shares

    @classmethod
    def of(cls, model: Estimator, X: Array) -> "_Images":
        predictor, trained = fitted_of(model).predictor, fitted_of(model).locations
        geometry = predictor.scaling.geometry
        given, others = Locations.at(geometry, X), _typical_inputs(fitted_of(model), X)
        locations = trained or given  # Formats 1 and 2 hold no sites.
        count = _FINE_PIXELS if isinstance(predictor.function, Field) else _PIXELS
        pixels, errors = _Pixels(view := _window(given), count, others), None
        if predictor.variance is not None and has_error_bars(model):
            quick = max(int(_ERROR_FLOPS / predictor.variance.size**2), _LEAST_PIXELS)
            coarse = _Pixels(view, min(count, quick), others)
            errors = coarse.images(predict_rows(model, coarse.rows, return_std=True)[1])
        predictions = pixels.images(predict_rows(model, pixels.rows))
        reach = min(locations.spacing, _ALWAYS_FAR if geometry.is_round else np.inf)
        is_far = pixels.images(locations.distances(pixels.sites))[0] > reach
        return cls(view, predictions, errors, reach, is_far, others)


def _typical_inputs(fitted: Fitted, X: Array) -> Array:
    """Return the columns after the site, with a number at its median and a category at its mode."""
    typical, preparation = np.median(X, axis=0), fitted.preparation
    if preparation is not None:
        for i, column in enumerate(preparation.inputs):
            if isinstance(column, CategoryInput):
                own = preparation.input_index == i
                levels, counts = np.unique(X[:, own], axis=0, return_counts=True)
                typical[own] = levels[counts.argmax()]
    return np.asarray(typical[fitted.predictor.scaling.geometry.site_columns :])


class _Pixels:
    def __init__(self, view: Window, count: int, others: Array) -> None:
        north, east = view.pixels(count)
        self.is_on_map = np.isfinite(north)
        self.sites = view.geometry.sites(east[self.is_on_map], north[self.is_on_map])
        self.rows = np.hstack([self.sites, np.tile(others, (len(self.sites), 1))])

    def images(self, values: Array) -> Array:
        columns = values.reshape(len(self.sites), -1).T
        images = np.full((len(columns), *self.is_on_map.shape), np.nan)
        images[:, self.is_on_map] = columns
        return images


def maps(
    model: Estimator, sample: GivenRows, names: list[str], outputs: Sequence[int] = ()
) -> Iterator[Block]:
    """Yield the maps of a model with a site: of `outputs`, or the first few, called `names`."""
    if not fitted_of(model).predictor.scaling.geometry.is_map:
        return
    images, scores = _Images.of(model, sample.X), once_each(fitted_of(model).scores)
    sites, residuals, kind = sample.X, sample.truth - sample.predicted, "on the given rows"
    if sample.validated_X is not None:
        sites, residuals, kind = sample.validated_X, scores.truth - scores.held_out, "held out"
    yield _legend(images, sample)
    width = images.view.geometry.site_columns
    for k, name in zip(outputs or range(len(names)), names, strict=True):
        if len(names) > 1 or outputs:
            yield f"Target: {name}"
        figure, axes = _layout(images.view, has_errors=images.errors is not None)
        centres, measured = group_means(sample.X[:, :width], sample.truth[:, k])
        scale = _draw_predictions(axes["predicted"], images, k, measured)
        _draw_sites(axes["measured"], images.view, centres, measured, "viridis", scale)
        _finish(axes["measured"], images.view, "Measured", "Measurement")
        centres, errors = group_means(sites[:, :width], residuals[:, k])
        balanced = CenteredNorm(halfrange=np.abs(errors).max(initial=0) or 1)
        _draw_sites(axes["residuals"], images.view, centres, errors, "coolwarm", balanced)
        _finish(axes["residuals"], images.view, f"Residuals, {kind}", "Measured − predicted")
        if images.errors is not None:
            _draw_errors(axes["errors"], images.view, images.errors[k])
        yield Picture(png(figure), f"Maps of {name}: predictions, measurements and errors")
        yield _ranges(images, k, measured)
    yield from variogram(fitted_of(model), sample, names[0])


def _legend(images: _Images, sample: GivenRows) -> str:
    projection = (
        "The projection is Mollweide's, which keeps areas. It is centred on longitude 0, with a "
        "meridian every 60°. "
    )
    count = f"the {sample.drawn_from:,}"
    if len(sample.X) < sample.drawn_from:
        count = f"{len(sample.X):,} sampled from {count}"
    reach = rounded(images.reach, 2) + " km" * images.view.geometry.is_round
    return (
        f"{projection * isinstance(images.view, World)}Each dot is the mean of about {GROUP_ROWS} "
        f"neighbouring rows, among {count} given to this report. Grey marks any place over {reach} "
        "from the data, where a prediction is an extrapolation that validation has not tested. "
        "Each colour bar is in the target's units, and spans every value that is drawn."
        + " The other inputs are held at their median or commonest value."
        * bool(len(images.others))
    )


def _ranges(images: _Images, target: int, measured: Array) -> str:
    def span(values: Array) -> str:
        return f"from {rounded(np.nanmin(values))} to {rounded(np.nanmax(values))}"

    predictions = images.predictions[target]
    text = f"The measured dots run {span(measured)}, and the whole map {span(predictions)}."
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
    size = float(np.clip(20_000 / max(len(sites), 1), 4, 45))
    east, north = view.geometry.coordinates(sites)
    axes.scatter(*view.project(north, east), size, values, cmap=colours, norm=scale, lw=0)


def _finish(axes: Axes, view: Window, title: str, label: str) -> None:
    drawn: ScalarMappable = [*axes.collections, *axes.images][-1]
    view.frame(axes, title)
    bar = axes.figure.colorbar(drawn, ax=axes, location="bottom", shrink=0.7, aspect=35, pad=0.02)
    if not isinstance(drawn.norm, LogNorm):
        bar.locator = MaxNLocator(5)
    bar.set_label(label, color=INK, fontsize=9.5)
    bar.ax.tick_params(which="both", labelcolor=INK, labelsize=9)
