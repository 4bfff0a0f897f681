"""The infinite-width fit at n = 10,000, d = 10 and degree 2, beside a Gram matrix with eigsh."""

import numpy as np
from scipy.sparse.linalg import eigsh

import eigenfit as ef

from harness import measure, race, rms

N, RANK = 10_000, 65


def data():
    X, y, _ = ef.make_spherical_polynomial(N + 1000, 10, 2, noise_std=0.5, random_state=0)
    return X[:N], y[:N], X[N:]


def ntk(A, B):
    cosine = np.clip(A @ B.T, -1, 1)
    return (1 + cosine) * (np.pi - np.arccos(cosine)) / (2 * np.pi)


def peer():
    X, y, new = data()

    def work():
        e, U = eigsh(ntk(X, X), RANK)
        return lambda: y.mean() + ntk(new, X) @ (U @ ((y - y.mean()) @ U / e))

    return work


def ours():
    X, y, new = data()

    def work():
        model = ef.GDPRegressor(2, width=None, projection="ntk").fit(X, y)
        return lambda: model.predict(new)

    return work


if __name__ == "__main__":
    results = {
        "eigenfit": measure(ours, repeats=2, warm=True),
        "NumPy and eigsh": measure(peer, repeats=2),
    }
    reference = results["NumPy and eigsh"].value
    for result in results.values():
        result.value = f"{rms(result.value - reference):.1e}"
    race("The infinite-width fit", "RMS from eigsh", results)
