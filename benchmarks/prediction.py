"""The time to predict, beside CatBoost: on three tables, and on a frame with text and blanks."""

import timeit
import warnings

import pandas as pd
import tables

import eigenfit as ef

from harness import data_file, heading, rms, row


def milliseconds(predict, X, number):
    return 1000 * min(timeit.repeat(lambda: predict(X), number=number, repeat=5)) / number


def contestants(X, y, new):
    """Yield each library's name, its `predict`, many rows, and one row in two forms."""
    model = ef.SpectralRegressor().fit(X, y)
    yield "eigenfit", model.predict, new, new[:1], new[:1].to_dict("records")[0]
    text = dict.fromkeys(X.select_dtypes(exclude="number"), "")
    new = new.fillna(text)
    model = tables.catboost(X, y, new)[0]()
    yield "CatBoost", model.predict, new, new[:1], list(new.iloc[0])


def tables_of_two_sizes():
    columns = "`predict`", "`predict_interval`", "CatBoost", "Test RMSE"
    heading("Predicting 2,000 rows, in milliseconds", "Table, training rows", *columns)
    for name, rows in (("kin8nm", 4000), ("diamonds", 4000), ("diamonds", 40_000)):
        X, y, new, truth = tables.frames(name, rows)
        new, truth = new[:2000], truth[:2000]
        model, peer = ef.SpectralRegressor().fit(X, y), tables.catboost(X, y, new)[0]()
        methods = model.predict, model.predict_interval, peer.predict
        times = [milliseconds(method, new, 1) for method in methods]
        row(f"{name}, {rows:,}", *times, rms(model.predict(new) - truth))


def car_prices():
    frame = pd.read_csv(data_file("car_msrp.csv.gz"), keep_default_na=False, na_values=[""])
    is_train, price = frame.pop("set") == "train", frame.pop("MSRP")
    new, truth = frame[~is_train][:2000], price[~is_train][:2000]
    columns = f"{len(new):,} rows", "One row, as a frame", "As a dict or list", "Test RMSE"
    heading("Predicting car_msrp, in milliseconds", "", *columns)
    for name, predict, many, *ones in contestants(frame[is_train], price[is_train], new):
        times = [milliseconds(predict, many, 1)]
        for one in ones:
            try:
                times.append(milliseconds(predict, one, 20))
            except (TypeError, ValueError):  # so that it also measures versions without dicts
                times.append(float("nan"))
        row(name, *times, rms(predict(many) - truth))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ef.EigenfitWarning)
    tables_of_two_sizes()
    car_prices()
