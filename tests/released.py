"""What a release promises: its interface, its numbers, and what its saved models hold.

Run `python tests/released.py COMMIT` on a release to write tests/release/COMMIT, which then never
changes.
"""

import dataclasses
import hashlib
import inspect
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.base import BaseEstimator

import eigenfit as ef
from eigenfit._cli.app import app

import oracles
from saved_models import FIXTURES, SAVED, promised

FOLDER = Path(__file__).parent / "release"
FORMATS = {"10b75ed": "v1", "6fb8b75": "v2"}  # of the models that each release saves
_MEMBERS = ("max_degree", "width", "encoded_names")  # properties of results


def signature(function):
    return [
        [name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for name, p in inspect.signature(function).parameters.items()
    ]


def signatures():
    """Of every public function and class, and of each method that eigenfit itself defines."""
    found = {}
    for name in set(ef.__all__) - {"EigenfitWarning"}:
        value = getattr(ef, name)
        found[name] = signature(value)
        for method, function in inspect.getmembers(value, inspect.isfunction):
            is_ours = function.__module__.startswith("eigenfit") and not method.startswith("_")
            if inspect.isclass(value) and is_ours:
                found[f"{name}.{method}"] = signature(function)
    return found


def flags():
    """Each command's arguments in order, and its flags with their defaults."""
    root = typer.main.get_command(app)
    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "flags": {
                flag: {"required": p.required, "switch": p.is_flag, "default": plain(p.default)}
                for p in command.params
                if p.param_type_name == "option"
                for flag in (*p.opts, *p.secondary_opts)
            },
        }
        for name, command in {"": root, **root.commands}.items()
    }


def plain(value):
    """Everything public in a value, as JSON."""
    if isinstance(value, BaseEstimator):
        names = [name for name in vars(value) if not name.startswith("_")]
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        names += [name for name in _MEMBERS if hasattr(value, name)]
    elif isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        return [plain(item) for item in value]
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        return {"random": value.random()}
    else:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return {name: plain(getattr(value, name)) for name in names}


def _fixed_fits():
    table, sphere = oracles.table(90), ef.make_spherical_polynomial(90, 3, 2, random_state=0)[:2]
    sphere = sphere[0], sphere[1] + 0.1 * table[1]
    many = oracles.table(6000)
    sites, values, _ = ef.make_spherical_polynomial(6000, 3, 4, noise_std=0.1, random_state=1)
    weighted = (*table, np.arange(90) % 4)
    repeated = np.vstack([table[0], table[0][:30]]), np.r_[table[1], table[1][:30] + 0.1]
    given = {"length_scale": 1.5, "alpha": 0.05}
    fits = {}
    for kernel in oracles.KERNELS:
        features = ef.RandomFeatureRidge(kernel, n_components=40, random_state=1, **given)
        for name, rows in {"table": table, "sphere": sphere}.items():
            fits[f"{kernel}, {name}"] = ef.SpectralRegressor(kernel, **given), rows
            fits[f"{kernel} features, {name}"] = features, rows
    for name, rows in {"weights": weighted, "repeats": repeated, "many": many}.items():
        fits[f"landmarks, {name}"] = ef.SpectralRegressor("rbf", n_landmarks=25, **given), rows
        fits[f"ensemble, {name}"] = (
            ef.RandomFeatureRidge(n_components=120, n_estimators=2, random_state=2, **given),
            rows,
        )
    raw = {"standardize": False, "fit_intercept": False}
    scale = {"kernel": "laplace", "length_scale": 2}
    network = {"width": 64, "random_state": 3}
    literal = {"precondition": False, "normalize_y": False, "n_steps": 20, "learning_rate": 0.9}
    skewed, grouped = (table[0], np.exp(table[1])), (*table, None, np.arange(90) // 6)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(90) % 7, table[0][:, 0], np.nan),
            "kind": np.array(["a", "b", "c"])[np.arange(90) % 3],
            "day": pd.date_range("2020-01-01", periods=90, freq="11D"),
        }
    )
    return fits | {
        "groups": (ef.SpectralRegressor("matern52", **given), grouped),
        "landmarks, groups": (ef.SpectralRegressor("rbf", n_landmarks=25, **given), grouped),
        "log": (ef.SpectralRegressor("rbf", target_transform="log", **given), skewed),
        "huber": (ef.SpectralRegressor("rbf", loss="huber", **given), skewed),
        "local": (ef.SpectralRegressor("laplace", route="local", **given), table),
        "local, many": (ef.SpectralRegressor("laplace", route="local", **given), many),
        "frame": (ef.SpectralRegressor("rbf", **given), (frame, table[1])),
        "globe": (
            ef.SpectralRegressor("laplace", geometry="globe", **given),
            (np.hstack([sphere[0], sphere[0]]), sphere[1]),
        ),
        "weights": (ef.SpectralRegressor("matern52", **given), weighted),
        "repeats": (ef.SpectralRegressor("matern52", **given), repeated),
        "one column": (ef.SpectralRegressor("rbf", **given), (table[0][:, :1], table[1])),
        "raw": (ef.SpectralRegressor("rbf", **given, **raw), table),
        "two targets": (ef.SpectralRegressor("rbf", **given), (table[0], table[0][:, :2] ** 2)),
        "seeded": (ef.SpectralRegressor("rbf", n_landmarks=25, random_state=7, **given), many),
        "descent": (ef.SpectralRegressor(**scale, filter="gradient_descent", n_steps=50), table),
        "cutoff": (ef.SpectralRegressor(**scale, filter="cutoff", rank=10), table),
        "harmonics": (ef.HarmonicRegressor(3, alpha=0.01), sphere),
        "least squares": (ef.HarmonicRegressor(2, alpha=0), (*sphere, weighted[2])),
        "degree 30": (ef.HarmonicRegressor(30, alpha=1e-4), (sites, values)),
        "network": (ef.GDPRegressor(2, **network), sphere),
        "algorithm 1": (ef.GDPRegressor(2, projection="ntk", **network, **literal), sphere),
        "harmonic network": (ef.GDPRegressor(2, projection="harmonic", **network), sphere),
        "plain network": (ef.GDPRegressor(projection=None, **network, **literal), sphere),
        "network, table": (ef.GDPRegressor(rank=12, **network), table),
        "limit": (ef.GDPRegressor(2, width=None), sphere),
        "unaugmented limit": (ef.GDPRegressor(2, width=None, augmented=False), sphere),
    }


