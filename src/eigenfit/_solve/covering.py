"""Landmarks that reach rare regions, and error bars that widen away from them."""

import numpy as np

from eigenfit._compute.threads import spans
from eigenfit._data.sample import Sample
from eigenfit._data.training import TrainingSet
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.local.function import KrigingVariance, Neighbourhoods
from eigenfit._solve.local.kriging import Sites
from eigenfit._solve.solution import Solution
from eigenfit._solve.uncertainty import equivalent_ridge
from eigenfit._types import Array

_RARE_SHARE = 8  # one landmark in this many goes to a rare region
_FOLDS = 5


def covering_landmarks(kernel: Kernel, data: TrainingSet, outlying: Sample, size: int) -> Sample:
    """Random rows, and then the farthest from those chosen so far, one at a time.

    Each random landmark has the weight of all the rows that it stands for.
    """
    random = data.sample[: size - size // _RARE_SHARE]
    others = Sample.joined([outlying, data.sample[len(random) : size]])
    blocks = spans(len(others), data.resources.block_rows(size))
    far = np.concatenate([_nearest(kernel, others.X[rows], random.X) for rows in blocks])
    picks: list[int] = []
    while len(random) + len(picks) < size and far.max(initial=0) > 0:
        picks.append(int(far.astype(np.float32).argmax()))
        far = np.minimum(far, _nearest(kernel, others.X, others.X[picks[-1:]]))
    landmarks = Sample.joined([random, others[np.array(picks, dtype=int)]])
    landmarks.weights[: len(random)] *= data.distinct / len(random)
    return landmarks


def _nearest(kernel: Kernel, X: Array, landmarks: Array) -> Array:
    """The squared distance to the nearest landmark, in the kernel's feature space."""
    halves = kernel.diagonal(landmarks) / 2 - kernel(X, landmarks)
    return np.asarray(kernel.diagonal(X) + 2 * halves.min(axis=1))


def landmark_variance(kernel: Kernel, landmarks: Sample, solution: Solution) -> KrigingVariance:
    """The kriging variance given the landmarks alone, scaled to the held-out errors."""
    alpha, scored = equivalent_ridge(solution), solution.validation.sample
    sites = Sites(kernel, landmarks.X, alpha / landmarks.weights)
    # A scored row was left out with its group, so it must not count on that group's landmarks.
    folds, scored_folds = _folds(landmarks), _folds(scored)
    expected = alpha / scored.weights
    for fold in np.unique(scored_folds):
        X, kept = scored.X[scored_folds == fold], folds != fold
        if kept.any():
            others = Neighbourhoods.single(Sites(kernel, sites.X[kept], sites.ridges[kept]))
            expected[scored_folds == fold] += others.posterior_variance(X)
        else:
            expected[scored_folds == fold] += kernel.diagonal(X)
    return KrigingVariance.of(Neighbourhoods.single(sites), solution.validation, alpha, expected)


def _folds(rows: Sample) -> Array:
    return np.asarray((rows.keys[:, 0] if rows.groups is None else rows.groups) % _FOLDS)
