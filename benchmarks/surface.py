"""The time of everything that a user can do, each beside a peer or a floor. It takes 3 minutes.

Name parts to run only those. `--cpu` counts CPU time, which a busy machine distorts less than the
time on the clock. The first run after an install also compiles, so take the second.
"""

import contextlib
import os
import pickle
import re
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import tables
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from scipy.interpolate import RBFInterpolator
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import eigenfit as ef

from harness import heading, rms, row, smooth_table

SIZES, NEW, EXPLAINED = (400, 12_000), 2000, 20
QUIET = {"verbose": False, "allow_writing_files": False}


def cpu_time():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def times(work, repeats):
    """Return the milliseconds that the first call took, and the fastest."""
    clock = cpu_time if "--cpu" in sys.argv else time.perf_counter
    each = timeit.repeat(work, "import gc; gc.enable()", clock, repeat=repeats, number=1)
    return 1000 * each[0], 1000 * min(each)


def compare(case, action, work, peer_name, peer, repeats=3):
    """Print one line, and return eigenfit's time. `peer` is a function, or a time already taken."""
    first, best = times(work, repeats)
    other = times(peer, repeats)[1] if callable(peer) else peer
    row(case, action, first, best, peer_name, other, f"{best / other:.2f}")
    return best


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)


def loans(n, seed=0):
    """Return a frame with text and blanks, and a score that depends on it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(0, 0.5, (n, 8))).add_prefix("x")
    branch, plan = rng.zipf(1.5, n) % 200, rng.integers(4, size=n)
    score = np.log(X.x0) * (1 + plan / 3) - np.abs(X.x1 - X.x2) + (X.x3 > 1) + np.sin(branch) / 2
    X = X.mask(rng.random(X.shape) < 0.03)
    X["branch"], X["plan"] = [f"branch {k}" for k in branch], np.array([*"abcd"])[plan]
    return X, score.to_numpy() + rng.normal(0, 0.3, n)


def claims(n, seed=0):
    (X, score), rng = loans(n, seed), np.random.default_rng([seed, 1])
    X["years"] = rng.uniform(0.1, 2, n)
    return X, rng.poisson(X.years * np.exp(score / 2 - 1))


def grades(n, seed=0):
    X, score = loans(n, seed)
    return X, np.digitize(score, [-0.5, 0.5])


def field(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 100, (n, 2))
    return X, np.sin(X[:, 0] / 7 + np.cos(X[:, 1] / 5)) + rng.normal(0, 0.1, n)


def text_columns(X):
    return list(X.select_dtypes(exclude="number")) if isinstance(X, pd.DataFrame) else []


def saving(case, model):
    """Time `save` and `load` beside pickle, which neither checks nor compresses."""
    dumped = pickle.dumps(model)
    compare(case, "`save`", partial(ef.save, model, "model"), "pickle", lambda: pickle.dumps(model))
    compare(case, "`load`", partial(ef.load, "model"), "pickle", partial(pickle.loads, dumped))


def uncertainty(case, model, new):
    """Time intervals, quantiles and samples beside `predict`, which each of them includes."""
    floor = times(partial(model.predict, new), 3)[1]
    for action, work in {
        "`predict_interval`": lambda: model.predict_interval(new),
        "`predict_quantiles`, 9": lambda: model.predict_quantiles(new, np.arange(1, 10) / 10),
        "`sample_y`, 20": lambda: model.sample_y(new, 20),
    }.items():
        compare(case, action, work, "`predict`", floor, 2)


def table(name, draw, model, peer, n):
    case, (X, y), (new, _) = f"{name}, {n:,}", draw(n), draw(NEW, seed=1)
    peer.set_params(cat_features=text_columns(X), **QUIET)
    compare(case, "`fit`", partial(model.fit, X, y), "CatBoost", partial(peer.fit, X, y), 1)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    for label, rows in ((f"{NEW:,} rows", new), ("one row", new[:1])):
        ours, peers = (partial(getattr(each, method), rows) for each in (model, peer))
        compare(case, f"`{method}`, {label}", ours, "CatBoost", peers)
    if method == "predict":
        uncertainty(case, model, new)
    few = new[:EXPLAINED]
    shap = partial(peer.get_feature_importance, Pool(few, None, text_columns(X)), "ShapValues")
    compare(case, f"`explain`, {EXPLAINED} rows", partial(model.explain, few), "CatBoost", shap, 1)
    saving(case, model)


def numbers(n):
    table("An array", smooth_table, ef.SpectralRegressor(), CatBoostRegressor(), n)


def frames(n):
    table("A frame", loans, ef.SpectralRegressor(), CatBoostRegressor(), n)


def counts(n):
    peer = CatBoostRegressor(loss_function="Poisson")
    table("Counts", claims, ef.SpectralRegressor(exposure="years"), peer, n)


def classes(n):
    table("3 classes", grades, ef.SpectralClassifier(), CatBoostClassifier(), n)


def maps(n):
    case, (X, y), model = f"A map, {n:,}", field(n), ef.SpectralRegressor(geometry="plane")
    peer = CatBoostRegressor(**QUIET)
    compare(case, "`fit`", partial(model.fit, X, y), "CatBoost", partial(peer.fit, X, y), 1)
    points = np.mgrid[:101, :101].reshape(2, -1).T
    spline = times(partial(RBFInterpolator(X, y, neighbors=30), points), 1)[1]
    for extra in ({}, {"std": True}, {"samples": 10}):
        grid = partial(ef.predict_grid, model, 1, region=(0, 100, 0, 100), **extra)
        action = ", ".join(["`predict_grid`, 101 × 101", *extra])
        compare(case, action, grid, "`RBFInterpolator`'s map", spline, 2)


def papers(n):
    """Time the other estimators, beside ridge regression on features that span the same."""
    X, y, _ = ef.make_spherical_polynomial(n + NEW, 3, 5, noise_std=0.3, random_state=0)
    sphere, flat = (X[:n], y[:n], X[n:]), (*smooth_table(n), smooth_table(NEW, seed=1)[0])
    powers, waves = PolynomialFeatures(5), RBFSampler(gamma=0.05, n_components=1000)
    for model, features, (X, y, new) in (
        (ef.HarmonicRegressor(), powers, sphere),
        (ef.GDPRegressor(), powers, sphere),
        (ef.RandomFeatureRidge(), waves, flat),
    ):
        case, peer = f"`{type(model).__name__}`, {n:,}", make_pipeline(features, Ridge())
        name = f"`{type(features).__name__}` and `Ridge`, untuned"
        compare(case, "`fit`", partial(model.fit, X, y), name, partial(peer.fit, X, y), 1)
        compare(case, "`predict`", partial(model.predict, new), name, partial(peer.predict, new))
        if hasattr(model, "predict_interval"):
            uncertainty(case, model, new)
        saving(case, model)


def forms():
    """Time each way of passing rows to one model, and the command line on the same rows."""
    (X, y), (new, _), case = loans(1000), loans(NEW, seed=1), "A frame, 1,000"
    model, peer = ef.SpectralRegressor(), CatBoostRegressor(cat_features=text_columns(X), **QUIET)
    fit = times(partial(model.fit, X, y), 1)[1]
    peer.fit(X, y)
    for rows in (new, new[:1]):
        records = rows.to_dict("records")
        floor = times(partial(peer.predict, rows), 9)[1]
        given = {"pandas": rows, "Polars": pl.DataFrame(records), "dicts": records}
        for form, each in given.items():
            action = f"`predict`, {len(rows):,} from {form}"
            compare(case, action, partial(model.predict, each), "CatBoost, from pandas", floor, 9)
    X.assign(y=y).to_csv("rows.csv", index=False)
    start = times(partial(python, "-c", "import sklearn"), 2)[1]
    for words, floor in {
        "--help": 0,
        "fit rows.csv --target y --out table": fit,
        "predict table rows.csv --out out.csv": 0,
        "score table rows.csv": 0,
        "show table": 0,
    }.items():
        work, name = partial(python, "-m", "eigenfit", *words.split()), "`import sklearn`"
        name += " and `fit`" if floor else ""
        compare(case, f"`eigenfit {words.split()[0]}`", work, name, start + floor, 1)


def real():
    """Time three real models. This part also runs on older releases."""
    errors = []
    for name, n in (("kin8nm", 4000), ("diamonds", 4000), ("diamonds", 40_000)):
        X, y, new, truth = tables.frames(name, n)
        new = new.iloc[np.arange(NEW) % len(new)]  # kin8nm has fewer test rows
        case, model = f"{name}, {n:,}", ef.SpectralRegressor()
        fit, predict = tables.catboost(X, y, new)
        first = compare(case, "`fit`", partial(model.fit, X, y), "CatBoost", fit, 1)
        again = partial(ef.SpectralRegressor(model.kernel_).fit, X, y)
        compare(case, "`fit`, given its `kernel_`", again, "the first fit", first, 1)
        for method in ("predict", "predict_interval"):
            work = partial(getattr(model, method), new)
            compare(case, f"`{method}`", work, "CatBoost's `predict`", predict, 5)
        errors.append(f"{rms(model.predict(new) - np.resize(truth, NEW)):.5g}")
    print(f"\nThe test RMSEs are {', '.join(errors)}.")


def startup():
    X, y, new, _ = tables.frames("diamonds")
    record = new[:1].to_dict("records")[0]
    ef.save(ef.SpectralRegressor().fit(X, y), "model")
    tables.catboost(X, y, new)[0]().save_model("trees")
    ours = partial(python, "-c", f"import eigenfit as ef; ef.load('model').predict({record})")
    peers = f"import catboost as c; c.CatBoost().load_model('trees').predict({[*record.values()]})"
    action = "Start Python, load, and predict a row"
    compare("diamonds, 4,000", action, ours, "CatBoost", partial(python, "-c", peers), 5)


def compiling():
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    work = partial(python, "-c", example, NUMBA_CACHE_DIR=str(Path("cache").resolve()))
    compare("The README's first example", "With an empty cache", work, "a full cache", work, 1)


SIZED = (numbers, frames, counts, classes, maps, papers)
PARTS = {part.__name__: part for part in (*SIZED, forms, real, startup, compiling)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ef.SpectralRegressor(route="local").fit(*loans(300)).explain(loans(1)[0])  # loads the loops
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in [word for word in sys.argv[1:] if word != "--cpu"] or PARTS:
            columns = "Rows fitted", "Action", "First, ms", "Best, ms", "Beside", "Its ms", "Ratio"
            heading(name.capitalize(), *columns)
            for arguments in zip(SIZES) if PARTS[name] in SIZED else [()]:
                PARTS[name](*arguments)
