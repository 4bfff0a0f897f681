"""Accuracy on the sphere: the network's risk, the degree rule, and two real fields."""

import time
import warnings

import numpy as np

import eigenfit as ef

from harness import data_file, heading, rms, row, standard_split

SEEDS, TEST_ROWS = 10, 2000
# d, the degree, n, σ, and the centre of the normal whose directions are the sites.
SETTINGS = [
    (3, 3, 2000, 0.5, 0),
    (10, 2, 2000, 0.1, 0),
    (6, 3, 3000, 0.5, 0),
    (10, 3, 2000, 0.5, 0),
    (5, 2, 8000, 0.1, 0),
    (4, 2, 800, 0.1, 2),
]


def fit_seconds(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def trial(d, degree, n, noise, shift, seed):
    """Each model's risk over σ²r/n, then the automatic width and the time of its fit."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n + TEST_ROWS, d)) + shift * np.eye(d)[0]
    X, X_test = np.split(X / np.linalg.norm(X, axis=1, keepdims=True), [n])
    target = ef.make_spherical_polynomial(1, d, degree, random_state=seed)[2]
    y = target(X) + noise * rng.standard_normal(n)
    network = ef.GDPRegressor(random_state=seed)
    seconds = fit_seconds(network, X, y)
    # It is given the degree, only to spare a third run of the same test.
    paper = ef.GDPRegressor(network.degree_, width=8192, projection="ntk", random_state=seed)
    models = ef.HarmonicRegressor().fit(X, y), paper.fit(X, y), network
    risks = [rms(model.predict(X_test) - target(X_test)) ** 2 for model in models]
    return *np.divide(risks, noise**2 * ef.projection_rank(d, degree) / n), network.width_, seconds


def risk_ratios():
    heading(
        f"Risk over σ²r/n: degree unknown, {SEEDS} seeds",
        "d, degree, n, σ",
        "`HarmonicRegressor()`",
        "The paper's projection, at width 8,192",
        "`GDPRegressor()`",
        "Over harmonics",
        "Median width",
        "Seconds to fit",
    )
    for *setting, shift in SETTINGS:
        *risks, widths, seconds = np.transpose([trial(*setting, shift, s) for s in range(SEEDS)])
        row(
            "{}, {}, {}, {}".format(*setting) + (", uneven sites" if shift else ""),
            *(f"{risk.mean():.2f}" for risk in risks),
            f"{risks[-1].mean() / risks[0].mean():.3f}",
            f"{np.median(widths):,.0f}",
            f"{np.median(seconds):.1f}",
        )


def degree_is_right(case, d, degree, seed):
    X, _, target = ef.make_spherical_polynomial(1500, d, degree, random_state=seed)
    if "hemisphere" in case.lower():
        X[:, 0] = np.abs(X[:, 0])
    y = target(X) + (case == "Missing degrees") * (-1) ** degree * target(-X)
    noise = np.random.default_rng([seed, 1]).normal(
        0, 0 if "no noise" in case.lower() else 0.3, len(X)
    )
    if case == "Pure noise":
        y, degree = 0, 0
    return ef.select_degree(X, y + noise).degree == degree


def degree_rule():
    heading(
        "`select_degree`: n = 1,500, σ = 0.3, d from 2 to 10, degrees 1 to 5",
        "Case",
        "Right",
        "Trials",
    )
    settings = [(2, 5), (3, 1), (3, 3), (3, 4), (5, 2), (5, 3), (10, 2)]
    for case in [
        "Plain",
        "Missing degrees",
        "No noise",
        "Pure noise",
        "Hemisphere",
        "Hemisphere, no noise",
    ]:
        tried = settings[1:] if "Hemisphere" in case else settings
        trials = [degree_is_right(case, *setting, seed) for setting in tried for seed in range(15)]
        row(case, sum(trials), len(trials))


def geomagnetic_field():
    heading("IGRF's radial field", "Model", "Degree", "Width", "Test RMSE, nT", "Seconds to fit")
    train, test = (
        np.loadtxt(data_file(name), delimiter=",", skiprows=1)
        for name in ("igrf_br.csv", "igrf_br_test.csv")
    )
    X, X_test = (ef.from_lat_lon(*table[:, :2].T) for table in (train, test))
    papers = [ef.GDPRegressor(width=m, projection="ntk", random_state=0) for m in (8192, None)]
    for model in [ef.HarmonicRegressor(), ef.GDPRegressor(random_state=0), *papers]:
        seconds, width = fit_seconds(model, X, train[:, 2]), getattr(model, "width_", None)
        error = rms(model.predict(X_test) - test[:, 2])
        row(f"`{model}`", model.degree_, f"{width:,}" if width else "", error, f"{seconds:.1f}")


def ocean_temperature():
    heading("Argo, by harmonics", "Rows", "Degree", "Test RMSE, °C", "Range over the globe")
    everywhere = ef.make_spherical_polynomial(100_000, 3, 0, random_state=0)[0]
    for rows in (4000, 16_000):
        sites, y, test_sites, truth = standard_split("argo_temp100", rows)
        model = ef.HarmonicRegressor().fit(ef.from_lat_lon(*sites.T), y)
        error = rms(model.predict(ef.from_lat_lon(*test_sites.T)) - truth)
        values = model.predict(everywhere)
        row(f"{rows:,}", model.degree_, error, f"{values.min():,.0f} to {values.max():,.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    risk_ratios()
    degree_rule()
    geomagnetic_field()
    ocean_temperature()
