"""Training data as a solver sees it: checked, scaled on the way in, and sampled."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenfit._arguments import choice
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import Block, MappedRows, Rows, grouped
from eigenfit._data.copies import find_copies
from eigenfit._data.footprint import beside_sample, require_sample, rows_within
from eigenfit._data.geometry import SITE_COLUMNS, warn_if_one_sided
from eigenfit._data.sample import Sample, Sampler
from eigenfit._data.scaling import Scaling
from eigenfit._data.summary import Summary, summarise
from eigenfit._messages import InputError, Remedy, warn
from eigenfit._types import Array, Labels


@dataclass(frozen=True)
class TrainingSet:
    rows: Rows  # scaled, and without those of zero weight
    count: int  # of those rows
    sample: Sample
    scaling: Scaling
    resources: Resources
    sampler: Sampler
    owners: Array  # the user's input that each column encodes, before constant ones are dropped
    most_rows: int  # that may be held with their residuals, within the memory limit
    groups: Array | None = None  # a code from 0 for each position; a group is left out whole
    labels: Labels | None = None  # of the same columns as `owners`, if they have names

    @property
    def d(self) -> int:
        return self.rows.shape[1]

    @property
    def width(self) -> int:
        return len(self.owners)

    @property
    def row_floats(self) -> int:
        """Its inputs and its targets."""
        return self.d + self.rows.n_targets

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
        count = int(sample.copies.sum())
        return replace(self, rows=sample.rows, count=count, sample=sample, groups=sample.groups)

    def regrouped(self, groups: Array) -> "TrainingSet":
        rows = grouped(self.rows, groups)
        return replace(self, rows=rows, sample=self.sampler.draw(rows), groups=groups)

    def reweighted(self, factors: Array) -> "TrainingSet":
        """With each row's weight multiplied by the positive factor at its position."""
        rows = MappedRows(self.rows, partial(_reweighted, factors), self.d)
        return replace(self, rows=rows, sample=self.sampler.draw(rows))


def prepare(
    rows: Rows,
    resources: Resources,
    *,
    geometry: str,
    seed: int,
    groups: Array | None = None,
    owners: Array | None = None,
    labels: Labels | None = None,
    sample_size: int = 0,
    standardize: bool = True,
    centre_y: bool = True,
) -> TrainingSet:
    """Check, scale and sample the rows, in two passes. The sample holds at least `sample_size`."""
    choice("geometry", geometry, ("auto", "sphere", "globe", "table"))
    summary = summarise(rows, resources)
    geometry = summary.geometry if geometry == "auto" else geometry
    if geometry == "sphere" and rows.shape[1] < 2:
        raise ValueError("A sphere needs at least 2 coordinates, but X has 1 feature(s).")
    if geometry == "globe" and rows.shape[1] < SITE_COLUMNS:
        raise ValueError(
            f"The geometry 'globe' needs the 3 columns of from_lat_lon, and then any other inputs, "
            f"but X has {rows.shape[1]} feature(s)."
        )
    scaling = Scaling.of(summary, geometry, standardize=standardize, centre_y=centre_y)
    scaled = grouped(MappedRows(rows, partial(_scaled, scaling), len(scaling.columns)), groups)
    require_sample(resources, scaled, sample_size)
    most_rows = rows_within(resources, scaled, is_solve_fixed=sample_size > 0)
    size = max(sample_size, min(most_rows, resources.effort.exact_rows))
    sampler = _sampler(summary, scaling, size, seed, resources)
    sample = sampler.draw(scaled)
    if not sample_size:
        resources = beside_sample(resources, scaled, len(sample))
    _require_variety(sample)
    if geometry == "sphere":
        warn_if_one_sided(sample.X)
    _warn_if_weight_is_concentrated(summary)
    owners = np.arange(rows.shape[1]) if owners is None else owners
    data = TrainingSet(
        scaled,
        summary.count,
        sample,
        scaling,
        resources,
        sampler,
        owners,
        most_rows,
        groups,
        labels,
    )
    return _with_copies_merged(data) if groups is None else data


def _with_copies_merged(data: TrainingSet) -> TrainingSet:
    """Copies show in the sample first, and only then are all the rows searched."""
    merge, resources = find_copies(data.sample), data.resources
    can_search = data.count <= resources.effort.copy_search_rows and resources.fits(
        8 * data.count * (data.row_floats + 8)
    )
    if merge is not None and not data.is_all_sampled and can_search:
        merge = find_copies(replace(data.sampler, size=data.count).draw(data.rows))
    if merge is None:
        return data
    rows = MappedRows(data.rows, merge, data.d)
    return replace(data, rows=rows, sample=data.sampler.draw(rows))


def _warn_if_weight_is_concentrated(summary: Summary) -> None:
    (weight, row), total = summary.heaviest, summary.X.weight
    effective_rows = total / (summary.squared_weights / total or total / summary.count)  # Kish's
    if effective_rows < min(10, summary.count / 5):
        warn(
            f"The weights are so uneven that the {summary.count:,} rows count as about "
            f"{effective_rows:.2g}, and {{rows}} alone holds {weight / total:.0%} of the weight. "
            "The fit and its validation will all but ignore the rest.",
            "cap the largest weights",
            rows=[row],
        )


def _sampler(
    summary: Summary, scaling: Scaling, size: int, seed: int, resources: Resources
) -> Sampler:
    varying = np.flatnonzero(summary.X.varies[scaling.columns])
    centre = (summary.X.centre[scaling.columns] - scaling.x_centre) / scaling.x_scale
    spread = summary.X.spread[scaling.columns] / scaling.x_scale
    width = len(summary.X.mean) + 2 * len(summary.y.mean)
    block_rows, workers = resources.block_rows(4 * width), resources.workers(5 * size * width)
    return Sampler(size, seed, varying, centre[varying], spread[varying], block_rows, workers)


def _require_variety(sample: Sample) -> None:
    if len(sample) < 2 or not np.ptp(sample.X, axis=0).any():
        raise ValueError(
            "A fit needs at least 2 different rows of X, but there is only 1 sample, or copies of "
            "it. Add rows, or inputs that vary."
        )
    if sample.groups is not None and not np.ptp(sample.groups):
        raise InputError(
            "All the rows are in one group, so leaving it out leaves nothing to fit.",
            "give at least 2 groups",
            Remedy("do without {}", "groups"),
        )


def _scaled(scaling: Scaling, block: Block) -> Block:
    first_row = block.first_row
    if not block.weights.all():
        block = block.where(block.weights > 0)
    return block._replace(X=scaling.inputs(block.X, first_row), y=scaling.targets(block.y))


def _reweighted(factors: Array, block: Block) -> Block:
    return block._replace(weights=block.weights * factors[block.positions])
