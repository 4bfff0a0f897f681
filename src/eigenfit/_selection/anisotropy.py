"""Geometric anisotropy: a map that changes more slowly along one direction than across it.

    (east, north) ↦ (east, north) · exp [[a, b], [b, −a]]

This stretch keeps areas, and turning the map only turns (a, b), so no direction is favoured. It is
found once, by marginal likelihood, and then stands before any family of kernels.

Layers may also dip. Then another input z, such as a depth, is measured from a tilted plane:

    z ↦ z − c · east − d · north

Layers repeat, so the likelihood has many peaks in (c, d). A variogram finds the one to start from.

Near neighbours on flight lines all lie one way, and share their line's errors. They would teach a
stretch along the lines, which ruins the map between them. So such sites are first thinned, until
they are as far apart along the lines as across them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.spatial.distance import pdist

from eigenfit._backend.threads import serial_blas
from eigenfit._data.locations import Locations, one_per_square
from eigenfit._data.scaling import Scaling
from eigenfit._kernels.transforms import Matrix, Transform
from eigenfit._selection.families import Examples, Family, Parameters, Prior, Pullback
from eigenfit._selection.optimisers import block_likelihood, lbfgs, neighbourhoods
from eigenfit._selection.sites import SiteFamily
from eigenfit._types import Array

_GENERATORS = np.array([[[1.0, 0], [0, -1]], [[0, 1], [1, 0]]])
_DEVIATION = 0.5  # the prior's, of a and b: at that size, one axis is e times the other
_SIGNIFICANT = 4.6  # a gain in log likelihood that two idle parameters reach one time in 100
_PATCHES = 4
# The search for a dip, in standard deviations of the input and of the sites
_SLOPES = np.linspace(-4, 4, 41)
_THICKNESS = 0.1  # rows that are this close across the layers count as being in the same one
_NEAR_SHARE, _PAIRS = 0.15, 3000  # of the pairs of sites, the nearest; and the most pairs of rows
_PROMISING = 0.7  # a dip is tested if it leaves less than this share of the level variogram
_MOST_DIPPING = 8  # inputs that are searched
_FEWEST_VALUES = 10  # of such an input


def anisotropy(examples: Examples, scaling: Scaling, most_rows: int) -> Matrix | None:
    """Return the dip and the stretch as one map of the scaled rows, if the evidence asks for any.

    Sites all over the globe get neither, since they have no common north.
    """
    geometry = scaling.geometry
    if not geometry.is_map or not geometry.is_regional(sites := scaling.sites(examples.X)):
        return None
    compass, identity = geometry.compass(sites.mean(axis=0)), np.eye(examples.X.shape[1])
    axes, matrix = compass @ identity[: geometry.site_columns], identity
    if dip := _promising_dip(examples[:most_rows], axes, SiteFamily.of(examples.X, scaling)):
        # The search tried many dips, so the best must gain more than usual.
        matrix = _fitted_matrix(dip, examples, most_rows, 2 * _SIGNIFICANT)
        examples = replace(examples, X=examples.X @ matrix)
    if (locations := Locations.at(geometry, sites)).are_in_lines:
        examples = examples[one_per_square(geometry.unit * sites @ compass.T, locations.spacing)]
    stretch = _Stretched(SiteFamily.of(examples.X, scaling), axes)
    matrix = matrix @ _fitted_matrix(stretch, examples, most_rows, _SIGNIFICANT)
    return None if np.array_equal(matrix, identity) else Matrix(matrix)


def _fitted_matrix(family: "_Stretched", examples: Examples, size: int, least_gain: float) -> Array:
    """Return the family's most probable matrix, or the identity if that is nearly as likely."""
    level = family.level
    taught, judged = _blocks(level, examples, size)
    with serial_blas():
        mapped = lbfgs(family, taught, [family.start], [level.start.profiles])
        start = replace(mapped, theta=mapped.theta[:-2])
        unmapped = lbfgs(level, taught, [start], [level.start.profiles])
        without = min(block_likelihood(level, judged)(each)[0] for each in (start, unmapped))
        gain = without - block_likelihood(family, judged)(mapped)[0]
    return family.matrix(mapped.theta) if gain > least_gain else np.eye(examples.X.shape[1])


