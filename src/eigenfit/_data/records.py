"""How many measurements the rows hold: a replicate counts, and a copy of a record does not."""

import numpy as np

from eigenfit._compute.tolerances import COPY_TARGET
from eigenfit._data.training import TrainingSet
from eigenfit._types import Array


def sampled_records(data: TrainingSet) -> Array:
    """For each row of the sample, among those merged into it.

    Equal readings at a site are copies, unless there are so many, at so few sites, that they must
    be an experiment with no noise.
    """
    sample = data.sample
    is_on_purpose = sample.copies.min() > 1 or sample.copies.mean() >= 4
    if is_on_purpose and np.median(sample.copies) ** 2 >= data.distinct / 2:
        return sample.copies
    return np.where(sample.scatter[:, 0] > COPY_TARGET**2 * sample.weights, sample.copies, 1)


def count_records(data: TrainingSet) -> int:
    return -(-data.count * int(sampled_records(data).sum()) // int(data.sample.copies.sum()))
