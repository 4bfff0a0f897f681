"""Each column's statistics, and the map from a user's units to the model's that they give."""

from dataclasses import dataclass

import numpy as np

from eigenfit._arguments import finite
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import Block, Rows
from eigenfit._backend.tolerances import CONSTANT_COLUMN
from eigenfit._data.geometry import Geometry, are_counts, is_sphere
from eigenfit._types import Array


@dataclass(frozen=True)
class Columns:
    """Weighted statistics of each column."""

    weight: float
    mean: Array
    squares: Array  # about the mean
    low: Array
    high: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Columns":
        columns = np.ascontiguousarray(values.T)  # NumPy reduces along rows far faster
        weight = float(weights.sum())
        mean = columns @ weights / (weight or 1)
        squares = (columns - mean[:, None]) ** 2 @ weights
        return cls(
            weight, mean, squares, columns.min(1, initial=np.inf), columns.max(1, initial=-np.inf)
        )

    def __add__(self, other: "Columns") -> "Columns":
        weight, shift = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight or 1)
        return Columns(
            weight,
            self.mean + share * shift,
            self.squares + other.squares + self.weight * share * shift**2,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    @property
    def varies(self) -> Array:
        """Which columns vary, judged by range against size, since rounding spreads a constant."""
        return np.asarray(self.high - self.low > CONSTANT_COLUMN * np.maximum(self.high, -self.low))

    @property
    def centre(self) -> Array:
        """The mean, which for a constant column is exactly its value."""
        return np.asarray(np.clip(self.mean, self.low, self.high))

    @property
    def spread(self) -> Array:
        """The standard deviation, or 1 for a constant column."""
        deviation = np.sqrt(self.squares / self.weight)
        return np.where(self.varies, np.where(deviation > 0, deviation, self.high - self.low), 1.0)


@dataclass(frozen=True)
class Summary:
    """Statistics of the rows whose weight is positive."""

    count: int
    X: Columns
    y: Columns
    has_unit_rows: bool
    zeros: int  # among the entries of X
    squared_weights: float
    heaviest: tuple[float, int]  # a weight, and its row

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.count + other.count,
            self.X + other.X,
            self.y + other.y,
            self.has_unit_rows and other.has_unit_rows,
            self.zeros + other.zeros,
            self.squared_weights + other.squared_weights,
            max(self.heaviest, other.heaviest),
        )

    @property
    def geometry(self) -> str:
        """The geometry that "auto" takes: a sphere for dense unit rows, and otherwise a table."""
        share = self.zeros / (self.count * len(self.X.mean))
        return "sphere" if self.has_unit_rows and not are_counts(self.X.low, share) else "table"


def summarise(rows: Rows, resources: Resources) -> Summary:
    """Check the rows and return their statistics, in one pass."""
    block_rows = resources.block_rows(4 * (rows.shape[1] + rows.n_targets))
    summary = rows.fold(_add_block, Summary.__add__, label="Checking rows", block_rows=block_rows)
    if not summary.count:
        raise ValueError("Every weight is zero. Give at least one row a positive weight.")
    return summary


def _add_block(total: Summary | None, block: Block) -> Summary:
    for name, values in (("X", block.X), ("y", block.y), ("sample_weight", block.weights)):
        finite(name, values, block.first_row)
    if block.weights.min() < 0:
        row = block.first_row + int(block.weights.argmin())
        raise ValueError(f"sample_weight is negative in row {row}. Use 0 to leave a row out.")
    kept = slice(None) if block.weights.all() else block.weights > 0
    X, y, weights = block.X[kept], block.y[kept], block.weights[kept]
    summary = Summary(
        len(X),
        Columns.of(X, weights),
        Columns.of(y, weights),
        is_sphere(X),
        X.size - int(np.count_nonzero(X)),
        float(weights @ weights),
        (float(block.weights.max()), block.first_row + int(block.weights.argmax())),
    )
    return summary if total is None else total + summary


_KEPT_BITS = 34  # of a column's centre and spread, counted from the spread's leading bit


@dataclass(frozen=True)
class Scaling:
    """The map between the user's units and the standardised ones in which a model is fitted."""

    geometry: Geometry
    columns: Array  # those that are used
    x_centre: Array
    x_scale: Array
    y_centre: Array
    y_scale: Array

    @classmethod
    def of(
        cls, summary: Summary, geometry: Geometry, *, standardize: bool, centre_y: bool
    ) -> "Scaling":
        X, y, d = summary.X, summary.y, len(summary.X.mean)
        y_centre = y.centre if centre_y else np.zeros_like(y.centre)
        if geometry.is_sphere or not (standardize and X.varies.any()):
            return cls(geometry, np.arange(d), np.zeros(d), np.ones(d), y_centre, y.spread)
        site = np.arange(geometry.site_columns)
        columns = np.union1d(site, np.flatnonzero(X.varies))
        spread = X.spread[columns]
        # One scale for a site's columns, so that distances between sites keep their proportions.
        spread[site] = np.linalg.norm((X.spread * X.varies)[site]) or 1
        centre, spread = _repeatable(X.centre[columns], spread)
        return cls(geometry, columns, centre, spread, y_centre, y.spread)

    @property
    def zero(self) -> Array:
        """Where the user's zero lies among the scaled targets."""
        return np.asarray(-self.y_centre / self.y_scale)

    def inputs(self, X: Array, first_row: int = 0) -> Array:
        """Check and scale rows. `first_row` is the position of the first, for error messages."""
        X = self.geometry.checked(finite("X", X, first_row), first_row)
        if self.geometry.is_sphere:
            return X
        return np.ascontiguousarray((X[:, self.columns] - self.x_centre) / self.x_scale)

    def sites(self, X: Array) -> Array:
        """Return the sites of scaled rows, in the user's units."""
        if self.geometry.is_sphere:
            return X
        site = slice(self.geometry.site_columns)
        return np.asarray(X[:, site] * self.x_scale[site] + self.x_centre[site])

    def targets(self, y: Array) -> Array:
        """Return targets in the model's units, from the user's."""
        return np.asarray((y - self.y_centre) / self.y_scale)

    def outputs(self, y: Array) -> Array:
        """Return targets in the user's units, from the model's."""
        return np.asarray(y * self.y_scale + self.y_centre)

    def rmse(self, mean_square: Array) -> float:
        """Return the RMSE in the user's units, from each scaled target's mean squared error."""
        return float(np.sqrt(np.mean(mean_square * self.y_scale**2)))


def _repeatable(centre: Array, spread: Array) -> tuple[Array, Array]:
    """Round off the last bits, which depend on how the rows were cut into blocks.

    Those bits would decide which of several nearly dependent landmarks is kept.
    """
    step = np.ldexp(1.0, np.maximum(np.frexp(spread)[1] - _KEPT_BITS, np.finfo(float).minexp))
    return np.rint(centre / step) * step, np.maximum(np.rint(spread / step), 1) * step
