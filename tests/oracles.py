"""The formulas written out naively, sharing no code with the package, and data to try them on."""

import numpy as np
from scipy.spatial.distance import cdist

KERNELS = ["rbf", "matern52", "laplace", "laplace_l1", "ntk", "relu"]


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def sites(n, d, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((n, d)))


def table(n, d=3, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] / 2 + noise * rng.standard_normal(n)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def kernel(name, X, Y, scale=1.0):
    if name in ("ntk", "relu", "ntk_unaugmented"):
        angle = 2 * np.arctan2(cdist(X, Y), cdist(X, -Y))
        cosine, step = np.cos(angle), (np.pi - angle) / (2 * np.pi)
        relu = np.sin(angle) / np.pi + 2 * step * cosine
        return {"ntk": step + cosine * step, "relu": relu, "ntk_unaugmented": cosine * step}[name]
    r = cdist(X, Y, "cityblock" if name == "laplace_l1" else "euclidean") / scale
    if name == "matern52":
        return (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)
    return np.exp(-(r**2) / 2 if name == "rbf" else -r)


def kernel_ridge(K, y, K_new, alpha, weights=None, intercept=True):
    """Solve the stationarity conditions, with an unpenalised intercept if asked."""
    n = len(y)
    system = K + np.diag(alpha / (np.ones(n) if weights is None else weights))
    if not intercept:
        return K_new @ np.linalg.solve(system, y)
    bordered = np.block([[system, np.ones((n, 1))], [np.ones((1, n)), np.zeros((1, 1))]])
    solution = np.linalg.solve(bordered, np.append(y, 0))
    return K_new @ solution[:-1] + solution[-1]


def refitted_rmse(K, y, alpha, weights, groups, intercept=True):
    """Leave each group of rows out in turn, and refit."""
    errors = np.empty(len(y))
    for group in np.unique(groups):
        out, kept = groups == group, groups != group
        fit = kernel_ridge(
            K[kept][:, kept], y[kept], K[out][:, kept], alpha, weights[kept], intercept
        )
        errors[out] = y[out] - fit
    return np.sqrt(np.average(errors**2, weights=weights))


def network_output(X, start, weights, signs, extra):
    """Equation 1."""
    return (np.maximum(X @ weights.T, 0) @ signs + (X @ start.T >= 0) @ extra) / np.sqrt(len(signs))


def gdp(X, y, start, signs, P, learning_rate, n_steps, augmented=True):
    """Equations 8 and 9, with Z built in full."""
    (n, d), m = X.shape, len(signs)
    weights, extra, F = start.copy(), np.zeros(m), (X @ start.T >= 0).astype(float)
    for _ in range(n_steps):
        projected = P @ (network_output(X, start, weights, signs, extra) - y)
        Z = np.vstack([(X @ weights[r] >= 0) * X.T * signs[r] for r in range(m)]) / np.sqrt(m)
        weights = weights - learning_rate / n * (Z @ projected).reshape(m, d)
        extra = extra - augmented * learning_rate / (n * np.sqrt(m)) * F.T @ projected
    return weights, extra


def top_eigenpairs(K, rank):
    values, vectors = np.linalg.eigh(K)
    return values[::-1][:rank], vectors[:, ::-1][:, :rank]


def survey_lines(count, seed=0):
    """Lines of 40 readings across a smooth field, each with its own offset. X, y and the line."""
    rng, lines = np.random.default_rng(seed), np.repeat(np.arange(count), 40)
    across = (np.arange(count) + rng.uniform(0.3, 0.7, count)) / count
    X = np.column_stack([np.tile(np.linspace(0, 1, 40), count), across[lines]])
    offsets = 0.4 * rng.standard_normal(count)
    return X, np.sin(3 * X[:, 0]) + offsets[lines] + 0.01 * rng.standard_normal(len(X)), lines
