"""Surveys beside PyKrige and verde, their intervals, and conditional simulations beside GSTools.

Name some of errors, invariance, intervals and samples to run only those.
"""

import sys
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import polars as pl

import eigenfit as ef

from harness import data_file, heading, measure, rms, row

PEER_ROWS = 2000  # both peers hold a matrix of all pairs of rows
SCORED_ROWS = 5000  # of Walker Lake's whole field

warnings.simplefilter("ignore", ef.EigenfitWarning)


def read(name):
    return pl.read_csv(data_file(f"maps/{name}.csv.gz"))


def arrays(train, test, columns):
    """X, y, X_test, y_test"""
    return [
        values.to_numpy().astype(float)
        for frame in (train, test)
        for values in (frame.select(columns), frame[:, -1])
    ]


def survey(name, columns=("x", "y")):
    frame = read(name)
    train, test = frame.filter(set="train"), frame.filter(set="test")
    if name == "walker_lake":
        test = test[np.random.default_rng(0).choice(len(test), SCORED_ROWS, replace=False)]
    return arrays(train, test, columns)


def highlands():
    frame, height = read("bushveld_gravity"), pl.col("elev")
    return arrays(frame.filter(height < 1600), frame.filter(height > 1700), ("x", "y", "elev"))


SURVEYS = {
    "SIC97": lambda: survey("sic97"),
    "Walker Lake": lambda: survey("walker_lake"),
    "Bushveld": lambda: survey("bushveld_gravity"),
    "Bushveld, with elevation": lambda: survey("bushveld_gravity", ("x", "y", "elev")),
    "The same, from below 1,600 m to above 1,700 m": highlands,
    "Heaton": lambda: survey("heaton_modis", ("lat", "lon")),
}


def eigenfit(X, y, new):
    if X.shape[1] == 3 and np.allclose(np.linalg.norm(X, axis=1), 1):
        return ef.SpectralRegressor().fit(X, y).predict(new)
    return ef.SpectralRegressor(geometry="plane").fit(X, y).predict(new)


def pykrige(shape, X, y, new):
    from pykrige import OrdinaryKriging, UniversalKriging

    variogram = {"variogram_model": shape, "nlags": 20}
    if X.shape[1] == 2:
        model, parts = OrdinaryKriging(*X.T, y, **variogram), range(0, len(new), 5000)
        return np.concatenate([model.execute("points", *new[i : i + 5000].T)[0] for i in parts])
    drift = {"drift_terms": ["specified"], "specified_drift": [X[:, 2]]}
    # These diagnostics cannot be turned off, and would refit the model once for each row.
    with patch("pykrige.uk._find_statistics", return_value=np.ones((3, 2))):
        model = UniversalKriging(*X.T[:2], y, **variogram, **drift)
    return model.execute("points", *new.T[:2], specified_drift_arrays=[new[:, 2]])[0]


def verde(X, y, new):
    import verde

    warnings.simplefilter("ignore")  # of its least damped candidates
    return verde.SplineCV().fit(tuple(X.T), y).predict(tuple(new.T))


