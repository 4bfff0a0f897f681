"""Placeholders in plain arrays, which may be memory-mapped or on a cluster.

One pass finds the ends of each column. An array without placeholders goes to the model as it is.
One with them is encoded block by block, as a data frame of the same numbers would be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from eigenfit._arguments import finite
from eigenfit._backend.arrays import is_dask, map_rows
from eigenfit._backend.resources import Resources
from eigenfit._backend.rows import ArrayRows, Block, MappedRows, Rows, read
from eigenfit._backend.threads import spans
from eigenfit._messages import counted, warn
from eigenfit._tables.encoder import encoder_of, stacked
from eigenfit._tables.frame_inputs import Rules
from eigenfit._tables.frames import checked_matrix
from eigenfit._tables.placeholders import (
    blanks_notices,
    ends_of,
    looks_like_code,
    require_real_target,
)
from eigenfit._tables.preparation import (
    Extent,
    NumberInput,
    Preparation,
    named_codes,
    placeholders_of,
    weighted_median,
)
from eigenfit._tables.table import batch_rows
from eigenfit._types import Array

_SAMPLE_CELLS = 1 << 16  # from which the medians are taken
_FEWEST_SAMPLE_ROWS = 15


@dataclass(frozen=True, eq=False)
class ArrayColumns:
    """What a model keeps of a training array without placeholders, to recognise them later."""

    statistics: Array  # (3, columns): the medians, the minima and the maxima
    missing_codes: tuple[str, ...]
    seeks_placeholders: bool
    exposure: int | None

    @cached_property
    def preparation(self) -> Preparation:
        """These columns as a preparation, which is built only once some rows need encoding."""
        inputs = (
            NumberInput(str(j), median, low, high, decimal=".")
            for j, (median, low, high) in enumerate(self.statistics.T.tolist())
        )
        return Preparation(
            None,
            tuple(inputs),
            missing_codes=self.missing_codes,
            from_frame=True,
            exposure=None if self.exposure is None else str(self.exposure),
            seeks_placeholders=self.seeks_placeholders,
        )

    def code_suspects(self, X: Array) -> Array:
        """Return the columns whose smallest or largest value is a usual code, and new."""
        ends, (_, low, high) = np.array([X.min(axis=0), X.max(axis=0)]), self.statistics
        is_new = ((ends < low) | (ends > high)) & self.seeks_placeholders
        return np.flatnonzero((is_new & looks_like_code(ends)).any(axis=0))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "preparation"}


@dataclass(frozen=True)
class _Survey:
    """The ends of each column, among the rows of positive weight, and a sample of those rows."""

    low: Array
    high: Array
    ends: dict[int, tuple[float, ...]]  # only of the columns that have a code at an end
    n_named: Array  # the cells of each column that hold a code which the user named
    sample: Array  # with the weights as its last column

    @classmethod
    def of(cls, X: Array, weights: Array, is_sampled: Array, named: Array) -> "_Survey":
        if not (weights > 0).all():
            X, weights, is_sampled = (each[weights > 0] for each in (X, weights, is_sampled))
        n_named = np.zeros(X.shape[1], dtype=int)
        if len(named):
            is_named = np.isin(X, named)
            X, n_named = np.where(is_named, np.nan, X), is_named.sum(axis=0)
        columns = np.ascontiguousarray(X.T)  # NumPy reduces along rows far faster.
        low = np.fmin.reduce(columns, axis=1, initial=np.nan)
        high = np.fmax.reduce(columns, axis=1, initial=np.nan)
        suspects = np.flatnonzero(looks_like_code(low) | looks_like_code(high)).tolist()
        sample = np.column_stack([X[is_sampled], weights[is_sampled]])
        return cls(low, high, {j: ends_of(columns[j]) for j in suspects}, n_named, sample)

    def __add__(self, other: "_Survey") -> "_Survey":
        suspects = self.ends.keys() | other.ends.keys()
        return _Survey(
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            {j: ends_of(np.empty(0), *self.ends_of(j), *other.ends_of(j)) for j in suspects},
            self.n_named + other.n_named,
            np.vstack([self.sample, other.sample]),
        )

    def ends_of(self, j: int) -> tuple[float, ...]:
        return self.ends.get(j) or ends_of(np.array([self.low[j], self.high[j]]))


def _surveyed(rows: Rows, resources: Resources, named: Array, *, is_target: bool) -> _Survey:
    """Return the survey of the rows' inputs. Targets need no sample, and may have blanks."""
    n_rows, width = rows.shape
    size = 0 if is_target else min(n_rows, max(_SAMPLE_CELLS // width, _FEWEST_SAMPLE_ROWS))
    sampled = np.random.default_rng(0).choice(n_rows, size, replace=False)

    def add(total: _Survey | None, block: Block) -> _Survey:
        if not (is_target or np.isfinite(block.X).all()):
            finite("X", block.X, block.first_row)
        weights = finite("sample_weight", block.weights, block.first_row)
        X = np.where(np.isinf(block.X), np.nan, block.X) if is_target else block.X
        survey = _Survey.of(X, weights, np.isin(block.positions, sampled), named)
        return survey if total is None else total + survey

    block_rows = resources.block_rows(4 * (width + rows.n_targets))
    return rows.fold(add, _Survey.__add__, label="Looking for codes", block_rows=block_rows)


def infer_columns(
    rows: Rows, rules: Rules, resources: Resources, *, is_single: bool
) -> ArrayColumns | Preparation:
    """Return how to encode an array that has placeholders, or else what to keep of its columns."""
    named = named_codes(rules.missing, is_single=is_single)
    survey = _surveyed(rows, resources, named, is_target=False)
    sample, weights = survey.sample[:, :-1], survey.sample[:, -1]
    medians = weighted_median(sample, weights) if len(sample) else survey.low
    statistics = np.nan_to_num([medians, survey.low, survey.high])
    exposure = None if rules.exposure is None else int(rules.exposure)
    columns = ArrayColumns(statistics, rules.missing, rules.seeks_placeholders, exposure)

    changed = {}
    for j in {*survey.ends, *np.flatnonzero(survey.n_named).tolist()}:
        column, ends = NumberInput(str(j), decimal="."), survey.ends_of(j)
        if rules.seeks_placeholders and j != exposure:
            column = column.with_placeholders(ends)
        if column.placeholders or survey.n_named[j]:
            extent = Extent(n_blank=1).including(column.without_codes(np.array(ends)))
            changed[j] = column.fitted(column.without_codes(sample[:, j]), extent, weights)
    if not changed:
        return columns
    inputs = tuple(changed.get(j, column) for j, column in enumerate(columns.preparation.inputs))
    for notice in blanks_notices(placeholders_of(inputs)):
        warn(notice.cause, *notice.remedies)
    return replace(columns.preparation, inputs=inputs)


def encoded_rows(rows: Rows, preparation: Preparation, geometry: str, *, is_single: bool) -> Rows:
    """Return the training rows encoded: now if they are in memory, or else as they are read."""
    encode = partial(_encoded, preparation, geometry, is_single, True)
    if isinstance(rows, ArrayRows) and not _is_mapped(rows.X):
        return replace(rows, X=_stacked(encode, rows.X, len(preparation.columns)))
    return MappedRows(rows, partial(_with_inputs, encode), len(preparation.columns))


def _stacked(encode: Callable[[Array, int], Array], X: Array, width: int) -> Array:
    blocks = spans(len(X), _block_rows(width))
    return stacked((encode(read(X, rows), rows.start) for rows in blocks), width)


def _block_rows(width: int) -> int:
    return batch_rows(32 * width)  # Encoding a block takes several copies of it.


def _is_mapped(array: Any) -> bool:
    return isinstance(array, np.memmap) or (
        isinstance(array, np.ndarray) and _is_mapped(array.base)
    )


def _with_inputs(encode: Callable[[Array, int], Array], block: Block) -> Block:
    return block._replace(X=encode(block.X, block.first_row))


def encoded_array(X: Any, columns: ArrayColumns | Preparation, geometry: str) -> Any:
    """Return the matrix for an array of new rows. That is the array itself, if it has no codes."""
    is_single = X.dtype == np.float32
    named = named_codes(columns.missing_codes, is_single=is_single)
    searcher = columns if isinstance(columns, ArrayColumns) else encoder_of(columns)
    is_plain = isinstance(searcher, ArrayColumns) or searcher.is_identity
    width = X.shape[1] if isinstance(searcher, ArrayColumns) else searcher.width

    def is_ready(block: Array) -> bool:
        has_named = len(named) and np.isin(block, named).any()
        return is_plain and not (has_named or len(searcher.code_suspects(block)))

    def encode(block: Array, first_row: int) -> Array:
        if is_ready(block):
            return block
        if is_plain and not np.isfinite(block).all():
            finite("X", block, first_row)
        return _encoded(searcher.preparation, geometry, is_single, False, block, first_row)

    step = _block_rows(width)
    if is_dask(X):
        return map_rows(encode, X, columns=width, block_rows=step, label="")
    if all(is_ready(read(X, rows)) for rows in spans(len(X), step)):
        return X
    return _stacked(encode, X, width)


def _encoded(
    preparation: Preparation,
    geometry: str,
    is_single: bool,
    is_training: bool,
    X: Array,
    first_row: int,
) -> Array:
    encoder, missing = encoder_of(preparation), preparation.missing_codes
    values = np.where(np.isin(X, named_codes(missing, is_single=is_single)), np.nan, X)
    for j, column in enumerate(preparation.inputs):
        if isinstance(column, NumberInput) and column.placeholders:
            values[:, j] = column.without_codes(values[:, j])

    def place(row: int) -> str:
        return f"row {first_row + row}"

    encoder.require_exposures(values, place)
    encoder.blank_new_placeholders(values, is_quiet=is_training)
    return checked_matrix(values, preparation, geometry, place, is_training=is_training)


def with_real_targets(
    rows: Any, names: Sequence[str], rules: Rules, resources: Resources, *, may_be_blank: bool
) -> Rows:
    """Return the rows, with no weight on those whose target is a code that the user named.

    They keep their positions. If targets `may_be_blank`, a row keeps its weight while it has any of
    them. A placeholder that the user did not name is an error.
    """
    if not (rules.missing or rules.seeks_placeholders):
        return cast(Rows, rows)
    named = named_codes(rules.missing, is_single=rows.y.dtype == np.float32)
    survey = _surveyed(replace(rows, X=rows.y), resources, named, is_target=True)
    for j in sorted(survey.ends) if rules.seeks_placeholders else ():
        require_real_target(names[j], survey.ends[j])
    for j in np.flatnonzero(survey.n_named).tolist():
        if np.isnan(survey.low[j]):
            raise ValueError(f"{names[j]} holds only missing-value codes. Check the codes given.")
        count = counted(int(survey.n_named[j]), "row")
        warn(f"{names[j]} is a missing-value code in {count}, which the fit dropped.")
    if not survey.n_named.any():
        return cast(Rows, rows)
    change = partial(_without_codes, named, may_be_blank)
    if not isinstance(rows, ArrayRows) or _is_mapped(rows.y):
        return MappedRows(rows, change, rows.shape[1])
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    block = change(Block(rows.X, rows.y, weights, None, np.arange(len(weights))))
    return replace(rows, y=block.y, weights=block.weights)


def _without_codes(codes: Array, may_be_blank: bool, block: Block) -> Block:
    is_code = np.isin(block.y, codes)
    is_dropped = (is_code | np.isnan(block.y)).all(axis=1) if may_be_blank else is_code.any(axis=1)
    y = np.where(np.expand_dims(is_dropped, 1), 0.0, np.where(is_code, np.nan, block.y))
    return block._replace(y=y, weights=np.where(is_dropped, 0.0, block.weights))
