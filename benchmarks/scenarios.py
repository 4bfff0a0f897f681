"""The default fit away from mid-sized tables: short, wide, noise-free, noisy, stepped and weighted.

This is the evidence for each rule of "auto". Name families of scenarios to run only those, and add
--default to leave out the candidates.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.model_selection import KFold

import eigenfit as ef

from harness import data_file, heading, rms, row

SEEDS = range(3)
TEST_ROWS = 2000
CANDIDATES = ("ard", "learned", "matern52", "laplace")
SHORT = (
    *("gasoline_yield", "hills", "mtcars", "savings"),
    *("stackloss", "swiss", "tecator_fat", "coal_nir"),
)

# A scenario takes a seed, and gives splits to be pooled: X, y, weights, X_test and y_test.


def short(name, seed):
    frame = pd.read_csv(data_file(f"short/{name}.csv.gz"))
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy(float)
    folds = KFold(5, shuffle=True, random_state=seed).split(X)
    return [(X.iloc[a], y[a], None, X.iloc[b], y[b]) for a, b in folds]


def branin(U):
    x, y = 15 * U[:, 0] - 5, 15 * U[:, 1]
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def borehole(U):
    low = [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855]
    high = [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045]
    well, reach, upper, upper_head, lower, lower_head, length, flow = qmc.scale(U, low, high).T
    log = np.log(reach / well)
    resistance = log * (1 + 2 * length * upper / (log * well**2 * flow) + upper / lower)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance


def ishigami(U):
    a, b, c = (2 * np.pi * U - np.pi).T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def kink(U):
    return np.abs(U[:, 0] - 0.3) + U[:, 1] * U[:, 2]


def design(function, d, n, seed):
    """A Latin hypercube without noise. The target has unit spread."""
    U, test = qmc.LatinHypercube(d, rng=seed).random(n), np.random.default_rng(9).random((2000, d))
    return [
        (U, function(U) / function(test).std(), None, test, function(test) / function(test).std())
    ]


def uniform(target, d, n, seed, noise=0.1, weigh=False):
    rng = np.random.default_rng(seed)
    X = rng.random((n + TEST_ROWS, d))
    y = target(X) + noise * rng.standard_normal(len(X))
    return [(X[:n], y[:n], rng.integers(1, 4, n) if weigh else None, X[n:], y[n:])]


def wave(X):
    return np.sin(6 * X[:, 0]) + X[:, 1]


def sensors(n, seed):
    """128 noisy readings of four hidden quantities."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((n + TEST_ROWS, 4))
    X = np.tanh(hidden @ rng.normal(0, 0.5, (4, 128))) + rng.normal(0, 0.2, (len(hidden), 128))
    y = np.sin(hidden[:, 0]) + hidden[:, 1] * hidden[:, 2] / 2 + rng.normal(0, 0.1, len(X))
    return [(X[:n], y[:n], None, X[n:], y[n:])]


def rare_levels(n, each, seed):
    """Three levels of `each` rows, with large effects. Only they are tested."""
    rng = np.random.default_rng(seed)
    levels = np.r_[np.zeros(n - 3 * each), np.repeat([1, 2, 3], each), np.repeat([1, 2, 3], 200)]
    X = np.c_[rng.normal(size=(len(levels), 3)), levels[:, None] == np.arange(1, 4)]
    y = X @ [1, -1, 0.5, 10, -10, 5] + np.sin(2 * X[:, 0]) + rng.normal(0, 0.5, len(X))
    return [(X[:n], y[:n], None, X[n:], y[n:])]


def nothing(X):
    return np.zeros(len(X))


def step(X):
    return 1.0 * (X[:, 0] + X[:, 1] > 1)


def zeros(X):
    return np.maximum(X[:, 0] * X[:, 1] - 0.45, 0) * np.exp(2 * X[:, 2])


