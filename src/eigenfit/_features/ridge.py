"""The effective ridge α̃ of P random features with ridge α, which solves

    α̃ = α + (α̃ / P) Σ e / (e + α̃)

over the eigenvalues e of K. On average the features predict as kernel ridge does with α̃.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root

from eigenfit._compute.threads import spans
from eigenfit._solve.spectrum import clipped, resolved
from eigenfit._types import Array

_BLOCK_FLOATS = 2**20


def effective_ridge(eigenvalues: ArrayLike, alpha: ArrayLike, n_components: ArrayLike) -> Any:
    """The ridge α̃ ≥ α at which kernel ridge equals the mean random-feature predictor.

    `eigenvalues` are those of K, not of K/n. `alpha` and `n_components` broadcast.
    """
    return _broadcast(_solve, eigenvalues, "alpha", alpha, n_components)


def effective_ridge_derivative(
    eigenvalues: ArrayLike, alpha: ArrayLike, n_components: ArrayLike
) -> Any:
    """dα̃/dα, the factor by which finitely many features inflate the predictor's variance.

    It is infinite where α = 0 and there are as many features as non-zero eigenvalues.
    """
    return _broadcast(_derivative, eigenvalues, "alpha", alpha, n_components)


def explicit_ridge(
    eigenvalues: ArrayLike, effective_alpha: ArrayLike, n_components: ArrayLike
) -> Any:
    """The ridge α to give the features so that their effective ridge is `effective_alpha`."""
    return _broadcast(_invert, eigenvalues, "effective_alpha", effective_alpha, n_components)


def extrapolated_ridge(e: Array, n: int, alpha: float, P: int, *, fallback_freedom: float) -> float:
    """The effective ridge on n rows, from the eigenvalues e of a sample of s of them.

    Rows are random too: s rows with ridge λ have the degrees of freedom df that n rows have with
    ridge λ (n − df) / (s − df). Each λ so gives one point of the map from α to α̃.
    """
    ridges = np.geomspace(1e-16, 1e6, 1500) * (e.max() or 1)
    left = np.array([np.sum(ridge / (e + ridge)) for ridge in ridges])
    freedom = len(e) - left
    effective = ridges * (n - freedom) / left
    explicit = effective * (1 - freedom / P)
    if alpha >= explicit[0]:
        reachable = slice(max(np.count_nonzero(explicit <= 0) - 1, 0), None)
        return alpha + float(
            np.interp(alpha, explicit[reachable], (effective - explicit)[reachable])
        )
    return alpha / max(1 - fallback_freedom / P, 1 / P)


def _broadcast(
    function: Callable[[Array, int, Array, Array], Array],
    eigenvalues: ArrayLike,
    name: str,
    ridge: ArrayLike,
    n_components: ArrayLike,
) -> Any:
    e = np.asarray(eigenvalues, dtype=np.float64)
    if e.ndim != 1 or not e.size or not np.isfinite(e).all():
        raise ValueError(
            "eigenvalues must be a non-empty, one-dimensional array with no NaN or infinity, "
            "such as numpy.linalg.eigvalsh(K)."
        )
    ridge, P = np.broadcast_arrays(np.asarray(ridge, float), np.asarray(n_components, float))
    for label, values, least in ((name, ridge, 0), ("n_components", P, 1)):
        if (bad := values[~(np.isfinite(values) & (values >= least))]).size:
            raise ValueError(f"{label} must be finite and at least {least}; got {bad[0]:g}.")
    norm = float(np.abs(e).max())
    e = clipped(e, norm)
    rank = int(np.count_nonzero(resolved(e, norm)))
    result = np.empty(ridge.size)
    for part in spans(ridge.size, max(1, _BLOCK_FLOATS // e.size)):
        result[part] = function(e[e > 0], rank, ridge.ravel()[part], P.ravel()[part])
    return result.reshape(ridge.shape)[()]


def _explicit_share(e: Array, ridge: Array, P: Array) -> Array:
    """α/α̃ = 1 − (1/P) Σ e/(e + α̃)."""
    # Terms near 1 are taken as 1 − α̃/(e + α̃), or they would cancel at P = N.
    x = ridge[..., None]
    large = e > x
    small_parts = np.where(large, x, -e) / (e + x)
    return np.asarray((P - large.sum(axis=-1) + small_parts.sum(axis=-1)) / P)


def _solve(e: Array, rank: int, alpha: Array, P: Array) -> Array:
    result = np.zeros(alpha.shape)
    positive = (alpha > 0) | (rank > P)
    alpha, P = alpha[positive], P[positive]
    if not positive.any():
        return result
    # The root lies in [α, α + Σe/P]. At α = 0 it is at least min(e) (N − P) / P.
    low = np.where(alpha > 0, alpha, e.min(initial=np.inf) * np.maximum(len(e) - P, 1e-16) / P)
    bracket = np.log(low) - 1, np.log(alpha + e.sum() / P) + 0.1
    root = find_root(partial(_excess, e), bracket, args=(alpha, P), tolerances={"xatol": 1e-15})
    result[positive] = np.maximum(np.exp(root.x), alpha)
    return result


def _excess(e: Array, log_ridge: Array, alpha: Array, P: Array) -> Array:
    """The fixed point divided by α̃, which makes it increasing and well scaled."""
    ridge = np.exp(log_ridge)
    return np.asarray(_explicit_share(e, ridge, P) - alpha / ridge)


def _derivative(e: Array, rank: int, alpha: Array, P: Array) -> Array:
    ridge = _solve(e, rank, alpha, P)
    x = np.where(ridge > 0, ridge, 1.0)
    # 1 − (1/P) Σ e²/(e + α̃)², rewritten by the fixed point as a sum of positive terms.
    total = e + x[:, None]
    reciprocal = alpha / x + (e / total * (x[:, None] / total)).sum(axis=1) / P
    with np.errstate(divide="ignore"):
        return np.asarray(1 / np.where(ridge > 0, reciprocal, (P - rank) / P))


def _invert(e: Array, rank: int, ridge: Array, P: Array) -> Array:
    explicit_share = np.where(ridge > 0, _explicit_share(e, ridge, P), (P - rank) / P)
    if (unreachable := np.flatnonzero(explicit_share < -1e-10)).size:
        i = unreachable[:1]
        least = _solve(e, rank, np.zeros(1), P[i]).item()
        raise ValueError(
            f"{P[i].item():g} features cannot reach an effective ridge of {ridge[i].item():.6g}: "
            f"even with alpha=0 theirs is {least:.6g}. Ask for at least that, or use at least "
            f"{np.ceil(P[i] * (1 - explicit_share[i]) - 1e-9).item():.0f} features."
        )
    return np.asarray(ridge * np.maximum(explicit_share, 0))
