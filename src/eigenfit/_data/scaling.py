"""The map from a user's units to the model's, and back."""

from dataclasses import dataclass

import numpy as np

from eigenfit._arguments import finite
from eigenfit._data.geometry import SITE_COLUMNS, on_sphere
from eigenfit._data.summary import Summary
from eigenfit._types import Array

_KEPT_BITS = 34


@dataclass(frozen=True)
class Scaling:
    geometry: str
    columns: Array  # those that are used
    x_centre: Array
    x_scale: Array
    y_centre: Array
    y_scale: Array

    @classmethod
    def of(cls, summary: Summary, geometry: str, *, standardize: bool, centre_y: bool) -> "Scaling":
        X, y = summary.X, summary.y
        y_centre = y.centre if centre_y else np.zeros_like(y.centre)
        if geometry == "table" and standardize and X.varies.any():
            columns = np.flatnonzero(X.varies)
            centre, spread = _repeatable(X.centre[columns], X.spread[columns])
            return cls(geometry, columns, centre, spread, y_centre, y.spread)
        if geometry == "globe" and standardize:
            site = np.arange(SITE_COLUMNS)
            columns = np.union1d(site, np.flatnonzero(X.varies))
            spread = X.spread[columns]
            # One scale for all three, so that distances between sites keep their proportions.
            spread[site] = np.linalg.norm((X.spread * X.varies)[site]) or 1
            centre, spread = _repeatable(X.centre[columns], spread)
            return cls(geometry, columns, centre, spread, y_centre, y.spread)
        d = len(X.mean)
        return cls(geometry, np.arange(d), np.zeros(d), np.ones(d), y_centre, y.spread)

    @property
    def has_sites(self) -> bool:
        """Whether the first three columns are a site on the globe."""
        is_globe = self.geometry == "sphere" and len(self.columns) == SITE_COLUMNS
        return is_globe or self.geometry == "globe"

    def inputs(self, X: Array, first_row: int = 0) -> Array:
        finite("X", X, first_row)
        if self.geometry == "sphere":
            return on_sphere(X, first_row)
        if self.geometry == "globe":
            X = np.hstack([on_sphere(X[:, :SITE_COLUMNS], first_row), X[:, SITE_COLUMNS:]])
        return np.ascontiguousarray((X[:, self.columns] - self.x_centre) / self.x_scale)

    def targets(self, y: Array) -> Array:
        return np.asarray((y - self.y_centre) / self.y_scale)

    def outputs(self, y: Array) -> Array:
        return np.asarray(y * self.y_scale + self.y_centre)

    def rmse(self, mean_square: Array) -> float:
        """In the user's units, from each scaled target's mean squared error."""
        return float(np.sqrt(np.mean(mean_square * self.y_scale**2)))


def _repeatable(centre: Array, spread: Array) -> tuple[Array, Array]:
    """Round off the last bits, which depend on how the rows were cut into blocks.

    Those bits would decide which of several nearly dependent landmarks is kept.
    """
    step = np.ldexp(1.0, np.maximum(np.frexp(spread)[1] - _KEPT_BITS, np.finfo(float).minexp))
    return np.rint(centre / step) * step, np.maximum(np.rint(spread / step), 1) * step
