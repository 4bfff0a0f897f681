"""The effective ridge α̃ of P random features with ridge α, which solves

    α̃ = α + (α̃ / P) Σ e / (e + α̃)

over the eigenvalues e of K. On average the features predict as kernel ridge does with α̃.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root

from eigenfit._backend.threads import spans
from eigenfit._solvers.spectrum import clipped, resolved
from eigenfit._types import Array

_BLOCK_FLOATS = 2**20


def effective_ridge(
    eigenvalues: ArrayLike,
    alpha: ArrayLike,
    n_components: ArrayLike,
    multiplicities: ArrayLike | None = None,
) -> Any:
    """Return the ridge α̃ ≥ α at which kernel ridge equals the mean random-feature predictor.

    `eigenvalues` are those of K, not of K/n. `multiplicities` says how often each occurs, so that
    a spectrum too long to list can be given. `alpha` and `n_components` broadcast.
    """
    spectrum = _Eigenvalues.of(eigenvalues, multiplicities)
    return _broadcast(_solve, spectrum, "alpha", alpha, n_components)


def effective_ridge_derivative(
    eigenvalues: ArrayLike,
    alpha: ArrayLike,
    n_components: ArrayLike,
    multiplicities: ArrayLike | None = None,
) -> Any:
    """Return dα̃/dα, the factor by which finitely many features inflate the variance.

    It is infinite where α = 0 and there are as many features as non-zero eigenvalues.
    """
    spectrum = _Eigenvalues.of(eigenvalues, multiplicities)
    return _broadcast(_derivative, spectrum, "alpha", alpha, n_components)


def explicit_ridge(
    eigenvalues: ArrayLike,
    effective_alpha: ArrayLike,
    n_components: ArrayLike,
    multiplicities: ArrayLike | None = None,
) -> Any:
    """Return the ridge α at which the features have the effective ridge `effective_alpha`."""
    spectrum = _Eigenvalues.of(eigenvalues, multiplicities)
    return _broadcast(_invert, spectrum, "effective_alpha", effective_alpha, n_components)


def extrapolated_ridge(e: Array, n: int, alpha: float, P: int, *, fallback_freedom: float) -> float:
    """Return the effective ridge on n rows, from the eigenvalues e of a sample of s of them.

    With the ridge λ, s rows have the same degrees of freedom df as n rows have with the ridge λ (n
    − df) / (s − df). So each λ gives one point of the map from α to α̃. Below the smallest α that
    this reaches, df is taken to be `fallback_freedom`.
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


@dataclass(frozen=True)
class _Eigenvalues:
    """The checked eigenvalues of K, with the number of times that each occurs."""

    values: Array  # the positive ones
    counts: Array
    rank: float  # how many stand above rounding error

    @classmethod
    def of(cls, eigenvalues: ArrayLike, multiplicities: ArrayLike | None) -> "_Eigenvalues":
        e = np.asarray(eigenvalues, dtype=np.float64)
        if e.ndim != 1 or not e.size or not np.isfinite(e).all():
            raise ValueError(
                "eigenvalues must be a non-empty, one-dimensional array with no NaN or infinity, "
                "such as numpy.linalg.eigvalsh(K)."
            )
        counts = np.ones(e.size) if multiplicities is None else np.asarray(multiplicities, float)
        if counts.shape != e.shape:
            raise ValueError(
                f"multiplicities must have one entry for each of the {e.size:,} eigenvalues; got "
                f"the shape {counts.shape}."
            )
        _require_at_least("multiplicities", counts, 0)
        norm = float(np.abs(e[counts > 0]).max(initial=0))
        e, counts = clipped(e[counts > 0], norm), counts[counts > 0]
        return cls(e[e > 0], counts[e > 0], counts[resolved(e, norm) > 0].sum())

    def explicit_share(self, ridge: Array, P: Array) -> Array:
        """Return α/α̃ = 1 − (1/P) Σ e/(e + α̃).

        Terms near 1 are taken as 1 − α̃/(e + α̃), or they would cancel at P = N.
        """
        e, x = self.values, ridge[..., None]
        large = e > x
        small_parts = np.where(large, x, -e) / (e + x)
        return np.asarray((P - large @ self.counts + small_parts @ self.counts) / P)


