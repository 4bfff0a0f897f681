"""The report's section on a series."""

import numpy as np
import pandas as pd
from matplotlib.dates import date2num

import eigenfit as ef
from eigenfit._report import forecast, regression


def test_a_series_is_drawn_with_its_forecast_and_without_any_rows_value(monkeypatch):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=90)})
    noise = np.random.default_rng(0).normal(size=90)
    y = (9 * (X.day.dt.day_of_week > 4) + 20 * (X.day >= "2024-02-05") + noise - 5).to_numpy()
    model, figures = ef.SpectralRegressor("ard", horizon="14D").fit(X, y), []
    for module in (forecast, regression):
        monkeypatch.setattr(module, "png", lambda figure: figures.append(figure) or b"")
    page = regression.regressor_page(model, X, y)
    assert "It repeats every 7 days." in page
    assert "Its level shifts at 2024-02-05." in page
    lines = {line.get_label(): line for f in figures for axes in f.axes for line in axes.lines}
    future = pd.DataFrame({"day": pd.date_range("2024-03-31", periods=14)})
    assert np.allclose(
        lines["Forecast"].get_xydata().T, [date2num(future.day), model.predict(future)]
    )
    assert np.isclose(
        np.sqrt(np.mean(lines["In a forecast"].get_ydata() ** 2)), model.cv_rmse_, 0.05
    )
    drawn = np.concatenate(
        [line.get_xydata()[:, 1] for f in figures for a in f.axes for line in a.lines]
    )
    assert not np.isclose(drawn[:, None], y, rtol=1e-9, atol=0).any()
