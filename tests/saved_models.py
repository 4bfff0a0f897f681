"""One small model of each kind. Run this file once for each new format version.

It writes tests/fixtures/v<N>/, whose files never change once they have been released.
"""

import json
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

import eigenfit as ef
from eigenfit._cli.app import app
from eigenfit._io.schema import VERSION

import oracles

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = sorted(FIXTURES.glob("v*/*.eigenfit"))


def label(path):
    return f"{path.parent.name}/{path.stem}"


def promised(path):
    """Some rows, and the saved model's outputs for them."""
    record = json.loads(path.with_suffix(".json").read_text())
    rows = (pd.DataFrame if isinstance(record["rows"], dict) else np.array)(record["rows"])
    return rows, record["outputs"]


def examples(folder):
    """Each model by name, with rows to try it on."""
    X, y, _ = ef.make_spherical_polynomial(30, 3, 1, noise_std=0.1, random_state=0)
    (T, t), (N, n) = oracles.table(30), oracles.table(120)
    frame = pd.DataFrame(
        {
            "size": T[:, 0],
            "kind": ["a", "b", "c"] * 10,
            "day": [f"2024-03-{k % 28 + 1:02}" for k in range(30)],
            "y": t,
        }
    )
    globe = pd.DataFrame({"lat": 90 * X[:, 2], "lon": 180 * X[:, 0], "y": y})
    inputs, XT = frame.drop(columns="y"), np.hstack([X, T])
    gappy = pd.DataFrame(
        {"size": np.where(t > 1, np.nan, T[:, 0]), "kind": [*"abcdefghijklmno"] * 2}
    )
    rng, steps = np.random.default_rng(0), np.arange(120)
    exposed = np.c_[N, rng.uniform(0.5, 2, 120)]
    counts = rng.poisson(exposed[:, 3] * np.exp(n / 2))
    coded = np.where(T[3, 0] == T, -999, T)
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=120).astype(str)})
    tide = np.sin(steps / 1.8) + 5 * (steps > 70) + 0.1 * rng.normal(size=120)
    fidelities = np.c_[n, np.where(steps % 8, np.nan, 2 * n + N[:, 0])]
    Y = np.c_[t, y]
    both = ef.SpectralRegressor("ard").fit(T, Y)
    shops = pd.DataFrame({"size": N[:, 0], "shop": [f"shop {k % 30}" for k in steps]})
    models = {
        "gdp": (ef.GDPRegressor(width=32, dtype="float32", random_state=0).fit(X, y), X),
        "gdp_limit": (ef.GDPRegressor(width=None).fit(T, t), T),
        "gdp_projection": (
            ef.GDPRegressor(
                width=8, projection=ef.spectral_projection(X, degree=1), n_steps=3, random_state=0
            ).fit(X, y),
            X,
        ),
        "feature_transformer": (ef.RandomFeatures(n_components=5, random_state=0).fit(T), T),
        "harmonic": (ef.HarmonicRegressor().fit(X, y), X),
        # Too little memory for the dense route, and then for a factor of the covariance.
        "harmonic_field": (ef.HarmonicRegressor(14, max_memory="1MB").fit(X, y), X),
        "harmonic_circle": (
            ef.HarmonicRegressor(2).fit(oracles.unit(X[:, :2]), y),
            oracles.unit(X[:, :2]),
        ),
        "spectral": (ef.SpectralRegressor("matern52").fit(T, Y), T),
        "replicates": (
            ef.SpectralRegressor("rbf", loss="huber").fit(T[:5].repeat(6, axis=0), t.cumsum()),
            T[:5],
        ),
        "groups": (ef.SpectralRegressor("rbf").fit(T, t, groups=np.arange(30) // 3), T),
        "landmarks": (
            ef.SpectralRegressor(
                "laplace_l1", n_landmarks=9, random_state=np.random.default_rng(0)
            ).fit(T, t),
            T,
        ),
        "rare_landmarks": (ef.SpectralRegressor("ntk", route="landmarks").fit(T, t), T),
        "frame": (ef.SpectralRegressor("learned").fit(inputs, frame["y"]), inputs),
        "site_and_table": (ef.SpectralRegressor("learned", geometry="globe").fit(XT, y), XT),
        "plane": (ef.SpectralRegressor("ard", geometry="plane").fit(T, t), T),
        "local": (ef.SpectralRegressor("laplace", route="local").fit(T, t), T),
        "learned": (ef.SpectralRegressor("learned", target_transform="log").fit(T, np.exp(t)), T),
        "counts": (ef.SpectralRegressor(loss="poisson", exposure=3).fit(exposed, counts), exposed),
        "amounts": (ef.SpectralRegressor("rbf", loss="tweedie").fit(N, counts * np.exp(n)), N),
        "bounds": (ef.SpectralRegressor("rbf").fit(N, n.clip(-0.5, 0.5)), N),
        "placeholders": (ef.SpectralRegressor("rbf").fit(coded, t), coded),
        "series": (ef.SpectralRegressor(horizon=timedelta(9)).fit(days, tide), days),
        "several_targets": (ef.SpectralRegressor("ard").fit(N, fidelities), N),
        "target_kernels": (ef.SpectralRegressor(both.kernel_).fit(T, Y), T),
        "shared_targets": (ef.SpectralRegressor("rbf", length_scale=2, alpha=0.1).fit(T, Y), T),
        "coded_levels": (ef.SpectralRegressor("rbf").fit(shops, n), shops),
        "from_version_3": (ef.load(FIXTURES / "v3" / "learned.eigenfit"), T),
        "ard": (ef.SpectralRegressor("ard").fit(inputs, frame["y"]), inputs),
        "zeros": (ef.SpectralRegressor("ard").fit(N, np.maximum(n, 0)), N),
        "uneven_noise": (ef.SpectralRegressor("rbf").fit(N, n * np.where(N[:, 0] > 0, 1, 0.01)), N),
        "levels_and_blanks": (ef.SpectralRegressor("learned").fit(gappy, t), gappy),
        "ard_features": (
            ef.RandomFeatureRidge("ard", n_components=10, random_state=0).fit(T, t),
            T,
        ),
        "local_slopes": (ef.SpectralRegressor("rbf", route="local", trend="linear").fit(T, t), T),
        "from_version_2": (ef.load(FIXTURES / "v2" / "groups.eigenfit"), T),
        "learned_features": (
            ef.RandomFeatureRidge("learned", n_components=10, random_state=0).fit(T, t),
            T,
        ),
        "fourier_features": (
            ef.RandomFeatureRidge(n_components=10, n_estimators=2, random_state=0).fit(T, t),
            T,
        ),
        "ntk_features": (
            ef.RandomFeatureRidge(
                "ntk", n_components=50, random_state=np.random.RandomState(0)
            ).fit(X, y),
            X,
        ),
        "classifier": (
            ef.SpectralClassifier("learned").fit(frame.drop(columns="kind"), frame["kind"]),
            frame.drop(columns="kind"),
        ),
        "local_classifier": (
            ef.SpectralClassifier("rbf", route="local", class_weight={True: 2}).fit(T, t > 0),
            T,
        ),
        "theory": (ef.RandomFeatureTheory("laplace").fit(T[:10], t[:10]), T),
        "spherical_harmonics": (ef.SphericalHarmonics(2).fit(X), X),
    }
    labelled = frame.assign(y=np.where(frame["y"] > frame["y"].median(), "high", "low"))
    for name, rows in {"table": frame, "globe": globe, "table_classifier": labelled}.items():
        rows.to_csv(folder / "rows.csv", index=False)
        app(
            ["fit", str(folder / "rows.csv"), "--target", "y", "--out", str(folder / name)],
            standalone_mode=False,
        )
        models[name] = ef.load(folder / name), rows
    return models


def outputs(model, rows):
    """Everything that a model says about some rows."""
    if isinstance(model, ef.SphericalHarmonics | ef.RandomFeatures):
        return model.transform(rows)
    if hasattr(model, "classes_"):
        return model.predict_proba(rows)
    if not is_regressor(model):
        return np.array(
            [method(rows, n_components=5, alpha=0.1) for method in (model.mean, model.variance)]
        )
    if isinstance(model, ef.GDPRegressor | ef.RandomFeatureRidge):
        return model.predict(rows)
    return np.array(model.predict(rows, return_std=True))


if __name__ == "__main__":
    target = FIXTURES / f"v{VERSION}"
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, (model, rows) in examples(Path(scratch)).items():
            ef.save(model, target / f"{name}.eigenfit")
            few = rows[-4:]
            inputs = few.to_dict("list") if isinstance(few, pd.DataFrame) else few.tolist()
            expected = {"rows": inputs, "outputs": outputs(model, few).tolist()}
            (target / f"{name}.json").write_text(json.dumps(expected) + "\n")
