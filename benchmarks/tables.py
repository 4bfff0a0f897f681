"""SpectralRegressor() on 25 real tables, beside CatBoost, LightGBM and xRFM at their defaults.

Name tables to run only those. `--catboost` leaves out the other peers.
"""

import contextlib
import io
import sys
import time
import warnings

import numpy as np
import pandas as pd

import eigenfit as ef

from harness import DATA, data_file, heading, rms, row

TABLES = (
    *("abalone", "ailerons", "ames", "auction_verification", "bike_hourly", "biomass"),
    *("california_housing", "communities_crime", "concrete", "cps88wages", "cpu_act", "diamonds"),
    *("energy", "fish_toxicity", "gas_turbine_nox", "grid_stability", "house_sales", "kin40k"),
    *("kin8nm", "pol", "power", "pumadyn32nm", "seoul_temp", "space_ga", "wine_red"),
)


def frames(name, rows=4000):
    """The standard split of a table as it was read: X, y, X_test, y_test."""
    path = f"{name}.csv" if (DATA / f"{name}.csv").exists() else f"tables/{name}.csv.gz"
    frame = pd.read_csv(data_file(path), keep_default_na=False, na_values=[""])
    order = np.random.default_rng(0).permutation(len(frame))
    test, train = (frame.iloc[part] for part in np.split(order, [len(frame) // 5]))
    X, X_test = train.iloc[:rows, :-1], test.iloc[:, :-1]
    return X, train.iloc[:rows, -1].to_numpy(float), X_test, test.iloc[:, -1].to_numpy(float)


def one_hot(X, X_test):
    """With blanks at the training median."""
    both = pd.get_dummies(pd.concat([X, X_test]).fillna(X.median(numeric_only=True)))
    return np.split(both.to_numpy(float), [len(X)])


# Each contestant prepares its inputs, and returns a function that fits and one that predicts.


def eigenfit(X, y, X_test):
    model = ef.SpectralRegressor()
    return lambda: model.fit(X, y), lambda: model.predict(X_test)


def catboost(X, y, X_test):
    from catboost import CatBoostRegressor

    text = list(X.select_dtypes(exclude="number"))
    X, X_test = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, X_test))
    model = CatBoostRegressor(cat_features=text, verbose=False, allow_writing_files=False)
    return lambda: model.fit(X, y), lambda: model.predict(X_test)


def lightgbm(X, y, X_test):
    from lightgbm import LGBMRegressor

    (X, X_test), model = one_hot(X, X_test), LGBMRegressor(verbose=-1)
    return lambda: model.fit(X, y), lambda: model.predict(X_test)


def xrfm(X, y, X_test):
    """It needs standardised numbers, and takes a fifth of the rows for validation."""
    from xrfm import xRFM

    X, X_test = one_hot(X, X_test)
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    X, X_test = (np.float32((rows - X.mean(axis=0)) / spread) for rows in (X, X_test))
    z, cut = np.float32((y - y.mean()) / y.std())[:, None], len(y) // 5
    model = xRFM(verbose=False, random_state=0)
    return (
        lambda: model.fit(X[cut:], z[cut:], X[:cut], z[:cut]),
        lambda: y.mean() + y.std() * np.ravel(model.predict(X_test)),
    )


def run(contestant, X, y, X_test, truth):
    """The test RMSE, the seconds that fitting took, and what `fit` returned."""
    fit, predict = contestant(X, y, X_test)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        model = fit()
        seconds = time.perf_counter() - start
        return rms(predict() - truth), seconds, model


def interval_score(low, high, truth, coverage):
    """The mean width, plus Winkler's penalty for each miss. Lower is better."""
    misses = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return float(np.mean(high - low + 2 / (1 - coverage) * misses))


def compare(tables, contestants):
    others = [name for name in contestants if name != "CatBoost"]
    heading(
        "Test RMSE over CatBoost's",
        *("Table", "CatBoost's RMSE", *others, "Kernel and target", "`cv_rmse_` over test RMSE"),
        *("90% intervals cover", "Interval score", "eigenfit's seconds", "CatBoost's"),
    )
    results = []
    for name in tables:
        *_, X_test, truth = data = frames(name)
        errors, seconds, (model, *_) = zip(
            *(run(c, *data) for c in contestants.values()), strict=True
        )
        ratios, honesty = np.divide(errors, errors[1]), model.cv_rmse_ / errors[0]
        low, high = model.predict_interval(X_test)
        covered = np.mean((low <= truth) & (truth <= high))
        results.append((ratios, seconds, honesty, covered))
        row(
            *(name, errors[1], *(f"{ratio:.2f}" for ratio in np.delete(ratios, 1))),
            model.kernel_ + (", log" if model.target_transform_ else ""),
            *(f"{honesty:.2f}", f"{covered:.1%}", interval_score(low, high, truth, 0.9)),
            *(f"{seconds[0]:.1f}", f"{seconds[1]:.1f}"),
        )
    summarise(contestants, *map(np.array, zip(*results, strict=True)))


def summarise(names, ratios, seconds, honesty, covered):
    columns = ("Geometric mean", "Median", "Worst", "Wins", "Seconds", "Time over CatBoost's")
    heading(f"All {len(ratios)} tables: RMSE over CatBoost's", "", *columns)
    for name, own, total in zip(names, ratios.T, seconds.sum(axis=0), strict=True):
        figures = np.exp(np.log(own).mean()), np.median(own), own.max()
        times = f"{total:.1f}", f"{total / seconds[:, 1].sum():.2f}"
        row(name, *(f"{figure:.3f}" for figure in figures), int((own < 1).sum()), *times)
    print(
        f"\nThe median of `cv_rmse_` over test RMSE is {np.median(honesty):.3f}. The 90% intervals "
        f"cover 85% to 95% on {np.sum(np.abs(covered - 0.9) <= 0.05)} tables. The median of "
        f"eigenfit's time over CatBoost's is {np.median(seconds[:, 0] / seconds[:, 1]):.2f}."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run(eigenfit, *frames("auction_verification", rows=1700))  # compiles the loops
    contestants = {"eigenfit": eigenfit, "CatBoost": catboost}
    if "--catboost" not in sys.argv:
        contestants |= {"LightGBM": lightgbm, "xRFM": xrfm}
    compare([word for word in sys.argv[1:] if word != "--catboost"] or TABLES, contestants)
