"""Inputs that alone predict the target almost perfectly, as a copy or a consequence of it would."""

import numpy as np

from eigenfit._data.training_set import TrainingSet

_ROWS = 1000  # that are examined
_FEWEST_ROWS = 50  # with fewer, an input may predict well by chance
_MOST_TARGETS = 50  # with more, the check is skipped
_UNEXPLAINED = 0.01  # the most that such an input leaves of the variance of the target's ranks


def giveaways(data: TrainingSet) -> list[str]:
    """Return the names of the inputs that alone predict the target almost perfectly.

    When the rows are sorted by such an input, neighbours have nearly the same rank in the target.
    """
    sample, scaling = data.sample[:_ROWS], data.scaling
    inputs = data.feature_index[scaling.columns]
    if len(sample) < _FEWEST_ROWS or len(np.unique(inputs)) < 2:
        return []
    if sample.y.shape[1] > _MOST_TARGETS:
        return []
    ranks = np.transpose([np.searchsorted(np.sort(y), y) for y in sample.y.T]).astype(float)
    ranks /= np.where(ranks.any(axis=0), ranks.std(axis=0), 1)
    names = []
    for each in np.unique(inputs):
        own = scaling.columns[inputs == each]
        label = None if data.labels is None else data.labels[own[0]]
        steps = np.diff(ranks[np.lexsort(sample.X[:, inputs == each].T)], axis=0)
        is_perfect = np.mean(steps**2) / 2 < _UNEXPLAINED * ranks.var(axis=0).mean()
        if is_perfect and not (label and label.is_time):  # A date does so for any steady trend.
            names.append(f"column {own[0]}" if label is None else label.name)
    return names