SCENARIOS = {
    "short": {name: partial(short, name) for name in SHORT},
    "designs": {
        **{f"Branin, {n}": partial(design, branin, 2, n) for n in (20, 50)},
        **{f"Borehole, {n}": partial(design, borehole, 8, n) for n in (20, 40, 80, 200)},
    },
    "smooth": {
        **{f"Ishigami, {n}": partial(design, ishigami, 3, n) for n in (60, 200)},
        "A kink, 100": partial(design, kink, 4, 100),
        "Ishigami, 12,000": partial(design, ishigami, 3, 12_000),
        **{f"A wave, {n} × 6": partial(uniform, wave, 6, n) for n in (30, 59, 60, 1500)},
    },
    "noise": {
        f"Pure noise, {n} × {d}": partial(uniform, nothing, d, n, noise=1)
        for n, d in ((30, 4), (300, 100), (1500, 100))
    },
    "wide": {
        **{
            f"A wave, {n} × {d}": partial(uniform, wave, d, n)
            for n, d in ((100, 300), (200, 640), (1000, 300))
        },
        "A weak wave, 300 × 100": partial(uniform, wave, 100, 300, noise=1),
    },
    "correlated": {f"Sensors, {n} × 128": partial(sensors, n) for n in (150, 1500)},
    "steps": {
        "A step, 200 × 6": partial(uniform, step, 6, 200, noise=0),
        "Mostly zeros, 400 × 6": partial(uniform, zeros, 6, 400, noise=0),
    },
    "rare": {
        f"Levels of {each} rows in {n:,}": partial(rare_levels, n, each)
        for n, each in ((1000, 5), (20_000, 20))
    },
    "weights": {
        f"A wave, {n} × 6, weights 1 to 3": partial(uniform, wave, 6, n, weigh=True)
        for n in (100, 400)
    },
}


def outcome(splits, kernel):
    """The pooled test RMSE, the score over it, the 90% intervals' coverage, and a kernel chosen."""
    errors, scores, covered = [], [], []
    for X, y, weights, X_test, truth in splits:
        model = ef.SpectralRegressor(kernel).fit(X, y, weights)
        low, high = model.predict_interval(X_test)
        errors.extend(model.predict(X_test) - truth)
        covered.extend((low <= truth) & (truth <= high))
        scores.append(model.cv_rmse_)
    return rms(errors), rms(scores) / rms(errors), np.mean(covered), str(model.kernel_)


def scikit_learn(splits):
    ((X, y, _, X_test, truth),) = splits
    kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), (0.05, 1e4), nu=2.5)
    peer = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0
    )
    return rms(peer.fit(X, y).predict(X_test) - truth)


def report(family, candidates):
    columns = "Error", "Over the best candidate's", "Score over error", "90% intervals cover"
    heading(f"{family}: medians over {len(SEEDS)} seeds", "Scenario", *columns, "Chosen", "Seconds")
    errors, peers = [], []
    for name, scenario in SCENARIOS[family].items():
        cases, start = [scenario(seed) for seed in SEEDS], time.perf_counter()
        *figures, chosen = zip(*(outcome(splits, "auto") for splits in cases), strict=True)
        seconds = (time.perf_counter() - start) / sum(map(len, cases))
        error, honesty, covered = np.median(figures, axis=1)
        others = {k: np.median([outcome(splits, k)[0] for splits in cases]) for k in candidates}
        best = min(others, key=others.get, default=None)
        over_best = f"{error / others[best]:.2f} ({best})" if best else ""
        chosen = ", ".join(sorted(set(chosen)))
        row(name, error, over_best, f"{honesty:.2f}", f"{covered:.2f}", chosen, f"{seconds:.2f}")
        errors.append(error)
        if family == "designs":
            peers.append(np.median([scikit_learn(splits) for splits in cases]))
    if peers:
        ratio = np.exp(np.log(np.divide(errors, peers)).mean())
        print(f"\nOver scikit-learn's Matérn ARD, the geometric mean is {ratio:.2f}.")


def regret(seed):
    """After expected improvement on Branin, from 8 points to 30."""
    rng, U = np.random.default_rng(seed), qmc.LatinHypercube(2, rng=seed).random(8)
    while len(U) < 30:
        y, options = branin(U), rng.random((20_000, 2))
        mean, std = ef.SpectralRegressor().fit(U, y).predict(options, return_std=True)
        z = (y.min() - mean) / std
        U = np.vstack([U, options[np.argmax(std * (z * norm.cdf(z) + norm.pdf(z)))]])
    return branin(U).min() - 0.397887


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wanted = [name for name in sys.argv[1:] if name != "--default"] or [*SCENARIOS, "optimisation"]
    ef.SpectralRegressor().fit(*uniform(wave, 6, 600, 0)[0][:2])  # compiles the loops
    for family in wanted:
        if family == "optimisation":
            regrets = [regret(seed) for seed in range(9)]
            print(
                f"\nExpected improvement on Branin has a median regret of {np.median(regrets):.4f}."
            )
        else:
            report(family, () if "--default" in sys.argv else CANDIDATES)
