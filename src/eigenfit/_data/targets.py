"""Facts about the training targets that decide their likelihood and their bounds."""

import operator
from dataclasses import dataclass

import numpy as np

from eigenfit._backend.rows import Block
from eigenfit._data.sample import hash_rows
from eigenfit._data.training_set import TrainingSet
from eigenfit._types import Array

_ENDS = np.array([[-1.0], [1.0]])  # the signs that turn the smallest and the largest into maxima
_SKEWNESS = 1.0  # above which a target has a long upper tail


@dataclass(frozen=True)
class TargetSummary:
    """Statistics of the rows that have weight, in the user's units. A weight counts as repeats."""

    extremes: Array  # (2, targets): the smallest and the largest value, or rate
    at_extremes: Array  # the total weight of the rows that have those values
    positions: Array  # of the first row that has each
    weight: float
    is_whole: Array  # for each target, whether all its values are whole numbers
    is_rate: bool  # the extremes are of the target over its exposure

    @classmethod
    def of(cls, data: TrainingSet) -> "TargetSummary":
        column = None if data.exposure is None else data.exposure.column

        def add_block(total: TargetSummary | None, block: Block) -> TargetSummary:
            exposures = np.ones(len(block.X)) if column is None else block.X[:, column]
            weights = block.weights * (exposures > 0)
            rates = block.y / exposures.clip(1e-150)[:, None]
            signed = np.where(weights[:, None] > 0, _ENDS[:, None] * rates, -np.inf)
            farthest, y = signed.max(axis=1), block.y[weights > 0]
            own = cls(
                _ENDS * farthest,
                weights @ (signed == farthest[:, None]),
                block.positions[signed.argmax(axis=1)],
                float(weights.sum()),
                (y == np.rint(y)).all(axis=0),
                is_rate=column is not None,
            )
            return own if total is None else total + own

        size = data.sampler.block_rows
        return data.source.fold(add_block, operator.add, label="Checking rows", block_rows=size)

    def __add__(self, other: "TargetSummary") -> "TargetSummary":
        lead = _ENDS * self.extremes, _ENDS * other.extremes
        is_own, is_other = lead[0] >= lead[1], lead[0] <= lead[1]
        return TargetSummary(
            np.where(is_own, self.extremes, other.extremes),
            is_own * self.at_extremes + is_other * other.at_extremes,
            np.where(is_own, self.positions, other.positions),
            self.weight + other.weight,
            self.is_whole & other.is_whole,
            self.is_rate,
        )

    @property
    def shares(self) -> Array:
        """The share of the weight at each extreme."""
        return self.at_extremes / self.weight


def recurs(data: TrainingSet, target: int, value: float, inputs: int) -> bool:
    """Return whether a target has this value at `inputs` different inputs or more.

    In a small table, half of its different inputs are enough.
    """
    wanted = max(min(inputs, data.distinct // 2), 2)

    def merge(*hashes: Array) -> Array:
        return np.unique(np.concatenate(hashes))[:wanted]

    def add_block(total: Array | None, block: Block) -> Array:
        found = hash_rows(block.X[(block.y[:, target] == value) & (block.weights > 0)], 0)
        return merge(found, *([] if total is None else [total]))

    size = data.sampler.block_rows
    return len(data.source.fold(add_block, merge, label="Checking rows", block_rows=size)) == wanted


def is_skewed(data: TrainingSet) -> bool:
    """Return whether the targets have a long upper tail."""
    y, weights = data.sample.y, data.sample.weights
    centred = y - np.average(y, axis=0, weights=weights)
    variance, third = (np.average(centred**power, axis=0, weights=weights) for power in (2, 3))
    return bool(np.mean(third / np.maximum(variance, 1e-100) ** 1.5) > _SKEWNESS)
