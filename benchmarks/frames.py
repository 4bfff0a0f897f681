"""What it costs to fit and predict on a data frame with text and blanks."""

import tempfile
import timeit
from pathlib import Path

import pandas as pd
import polars as pl

import eigenfit as ef

from harness import data_file, heading, row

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
