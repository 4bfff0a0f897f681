"""An estimator joined to the preparation of its table: what the command line fits and saves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from eigenfit._backend.arrays import map_rows
from eigenfit._backend.progress import listening
from eigenfit._data.geometry import from_lat_lon
from eigenfit._estimators.base import Estimator, fitted_of, require_error_bars
from eigenfit._estimators.explaining import explanation_of
from eigenfit._estimators.inputs import Prepared
from eigenfit._estimators.labels import class_names
from eigenfit._messages import warn
from eigenfit._tables import frames
from eigenfit._tables.encoder import encoder_of
from eigenfit._tables.preparation import Preparation
from eigenfit._tables.table import Table, batch_rows
from eigenfit._types import Array

if TYPE_CHECKING:  # It imports Polars, which a model that is served from dicts does not need.
    from eigenfit._tables.predictions import Predict, Predictions


class TableModel(BaseEstimator):
    """A regressor or a classifier that takes data frames or dicts, and finds its columns by name.

    Its methods are those of `estimator`, whose fitted attributes can be read from this object too.
    A row that lacks part of its site gets NaN, wherever the result has room for that.
    """

    def __init__(self, estimator: Estimator, preparation: Preparation) -> None:
        self.estimator = estimator
        self.preparation = preparation

    def fit(self, X: Any, y: Any) -> Self:
        """Refit to another frame, keeping the encoding of the columns."""
        self.preparation = replace(self.preparation, classes=())  # The new y has its own.
        self.estimator = clone(self.estimator).fit(Prepared(self.matrix(X), self.preparation), y)
        return self

    def predict(self, X: Any, return_std: bool = False, **options: Any) -> Any:
        if not return_std and not options.get("return_cov"):
            has_labels = hasattr(self, "predict_proba")  # and no label stands for a blank
            return (self._for_all if has_labels else self._for_each)("predict", X)
        require_error_bars(self.estimator)
        call = self._for_all if options.get("return_cov") else self._for_each
        return call("predict", X, return_std, **options)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self._for_each("predict_proba", X)

    def predict_interval(self, X: Any, coverage: float = 0.9, **options: Any) -> Any:
        require_error_bars(self.estimator)
        return self._for_each("predict_interval", X, coverage, **options)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike, **options: Any) -> Any:
        require_error_bars(self.estimator)
        return self._for_each("predict_quantiles", X, quantiles, **options)

    def sample_y(self, X: Any, n_samples: int = 1, **options: Any) -> Any:
        require_error_bars(self.estimator)
        return self._for_all("sample_y", X, n_samples, **options)

    def explain(self, X: Any) -> Any:
        """Return what each input adds to each prediction, in the order of `preparation.names`."""
        explanation_of(self.estimator)
        return self._for_each("explain", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        return self._for_all("score", X, y, sample_weight)

    def matrix(self, frame: Any) -> Array:
        """Return the rows of a frame as `estimator` takes them. Every site must be whole."""
        encoder, values = encoder_of(self.preparation), self._values(frame)
        if self._has_site:
            encoder.require_whole_sites(values, frames.place)
        return np.asarray(model_inputs(self.preparation, encoder.matrix(values)))

    def predictions(
        self, table: Table, predict: "Predict", n_outputs: int, outcomes: Sequence[str] = ()
    ) -> "Predictions":
        """Apply `predict`, which takes rows as `estimator` does, to a file batch by batch."""

        from eigenfit._tables.predictions import Predictions

        def of_batch(X: Array) -> Array:
            with listening(None):  # The table's own progress bar covers this.
                return predict(model_inputs(self.preparation, X))

        preparation = replace(self.preparation, classes=class_names(fitted_of(self.estimator)))
        options: Any = {"n_outputs": n_outputs, "has_site": self._has_site, "outcomes": outcomes}
        return Predictions(table, preparation, of_batch, **options)

    def _for_all(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        """Call a method whose result has no place for a blank, so every site must be whole."""
        check_is_fitted(self)
        rows = Prepared(self.matrix(X), self.preparation)  # first, since a blank site is an error
        encoder_of(self.preparation).warn(self._values(X), in_full=True)
        return getattr(self.estimator, method)(rows, *arguments, **options)

    def _for_each(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        """Call a method on the rows whose site is whole, and give the others NaN."""
        check_is_fitted(self)
        encoder, values = encoder_of(self.preparation), self._values(X)
        usable = np.ones(len(values), bool)
        if self._has_site:
            usable = encoder.whole_sites(values, frames.place, "the data")
        if not usable.all():
            warn("Gave no prediction for rows with a blank coordinate.")
        if (weights := np.asarray(options.get("sample_weight"))).shape == usable.shape:
            options["sample_weight"] = weights[usable]
        encoder.warn(values[usable], in_full=True)
        rows = Prepared(
            model_inputs(self.preparation, encoder.matrix(values[usable])), self.preparation
        )
        results = getattr(self.estimator, method)(rows, *arguments, **options)

        def with_blanks(result: Array) -> Array:
            whole = np.full((len(usable), *result.shape[1:]), np.nan)
            whole[usable] = result
            return whole

        return (
            tuple(map(with_blanks, results)) if isinstance(results, tuple) else with_blanks(results)
        )

    def _values(self, X: Any) -> Array:
        return frames.read(frames.by_name(X, self.preparation), self.preparation)

    @property
    def _has_site(self) -> bool:
        if self.preparation.has_site or not self.__sklearn_is_fitted__():
            return self.preparation.has_site
        return fitted_of(self.estimator).predictor.scaling.geometry.is_sphere

    @property
    def n_targets(self) -> int:
        return fitted_of(self.estimator).predictor.n_targets

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return self.estimator.__sklearn_is_fitted__()

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def model_inputs(preparation: Preparation, X: Any) -> Any:
    """Return encoded rows as an estimator takes them, with a site on the globe as a vector."""
    if not preparation.on_globe:
        return X
    return map_rows(
        _placed,
        X,
        columns=X.shape[1] + 1,
        block_rows=batch_rows(8 * X.shape[1]),
        label="Placing sites",
    )


def _placed(X: Array, _: int) -> Array:
    return np.hstack([from_lat_lon(X[:, 0], X[:, 1]), X[:, 2:]])
