"""Harmonics at high degree: least squares beside ducc0, and the automatic fit to topography."""

import warnings

import numpy as np
import polars as pl

import eigenfit as ef
from eigenfit._backend.threads import thread_count
from eigenfit._harmonics.synthesis import Field

from harness import data_file, heading, measure, rms, row

NOISE = 50  # metres, in the samples of topography
CASES = [("even", 20_000, 40), ("even", 10**6, 180), ("even", 10**6, 360), ("tracks", 10**6, 180)]


def sites(kind, n):
    """Tracks are those of a satellite at 89°, over 2,000 orbits, in no order."""
    rng = np.random.default_rng(0)
    if kind == "even":
        return np.degrees(np.arcsin(rng.uniform(-1, 1, n))), rng.uniform(0, 360, n)
    along, tilt = rng.uniform(0, 2 * np.pi * 2000, n), np.radians(89)
    east = np.arctan2(np.cos(tilt) * np.sin(along), np.cos(along)) - along / 15.2371
    return np.degrees(np.arcsin(np.sin(tilt) * np.sin(along))), np.degrees(east) % 360


def survey(kind, n, degree):
    """A field with equal power in every coefficient, and noise a tenth of its size."""
    rng, (lat, lon) = np.random.default_rng(1), sites(kind, n)
    field, X = (
        Field(rng.standard_normal((degree + 1) ** 2) / (degree + 1)),
        ef.from_lat_lon(lat, lon),
    )
    values = np.concatenate([field(part)[:, 0] for part in np.array_split(X, 1 + n // 10**6)])
    return lat, lon, X, values + 0.1 * rng.standard_normal(n)


def least_squares(name, kind, n, degree):
    """Each contestant gives its coefficients as pyshtools lays them out."""
    lat, lon, X, y = survey(kind, n, degree)
    angles = np.radians(np.column_stack([90 - lat, lon]))

    def ours():
        return ef.HarmonicRegressor(degree, alpha=0).fit(X, y).coefficients

    def ducc0():
        from ducc0 import sht

        options = {"lmax": degree, "spin": 0, "nthreads": thread_count(), "maxiter": 300}
        alm = sht.pseudo_analysis_general(map=y[None], loc=angles, epsilon=1e-6, **options)[0][0]
        orders, degrees = np.triu_indices(degree + 1)
        alm *= (-1.0) ** orders * np.sqrt(np.where(orders, 2, 1) / (4 * np.pi))
        table = np.zeros((2, degree + 1, degree + 1))
        table[:, degrees, orders] = alm.real, -alm.imag
        return table

    def pyshtools():
        from pyshtools import expand

        return expand.SHExpandLSQ(y, lat, lon, degree)[0]

    return {"eigenfit": ours, "ducc0": ducc0, "pyshtools": pyshtools}[name]


def race_least_squares():
    heading(
        "Harmonic least squares",
        *("Sites", "Degree", "Peer", "eigenfit, s", "Peer, s", "Speed-up"),
        *("eigenfit, MB", "Peer, MB", "Coefficients differ by"),
    )
    for kind, n, degree in CASES:
        options = {"repeats": 5 if n < 10**5 else 1, "warm": True}
        ours = measure(least_squares, "eigenfit", kind, n, degree, **options)
        for peer in ["ducc0", "pyshtools"][: 1 + (degree <= 40)]:
            theirs = measure(least_squares, peer, kind, n, degree, **options)
            difference = np.linalg.norm(ours.value - theirs.value) / np.linalg.norm(ours.value)
            row(
                *(f"{n:,} {kind}", degree, peer, ours.seconds, theirs.seconds),
                f"{theirs.seconds / ours.seconds:.2g}",
                *(round(ours.megabytes), round(theirs.megabytes), f"{difference:.0e}"),
            )


def degree_720(alpha):
    *_, X, y = survey("even", 4 * 10**6, 720)
    return lambda: ef.HarmonicRegressor(720, alpha=alpha).fit(X, y).noise_std_


def topography(name):
    rows = pl.read_csv(data_file("globe/earth_topo.csv.gz"))
    reach = 64 if name.startswith("trk") else 90
    train, test = rows.filter(set=name), rows.filter(pl.col("lat").abs() <= reach, set="test")
    X, X_test = (ef.from_lat_lon(part["lat"], part["lon"]) for part in (train, test))
    noise = NOISE * np.random.default_rng(1).standard_normal(len(test))
    warnings.simplefilter("ignore", ef.EigenfitWarning)

    def scores(model):
        predicted, std = model.predict(X_test, return_std=True)
        errors = predicted - test["height"].to_numpy()
        covered = np.mean(np.abs(errors + noise) < 1.96 * std)
        return model.degree_, rms(errors), model.cv_rmse_, f"{covered:.1%}"

    def fit():
        model = ef.HarmonicRegressor().fit(X, train["height"].to_numpy())
        return lambda: scores(model)

    return fit


if __name__ == "__main__":
    race_least_squares()
    heading("Degree 720 on four million sites", "alpha", "Seconds", "Peak MB", "Noise found")
    for alpha in (0, "auto"):
        result = measure(degree_720, alpha)
        row(alpha, result.seconds, round(result.megabytes), result.value)
    heading(
        "Topography, with every setting automatic",
        *("Sites", "Seconds", "Peak MB", "Degree", "Test RMSE, m", "cv_rmse_", "95% bars cover"),
    )
    for name in ("even20k", "even200k", "trk20k"):
        result = measure(topography, name)
        row(name, result.seconds, round(result.megabytes), *result.value)
