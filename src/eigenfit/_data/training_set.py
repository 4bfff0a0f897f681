"""Training data as a solver sees it: checked, scaled on the way in, and sampled within memory.

A solver sizes its matrices by the limit. The sample may take a small allowance on top. Whatever it
takes past that, as with thousands of columns or targets, is withheld from the solver.
"""

import zlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from eigenfit._arguments import choice
from eigenfit._backend.distances import squared_euclidean
from eigenfit._backend.resources import FLOAT_BYTES, Resources
from eigenfit._backend.rows import Block, MappedRows, Rows, grouped
from eigenfit._backend.tolerances import COPY_TARGET
from eigenfit._data.copies import find_copies
from eigenfit._data.exposure import Exposure
from eigenfit._data.geometry import GEOMETRIES, Geometry
from eigenfit._data.sample import Sample, Sampler
from eigenfit._data.scaling import Scaling, Summary, summarise
from eigenfit._messages import InputError, Remedy, warn
from eigenfit._types import Array, Labels

# The most arrays of a sample's size that a fit holds at once. Of inputs: landmarks, and their
# copies for each term of a kernel. Of targets: coefficients, residuals and held-out predictions.
_OF_INPUTS, _OF_TARGETS = 10, 12
_FEWEST_ROWS = 50  # in the sample, however little memory there is
_COPY_SEARCH_ROWS = 500_000  # the most rows among which rounded copies are sought


def footprint(rows: Rows, count: int) -> int:
    """Return the floats that a fit holds for a sample of `count` rows."""
    return count * (_OF_INPUTS * rows.shape[1] + _OF_TARGETS * rows.n_targets)


