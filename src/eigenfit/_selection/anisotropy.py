"""Geometric anisotropy: a map that changes more slowly along one direction than across it.

    (east, north) ↦ (east, north) · exp [[a, b], [b, −a]]

This stretch keeps areas, and turning the map only turns (a, b), so no direction is favoured. It is
found once, by marginal likelihood, and then stands before any family of kernels.

Near neighbours on flight lines all lie one way, and share their line's errors. They would teach a
stretch along the lines, which ruins the map between them. So such sites are first thinned, until
they are as far apart along the lines as across them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from eigenfit._backend.threads import serial_blas
from eigenfit._data.locations import Locations, one_per_square
from eigenfit._data.scaling import Scaling
from eigenfit._kernels.transforms import Matrix, Transform
from eigenfit._selection.families import Examples, Family, Parameters, Prior, Pullback
from eigenfit._selection.marginal_likelihood import MarginalLikelihood
from eigenfit._selection.optimisers import lbfgs, neighbourhoods
from eigenfit._selection.sites import SiteFamily
from eigenfit._types import Array

_GENERATORS = np.array([[[1.0, 0], [0, -1]], [[0, 1], [1, 0]]])
_DEVIATION = 0.5  # the prior's, of a and b: at that size, one axis is e times the other
_SIGNIFICANT = 4.6  # a gain in log likelihood that two idle parameters reach one time in 100
_PATCHES = 4


def anisotropy(examples: Examples, scaling: Scaling, most_rows: int) -> Matrix | None:
    """The stretch of the scaled rows, if the sites have one north and the evidence asks for it."""
    geometry = scaling.geometry
    if not geometry.is_map or not geometry.is_regional(sites := scaling.sites(examples.X)):
        return None
    compass = geometry.compass(sites.mean(axis=0))
    if (locations := Locations.at(geometry, sites)).are_in_lines:
        examples = examples[one_per_square(geometry.unit * sites @ compass.T, locations.spacing)]
    level = SiteFamily.of(examples.X, scaling)
    family = _Stretched(level, compass @ np.eye(geometry.site_columns, examples.X.shape[1]))
    taught, judged = _blocks(level, examples, most_rows)
    with serial_blas():
        stretched = lbfgs(family, taught, [family.start], [level.start.profiles])
        start = replace(stretched, theta=stretched.theta[:-2])
        isotropic = lbfgs(level, taught, [start], [level.start.profiles])
        without = min(_loss(level, each, judged) for each in (start, isotropic))
        gain = without - _loss(family, stretched, judged)
    return Matrix(family.matrix(stretched.theta)) if gain > _SIGNIFICANT else None


def _blocks(family: Family, examples: Examples, size: int) -> list[list[Examples]]:
    """Those to learn from, and those to judge by. Each has scattered rows, and some patches."""
    if len(examples) <= size:
        return [[examples], [examples]]
    patches = neighbourhoods(family, family.start, examples.X, np.arange(2 * _PATCHES), size // 4)
    return [
        [examples[half:size:2], *(examples[rows] for rows in patches[half::2])] for half in (0, 1)
    ]


def _loss(family: Family, parameters: Parameters, blocks: list[Examples]) -> float:
    return sum(MarginalLikelihood(family, len(each))(parameters, each)[0] for each in blocks)


@dataclass(frozen=True)
class _Stretched:
    """theta holds that of the level family, and then a and b."""

    level: SiteFamily
    axes: Array  # (2, columns): east and north

    @property
    def prior(self) -> Prior:
        return Prior.joined(self.level.prior, Prior.block(2, 0, _DEVIATION))

    @property
    def start(self) -> Parameters:
        return replace(self.level.start, theta=self.prior.means)

    def matrix(self, theta: Array) -> Array:
        change = scipy.linalg.expm(_log(theta)) - np.eye(2)
        return np.asarray(np.eye(self.axes.shape[1]) + self.axes.T @ change @ self.axes)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        """A term scales a site's columns alike, so the stretch may come after it."""
        terms, into_level = self.level.embed(theta[:-2], X)
        matrix, axes = self.matrix(theta), self.axes

        def pullback(gradients: Sequence[Array]) -> Array:
            in_matrix = sum((Z @ axes.T).T @ G for Z, G in zip(terms, gradients, strict=True))
            in_log = scipy.linalg.expm_frechet(_log(theta), in_matrix @ axes.T, compute_expm=False)
            own = np.tensordot(_GENERATORS, in_log)
            return np.append(into_level([G @ matrix for G in gradients]), own)

        return [Z @ matrix for Z in terms], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        stretch = Matrix(self.matrix(theta))
        return [(stretch, *chain) for chain in self.level.transforms(theta[:-2])]


def _log(theta: Array) -> Array:
    return np.asarray(np.tensordot(theta[-2:], _GENERATORS, 1))
