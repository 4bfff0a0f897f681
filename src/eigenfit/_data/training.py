"""Training data as the maths sees it: checked, scaled on the way in, and sampled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenfit._arguments import choice, finite
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import Block, Rows, Total
from eigenfit._compute.tolerances import UNIT_LENGTH
from eigenfit._data.geometry import on_sphere
from eigenfit._data.sample import Sample, draw_sample
from eigenfit._data.summary import Summary, summarise
from eigenfit._messages import warn
from eigenfit._types import Array

_SCALING_BITS = 34


@dataclass(frozen=True)
class Scaling:
    """The map from a user's units to the model's, and back."""

    geometry: str
    columns: Array  # those that are used
    x_centre: Array
    x_scale: Array
    y_centre: Array
    y_scale: Array

    def inputs(self, X: Array, first_row: int = 0) -> Array:
        finite("X", X, first_row)
        if self.geometry == "sphere":
            return on_sphere(X, first_row)
        return np.ascontiguousarray((X[:, self.columns] - self.x_centre) / self.x_scale)

    def targets(self, y: Array) -> Array:
        return np.asarray((y - self.y_centre) / self.y_scale)

    def outputs(self, y: Array) -> Array:
        return np.asarray(y * self.y_scale + self.y_centre)


@dataclass(frozen=True)
class _ScaledRows:
    """Rows that are scaled as each block is read, without those of zero weight."""

    raw: Rows
    scaling: Scaling

    @property
    def shape(self) -> tuple[int, int]:
        return self.raw.shape[0], len(self.scaling.columns)

    def fold(
        self,
        step: Callable[[Total | None, Block], Total],
        merge: Callable[[Total, Total], Total],
        *,
        label: str,
        block_rows: int,
        workers: int | None = None,
    ) -> Total:
        scaling = self.scaling  # the closure must not carry the rows to a cluster

        def scaled_step(total: Total | None, block: Block) -> Total:
            X, y, weights, first_row = block
            if not weights.all():
                X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
            X = scaling.inputs(X, first_row)
            return step(total, Block(X, scaling.targets(y), weights, first_row))

        return self.raw.fold(
            scaled_step, merge, label=label, block_rows=block_rows, workers=workers
        )


@dataclass(frozen=True)
class TrainingSet:
    rows: Rows
    count: int  # of the rows with positive weight
    sample: Sample
    scaling: Scaling
    resources: Resources

    @property
    def d(self) -> int:
        return self.rows.shape[1]

    @property
    def is_all_sampled(self) -> bool:
        return int(self.sample.copies.sum()) == self.count

    @property
    def distinct(self) -> int:
        """The number of distinct rows, estimated unless the sample holds them all."""
        return -(-self.count * len(self.sample) // int(self.sample.copies.sum()))

    def head(self, size: int) -> "TrainingSet":
        """The first rows of the sample, as a training set of their own."""
        sample = self.sample[:size]
        return TrainingSet(
            sample.rows, int(sample.copies.sum()), sample, self.scaling, self.resources
        )


def prepare(
    rows: Rows,
    *,
    resources: Resources,
    geometry: str,
    sample_size: int,
    seed: int,
    standardize: bool = True,
    centre_y: bool = True,
) -> TrainingSet:
    """Check, scale and sample the rows, in two light passes."""
    choice("geometry", geometry, ("auto", "sphere", "table"))
    summary, d = summarise(rows, resources), rows.shape[1]
    if geometry == "auto":
        geometry = detect_geometry(summary)
    if geometry == "sphere" and d < 2:
        raise ValueError("A sphere needs at least 2 coordinates, but X has 1 feature(s).")
    scaling = _scaling(summary, geometry, standardize, centre_y)
    varying = summary.X.varies[scaling.columns]
    centre = ((summary.X.centre[scaling.columns] - scaling.x_centre) / scaling.x_scale)[varying]
    spread = (summary.X.spread[scaling.columns] / scaling.x_scale)[varying]
    scaled = _ScaledRows(rows, scaling)
    sample = draw_sample(
        scaled,
        sample_size,
        seed,
        lambda X: (X[:, varying] - centre) / spread,
        resources.block_rows(4 * d),
    )
    if len(sample) < 2:
        raise ValueError(
            "A fit needs at least 2 different rows of X, but there is only 1 sample, or copies of "
            "it. Add rows, or inputs that vary."
        )
    data = TrainingSet(scaled, summary.count, sample, scaling, resources)
    if geometry == "sphere":
        _warn_if_one_sided(sample.X)
    return data


def detect_geometry(summary: Summary) -> str:
    is_unit = len(summary.X.mean) > 1 and summary.length_error <= UNIT_LENGTH
    return "sphere" if is_unit else "table"


def _scaling(summary: Summary, geometry: str, standardize: bool, centre_y: bool) -> Scaling:
    X, y = summary.X, summary.y
    y_centre = y.centre if centre_y else np.zeros_like(y.centre)
    if geometry == "table" and standardize and X.varies.any():
        columns = np.flatnonzero(X.varies)
        centre, spread = _repeatable(X.centre[columns], X.spread[columns])
        return Scaling(geometry, columns, centre, spread, y_centre, y.spread)
    d = len(X.mean)
    return Scaling(geometry, np.arange(d), np.zeros(d), np.ones(d), y_centre, y.spread)


def _repeatable(centre: Array, spread: Array) -> tuple[Array, Array]:
    """Round off the last bits, which depend on how the rows were cut into blocks.

    Those bits would decide which of several nearly dependent landmarks is kept.
    """
    step = np.ldexp(1.0, np.maximum(np.frexp(spread)[1] - _SCALING_BITS, np.finfo(float).minexp))
    return np.rint(centre / step) * step, np.maximum(np.rint(spread / step), 1) * step


def _warn_if_one_sided(sites: Array) -> None:
    # d ‖mean‖² is at least 2/π for a hemisphere, and about d/n for sites all round.
    n, d = sites.shape
    if d * np.sum(sites.mean(axis=0) ** 2) > 0.4 + 3 * d / n:
        warn(
            "The sites cover about one hemisphere or less. Predictions far from them are "
            "extrapolation: add sites there, or judge them by their standard deviation."
        )