def mapping(method, name):
    X, y, new, truth = SURVEYS[name]()
    if name == "Heaton" and method is eigenfit:
        X, new = ef.from_lat_lon(*X.T), ef.from_lat_lon(*new.T)
    elif name == "Heaton":
        kilometres = 111.2 * np.array([1, np.cos(np.radians(X[:, 0].mean()))])
        rows = np.random.default_rng(0).choice(len(X), PEER_ROWS, replace=False)
        X, y, new = X[rows] * kilometres, y[rows], new * kilometres
    few = slice(None, None, 1 + len(X) // 60)
    method(X[few], y[few], new[:9])  # loads the imports and the compiled loops
    return lambda: rms(method(X, y, new) - truth)


def errors():
    """PyKrige's variogram fit can fail, so it gets the better of two on the test rows."""
    krigings = partial(pykrige, "spherical"), partial(pykrige, "exponential")
    methods = {"eigenfit": [eigenfit], "PyKrige": krigings, "verde": [verde]}
    columns = [f"{name}'s {what}" for what in ("RMSE", "seconds") for name in methods]
    heading("Surveys", "Survey", "Rows", *columns)
    for name, load in SURVEYS.items():
        rows, width = load()[0].shape
        results = [
            min((measure(mapping, each, name) for each in options), key=lambda r: r.value)
            for method, options in methods.items()
            if method != "verde" or width == 2  # It takes no other input.
        ]
        blank = [""] * (len(methods) - len(results))
        seconds = [f"{result.seconds:.2f}" for result in results]
        row(name, f"{rows:,}", *(result.value for result in results), *blank, *seconds, *blank)


def invariance():
    heading("Moving SIC97's coordinates", "Change", "RMS change of the map, over the spread")
    X, y, _, _ = survey("sic97")
    axes = np.linspace(X.min(axis=0), X.max(axis=0), 60).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    turn, original = np.array([[1, 1], [-1, 1]]) / np.sqrt(2), eigenfit(X, y, grid)
    for label, move in {
        "Rotated by 45°": lambda X: X @ turn,
        "Shifted by 10⁷": lambda X: X + 1e7,
        "Scaled by 1,000": lambda X: 1000 * X,
    }.items():
        row(label, f"{rms(eigenfit(move(X), y, move(grid)) - original) / y.std():.2%}")


def scored(truth, low, high, coverage=0.95):
    """The coverage, the median width, and Gneiting and Raftery's interval score."""
    misses = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    score = np.mean(high - low + 2 / (1 - coverage) * misses)
    return f"{np.mean(misses == 0):.3f}", float(np.median(high - low)), float(score)


def intervals():
    heading("95% intervals", "Of", "Coverage", "Median width", "Interval score")
    X, y, new, truth = survey("heaton_modis", ("lat", "lon"))
    model = ef.SpectralRegressor().fit(ef.from_lat_lon(*X.T), y)
    row("Heaton", *scored(truth, *model.predict_interval(ef.from_lat_lon(*new.T), 0.95)))

    X, y, new, truth = highlands()
    model = ef.SpectralRegressor(geometry="plane").fit(X, y)
    row("Bushveld above 1,700 m", *scored(truth, *model.predict_interval(new, 0.95)))

    frame = read("bushveld_gravity")
    test, train = np.split(np.random.default_rng(0).permutation(len(frame)), [len(frame) // 5])
    X, y, new, truth = arrays(frame[train], frame[test], ("x", "y"))
    ends = np.array(ef.SpectralRegressor(geometry="plane").fit(X, y).predict_interval(new, 0.95))
    is_east = frame["lon"].to_numpy()[test] > 29.5
    for side, rows in (("west", ~is_east), ("east", is_east)):
        row(f"Bushveld at random, {side} of 29.5°E", *scored(truth[rows], *ends[:, rows]))

    frame = read("walker_lake")
    X, y, new, truth = arrays(frame.filter(set="train"), frame.filter(set="test"), ("x", "y"))
    draws = ef.SpectralRegressor(geometry="plane").fit(X, y).sample_y(new, 200, random_state=0)
    blocks = np.unique((new - 1) // 20 @ [1, 1000], return_inverse=True)[1]
    true, *drawn = (np.bincount(blocks, each) / np.bincount(blocks) for each in (truth, *draws.T))
    ends = np.quantile(drawn, [0.025, 0.975], axis=0)
    row("Walker Lake's 20 × 20 block means, from 200 samples", *scored(true, *ends))


def simulating(method, rows, points):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(0, 100, (rows, 2)), rng.uniform(0, 100, (points, 2))
    waves = rng.standard_normal((300, 2)) / np.sqrt(rng.chisquare(1, (300, 1))) / 10
    phases = rng.uniform(0, 2 * np.pi, len(waves))
    y = sum(np.cos(X @ w + p) for w, p in zip(waves, phases, strict=True)) / np.sqrt(150)
    y += 0.1 * rng.standard_normal(rows)
    if method == "eigenfit":
        model = ef.SpectralRegressor(geometry="plane").fit(X, y)
        model.sample_y(new[:9], random_state=0)
        return lambda: model.sample_y(new, 20, random_state=0).shape

    import gstools

    covariance = gstools.Exponential(dim=2, var=1, len_scale=10, nugget=0.01)
    field = gstools.CondSRF(gstools.krige.Ordinary(covariance, X.T, y))
    field.set_pos(new.T)
    return lambda: np.shape([field(seed=seed) for seed in range(20)])


def samples():
    heading("20 conditional simulations", "Rows", "Points", "Method", "Seconds", "Peak MB")
    for method, rows, points in (
        ("eigenfit", 1000, 10_000),
        ("GSTools", 1000, 10_000),
        ("eigenfit", 100_000, 100_000),
    ):
        result = measure(simulating, method, rows, points)
        row(f"{rows:,}", f"{points:,}", method, f"{result.seconds:.2f}", round(result.megabytes))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (errors, invariance, intervals, samples)}
    for name in sys.argv[1:] or parts:
        parts[name]()
