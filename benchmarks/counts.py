"""SpectralRegressor() on counts and amounts, beside a tuned GLM and CatBoost.

Name "tables" or "million" to run only that part.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance
from sklearn.model_selection import KFold
from tables import one_hot

import eigenfit as ef

from harness import data_file, heading, measure, race, row

# Each table's power of the deviance: 1 for counts, and 1.5 for amounts.
TABLES = {
    "boat_trips": 1,
    "doctor_visits": 1,
    "medical_spending": 1.5,
    "melanoma_deaths": 1,
    "motorcycle_claims": 1,
    "motorcycle_cost": 1.5,
    "office_visits": 1,
    "workers_losses": 1.5,
}
LEVELS = [0.1, 0.5, 0.9]


def split(name):
    """X, y, X_test, y_test, without the rows that have no exposure."""
    frame = pd.read_csv(data_file(f"counts/{name}.csv.gz"), keep_default_na=False, na_values=[""])
    frame = frame[exposures(frame) > 0]
    is_train = frame.pop("set") == "train"
    y = frame.pop(frame.columns[-1]).to_numpy(float)
    return frame[is_train], y[is_train], frame[~is_train], y[~is_train]


def exposures(X):
    return X["exposure"].to_numpy(float) if "exposure" in X else np.ones(len(X))


def inputs(X):
    return X.drop(columns="exposure", errors="ignore")


def eigenfit(X, y):
    return ef.SpectralRegressor(exposure="exposure" if "exposure" in X else None).fit(X, y)


def glm(X, y, X_test, power, ridges=(1, 0.1, 0.01, 1e-3, 1e-4)):
    """Its predictions, with the ridge chosen by three folds."""
    A, B = one_hot(inputs(X), inputs(X_test))
    A, B = ((rows - A.mean(axis=0)) / A.std(axis=0).clip(1e-12) for rows in (A, B))
    weights, unit = exposures(X), y.sum() / exposures(X).sum()
    rates = y / weights / unit

    def fit(ridge, rows=slice(None)):
        model = TweedieRegressor(power=power, alpha=ridge, link="log", max_iter=300)
        return model.fit(A[rows], rates[rows], weights[rows])

    def loss(ridge):
        return sum(
            mean_tweedie_deviance(
                rates[test],
                fit(ridge, train).predict(A[test]),
                sample_weight=weights[test],
                power=power,
            )
            for train, test in KFold(3, shuffle=True, random_state=0).split(A)
        )

    best = min(ridges, key=loss) if len(ridges) > 1 else ridges[0]
    return unit * exposures(X_test) * fit(best).predict(B)


def catboost(X, y, X_test, loss, weights=None):
    """Its predictions, and the seconds that fitting took."""
    from catboost import CatBoostRegressor

    text = list(X.select_dtypes(exclude="number"))
    X, X_test = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, X_test))
    model = CatBoostRegressor(
        loss_function=loss, cat_features=text, verbose=False, allow_writing_files=False
    )
    start = time.perf_counter()
    model.fit(X, y, sample_weight=weights)
    seconds = time.perf_counter() - start
    return model.predict(X_test), seconds


def catboost_means(X, y, X_test, power):
    loss = "Poisson" if power == 1 else f"Tweedie:variance_power={power}"
    weights, unit = exposures(X) / exposures(X).mean(), y.sum() / exposures(X).sum()
    rates, seconds = catboost(inputs(X), y / exposures(X) / unit, inputs(X_test), loss, weights)
    return unit * exposures(X_test) * rates, seconds


def pinball(truth, quantiles):
    losses = (
        mean_pinball_loss(truth, q, alpha=a) for q, a in zip(quantiles.T, LEVELS, strict=True)
    )
    return np.mean([*losses])


def tables():
    heading(
        "Test deviance over that of a constant rate",
        *("Table", "eigenfit", "GLM", "CatBoost", "Loss", "Time over CatBoost's"),
        *("90% intervals cover", "At low, high exposure", "Pinball over CatBoost's"),
    )
    results = {}
    for name, power in (TABLES | {"pension_rate": 1}).items():
        X, y, X_test, truth = split(name)
        start = time.perf_counter()
        model = eigenfit(X, y)
        seconds = time.perf_counter() - start
        boosted, theirs = catboost_means(X, y, X_test, power)
        constant = exposures(X_test) * y.sum() / exposures(X).sum()
        *deviances, naive = (
            mean_tweedie_deviance(truth, np.maximum(means, constant / 1000), power=power)
            for means in (model.predict(X_test), glm(X, y, X_test, power), boosted, constant)
        )
        low, high = model.predict_interval(X_test)
        is_inside = ((low <= truth) & (truth <= high))[np.argsort(exposures(X_test), kind="stable")]
        thirds = [f"{part.mean():.2f}" for part in np.array_split(is_inside, 3)[::2]]
        quantiles = catboost(X, y, X_test, f"MultiQuantile:alpha={','.join(map(str, LEVELS))}")[0]
        loss = pinball(truth, model.predict_quantiles(X_test, LEVELS)) / pinball(truth, quantiles)
        results[name] = (*np.divide(deviances, naive), seconds / theirs, loss)
        row(
            *(name, *(f"{each:.3f}" for each in results[name][:3]), model.loss_),
            *(f"{seconds / theirs:.2f}", f"{is_inside.mean():.2f}"),
            *(", ".join(thirds) * ("exposure" in X), f"{loss:.2f}"),
        )
    eight, every = np.array([results[name] for name in TABLES]), np.array([*results.values()])
    ours, glms, boosted = np.exp(np.log(eight[:, :3]).mean(axis=0))
    print(
        f"\nOn the eight, the geometric means are {ours:.3f}, {glms:.3f} and {boosted:.3f}, "
        f"and the median time over CatBoost's is {np.median(eight[:, 3]):.2f}. The pinball loss "
        f"over CatBoost's is {np.exp(np.log(every[:, 4]).mean()):.2f} in geometric mean."
    )


def policies(n, seed):
    """Generated policies, their claims, and their true means, which are not log-linear."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(18, 85, n), "power": rng.lognormal(4.3, 0.4, n)})
    X["density"], X["car_age"] = rng.uniform(0, 10, n), rng.integers(0, 25, n)
    X["fuel"], X["exposure"] = rng.choice(["petrol", "diesel"], n), rng.uniform(0.05, 1, n)
    youth = np.exp((18 - X["age"]) / 7)
    logs = youth * (0.4 + X["power"] / 100) + ((X["age"] - 50) / 50) ** 2 + X["density"] / 20
    means = (0.06 * X["exposure"] * np.exp(logs - (X["car_age"] > 12) / 3)).to_numpy()
    return X, rng.poisson(means).astype(float), means


def on_a_million(contestant):
    warnings.simplefilter("ignore")
    (X, y, _), (X_test, _, means) = policies(10**6, 0), policies(50_000, 1)

    def work():
        if contestant == "GLM":
            return mean_tweedie_deviance(means, glm(X, y, X_test, 1, [1e-5]), power=1)
        model = eigenfit(X, y)
        return lambda: mean_tweedie_deviance(means, model.predict(X_test), power=1)

    return work


def million():
    results = {name: measure(on_a_million, name) for name in ("eigenfit", "GLM")}
    race("A million generated policies", "Deviance from the true means", results)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    eigenfit(*split("melanoma_deaths")[:2])  # compiles the loops
    for part in (tables, million):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
