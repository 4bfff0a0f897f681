"""A tuned fit at 2,000 rows. The peers search 5 RBF scales and 10 ridges over 5 folds."""

import numpy as np

from harness import measure, race, rms, smooth_table

N, GAMMAS, ALPHAS = 2000, np.array([0.1, 0.3, 1, 3, 10]) / 10, np.geomspace(1e-8, 10, 10)


def contestant(name):
    (X, y), (new, truth) = smooth_table(N), smooth_table(5000, seed=1)
    if name == "GridSearchCV":
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.model_selection import GridSearchCV

        models = [GridSearchCV(KernelRidge(kernel="rbf"), {"gamma": GAMMAS, "alpha": ALPHAS})]
    elif name == "himalaya KernelRidgeCV":
        from himalaya.kernel_ridge import KernelRidgeCV

        models = [
            KernelRidgeCV(ALPHAS, "rbf", {"gamma": gamma}, cv=5, warn=False) for gamma in GAMMAS
        ]
    else:
        from eigenfit import SpectralRegressor

        models = [SpectralRegressor("rbf" if "RBF" in name else "auto")]
        models[0].fit(X[:100], y[:100])

    def work():
        for model in models:
            model.fit(X, y - y.mean())
        best = max(models, key=lambda model: np.max(model.cv_scores_)) if models[1:] else models[0]
        return lambda: rms(best.predict(new) + y.mean() - truth)

    return work


if __name__ == "__main__":
    names = {
        "eigenfit, automatic kernel": 3,
        "eigenfit, RBF alone": 3,
        "GridSearchCV": 1,
        "himalaya KernelRidgeCV": 1,
    }
    results = {name: measure(contestant, name, repeats=repeats) for name, repeats in names.items()}
    race("Tuning", "Test RMSE", results)
