"""The learned kernel for sites on the globe, alone or beside time, depth and other inputs.

    k = a₁ · Matérn 3/2 + a₂ · Matérn 1/2 + a₃ · Gaussian

Each term has one length for the chord between two sites, so that no meridian is special, and one
for each other input. The terms start from long to short: a broad trend, roughness over a wide range
of scales, and smoothness below the field's resolution. The trend may be shorter along the polar
axis, since climate changes faster with latitude. Any freer anisotropy would, on a satellite's
tracks, learn the direction of flight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special
from scipy.spatial import KDTree

from eigenfit._data.scaling import Scaling
from eigenfit._kernels.profiles import PROFILES
from eigenfit._kernels.transforms import Affine, Transform
from eigenfit._selection.families import Parameters, Prior, Pullback
from eigenfit._types import Array

_AMPLITUDES = (0.5, 0.2, 0.05)
_NOISE = 0.01
_OTHER_LENGTH = 3.0  # in standard deviations, for a single other input
_NEIGHBOUR = 8  # the shortest term starts at the distance to this nearest site
_PROBES = 500


@dataclass(frozen=True)
class SiteFamily:
    """theta holds each term's log inverse lengths, the sites' first, and then the polar stretch."""

    width: int  # of a site
    prior: Prior
    profiles = (PROFILES["matern32"], PROFILES["laplace"], PROFILES["rbf"])

    @classmethod
    def of(cls, X: Array, scaling: Scaling) -> "SiteFamily":
        width = scaling.geometry.site_columns
        sites, others = np.unique(X[:, :width], axis=0), X.shape[1] - width
        extent = float(np.linalg.norm(sites.std(axis=0))) or 1.0
        probes, rank = sites[:: 1 + len(sites) // _PROBES], min(_NEIGHBOUR + 1, len(sites))
        spacing = float(np.median(KDTree(sites).query(probes, [rank])[0])) or extent
        lengths = np.full((len(cls.profiles), 1 + others), _OTHER_LENGTH * np.sqrt(others))
        lengths[:, 0] = np.geomspace(extent, spacing, len(lengths))
        scales = Prior.block(lengths.size, -np.log(lengths).ravel(), 2)
        return cls(width, Prior.joined(scales, Prior.block(1, -2, 2, rate=2)))

    @property
    def start(self) -> Parameters:
        return Parameters(self.profiles, self.prior.means, np.array(_AMPLITUDES), _NOISE)

    def embed(self, theta: Array, X: Array) -> tuple[list[Array], Pullback]:
        embedded = [X * factors for factors in self._factors(theta)]

        def pullback(gradients: Sequence[Array]) -> Array:
            in_logs = np.einsum("tij,tij->tj", gradients, embedded)
            sites, others = np.hsplit(in_logs, [self.width])
            in_stretch = sites[0, 2 : self.width].sum() * scipy.special.expit(theta[-1])
            return np.append(np.column_stack([sites.sum(axis=1), others]), in_stretch)

        return embedded, pullback

    def transforms(self, theta: Array) -> list[tuple[Transform, ...]]:
        return [(Affine(np.arange(len(f)), f, np.zeros(len(f))),) for f in self._factors(theta)]

    def _factors(self, theta: Array) -> Array:
        """(terms, columns): what each term multiplies the rows by."""
        sites, others = np.hsplit(theta[:-1].reshape(len(self.profiles), -1), [1])
        logs = np.hstack([sites.repeat(self.width, axis=1), others])
        logs[0, 2 : self.width] += np.logaddexp(0, theta[-1])
        return np.asarray(np.exp(logs))
