"""SpectralClassifier() on 22 real tables, beside CatBoost at its defaults.

First with at most 4,000 training rows, and then the long tables whole. Name tables to run only
those, and add "short" or "long" for only that part.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from harness import data_file, heading, measure, row

LONG = (
    *("adult", "bank_marketing", "coupons", "credit_default", "dry_bean", "electricity"),
    *("letter", "magic"),
)
OTHERS = (
    *("compas", "credit_g", "diabetes", "eucalyptus", "jm1", "phoneme", "qsar_biodeg", "satimage"),
    *("segment", "sick", "spambase", "splice", "vehicle", "wine_quality"),
)
UNTIMED = "splice"  # CatBoost is so slow on its 60 categories that they would decide the total


def frames(name, rows, seed=0):
    """The standard split of a table as it was read: X, y, X_test, y_test."""
    path = data_file(f"classes/{name}.csv.gz")
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    order = np.random.default_rng(seed).permutation(len(frame))
    test, train = (frame.iloc[part] for part in np.split(order, [len(frame) // 5]))
    return train.iloc[:rows, :-1], train.iloc[:rows, -1], test.iloc[:, :-1], test.iloc[:, -1]


def scores(model, X, y):
    """The log loss, the accuracy, the AUC of a class against the rest, and the model's own loss."""
    probabilities, truth = model.predict_proba(X), y.to_numpy()[:, None] == model.classes_
    seen = truth.any(axis=0)
    return (
        log_loss(y, probabilities, labels=model.classes_),
        np.mean(truth.argmax(axis=1) == probabilities.argmax(axis=1)),
        roc_auc_score(truth[:, seen], probabilities[:, seen]),
        getattr(model, "cv_log_loss_", np.nan),
    )


def timed(model, X, y, X_test, y_test):
    def work():
        model.fit(X, y)
        return lambda: scores(model, X_test, y_test)

    return work


def eigenfit(name, rows):
    from eigenfit import SpectralClassifier

    warnings.simplefilter("ignore")
    X, y, *test = frames(name, rows)
    SpectralClassifier("learned").fit(X[:60], y[:60])  # loads the compiled loops
    return timed(SpectralClassifier(), X, y, *test)


def catboost(name, rows):
    from catboost import CatBoostClassifier

    X, y, X_test, y_test = frames(name, rows)
    text = list(X.select_dtypes(exclude="number"))
    X, X_test = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, X_test))
    model = CatBoostClassifier(cat_features=text, verbose=False, allow_writing_files=False)
    return timed(model, X, y, X_test, y_test)


def compare(title, tables, rows):
    heading(
        title,
        *("Table", "CatBoost's log loss", "eigenfit's over it", "Accuracy", "CatBoost's", "AUC"),
        *("CatBoost's", "`cv_log_loss_` over test", "Seconds", "CatBoost's", "Peak MB"),
    )
    results = []
    for name in tables:
        ours, theirs = (measure(contestant, name, rows) for contestant in (eigenfit, catboost))
        losses, accuracies, aucs, own = zip(ours.value, theirs.value, strict=True)
        ratio, honesty = losses[0] / losses[1], own[0] / losses[0]
        seconds = np.array([ours.seconds, theirs.seconds])
        results.append((ratio, honesty, seconds * (name != UNTIMED)))
        row(
            *(name, losses[1], *(f"{figure:.3f}" for figure in (ratio, *accuracies, *aucs))),
            *(f"{honesty:.2f}", *(f"{each:.1f}" for each in seconds), round(ours.megabytes)),
        )
    ratios, honesty, seconds = map(np.array, zip(*results, strict=True))
    ours, theirs = seconds.sum(axis=0)
    print(
        f"\nLog loss over CatBoost's: geometric mean {np.exp(np.log(ratios).mean()):.3f}, median "
        f"{np.median(ratios):.3f}, worst {ratios.max():.3f}, {(ratios < 1).sum()} wins of "
        f"{len(ratios)}. The median of `cv_log_loss_` over the test loss is "
        f"{np.median(honesty):.3f}. Without {UNTIMED}, the fits took {ours:.0f} seconds, and "
        f"CatBoost's {theirs:.0f}."
    )


if __name__ == "__main__":
    parts = {
        "short": ("At most 4,000 training rows", sorted(LONG + OTHERS), 4000),
        "long": ("All the training rows", LONG, None),
    }
    named = set(sys.argv[1:]) - set(parts)
    for part in [part for part in parts if part in sys.argv] or parts:
        title, tables, rows = parts[part]
        if tables := [name for name in tables if name in named or not named]:
            compare(title, tables, rows)
