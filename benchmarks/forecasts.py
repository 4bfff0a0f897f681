"""Forecasts from a date alone or with other inputs, and a table whose dates are incidental.

Name series to run only those.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from tables import frames

import eigenfit as ef

from harness import data_file, heading, rms, row

SEASONS = {"births": 364, "vic_elec": 168, "airline": 12, "mauna_loa": 12}  # in rows
EARLIER = 3  # cut-offs, each half of the horizon before the next


def with_calendar(X):
    dates = X.date.dt
    return X.assign(
        date=X.date.astype("int64"),
        hour=dates.hour,
        weekday=dates.day_of_week,
        day=dates.day_of_year,
    )


def catboost(X, y, X_test):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(verbose=False, allow_writing_files=False)
    return model.fit(with_calendar(X), y).predict(with_calendar(X_test))


def forecasts(name):
    frame = pd.read_csv(data_file(f"time/{name}.csv.gz"), parse_dates=["date"])
    horizon, X, y = (frame.set == "test").sum(), frame.iloc[:, 1:-1], frame.iloc[:, -1].to_numpy()
    for cut in len(y) - horizon - horizon // 2 * np.arange(1 + EARLIER):
        X_test, truth = X[cut : cut + horizon], y[cut : cut + horizon]
        model = ef.SpectralRegressor().fit(X[:cut], y[:cut])
        low, high = model.predict_interval(X_test, 0.9)
        first, *_, last = np.array_split(high - low, 4)
        last_season = np.resize(y[cut - SEASONS[name] : cut], horizon)
        predictions = model.predict(X_test), catboost(X[:cut], y[:cut], X_test), last_season
        row(
            name,
            X_test.date.iloc[0].date(),
            *(float(f"{rms(each - truth):.3g}") for each in predictions),
            f"{np.mean((low <= truth) & (truth <= high)):.2f}",
            f"{last.mean() / first.mean():.2f}",
        )


def incidental():
    heading("house_sales", "Its year, month and day", "RMSE", "Seconds")
    X, y, X_test, truth = frames("house_sales")
    parts = ["year", "month", "day"]
    forms = {
        "As three numbers": lambda X: X,
        "As one date": lambda X: X.drop(columns=parts).assign(date=pd.to_datetime(X[parts])),
        "Left out": lambda X: X.drop(columns=parts),
    }
    for name, form in forms.items():
        start = time.perf_counter()
        model = ef.SpectralRegressor().fit(form(X), y)
        seconds = time.perf_counter() - start
        row(name, rms(model.predict(form(X_test)) - truth), f"{seconds:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    names = sys.argv[1:] or [*SEASONS, "house_sales"]
    columns = "eigenfit", "CatBoost", "The last season again", "90% intervals cover", "And widen by"
    heading("RMSE on the future", "Series", "Forecast from", *columns)
    for name in names:
        forecasts(name) if name in SEASONS else incidental()
