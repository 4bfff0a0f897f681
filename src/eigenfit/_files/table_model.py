"""An estimator joined to the preparation of its table: what the command line fits and saves."""

from functools import partial
from typing import Any, Self

from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from eigenfit._compute.rows import map_rows
from eigenfit._estimators.base import Regressor
from eigenfit._files.tables import Preparation, encode_table, predict_table, wrap_frame
from eigenfit._messages import warn
from eigenfit._sphere.points import from_lat_lon
from eigenfit._types import Array


class TableModel(RegressorMixin, BaseEstimator):
    """A regressor that takes pandas or Polars frames, and finds its columns by name.

    The fitted attributes of `estimator`, such as `degree_`, can be read from this object too.
    """

    def __init__(self, estimator: Regressor, preparation: Preparation) -> None:
        self.estimator = estimator
        self.preparation = preparation

    @property
    def on_sphere(self) -> bool:
        if not self.__sklearn_is_fitted__():
            return self.preparation.on_globe
        return self.estimator._predictor.scaling.geometry == "sphere"

    def fit(self, X: Any, y: Any) -> Self:
        """Refit to another frame, keeping the encoding of the columns."""
        self.estimator = clone(self.estimator).fit(self.matrix(X), y)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """One prediction for each row. What had to be done to the rows comes as warnings."""
        check_is_fitted(self)
        predict = partial(self.predict_encoded, return_std=return_std)
        results, notices = predict_table(
            wrap_frame(X), self.preparation, predict, with_std=return_std, on_sphere=self.on_sphere
        )
        for notice in notices:
            warn(notice)
        return tuple(results.T) if return_std else results[:, 0]

    def predict_encoded(self, X: Array, *, return_std: bool) -> Any:
        if return_std and self.estimator._predictor.variance is None:
            raise ValueError(
                f"A {type(self.estimator).__name__} has no standard deviations. Do without them, "
                "or fit a harmonic or kernel model."
            )
        return self.estimator._predict(model_inputs(self.preparation, X), return_std=return_std)

    def matrix(self, frame: Any) -> Array:
        """The rows of a frame as `estimator` takes them."""
        encoded: Array = model_inputs(
            self.preparation,
            encode_table(wrap_frame(frame), self.preparation, on_sphere=self.on_sphere),
        )
        return encoded

    def __sklearn_is_fitted__(self) -> bool:
        return self.estimator.__sklearn_is_fitted__()

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def model_inputs(preparation: Preparation, X: Any) -> Any:
    """Encoded rows as an estimator takes them: sites on the globe become unit rows."""
    if not preparation.on_globe:
        return X
    return map_rows(_unit_rows, X, columns=3, block_rows=2**16, label="Placing sites")


def _unit_rows(degrees: Array, _: int) -> Array:
    return from_lat_lon(degrees[:, 0], degrees[:, 1])
