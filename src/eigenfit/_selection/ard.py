"""The smooth kernel with one length for each input: automatic relevance determination (ARD).

    k = a · profile(‖(x − x′) / lengths‖), where the profile is a Matérn or the Gaussian

The log of a length is one that all inputs share, plus the input's own. That has a narrow prior with
heavy tails. So the kernel is isotropic where the rows say little, and yet can drop an input.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._kernels.profiles import PROFILES, Profile
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._selection.families import Parameters, Prior, Pullback
from eigenfit._types import Array

_LENGTH = 1.5  # in standard deviations, times the root of the number of inputs
_SHARED, _OWN, _OWN_FREEDOM = 1.0, 0.4, 2  # the priors of the log lengths


def standardiser(data: TrainingSet, columns: Array) -> Affine:
    """Return the map that centres these columns, and gives each of the user's inputs variance 1.

    The levels of a category keep one scale, as the coordinates of a site do.
    """
    sample, scale = data.sample, data.scaling.x_scale[columns]
    X, inputs = sample.X[:, columns], _inputs(data)[columns]
    centres = np.average(X, axis=0, weights=sample.weights)
    variances = np.average((X - centres) ** 2, axis=0, weights=sample.weights)
    _, firsts, codes = np.unique(inputs, return_index=True, return_inverse=True)
    scale = scale / scale[firsts][codes]  # only ratios matter, and their squares cannot overflow
    spreads = np.sqrt(np.bincount(inputs, variances * scale**2))[inputs]
    factors = np.divide(scale, spreads, out=np.zeros(len(scale)), where=spreads > 1e-9 * scale)
    return Affine(columns, factors, -centres * factors)


def _inputs(data: TrainingSet) -> Array:
    """Return for each column the number of the input that it belongs to. A site is one input."""
    inputs = data.feature_index[data.scaling.columns] + 1
    inputs[: data.scaling.geometry.site_columns] = 0
    return np.unique(inputs, return_inverse=True)[1]


def slope_basis(data: TrainingSet) -> Affine | None:
    """Return the basis of a linear trend, scaled to a mean square norm of 1.

    A site's coordinates and a category's codes get no slope. Without other columns it is None.
    """
    columns = np.arange(data.scaling.geometry.site_columns, data.d)
    columns = columns[data.level_counts[columns] == 0]
    if not len(columns):
        return None
    return standardiser(data, columns).times(len(np.unique(_inputs(data)[columns])) ** -0.5)


@dataclass(frozen=True)
class ArdFamily:
    """The family of ARD kernels. theta holds the shared log inverse length, then each input's."""

    standardise: Affine
    inputs: Array
    prior: Prior

    @classmethod
    def of(cls, data: TrainingSet) -> "ArdFamily":
        inputs = _inputs(data)
        count = int(inputs.max()) + 1
        shared = Prior.block(1, -math.log(_LENGTH * math.sqrt(count)), _SHARED)
        prior = Prior.joined(shared, Prior.block(count, 0, _OWN, freedom=_OWN_FREEDOM))
        return cls(standardiser(data, np.arange(data.d)), inputs, prior)

    @property
    def start(self) -> Parameters:
        return Parameters((PROFILES["matern52"],), self.prior.means, np.ones(1), noise=0.1)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        Z = self.transforms(theta)[0][0](X)

        def pullback(gradients: Sequence[Array]) -> Array:
            own = np.bincount(self.inputs, np.einsum("ij,ij->j", gradients[0], Z))
            return np.append(own.sum(), own)

        return [Z], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(self.standardise.times(np.exp(theta[0] + theta[1:])[self.inputs]),)]


def smoothnesses(start: Parameters) -> list[tuple[Profile, ...]]:
    """Return the choices of profile for the first term, from the smoothest to the roughest.

    The other terms, which were added for categories or dates, keep their profiles.
    """
    own, *others = start.profiles
    names = "rbf", "matern52", "matern32", "laplace"
    return [(replace(PROFILES[name], categories=own.categories), *others) for name in names]


def interpolating(start: Parameters) -> Parameters:
    """Return a second starting point, with almost no noise.

    The marginal likelihood often has two peaks: one with noise, and one that interpolates the rows.
    """
    return replace(
        start,
        profiles=smoothnesses(start)[0],
        theta=np.append(start.theta[0] - 0.5, start.theta[1:]),
        amplitudes=np.append(30.0, start.amplitudes[1:]),
        noise=1e-4,
    )
