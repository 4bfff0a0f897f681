"""Peak resident memory of whole processes, data and imports included, and how time grows with n."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import polars as pl

from harness import heading, measure, row, smooth_table


def fit(kind, n):
    import eigenfit as ef

    if kind == "network":
        X, y, _ = ef.make_spherical_polynomial(n, 10, 2, noise_std=0.5, random_state=0)
        model = ef.GDPRegressor(width=2048, random_state=0)
    else:
        X, y = smooth_table(n)
        model = (
            ef.SpectralRegressor()
            if kind == "default"
            else ef.SpectralRegressor("rbf", length_scale=3, n_landmarks=1000)
        )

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


if __name__ == "__main__":
    heading("Memory and growth", "Work", "Rows", "Seconds", "Peak MB")
    for title, kind, n in [
        ("`SpectralRegressor()`", "default", 80_000),
        ("1,000 landmarks", "landmarks", 100_000),
        ("1,000 landmarks", "landmarks", 1_000_000),
        ("`GDPRegressor(width=2048)`", "network", 200_000),
    ]:
        result = measure(fit, kind, n)
        row(title, f"{n:,}", f"{result.seconds:.1f}", round(result.megabytes))
    with tempfile.TemporaryDirectory() as folder:
        file, model, out = (Path(folder) / name for name in ("rows.parquet", "model", "out.csv"))
        X, y = smooth_table(10**7)
        pl.DataFrame(X).with_columns(y=y).write_parquet(file)
        for title, words in {
            "`eigenfit fit` on Parquet, 500 features": (
                "fit",
                file,
                "--target",
                "y",
                "--components",
                500,
                "--out",
                model,
            ),
            "`eigenfit predict` on the same": ("predict", model, file, "--out", out),
        }.items():
            result = measure(command, *words)
            row(title, f"{len(y):,}", f"{result.seconds:.1f}", round(result.megabytes))
