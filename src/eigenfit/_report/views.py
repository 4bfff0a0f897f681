"""The globe on the page: all of it at equal area, or the region that holds the sites."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from eigenfit._report.drawing import INK, describe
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
