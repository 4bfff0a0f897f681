"""What it costs to explain 100 car prices, beside the fit."""

import time
import warnings

import numpy as np
import pandas as pd

import eigenfit as ef

from harness import data_file, heading, row

if __name__ == "__main__":
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    frame = pd.read_csv(data_file("car_msrp.csv.gz"), keep_default_na=False, na_values=[""])
    is_train, price = frame.pop("set") == "train", frame.pop("MSRP")
    X, y, new = frame[is_train], price[is_train], frame[~is_train][:100]
    ef.SpectralRegressor().fit(X[::20], y[::20]).explain(new[:1])  # which compiles the loops
    start = time.perf_counter()
    model, fitted = ef.SpectralRegressor().fit(X, y), time.perf_counter()
    effects, explained = model.explain(new), time.perf_counter()
    gap = np.abs((model.baseline_ + effects.sum(axis=1)) / model.predict(new) - 1).max()
    heading("Explaining car_msrp", "Seconds to fit", "For 100 rows", "Sums miss by a share of")
    row(f"{fitted - start:.1f}", f"{explained - fitted:.1f}", f"{gap:.0e}")
