"""The empirical variogram of a map beside the fitted one, both averaged over the same pairs."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist, squareform

from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.variogram import Structure, variance_unit
from eigenfit._kernels.trend import Trended
from eigenfit._report.given_rows import GivenRows
from eigenfit._report.page import Block, Picture, rounded
from eigenfit._report.plots import BLUE, ORANGE, describe, panels, png
from eigenfit._solvers.error_bars import KernelBars
from eigenfit._types import Array

_ROWS, _BINS, _FEWEST_PAIRS = 1500, 14, 8
_SECTOR = np.cos(np.radians(30))  # either side of a direction


def variogram(fitted: Fitted, sample: GivenRows, name: str) -> Iterator[Block]:
    """Yield the first target's variogram, if the model has a kernel with error bars."""
    predictor, structure = fitted.predictor, Structure.of(fitted)
    if not isinstance(bars := predictor.variance, KernelBars):
        return
    scaling, kernel = predictor.scaling, bars.posterior.kernel
    with np.errstate(all="ignore"):  # A new row may be negative, and so have no log.
        z = predictor.link.inverse(scaling.targets(sample.truth))[:, 0]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(z)))[:_ROWS]
    if len(rows) < _FEWEST_PAIRS:
        return
    X, z, has_drift = scaling.inputs(sample.X[rows]), z[rows], isinstance(kernel, Trended)
    gram, unit = kernel(X, X), variance_unit(fitted)[0]
    if isinstance(kernel, Trended):  # The slopes' posterior mean: least squares would differ.
        basis, ridge = kernel.basis(X), (bars.noise + 1e-8 * gram.max()) * np.eye(len(X))
        z = z - basis @ (basis.T @ np.linalg.solve(gram + 1 + ridge, z))
        gram -= basis @ basis.T
    gaps = squareform(np.add.outer(*[gram.diagonal()] * 2) / 2 - gram, checks=False)
    expected = unit * (bars.scale[0] * gaps + bars.noise_variance[0])
    measured = unit * pdist(z[:, None], "sqeuclidean") / 2
    sites = scaling.geometry.unit * scaling.sites(X)
    distances = pdist(sites)

    figure, (axes,) = panels(1, height=3.6)
    sectors = _sectors(structure, sites, distances)
    for (label, pairs), colour in zip(sectors.items(), (BLUE, ORANGE), strict=False):
        lags, *curves = _binned(distances, pairs, measured, expected)
        axes.plot(lags, curves[0], "o", color=colour, markersize=4, label=f"Measured{label}")
        axes.plot(lags, curves[1], color=colour, label=f"Fitted{label}")
    axes.set(xlim=(0, None), ylim=(0, None))
    lag = "Chord, in km" if scaling.geometry.is_round else "Distance, in the unit of x and y"
    describe(axes, "Variogram", lag, "Semivariance")
    quantity = f"the log of {name}" if predictor.link.name else name
    yield (
        f"The variogram is half the mean squared difference in {quantity} between two sites"
        f"{', once the linear drift is taken out' * has_drift}. It is drawn for the pairs among "
        f"{len(rows):,} rows. The fit is by likelihood, and not to these points. It should follow "
        "them at short distances, which decide the map; at long ones they are very uncertain."
    )
    yield Picture(png(figure), f"The empirical and the fitted variogram of {name}")


def _sectors(structure: Structure | None, sites: Array, distances: Array) -> dict[str, Array]:
    """Return a mask of the pairs for each direction, under the words that end its label."""
    if structure is None or structure.azimuth is None:
        return {"": np.ones(len(distances), bool)}
    found = {}
    for azimuth in (structure.azimuth, (structure.azimuth + 90) % 180):
        way = np.array([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))])
        along = pdist((sites @ (way @ structure.compass))[:, None])
        found[f", at an azimuth of {rounded(round(azimuth))}°"] = along >= _SECTOR * distances
    return found


def _binned(distances: Array, pairs: Array, *values: Array) -> list[Array]:
    """Return each bin's mean distance and values, out to half the longest distance."""
    bins = (_BINS * (2 * distances / (distances.max() or 1)) ** (2 / 3)).astype(int)
    pairs = pairs & (bins < _BINS)
    counts = np.bincount(bins[pairs], minlength=_BINS)
    kept = counts >= _FEWEST_PAIRS
    sums = (np.bincount(bins[pairs], each[pairs], _BINS) for each in (distances, *values))
    return [total[kept] / counts[kept] for total in sums]
