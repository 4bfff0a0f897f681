"""Which rows of a training set a kernel is learned from, and in which family."""

import math
from dataclasses import replace

import numpy as np

from eigenfit._compute.resources import FLOAT_BYTES
from eigenfit._data.geometry import SITE_COLUMNS
from eigenfit._data.outlying import outlying_rows
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._learning.combined import Combined
from eigenfit._learning.examples import Examples
from eigenfit._learning.family import Family
from eigenfit._learning.globe import GlobeFamily
from eigenfit._learning.offsets import OffsetFamily
from eigenfit._learning.table import TableFamily
from eigenfit._types import Array

_MOST_TARGETS = 64
_NARROW = 0.05  # in standard deviations
_FEW_OTHERS = 2  # columns beside a site, such as time and depth, that need no warps


def family_and_examples(data: TrainingSet) -> tuple[Family, Examples]:
    """The examples start with the sample's rows."""
    rows = data.sample if data.is_all_sampled else _beyond_the_sample(data)
    y = rows.y[:, :: math.ceil(rows.y.shape[1] / _MOST_TARGETS)]
    y = y - np.average(y, axis=0, weights=rows.weights)
    return _family(data, rows, y), Examples(rows.X, y, rows.weights, rows.groups)


def _family(data: TrainingSet, rows: Sample, y: Array) -> Family:
    if data.scaling.has_sites and data.d <= SITE_COLUMNS + _FEW_OTHERS:
        return GlobeFamily.of(rows.X)
    table = TableFamily.of(rows.X, rows.weights, data.owners[data.scaling.columns])
    family: Family = table
    if not data.is_all_sampled and (offsets := OffsetFamily.of(rows.X, y)):
        family = Combined(_narrowed(table, offsets.levels.columns), offsets)
    return Combined(GlobeFamily.of(rows.X), family) if data.scaling.has_sites else family


def _narrowed(table: TableFamily, columns: Array) -> TableFamily:
    """With these columns starting as all but irrelevant."""
    ramps = table.ramps
    is_narrowed = np.isin(ramps.columns, columns) & (ramps.widths > 0)
    return replace(table, ramps=replace(ramps, widths=np.where(is_narrowed, _NARROW, ramps.widths)))


def _beyond_the_sample(data: TrainingSet) -> Sample:
    """A larger sample, whose neighbours show finer scales; and the rare rows that it misses."""
    effort, width = data.resources.effort, data.d + 2 * len(data.scaling.y_scale) + 5
    within_memory = data.resources.memory // (8 * FLOAT_BYTES * width)
    size = min(effort.learning_cells // data.d, within_memory)
    drawn = data.sample
    if size > len(drawn):
        drawn = replace(data.sampler, size=size).draw(data.rows)
    if drawn.copies.sum() == data.count:
        return drawn
    rare = outlying_rows(data, len(data.sample) // 5)
    return Sample.joined([drawn, rare[~np.isin(rare.keys[:, 1], drawn.keys[:, 1])]])
