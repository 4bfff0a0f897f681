"""Large tables with all their training rows, beside CatBoost; and growth to a million rows.

Name tables, or "growth", to run only those.
"""

import sys
import warnings

import numpy as np
import tables

import eigenfit as ef

from harness import heading, measure, rms, row

TABLES = (
    *("bike_hourly", "california_housing", "cps88wages", "diamonds"),
    *("house_sales", "kin40k", "pol"),
)


def eigenfit(name):
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    X, y, X_test, y_test = tables.frames(name, rows=None)
    ef.SpectralRegressor(route="local").fit(X[:300], y[:300])  # loads the compiled loops

    def work():
        model = ef.SpectralRegressor().fit(X, y)
        return lambda: (len(X), model.route_, model.cv_rmse_, rms(model.predict(X_test) - y_test))

    return work


def catboost(name):
    X, y, X_test, y_test = tables.frames(name, rows=None)
    fit, predict = tables.catboost(X, y, X_test)

    def work():
        fit()
        return lambda: rms(predict() - y_test)

    return work


def ripples(n, seed):
    """Three inputs, with detail that 100,000 rows do not resolve."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(n, 3))
    return X, sum(np.sin(f * X + f).prod(axis=1) / np.sqrt(f) for f in (2, 6, 18, 54))


def growth(n):
    (X, y), (X_test, y_test) = ripples(n, 0), ripples(10_000, 1)
    y += 0.02 * np.random.default_rng(2).standard_normal(n)
    model = ef.SpectralRegressor(route="local")
    model.fit(X[:300], y[:300])

    def work():
        model.fit(X, y)
        return lambda: rms(model.predict(X_test) - y_test)

    return work


def report_tables(names):
    heading(
        "Large tables",
        *("Table", "Rows", "Route", "`cv_rmse_`", "Test RMSE", "Over CatBoost's"),
        *("Seconds", "CatBoost's", "Peak MB", "CatBoost's"),
    )
    ratios, seconds = [], np.zeros(2)
    for name in names:
        ours, theirs = (measure(fit, name) for fit in (eigenfit, catboost))
        rows, route, reported, error = ours.value
        ratios.append(error / theirs.value)
        seconds += ours.seconds, theirs.seconds
        times = (f"{result.seconds:.1f}" for result in (ours, theirs))
        peaks = (round(result.megabytes) for result in (ours, theirs))
        row(name, f"{rows:,}", route, reported, error, f"{ratios[-1]:.3f}", *times, *peaks)
    print(
        f"\nThe median ratio is {np.median(ratios):.3f}, with {np.sum(np.less(ratios, 1))} wins of "
        f"{len(ratios)}. The fits take {seconds[0] / seconds[1]:.2f} times CatBoost's time."
    )


def report_growth():
    heading("Growth of the local route", "Rows", "Seconds", "Peak MB", "Test RMSE")
    for n in (100_000, 1_000_000):
        result = measure(growth, n)
        row(f"{n:,}", f"{result.seconds:.1f}", round(result.megabytes), result.value)


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["growth", *TABLES]
    if "growth" in wanted:
        report_growth()
    if names := [name for name in wanted if name != "growth"]:
        report_tables(names)