def _require_at_least(name: str, values: Array, least: int) -> None:
    if (bad := values[~(np.isfinite(values) & (values >= least))]).size:
        raise ValueError(f"{name} must be finite and at least {least}; got {bad[0]:g}.")


def _broadcast(
    function: Callable[[_Eigenvalues, Array, Array], Array],
    spectrum: _Eigenvalues,
    name: str,
    ridge: ArrayLike,
    n_components: ArrayLike,
) -> Any:
    ridge, P = np.broadcast_arrays(np.asarray(ridge, float), np.asarray(n_components, float))
    _require_at_least(name, ridge, 0)
    _require_at_least("n_components", P, 1)
    result = np.empty(ridge.size)
    for part in spans(ridge.size, max(1, _BLOCK_FLOATS // (1 + spectrum.values.size))):
        result[part] = function(spectrum, ridge.ravel()[part], P.ravel()[part])
    return result.reshape(ridge.shape)[()]


def _solve(spectrum: _Eigenvalues, alpha: Array, P: Array) -> Array:
    """Return α̃ for each pair of α and P, by finding a root in log α̃."""
    result, e, counts = np.zeros(alpha.shape), spectrum.values, spectrum.counts
    positive = (alpha > 0) | (spectrum.rank > P)
    alpha, P = alpha[positive], P[positive]
    if not positive.any():
        return result
    # The root lies in [α, α + Σe/P]. At α = 0 it is at least min(e) (N − P) / P.
    least = e.min(initial=np.inf) * np.maximum(counts.sum() - P, 1e-16) / P
    bracket = np.log(np.where(alpha > 0, alpha, least)) - 1, np.log(alpha + e @ counts / P) + 0.1
    excess = partial(_excess, spectrum)
    root = find_root(excess, bracket, args=(alpha, P), tolerances={"xatol": 1e-15})
    result[positive] = np.maximum(np.exp(root.x), alpha)
    return result


def _excess(spectrum: _Eigenvalues, log_ridge: Array, alpha: Array, P: Array) -> Array:
    """Return the residual of the fixed-point equation over α̃, which makes it increasing."""
    ridge = np.exp(log_ridge)
    return np.asarray(spectrum.explicit_share(ridge, P) - alpha / ridge)


def _derivative(spectrum: _Eigenvalues, alpha: Array, P: Array) -> Array:
    ridge, e = _solve(spectrum, alpha, P), spectrum.values
    x = np.where(ridge > 0, ridge, 1.0)
    # 1 − (1/P) Σ e²/(e + α̃)², rewritten by the fixed point as a sum of positive terms.
    total = e + x[:, None]
    reciprocal = alpha / x + (e / total * (x[:, None] / total)) @ spectrum.counts / P
    with np.errstate(divide="ignore"):
        return np.asarray(1 / np.where(ridge > 0, reciprocal, (P - spectrum.rank) / P))


def _invert(spectrum: _Eigenvalues, ridge: Array, P: Array) -> Array:
    """Return α for each pair of α̃ and P, or raise an error if that α would be negative."""
    share = np.where(ridge > 0, spectrum.explicit_share(ridge, P), (P - spectrum.rank) / P)
    if (unreachable := np.flatnonzero(share < -1e-10)).size:
        i = unreachable[:1]
        least = _solve(spectrum, np.zeros(1), P[i]).item()
        raise ValueError(
            f"{P[i].item():g} features cannot reach an effective ridge of {ridge[i].item():.6g}: "
            f"even with alpha=0 theirs is {least:.6g}. Ask for at least that, or use at least "
            f"{np.ceil(P[i] * (1 - share[i]) - 1e-9).item():.0f} features."
        )
    return np.asarray(ridge * np.maximum(share, 0))
