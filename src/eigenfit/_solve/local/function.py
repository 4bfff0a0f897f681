"""The fitted function of the local route, and its error bars."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenfit._compute.threads import spans, thread_map
from eigenfit._solve.local.blending import MOST_CELLS, Blending, Share
from eigenfit._solve.local.kriging import Sites
from eigenfit._solve.validation import Validation
from eigenfit._types import Array

_BLOCK_ROWS = 128  # of one cell's points, so that their columns are smaller than its matrix
_WIDEST = 1.25  # error bars in a gap, over the spread of the targets


@dataclass(frozen=True)
class Neighbourhoods:
    sites: Sites
    blending: Blending
    members: Array  # the rows of each, end to end
    starts: Array  # where each begins, and where the last ends

    @classmethod
    def single(cls, sites: Sites) -> "Neighbourhoods":
        n, centre = len(sites.X), sites.kernel.embed(sites.X[:1])
        return cls(sites, Blending(centre), np.arange(n, dtype=np.int32), np.array([0, n]))

    @property
    def largest(self) -> int:
        return int(np.diff(self.starts).max())

    @property
    def floats_per_row(self) -> int:
        return 4 * MOST_CELLS + 2 * int(self.blending.centres.shape[1])

    def blend(self, of_cell: Callable[[slice, Array], Array], X: Array, columns: int) -> Array:
        """The weighted mean of `of_cell(its span of members, its rows of X)` over the cells."""

        def weighted(share: Share) -> Array:
            span = slice(self.starts[share.cell], self.starts[share.cell + 1])
            return np.asarray(share.weights[:, None] * of_cell(span, X[share.rows]))

        total = np.zeros((len(X), columns))
        shares = self.blending.shares(self.sites.kernel.embed(X))
        for share, part in zip(shares, thread_map(weighted, shares), strict=True):
            total[share.rows] += part
        return total

    def posterior_variance(self, X: Array) -> Array:
        """Each cell is factorised again: the factors would be hundreds of times the model."""

        def explained(span: slice, X: Array) -> Array:
            members = self.members[span]
            factor, blocks = self.sites.factor(members), spans(len(X), _BLOCK_ROWS)
            parts = (self.sites.whitened(factor, members, X[rows]) for rows in blocks)
            return np.concatenate([np.einsum("ij,ij->j", part, part) for part in parts])[:, None]

        prior = self.sites.kernel.diagonal(X)
        return np.asarray(np.maximum(prior - self.blend(explained, X, 1)[:, 0], 0))


@dataclass(frozen=True)
class LocalFunction:
    """f(x) = Σ_cells w_cell(x) Σ_members coefficient · k(member, x)."""

    neighbourhoods: Neighbourhoods
    coefficients: Array  # (members, targets)

    @property
    def size(self) -> int:
        return self.neighbourhoods.floats_per_row + 2 * int(self.coefficients.shape[1])

    def __call__(self, X: Array) -> Array:
        sites, members = self.neighbourhoods.sites, self.neighbourhoods.members

        def predict(span: slice, X: Array) -> Array:
            centres, coefficients = sites.X[members[span]], self.coefficients[span]
            blocks = spans(len(X), _BLOCK_ROWS)
            return np.vstack([sites.kernel(X[rows], centres) @ coefficients for rows in blocks])

        return self.neighbourhoods.blend(predict, X, self.coefficients.shape[1])


@dataclass(frozen=True)
class KrigingVariance:
    """The variance of a new measurement: s² (the posterior variance + the ridge).

    s² makes the held-out errors, divided by their own such variance, average 1. It is measured
    near the rows, and says little of a gap, where the variance goes to that of the targets.
    """

    neighbourhoods: Neighbourhoods
    noise: float  # the ridge of a new row of average weight
    scale: Array  # s², for each target
    spread: Array  # the mean square of each target, or of its errors if that is more

    @classmethod
    def of(
        cls, neighbourhoods: Neighbourhoods, validation: Validation, alpha: float, expected: Array
    ) -> "KrigingVariance":
        """`expected` is the variance of each held-out residual, or zero where it is not known."""
        sample, known = validation.sample, expected > 0
        squares = validation.residuals**2 + sample.scatter / sample.weights[:, None]
        # A residual is of a mean over copies. One copy is noisier.
        variances = expected + (sample.copies - 1) * alpha / sample.weights
        ratios = squares[known] / variances[known, None]
        noise = alpha * float(sample.copies.sum() / sample.weights.sum())
        scale = np.average(ratios, axis=0, weights=sample.copies[known])
        spread = np.maximum(sample.mean_square(sample.y), validation.mean_square)
        return cls(neighbourhoods, noise, scale, spread)

    @property
    def size(self) -> int:
        return self.neighbourhoods.floats_per_row + 2 * len(self.scale)

    def __call__(self, X: Array) -> Array:
        posterior = self.neighbourhoods.posterior_variance(X)
        prior = self.neighbourhoods.sites.kernel.diagonal(X)
        unexplained = np.divide(posterior, prior, out=np.zeros(len(X)), where=prior > 0)
        variance = np.outer(posterior + self.noise, self.scale)
        return np.asarray(
            variance.clip(np.outer(unexplained**4, self.spread), _WIDEST**2 * self.spread)
        )
