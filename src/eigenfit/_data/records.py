"""How many measurements the rows hold: a replicate counts, and a copy of a record does not."""

import numpy as np

from eigenfit._compute.tolerances import COPY_TARGET
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._types import Array

_FREQUENT = 4  # rows to an input


def is_design(sample: Sample) -> bool:
    """Whether so few inputs recur so often that they must be the levels of an experiment."""
    is_on_purpose = sample.copies.min() > 1 or sample.copies.mean() >= _FREQUENT
    return bool(is_on_purpose and 4 * np.median(sample.copies) ** 2 >= len(sample))


def is_replicated(sample: Sample) -> Array:
    """Which inputs have targets that differ, by more than the rounding of a copy."""
    scatter = sample.scatter.max(axis=1) / sample.weights
    if sample.copies.mean() >= _FREQUENT and scatter.any() and is_design(sample):
        return np.asarray(sample.copies > 1)  # there, equal targets are a coincidence
    return np.asarray(scatter > COPY_TARGET**2)


def sampled_records(data: TrainingSet) -> Array:
    """For each row of the sample, among those merged into it. A design may have no noise."""
    sample = data.sample
    return np.where(is_replicated(sample) | is_design(sample), sample.copies, 1)


def count_records(data: TrainingSet) -> int:
    return -(-data.count * int(sampled_records(data).sum()) // int(data.sample.copies.sum()))
