"""Maps of the Earth's topography beside SciPy's neighbour interpolator, and sites with a time."""

import io
import json
import tempfile
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl
from scipy.interpolate import RBFInterpolator

import eigenfit as ef

from harness import data_file, heading, measure, rms, row


def sites(frame):
    return ef.from_lat_lon(frame["lat"], frame["lon"])


def eigenfit(X, y):
    return ef.SpectralRegressor().fit(X, y).predict


def scipy(X, y):
    return RBFInterpolator(X, y, neighbors=30, kernel="linear", smoothing=1e-4)


def mapping(fit, path, name):
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    frame = pl.read_csv(path)
    train, test = frame.filter(set=name), frame.filter(set="test")
    if name == "trk20k":  # the orbit turns at 66°
        test = test.filter(pl.col("lat").abs() <= 64)
    X, y = sites(train), train["height"].to_numpy()
    grid = ef.from_lat_lon(np.arange(-90, 91)[:, None], np.arange(360))
    fit(X[:200], y[:200])(grid[:9])  # loads the compiled loops

    def work():
        start = time.perf_counter()
        predict = fit(X, y)
        fitting, heights = time.perf_counter() - start, predict(grid)
        return lambda: (fitting, rms(predict(sites(test)) - test["height"].to_numpy()), heights)

    return work


def report_maps():
    heading(
        "Topography",
        *("Sites", "Model", "Test RMSE, m", "Range of the map, m"),
        *("Seconds to fit", "Seconds for a 1° grid", "Peak MB"),
    )
    for name in ("even20k", "even200k", "trk20k"):
        for label, fit in (("`SpectralRegressor()`", eigenfit), ("`RBFInterpolator`", scipy)):
            result = measure(mapping, fit, data_file("globe/earth_topo.csv.gz"), name)
            fitting, error, heights = result.value
            extent = f"{heights.min():,.0f} to {heights.max():,.0f}".replace("-", "−")
            seconds = f"{fitting:.2f}", f"{result.seconds - fitting:.2f}"
            row(name, label, round(error), extent, *seconds, round(result.megabytes))


def command(*words):
    from eigenfit._cli.app import app

    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        app([*map(str, words), "--json"], standalone_mode=False)
    return json.loads(output.getvalue())


def report_times():
    heading("Sites with a time", "Data", "Flags", "Route", "Reported RMSE", "Test RMSE")
    argo = pl.read_csv(data_file("globe/argo_days.csv.gz"))
    jason = pl.read_csv(data_file("globe/jason3_wind.csv.gz"))
    for name, frame, is_test, flags in (
        ("Argo, °C", argo, argo["set"] == "test", "--ignore set"),
        ("Jason-3, m/s", jason, jason["segment"] % 5 == 2, "--ignore segment"),
        ("Jason-3, m/s", jason, jason["segment"] % 5 == 2, "--groups segment"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            train, test, model = (
                Path(folder) / part for part in ("train.csv", "test.csv", "model")
            )
            frame.filter(~is_test).write_csv(train)
            frame.filter(is_test).write_csv(test)
            fit = command(
                "fit", train, "--target", frame.columns[-1], "--out", model, *flags.split()
            )
            error = command("score", model, test)["rmse"]
        row(name, f"`{flags}`", fit["route"], fit["cv_rmse"], error)


if __name__ == "__main__":
    report_maps()
    report_times()
