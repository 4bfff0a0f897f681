"""Do plans for 5% keep their promise, and does the theory predict real draws?"""

import numpy as np
from sklearn.preprocessing import scale

import eigenfit as ef

from harness import heading, rms, row, standard_split


def loss(plan, P, split, reference):
    X, y, X_test, truth = split
    models = (plan.estimator().set_params(n_components=P, random_state=seed) for seed in range(10))
    return (
        np.mean([rms(model.fit(X, y).predict(X_test) - truth) ** 2 for model in models]) / reference
        - 1
    )


def plans():
    heading(
        "Plans for 5%: RBF, up to 1,500 rows, 10 draws",
        "Table",
        "Features planned",
        "Test MSE lost",
        "Lost with a sixteenth",
    )
    for name in ["kin8nm", "power", "concrete", "wine_red"]:
        X, y, X_test, truth = split = standard_split(name, rows=1500)
        plan = ef.plan_random_features(X, y, random_state=0)
        ridge = ef.SpectralRegressor("rbf", loss="squared", target_transform=None, bounds=None)
        reference = rms(ridge.fit(X, y).predict(X_test) - truth) ** 2
        P = plan.n_components
        row(
            name,
            f"{P:,}",
            *(f"{loss(plan, count, split, reference):.1%}" for count in (P, P // 16)),
        )


def theory():
    heading(
        "500 Gaussian predictors on 150 rows of concrete, α = 0.01",
        "Features",
        "Mean's error, in standard errors (RMS)",
        "Variance over theory",
    )
    X, y, *_ = standard_split("concrete", rows=250)
    X, y = scale(X), scale(y)
    model, new = ef.RandomFeatureTheory(length_scale=2).fit(X[:150], y[:150]), X[150:]
    for P in (75, 150, 600):
        at = {"n_components": P, "alpha": 0.01}
        draws = model.sample(new, n_draws=500, random_state=0, **at)
        errors = (draws.mean(axis=0) - model.mean(new, **at)) / (draws.std(axis=0) / np.sqrt(500))
        row(
            P,
            f"{rms(errors):.2f}",
            f"{draws.var(axis=0, ddof=1).mean() / model.variance(new, **at).mean():.3f}",
        )


if __name__ == "__main__":
    plans()
    theory()