def _promising_dip(examples: Examples, axes: Array, level: SiteFamily) -> "_Dipping | None":
    """Return the dip along which the targets of near sites differ least, if it seems to help."""
    X = examples.X
    others = range(level.width, X.shape[1])
    columns = [c for c in others if len(np.unique(X[:, c])) >= _FEWEST_VALUES][:_MOST_DIPPING]
    if not columns or not (distances := pdist(sites := X @ axes.T)).any():
        return None
    reach, extent = np.quantile(distances[distances > 0], _NEAR_SHARE), np.linalg.norm(sites.std(0))
    near = np.flatnonzero((distances > 0) & (distances <= reach))
    i, j = np.array(np.triu_indices(len(X), 1))[:, near[:: 1 + len(near) // _PAIRS]]
    squares = np.mean((examples.y[i] - examples.y[j]) ** 2, axis=1)
    slopes = np.stack(np.meshgrid(_SLOPES, _SLOPES), axis=-1).reshape(-1, 2) / extent
    steps, found = sites[i] - sites[j], []
    for column in columns:
        depths, parts = (X[i, column] - X[j, column]) / X[:, column].std(), []
        for some in np.split(slopes, len(_SLOPES)):
            weights = np.maximum(1 - ((depths - some @ steps.T) / (2 * _THICKNESS)) ** 2, 0)
            # Twenty average pairs are added, so that a few real ones cannot win by luck.
            parts.append((weights @ squares + 20 * squares.mean()) / (weights.sum(axis=1) + 20))
        variogram = np.concatenate(parts) + 1e-300
        share = variogram.min() / variogram[len(slopes) // 2]
        found.append((share, column, variogram.argmin()))
    share, column, best = min(found)
    dip = _Dipping(level, axes, column, X[:, column].std() * slopes[best])
    return dip if share < _PROMISING else None


def _blocks(family: Family, examples: Examples, size: int) -> list[list[Examples]]:
    """Return the blocks to learn from, and those to test on: scattered rows, and some patches."""
    if len(examples) <= size:
        return [[examples], [examples]]
    patches = neighbourhoods(family, family.start, examples.X, np.arange(2 * _PATCHES), size // 4)
    return [
        [examples[half:size:2], *(examples[rows] for rows in patches[half::2])] for half in (0, 1)
    ]


@dataclass(frozen=True)
class _Stretched:
    """The kernel for sites after a stretch. theta holds that of `level`, and then a and b."""

    level: SiteFamily  # with neither stretch nor dip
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


@dataclass(frozen=True)
class _Dipping(_Stretched):
    """The kernel for sites after a dip. theta holds that of `level`, and then c and d."""

    column: int  # of z
    slopes: Array  # c and d, as the variogram found them

    @property
    def prior(self) -> Prior:
        return Prior.joined(self.level.prior, Prior.block(2, self.slopes, _DEVIATION))

    def matrix(self, theta: Array) -> Array:
        matrix = np.eye(self.axes.shape[1])
        matrix[:, self.column] -= theta[-2:] @ self.axes
        return matrix

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        terms, into_level = self.level.embed(theta[:-2], X @ self.matrix(theta))
        factors = self.level.factors(theta[:-2])[:, self.column]

        def pullback(gradients: Sequence[Array]) -> Array:
            in_depths = factors @ [G[:, self.column] for G in gradients]
            return np.append(into_level(gradients), -in_depths @ X @ self.axes.T)

        return terms, pullback


def _log(theta: Array) -> Array:
    return np.asarray(np.tensordot(theta[-2:], _GENERATORS, 1))
