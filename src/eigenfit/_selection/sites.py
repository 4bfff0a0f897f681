"""The learned kernel for sites on a plane or the globe, alone or beside height, time and the like.

    k = a₁ · Matérn 3/2 + a₂ · Matérn 1/2 + a₃ · Gaussian

Each term has one length for the distance between two sites, so that no axis or meridian is special,
and one for each other input. The terms start from long to short: a broad trend, roughness over a
wide range of scales, and smoothness below the field's resolution.

Over the whole globe, the trend may be shorter along the polar axis, since climate changes faster
with latitude. In a regional survey with other inputs, the broad trend is a fourth term, of the site
alone. That leaves their broad effect to the linear drift, which carries it beyond their range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special
from scipy.spatial import KDTree

from eigenfit._data.scaling import Scaling
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._selection.families import Combined, Family, Parameters, Prior, Pullback
from eigenfit._types import Array

_AMPLITUDES = (0.5, 0.2, 0.05, 0.05)  # from the longest term to the shortest
_NOISE = 0.01
_OTHER_LENGTH = 3.0  # in standard deviations, for a single other input
_NEIGHBOUR = 8  # the shortest term starts at the distance to this nearest site
_PROBES = 500
_FEW_OTHERS = 2  # columns beside a site, such as time and depth, that need no warps


def map_family(X: Array, scaling: Scaling, for_tables: Callable[[Array], Family]) -> Family:
    """Return the family of kernels for a map. With many other inputs, it has a table's terms too.

    Those terms never see the site, since they would draw stripes along its axes.
    """
    sites, columns = SiteFamily.of(X, scaling), np.arange(X.shape[1])
    if len(columns) <= sites.width + _FEW_OTHERS:
        return sites
    others = Affine(columns, 1.0 * (columns >= sites.width), np.zeros(len(columns)))
    return Combined(sites, Mapped(for_tables(others(X)), others))


@dataclass(frozen=True)
class SiteFamily:
    """The family of kernels for sites.

    theta holds each term's log inverse lengths, the site's first, and last the polar stretch.
    """

    width: int  # the number of columns that hold the site
    pole: slice  # the column of the polar axis, unless the sites are regional
    start: Parameters
    prior: Prior
    profiles = (PROFILES["matern32"], PROFILES["laplace"], PROFILES["rbf"])

    @classmethod
    def of(cls, X: Array, scaling: Scaling) -> "SiteFamily":
        width = scaling.geometry.site_columns
        is_regional = scaling.geometry.is_regional(scaling.sites(X))
        sites, others = np.unique(X[:, :width], axis=0), X.shape[1] - width
        extent = float(np.linalg.norm(sites.std(axis=0))) or 1.0
        probes, rank = sites[:: 1 + len(sites) // _PROBES], min(_NEIGHBOUR + 1, len(sites))
        spacing = float(np.median(KDTree(sites).query(probes, [rank])[0])) or extent
        ranks = [2, 1, 3, 0] if is_regional and others else [0, 1, 2]  # from long to short
        lengths = np.full((len(ranks), 1 + others), _OTHER_LENGTH * np.sqrt(others))
        lengths[:, 0] = np.geomspace(extent, spacing, len(ranks))[ranks]
        scales = Prior.block(lengths.size, -np.log(lengths).ravel(), 2)
        prior = Prior.joined(scales, Prior.block(1, -2, 2, rate=2))
        profiles = (*cls.profiles, cls.profiles[0])[: len(ranks)]
        start = Parameters(profiles, prior.means, np.take(_AMPLITUDES, ranks), _NOISE)
        return cls(width, slice(0) if is_regional else slice(2, 3), start, prior)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        embedded = [X * factors for factors in self.factors(theta)]

        def pullback(gradients: Sequence[Array]) -> Array:
            in_logs = np.einsum("tij,tij->tj", gradients, embedded)
            sites, others = np.hsplit(in_logs, [self.width])
            in_stretch = sites[0, self.pole].sum() * scipy.special.expit(theta[-1])
            return np.append(np.column_stack([sites.sum(axis=1), others]), in_stretch)

        return embedded, pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(Affine(np.arange(len(f)), f, np.zeros(len(f))),) for f in self.factors(theta)]

    def factors(self, theta: Array) -> Array:
        """Return the (terms, columns) factors by which each term multiplies the rows."""
        sites, others = np.hsplit(theta[:-1].reshape(len(self.start.profiles), -1), [1])
        logs = np.hstack([sites.repeat(self.width, axis=1), others])
        logs[0, self.pole] += np.logaddexp(0, theta[-1])
        logs[len(self.profiles) :, self.width :] = -np.inf
        return np.asarray(np.exp(logs))


@dataclass(frozen=True)
class Mapped:
    """A family whose rows first pass through a fixed transform."""

    family: Family
    transform: Transform

    @property
    def prior(self) -> Prior:
        return self.family.prior

    @property
    def start(self) -> Parameters:
        return self.family.start

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        return self.family.embed(theta, self.transform(X))

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(self.transform, *chain) for chain in self.family.transforms(theta)]
