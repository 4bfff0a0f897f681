"""Forecasts of 16 short series and 4 longer ones, their speed, and a table with incidental dates.

Name parts to run only those: short, autoarima, long or one of its series, hourly, house_sales.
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
STEPS = {12: 12, 4: 8, 1: 6}  # in the horizon of a short series, by its rows for each year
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


def short_forecasts():
    """Yield each series' name, the horizons left out, its rows for each year, and the two parts."""
    every = pd.read_csv(data_file("time/series.csv.gz"), parse_dates=["date"])
    for name, frame in every.groupby("series"):
        per_year = int(frame.per_year.iloc[0])
        for left_out in (1, 2, 3):
            cut = len(frame) - left_out * STEPS[per_year]
            yield name, left_out, per_year, frame[:cut], frame[cut : cut + STEPS[per_year]]


def short_fit(per_year, past):
    horizon = f"{12 * STEPS[per_year] // per_year} months"
    return ef.SpectralRegressor(horizon=horizon).fit(past[["date"]], past.value)


def geometric_mean(values):
    return f"{np.exp(np.log(values).mean()):.2f}"


def short():
    peers = pd.read_csv(data_file("time/series_peers.csv"), index_col=[0, 1])
    ours = {}
    for name, left_out, per_year, past, future in short_forecasts():
        model, X = short_fit(per_year, past), future[["date"]]
        error, ends = rms(model.predict(X) - future.value), model.predict_interval(X, 0.9)
        ours[name, left_out] = error, model.cv_rmse_ / error, future.value.between(*ends).mean()
    errors, reported, covered = np.transpose([ours[key] for key in peers.index])
    columns = "RMSE over AutoETS's", "Reported over real error", "90% intervals cover"
    heading(f"{len(errors)} forecasts of short series", "", *columns)
    ratio = geometric_mean(errors / peers.auto_ets)
    row("eigenfit", ratio, geometric_mean(reported), f"{covered.mean():.2f}")
    for peer in peers:
        row(peer, geometric_mean(peers[peer] / peers.auto_ets), "", "")


def autoarima():
    from statsforecast.models import AutoARIMA

    fits = {
        "eigenfit": short_fit,
        "AutoARIMA": lambda per_year, past: AutoARIMA(season_length=per_year).fit(
            past.value.to_numpy()
        ),
    }
    heading("Fitting the short series", "", "Seconds in all")
    cases = [(per_year, past) for _, _, per_year, past, _ in short_forecasts()]
    for name, fit in fits.items():
        fit(*cases[0])  # Compiling is not timed.
        start = time.perf_counter()
        for case in cases:
            fit(*case)
        row(name, f"{time.perf_counter() - start:.1f}")


def hourly(count=100_000, ahead=24 * 28):
    """A drifting level with a day, a week and a year, and noise of 1."""
    rng, t = np.random.default_rng(0), np.arange(count + ahead)
    X = pd.DataFrame({"date": pd.date_range("2010-01-01", periods=len(t), freq="h")})
    y = 10 * np.sin(t * np.pi / 12) + 5 * np.sin(t * np.pi / 4383) + 4 * (X.date.dt.day_of_week > 4)
    y += 100 + 0.02 * rng.normal(size=len(t)).cumsum() + rng.normal(size=len(t))
    start = time.perf_counter()
    model = ef.SpectralRegressor().fit(X[:count], y[:count])
    seconds = time.perf_counter() - start
    heading(f"{count:,} hourly rows", "Seconds", "RMSE in the next four weeks")
    row(f"{seconds:.1f}", rms(model.predict(X[count:]) - y[count:]))


def long(names=SEASONS):
    columns = "eigenfit", "CatBoost", "The last season again", "90% intervals cover", "And widen by"
    heading("RMSE on the future", "Series", "Forecast from", *columns)
    for name in names:
        forecasts(name)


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


def house_sales():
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
    parts = {part.__name__: part for part in (short, autoarima, long, hourly, house_sales)}
    for name in sys.argv[1:] or parts:
        long([name]) if name in SEASONS else parts[name]()
