"""Accuracy on the sphere: risk, the degree rule, the geomagnetic field and ocean temperatures."""

import warnings

import numpy as np

import eigenfit as ef

from harness import data_file, heading, rms, row, standard_split


def risk_ratios():
    heading(
        "Risk over σ²r/n: degree unknown, σ = 0.5, 20 seeds",
        "d, degree, n",
        "`GDPRegressor()`",
        "`HarmonicRegressor()`",
    )
    for d, degree, n in [(5, 2, 2000), (10, 2, 2000), (20, 2, 4000)]:
        ratios = []
        for seed in range(20):
            X, y, target = ef.make_spherical_polynomial(
                n + 5000, d, degree, noise_std=0.5, random_state=seed
            )
            models = ef.GDPRegressor(random_state=seed), ef.HarmonicRegressor()
            errors = [
                rms(model.fit(X[:n], y[:n]).predict(X[n:]) - target(X[n:])) for model in models
            ]
            ratios.append(np.square(errors) / (0.25 * ef.projection_rank(d, degree) / n))
        summaries = zip(
            np.mean(ratios, axis=0), np.std(ratios, axis=0, ddof=1) / np.sqrt(20), strict=True
        )
        row(f"{d}, {degree}, {n:,}", *(f"{mean:.2f} ± {error:.2f}" for mean, error in summaries))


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


def real_fields():
    heading("Real fields", "Data", "Model", "Degree", "Test RMSE", "Range over the globe")
    everywhere = ef.make_spherical_polynomial(100_000, 3, 0, random_state=0)[0]
    train, test = (
        np.loadtxt(data_file(name), delimiter=",", skiprows=1)
        for name in ("igrf_br.csv", "igrf_br_test.csv")
    )
    igrf = train[:, :2], train[:, 2], test[:, :2], test[:, 2]
    for name, (sites, y, test_sites, truth), model in [
        ("IGRF, nT", igrf, ef.HarmonicRegressor()),
        ("IGRF, nT", igrf, ef.GDPRegressor(random_state=0)),
        ("IGRF, nT", igrf, ef.GDPRegressor(width=None)),
        ("Argo, 4,000 rows, °C", standard_split("argo_temp100"), ef.HarmonicRegressor()),
        ("Argo, 16,000 rows, °C", standard_split("argo_temp100", 16_000), ef.HarmonicRegressor()),
    ]:
        values = model.fit(ef.from_lat_lon(*sites.T), y).predict(everywhere)
        error = rms(model.predict(ef.from_lat_lon(*test_sites.T)) - truth)
        row(name, f"`{model}`", model.degree_, error, f"{values.min():,.0f} to {values.max():,.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    risk_ratios()
    degree_rule()
    real_fields()