def rows_within(resources: Resources, rows: Rows, *, is_solve_fixed: bool) -> int:
    """Return the most rows that a sample may have within the memory limit.

    The sample may take half of the solver's memory, unless the user fixed the size of the solve.
    """
    withheld = 0 if is_solve_fixed else _half_of_limit(resources)
    return max((_allowance(resources) + withheld) // footprint(rows, 1), _FEWEST_ROWS)


def require_sample(resources: Resources, rows: Rows, count: int) -> None:
    """Raise an error if the rows that a solve of fixed size needs do not fit in memory.

    This counts less than `footprint` does, since only a few of those rows need be validated.
    """
    floats = count * (4 * rows.shape[1] + 9 * rows.n_targets)
    if not resources.fits(floats - _allowance(resources)):
        purpose = f"Keeping {count:,} rows of {rows.shape[1] + rows.n_targets:,} inputs and targets"
        resources.require(floats, purpose, "ask for a smaller solve", "fit fewer targets at a time")


def beside_sample(resources: Resources, rows: Rows, count: int) -> Resources:
    """Return the resources that are left to the solver, beside a sample of `count` rows."""
    excess = footprint(rows, count) - _allowance(resources)
    return resources.holding(min(max(excess, 0), _half_of_limit(resources)))


def _half_of_limit(resources: Resources) -> int:
    """Return half of the memory limit, in floats."""
    return resources.memory // (2 * FLOAT_BYTES)


def _allowance(resources: Resources) -> int:
    """Return the floats that the sample may take on top of the memory limit."""
    return (resources.memory // 4 + 8 * 10**6) // FLOAT_BYTES


def group_codes(labels: Any, n_rows: int) -> Array:
    """Return each row's group as a code from 0. Labels may be numbers, text or dates."""
    values = np.asarray(labels.to_numpy() if hasattr(labels, "to_numpy") else labels)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (n_rows,):
        raise ValueError(
            f"groups must have the shape ({n_rows},), one label a row; got {values.shape}."
        )
    if (is_blank := blanks_among(labels, values)).any():
        raise ValueError(
            f"groups has no label in row {is_blank.argmax()}. Give it one, or drop that row."
        )
    comparable = values.astype(str) if values.dtype == object else values
    return np.unique(comparable, return_inverse=True)[1]


def blanks_among(labels: Any, values: Array) -> Array:
    """Return which of a user's labels are blank. `values` holds them as a flat array."""
    is_blank = values != values if values.dtype != object else [*map(_blank, values)]
    is_masked = np.ma.getmaskarray(labels).ravel() if np.ma.isMaskedArray(labels) else False
    return np.asarray(np.array(is_blank, dtype=bool) | is_masked)


def _blank(label: object) -> bool:
    is_itself = label == label  # false for NaN and NaT, and neither for pandas' NA
    return label is None or not isinstance(is_itself, bool | np.bool_) or not is_itself


@dataclass(frozen=True)
class TrainingSet:
    """The training rows, with their scaling, a random sample of them, and the resources."""

    source: Rows  # as the user gave them
    rows: Rows  # scaled, and without those of zero weight
    count: int  # of those rows
    sample: Sample
    scaling: Scaling
    resources: Resources
    sampler: Sampler
    feature_index: Array  # for each encoded column, even a constant one, the user's input behind it
    most_rows: int  # the most that may be held with their residuals, within the memory limit
    groups: Array | None = None  # a code from 0 for each position; a group is left out whole
    labels: Labels | None = None  # of the same columns as `feature_index`, if they have names
    exposure: Exposure | None = None  # with one, the targets are rates and the weights include it

    @property
    def d(self) -> int:
        """The number of columns in the scaled rows."""
        return self.rows.shape[1]

    @property
    def width(self) -> int:
        """The number of encoded columns, before scaling drops the constant ones."""
        return len(self.feature_index)

    @property
    def level_counts(self) -> Array:
        """The number of levels that each column codes, or 0 for a column of numbers."""
        if self.labels is None:
            return np.zeros(self.d, int)
        return np.asarray(np.array([len(c.levels) for c in self.labels])[self.scaling.columns])

    @property
    def row_floats(self) -> int:
        """The number of values in a row: its inputs and its targets."""
        return self.d + self.rows.n_targets

    @property
    def is_all_sampled(self) -> bool:
        return int(self.sample.copies.sum()) == self.count

    @property
    def distinct(self) -> int:
        """The number of distinct rows, estimated unless the sample holds them all."""
        return -(-self.count * len(self.sample) // int(self.sample.copies.sum()))

    @property
    def fingerprint(self) -> int:
        """A checksum of the scaled targets and the weights, whatever the order of the rows."""
        sample = self.sample
        values = np.column_stack([sample.y, sample.weights]).astype(np.float32)
        return zlib.crc32(np.sort(values, axis=0).tobytes())

    def head(self, size: int) -> "TrainingSet":
        """Return the first rows of the sample, as a training set of their own."""
        sample = self.sample[:size]
        count = int(sample.copies.sum())
        return replace(self, rows=sample.rows, count=count, sample=sample, groups=sample.groups)

    def of_sample(self, sample: Sample) -> "TrainingSet":
        """Return some scaled rows as a training set, whose positions count from 0 among them."""
        sampler, rows = replace(self.sampler, size=len(sample)), sample.rows
        drawn, groups = sampler.draw(rows), sample.groups
        return replace(
            self, rows=rows, count=len(sample), sample=drawn, sampler=sampler, groups=groups
        )

    def regrouped(self, groups: Array | None) -> "TrainingSet":
        """Return the same rows with these groups, given by position, or with none."""
        rows = grouped(MappedRows(self.rows, _ungrouped, self.d), groups)
        return replace(self, rows=rows, sample=self.sampler.draw(rows), groups=groups)

    def reweighted(self, factors: Array) -> "TrainingSet":
        """Return the same rows, with each weight times the positive factor at its position."""
        rows = MappedRows(self.rows, partial(_reweighted, factors), self.d)
        return replace(self, rows=rows, sample=self.sampler.draw(rows))


def prepare(
    rows: Rows,
    resources: Resources,
    *,
    geometry: str,
    seed: int,
    groups: Array | None = None,
    feature_index: Array | None = None,
    labels: Labels | None = None,
    sample_size: int = 0,
    standardize: bool = True,
    centre_y: bool = True,
    exposure: int | None = None,
) -> TrainingSet:
    """Check, scale and sample the rows, in two passes. The sample holds at least `sample_size`."""
    choice("geometry", geometry, ("auto", *GEOMETRIES))
    source, exposed = rows, None if exposure is None else Exposure.of(rows, exposure, resources)
    rows = rows if exposed is None else exposed.rates
    summary = summarise(rows, resources)
    found = Geometry.of(summary.geometry if geometry == "auto" else geometry, rows.shape[1])
    scaling = Scaling.of(summary, found, standardize=standardize, centre_y=centre_y)
    scaled = grouped(MappedRows(rows, partial(_scaled, scaling), len(scaling.columns)), groups)
    require_sample(resources, scaled, sample_size)
    most_rows = rows_within(resources, scaled, is_solve_fixed=sample_size > 0)
    size = max(sample_size, min(most_rows, resources.effort.exact_rows))
    sampler = _sampler(summary, scaling, size, seed, resources)
    sample = sampler.draw(scaled)
    if not sample_size:
        resources = beside_sample(resources, scaled, len(sample))
    _require_variety(sample)
    if exposed is None:
        _warn_if_weight_is_concentrated(summary)
    feature_index = np.arange(rows.shape[1]) if feature_index is None else feature_index
    data = TrainingSet(
        source=source,
        rows=scaled,
        count=summary.count,
        sample=sample,
        scaling=scaling,
        resources=resources,
        sampler=sampler,
        feature_index=feature_index,
        most_rows=most_rows,
        groups=groups,
        labels=labels,
        exposure=exposed,
    )
    return _with_copies_merged(data) if groups is None else data


def _with_copies_merged(data: TrainingSet) -> TrainingSet:
    """Return the training set with rounded copies of a record given the same inputs.

    All the rows are searched only if the sample has such copies.
    """
    merge, resources = find_copies(data.sample), data.resources
    floats = 8 * data.count * (data.row_floats + 8)
    can_search = data.count <= _COPY_SEARCH_ROWS and resources.fits(floats)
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


def _ungrouped(block: Block) -> Block:
    return block._replace(groups=None)


def _reweighted(factors: Array, block: Block) -> Block:
    return block._replace(weights=block.weights * factors[block.positions])


_REFERENCE_ROWS = 256  # in each of two parts of the sample, from which distances are measured

_Ranked = tuple[Sample, Array]


def outlying_rows(data: TrainingSet, count: int) -> Sample:
    """Return the distinct rows that lie farthest from the sample, in standard deviations."""
    sampler = data.sampler
    reference = sampler.standardised(data.sample.X[: 2 * _REFERENCE_ROWS])
    # A row must be near both halves, so that one lucky draw does not hide its whole category.
    halves = [np.ascontiguousarray(reference[first::2].T) for first in (0, 1)]

    def add_block(total: _Ranked | None, block: Block) -> _Ranked:
        X = np.ascontiguousarray(sampler.standardised(block.X))
        # In float32, rounding that depends on the blocks does not change the order.
        far = np.maximum(*(_nearest_squared(X, half) for half in halves)).astype(np.float32)
        if total is not None and len(total[1]) == count:
            block, far = block.where(far >= total[1][-1]), far[far >= total[1][-1]]
        return _farthest(count, (sampler.unmerged(block), far), *([total] if total else []))

    return data.rows.fold(
        add_block,
        partial(_farthest, count),
        label="Looking for rare rows",
        block_rows=data.resources.block_rows(_REFERENCE_ROWS + 4 * data.row_floats),
        workers=data.resources.workers(8 * count * data.row_floats),
    )[0]


def _nearest_squared(X: Array, columns: Array) -> Array:
    """Return each row's squared distance from the nearest point. Each column is a point."""
    distances = np.empty((len(X), columns.shape[1]))
    squared_euclidean(X, columns, distances)
    return np.asarray(distances.min(axis=1))


def _farthest(count: int, *parts: _Ranked) -> _Ranked:
    """Return the `count` distinct rows with the largest distances, and those distances."""
    samples, distances = zip(*parts, strict=True)
    rows, far = Sample.joined(samples), np.concatenate(distances)
    order = np.lexsort((rows.positions, rows.keys[:, 0], -far))
    firsts = np.unique(rows.keys[order, 1], return_index=True)[1]
    kept = order[np.sort(firsts)[:count]]
    return rows[kept], far[kept]


_FREQUENT = 4  # the mean number of rows at an input, from which its repeats look deliberate


def is_design(sample: Sample) -> bool:
    """Return whether the inputs are few and often repeated, as in a designed experiment."""
    is_on_purpose = sample.copies.min() > 1 or sample.copies.mean() >= _FREQUENT
    return bool(is_on_purpose and 4 * np.median(sample.copies) ** 2 >= len(sample))


def is_replicated(sample: Sample) -> Array:
    """Return which inputs have replicates: rows whose targets differ by more than rounding."""
    scatter = sample.scatter.max(axis=1) / sample.weights
    if sample.copies.mean() >= _FREQUENT and scatter.any() and is_design(sample):
        return np.asarray(sample.copies > 1)  # there, equal targets are a coincidence
    return np.asarray(scatter > COPY_TARGET**2)


def sampled_records(data: TrainingSet) -> Array:
    """Return how many separate records were merged into each row of the sample.

    Copies of a record count once. In a designed experiment, which may have no noise, rows count
    separately even if their targets are equal.
    """
    sample = data.sample
    return np.where(is_replicated(sample) | is_design(sample), sample.copies, 1)


def count_records(data: TrainingSet) -> int:
    """Return the number of separate records among all the rows, estimated from the sample."""
    return -(-data.count * int(sampled_records(data).sum()) // int(data.sample.copies.sum()))
