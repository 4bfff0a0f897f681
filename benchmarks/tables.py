"""SpectralRegressor() on real tables, beside default boosting and tuned RBF kernel ridge."""

import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

import eigenfit as ef

from harness import heading, rms, row, standard_split

TABLES = ["energy", "concrete", "wine_red", "abalone", "kin8nm", "power", "california_housing"]


def tuned_kernel_ridge(X, y, X_test):
    """Exact leave-one-out over five scales and ten ridges, in plain NumPy."""
    scaler, fits = StandardScaler().fit(X), []
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    for gamma in np.array([0.1, 0.3, 1, 3, 10]) / X.shape[1]:
        e, U = np.linalg.eigh(rbf_kernel(X, gamma=gamma))
        for alpha in np.geomspace(1e-8, 10, 10):
            dual = U @ ((y - y.mean()) @ U / (e + alpha))
            fits.append((rms(dual / np.einsum("ij,ij,j->i", U, U, 1 / (e + alpha))), gamma, dual))
    _, gamma, dual = min(fits, key=lambda fit: fit[0])
    return y.mean() + rbf_kernel(X_test, X, gamma=gamma) @ dual


def standard_tables():
    heading(
        "Test RMSE on the standard split",
        "Table",
        "Kernel chosen",
        "eigenfit",
        "Boosting",
        "Tuned RBF",
        "Over the better peer",
        "95% intervals cover",
    )
    ratios = []
    for name in TABLES:
        X, y, X_test, truth = standard_split(name)
        model = ef.SpectralRegressor().fit(X, y)
        mean, std = model.predict(X_test, return_std=True)
        boosted = HistGradientBoostingRegressor(random_state=0).fit(X, y).predict(X_test)
        errors = [
            rms(values - truth) for values in (mean, boosted, tuned_kernel_ridge(X, y, X_test))
        ]
        ratios.append(errors[0] / min(errors[1:]))
        row(
            name,
            model.kernel_,
            *errors,
            f"{ratios[-1]:.3f}",
            f"{np.mean(np.abs(mean - truth) < 1.96 * std):.1%}",
        )
    print(f"\nGeometric mean over the better peer: {np.exp(np.mean(np.log(ratios))):.3f}.")


def all_of_california():
    heading("All 16,512 training rows of california_housing", "Model", "Test RMSE", "Seconds")
    X, y, X_test, truth = standard_split("california_housing", rows=None)
    for model in (ef.SpectralRegressor(), HistGradientBoostingRegressor(random_state=0)):
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        row(f"`{type(model).__name__}()`", rms(model.predict(X_test) - truth), f"{seconds:.1f}")


if __name__ == "__main__":
    standard_tables()
    all_of_california()