FITS = _fixed_fits()


def predictions(name):
    """At rows that the fit has not seen, and at some that it has. With error bars, if it can."""
    model, rows = FITS[name]
    X = rows[0][:4]
    if not isinstance(X, pd.DataFrame):
        X = np.vstack([X, np.roll(X, 1, axis=1) * -1])
    has_std = isinstance(model, ef.SpectralRegressor | ef.HarmonicRegressor)
    with warnings.catch_warnings(action="ignore", category=ef.EigenfitWarning):
        return plain(model.fit(*rows).predict(X, **({"return_std": True} if has_std else {})))


def results():
    """The public functions, and the members of what they return."""
    X, y, target = ef.make_spherical_polynomial(80, 3, 1, noise_std=0.1, random_state=0)
    e, at = np.geomspace(10, 1e-3, 20), {"n_components": 30, "alpha": 0.1}
    theory, tested = ef.RandomFeatureTheory("ntk").fit(X, y), ef.select_degree(X, y, max_degree=3)
    rule = ef.select_degree_by_threshold(X, y, max_degree=2, beta0=1, target=target, width=None)
    plan = ef.plan_random_features(X, y, length_scale=1, tolerance=0.5, random_state=0)
    return {
        "polynomial": [X[:3], y[:3], target(X[:3])],
        "sites": ef.from_lat_lon([10, -90], [200, 5]),
        "degrees": [ef.harmonic_dimension(5, 3), ef.projection_rank(5, 3), ef.legendre(4, 3, 0.3)],
        "eigenvalues": ef.ntk_eigenvalues(4, 5),
        "harmonics": ef.SphericalHarmonics(3).transform(X[:2]),
        "kernels": [ef.kernel_matrix(X[:3], kernel=k, length_scale=2) for k in oracles.KERNELS],
        "ridges": [
            function(e, 0.5, 30)
            for function in (ef.effective_ridge, ef.effective_ridge_derivative, ef.explicit_ridge)
        ],
        "theory": [theory.risk(-X, y, **at), theory.sample(X[:2], n_draws=2, random_state=0, **at)],
        "select_degree": tested,
        "threshold": {"degree": rule.degree, "losses": rule.losses},
        "plan": plan,
    }


def intervals(path):
    return plain(ef.load(path).predict_interval(promised(path)[0], coverage=0.8))


def digests(version):
    files = (FIXTURES / version).iterdir()
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


if __name__ == "__main__":
    release = sys.argv[1]
    saved = [path for path in SAVED if path.parent.name == FORMATS[release]]
    has_bars = ef.SpectralRegressor | ef.HarmonicRegressor
    for name, promises in {
        "signatures": signatures(),
        "flags": flags(),
        "predictions": {name: predictions(name) for name in FITS},
        "results": plain(results()),
        "attributes": {path.stem: plain(ef.load(path)) for path in saved},
        "intervals": {
            f"{path.parent.name}/{path.stem}": intervals(path)
            for path in SAVED
            if isinstance(getattr(model := ef.load(path), "estimator", model), has_bars)
        },
        "digests": {version: digests(version) for version in FORMATS.values()},
    }.items():
        with (FOLDER / release / f"{name}.json").open("x") as file:
            lines = (f"{json.dumps(key)}: {json.dumps(promises[key])}" for key in sorted(promises))
            file.write("{\n" + ",\n".join(lines) + "\n}\n")
