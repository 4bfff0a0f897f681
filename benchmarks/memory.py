"""Peak resident memory of whole processes, data and imports included, and how time grows with n."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import polars as pl

from harness import heading, measure, row, smooth_table

FITS = [
    ("`SpectralRegressor()`", "default", 80_000),
    ("1,000 landmarks, scale given", "landmarks", 100_000),
    ("1,000 landmarks, scale given", "landmarks", 1_000_000),
    ("1,000 random features, scale given", "features", 1_000_000),
    ("Harmonics to degree 40, d = 3", "harmonics", 1_000_000),
    ("`GDPRegressor(width=2048)`", "network", 200_000),
]


def fit(kind, n):
    import eigenfit as ef

    model, sphere = {
        "default": (ef.SpectralRegressor(), None),
        "landmarks": (ef.SpectralRegressor("rbf", length_scale=3, n_landmarks=1000), None),
        "features": (ef.RandomFeatureRidge(length_scale=3, random_state=0), None),
        "harmonics": (ef.HarmonicRegressor(40), 3),
        "network": (ef.GDPRegressor(width=2048, random_state=0), 10),
    }[kind]
    if sphere:
        X, y, _ = ef.make_spherical_polynomial(n, sphere, 2, noise_std=0.5, random_state=0)
    else:
        X, y = smooth_table(n)

    def work():
        model.fit(X, y)
        return lambda: model.predict(X).shape

    return work


def command(*words):
    from eigenfit._cli.app import app

    def work():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            if app([str(word) for word in words], standalone_mode=False):
                raise RuntimeError(f"eigenfit {words[0]} failed")

    return work


def report(title, n, result):
    row(title, f"{n:,}", f"{result.seconds:.1f}", round(result.megabytes))


if __name__ == "__main__":
    heading("Memory and growth", "Work", "Rows", "Seconds", "Peak MB")
    for title, kind, n in FITS:
        report(title, n, measure(fit, kind, n))
    with tempfile.TemporaryDirectory() as folder:
        file, model, out = (Path(folder) / name for name in ("rows.parquet", "model", "out.csv"))
        X, y = smooth_table(10**7)
        pl.DataFrame(X).with_columns(y=y).write_parquet(file)
        flags = "--target", "y", "--components", 500, "--out", model
        result = measure(command, "fit", file, *flags)
        report("`eigenfit fit` on Parquet, 500 features", len(y), result)
        result = measure(command, "predict", model, file, "--out", out)
        report("`eigenfit predict` on the same", len(y), result)
