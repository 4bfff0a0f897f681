"""Predicting car prices from a frame with text and blanks, beside CatBoost."""

import timeit
import warnings

import pandas as pd
import tables

import eigenfit as ef

from harness import data_file, heading, rms, row


def milliseconds(predict, X, number):
    return 1000 * min(timeit.repeat(lambda: predict(X), number=number, repeat=5)) / number


def contestants(X, y, new):
    """Each one's `predict`, many rows, and one row as a frame and as it is served."""
    model = ef.SpectralRegressor().fit(X, y)
    yield "eigenfit", model.predict, new, new[:1], new[:1].to_dict("records")[0]
    text = dict.fromkeys(X.select_dtypes(exclude="number"), "")
    new = new.fillna(text)
    model = tables.catboost(X, y, new)[0]()
    yield "CatBoost", model.predict, new, new[:1], list(new.iloc[0])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ef.EigenfitWarning)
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
