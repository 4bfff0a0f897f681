"""Learning and comparing kernels on dense rows, at the scale at which they will be solved.

Many rows in few dimensions show detail that no random sample of them does. A kernel that is chosen
on a sample then takes that detail for noise, or takes the noise for roughness. But in few
dimensions a few dozen rows surround a point, and screen it from the others. So the kernel can be
learned on many small patches of neighbouring rows, which are as dense as the whole table.

Roughness varies from place to place, so many small patches serve better than one large one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from eigenfit._backend.resources import Resources
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._selection.families import Examples, Family, Parameters, Prior, Pullback
from eigenfit._selection.optimisers import embedded, squared_distances
from eigenfit._types import Array

PATCH_ROWS = 56
_PATCHES = 96  # that a kernel is learned on, at the full density
_PROBES = 24  # rows around which the dimension is measured
_NEAR = 8  # the distance to this nearest row is the spacing of the rows
_DETAIL_VARIANCES = 0.1, 0.05  # with which the terms for fine detail start


def dimension(family: Family, parameters: Parameters, X: Array) -> float:
    """Return how many dimensions the rows fill at short range, by the distances of this kernel.

    In d dimensions, the number of rows within a distance r of a point grows as rᵈ.
    """
    squares = squared_distances(family, parameters, X, np.arange(_PROBES))
    ranks = _NEAR, 8 * _NEAR
    near, far = np.partition(squares, ranks, axis=1)[:, ranks].T + 1e-30
    return 2 * math.log(8) / max(float(np.median(np.log(far / near))), 1e-9)


def patches(points: Array, count: int, size: int, rng: np.random.Generator) -> Array:
    """Return the indices of the `size` points that are nearest to each of `count` random ones."""
    centres = rng.choice(points, min(count, len(points) // size), replace=False)
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)  # quick to build
    return np.asarray(tree.query(centres, size)[1])


def patches_at_every_scale(
    family: Family,
    parameters: Parameters,
    examples: Examples,
    resources: Resources,
    rng: np.random.Generator,
) -> list[Examples]:
    """Return patches among all the rows, then among ever fewer of them, and last a random block."""
    points, rows = embedded(family, parameters, examples.X), rng.permutation(len(examples))
    count, blocks = min(_PATCHES, resources.room_for(32 * PATCH_ROWS**2)), []
    while len(rows) > 4 * PATCH_ROWS:
        blocks += list(rows[patches(points[rows], count, PATCH_ROWS, rng)])
        rows, count = rows[: max(len(rows) // 8, 4 * PATCH_ROWS)], max(count // 4, 4)
    return [examples[block] for block in (*blocks, rows)]


@dataclass(frozen=True)
class WithDetail:
    """A family plus two terms for fine detail, which rescale the rows of its first term.

    A Matérn 1/2 gives roughness in every direction, and a Gaussian gives smooth detail. theta holds
    the family's own, and then the log of the factor by which each of the two scales those rows.
    """

    family: Family
    is_number: Array  # for each coordinate of the first term. The others code categories
    log_factors: Array  # the prior's means

    @classmethod
    def of(cls, family: Family, parameters: Parameters, blocks: Sequence[Examples]) -> "WithDetail":
        """The Gaussian starts with a length equal to the spacing of the rows in these patches."""
        first, spacings = parameters.profiles[0], []
        for block in blocks[:_PROBES]:
            rows = family.embed(parameters.theta, block.X)[0][0]
            numbers = first.split(rows)[0]
            spacings.append(np.sort(np.linalg.norm(numbers - numbers[0], axis=1))[_NEAR])
        is_number = np.arange(rows.shape[1]) < numbers.shape[1]
        return cls(family, is_number, -np.log([1, np.clip(np.median(spacings), 1e-6, 1)]))

    @property
    def prior(self) -> Prior:
        return Prior.joined(self.family.prior, Prior.block(2, self.log_factors, 2))

    @property
    def start(self) -> Parameters:
        return self.extended(self.family.start)

    def extended(self, parameters: Parameters) -> Parameters:
        """Return parameters of the family, with those at which the new terms start."""
        categories = parameters.profiles[0].categories
        added = (replace(PROFILES[name], categories=categories) for name in ("laplace", "rbf"))
        return replace(
            parameters,
            profiles=(*parameters.profiles, *added),
            theta=np.append(parameters.theta, self.log_factors),
            amplitudes=np.append(parameters.amplitudes, _DETAIL_VARIANCES),
        )

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        terms, into_family = self.family.embed(theta[:-2], X)
        factors = self._factors(theta)[:, None]
        details = factors * terms[0]

        def pullback(gradients: Sequence[Array]) -> Array:
            first, *others = gradients[:-2]
            own = np.array(gradients[-2:])
            in_factors = np.einsum("tij,tij->tj", own, details) @ self.is_number
            return np.append(
                into_family([first + (factors * own).sum(axis=0), *others]), in_factors
            )

        return [*terms, *details], pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        chains, width = self.family.transforms(theta[:-2]), len(self.is_number)
        scalings = (Affine(np.arange(width), f, np.zeros(width)) for f in self._factors(theta))
        return [*chains, *((*chains[0], scaling) for scaling in scalings)]

    def _factors(self, theta: Array) -> Array:
        return np.asarray(np.exp(np.outer(theta[-2:], self.is_number)))
