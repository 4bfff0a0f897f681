"""Real data sets, which live beside the checkout and are not part of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_path(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return FOLDER / name


def standard_split(name, rows=4000):
    """X, y, X_test, y_test, with text one-hot encoded and blanks at the training median."""
    frame = pd.read_csv(shared_path(f"{name}.csv"))
    X, y = pd.get_dummies(frame.iloc[:, :-1]).to_numpy(float), frame.iloc[:, -1].to_numpy(float)
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
    train = train[:rows]
    X = np.where(np.isnan(X), np.nanmedian(X[train], axis=0), X)
    return X[train], y[train], X[test], y[test]
