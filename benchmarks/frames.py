"""What it costs to fit and predict on a data frame with text and blanks."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import eigenfit as ef

from harness import data_file, heading, measure, rms, row


def levels(count):
    rng = np.random.default_rng(0)
    X, level = (
        pd.DataFrame(rng.random((22_000, 3))).add_prefix("x"),
        rng.integers(count, size=22_000),
    )
    y = np.sin(4 * X.x0) + X.x1 * X.x2 + rng.normal(size=count)[level] + rng.normal(0, 0.3, len(X))
    X["shop"] = [f"shop {k}" for k in level]
    model = ef.SpectralRegressor()
    ef.SpectralRegressor(route="local").fit(X[:300], y[:300])  # loads the compiled loops

    def work():
        model.fit(X[:20_000], y[:20_000])
        is_known = X.shop[20_000:].isin(X.shop[:20_000])
        return lambda: rms(model.predict(X[20_000:][is_known]) - y[20_000:][is_known])

    return work


def wide_frames():
    numbers = pd.DataFrame(np.random.default_rng(0).random((200, 2000))).add_prefix("x")
    return {"Numbers": numbers, "Numbers with blanks": numbers.mask(numbers < 0.02)}


def encoding_seconds(X):
    """With a model so small that it costs next to nothing."""
    model = ef.RandomFeatureRidge(length_scale=50, alpha=1, n_components=2)
    calls = lambda: model.fit(X, np.arange(len(X))), lambda: model.predict(X)
    return [min(timeit.repeat(call, number=1, repeat=3)) for call in calls]


if __name__ == "__main__":
    path = data_file("tables/ames.csv.gz")
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    price = frame.pop("price")
    model = ef.SpectralRegressor().fit(frame, price)
    in_polars = pl.read_csv(path, infer_schema_length=None).drop("price")
    heading("Predicting from a data frame (ames, 79 columns)", "Rows", "pandas, ms", "Polars, ms")
    for n in (1, len(frame)):
        times = (
            min(timeit.repeat(lambda rows=rows: model.predict(rows), number=1, repeat=9))
            for rows in (frame[:n], in_polars[:n])
        )
        row(f"{n:,}", *(f"{1000 * seconds:.0f}" for seconds in times))
    with tempfile.TemporaryDirectory() as folder:
        ef.save(model, saved := Path(folder) / "model")
        print(f"\nThe saved model takes {saved.stat().st_size / 1e6:.2f} MB.")
    heading(
        "A category in 20,000 rows", "Levels", "Seconds", "Peak MB", "Test RMSE; the noise is 0.3"
    )
    for count in (20, 5000):
        result = measure(levels, count)
        row(f"{count:,}", f"{result.seconds:.1f}", round(result.megabytes), result.value)
    heading("Encoding 200 rows of 2,000 columns", "Columns", "To fit, ms", "To predict, ms")
    for name, wide in wide_frames().items():
        row(name, *(f"{1000 * seconds:.0f}" for seconds in encoding_seconds(wide)))
