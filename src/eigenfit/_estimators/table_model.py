"""An estimator joined to the preparation of its table: what the command line fits and saves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from eigenfit._backend.arrays import map_rows
from eigenfit._backend.progress import listening
from eigenfit._data.geometry import from_lat_lon
from eigenfit._estimators.base import Estimator, Regressor, fitted_of, predict_rows
from eigenfit._estimators.explaining import explain_rows, explanation_of
from eigenfit._estimators.inputs import Prepared
from eigenfit._estimators.intervals import Bounds, require_one_spread
from eigenfit._estimators.joint import covariance_at, samples_at
from eigenfit._estimators.labels import class_names, labels_at
from eigenfit._messages import warn
from eigenfit._tables import frames
from eigenfit._tables.encoder import encoder_of
from eigenfit._tables.predictions import Predict, Predictions
from eigenfit._tables.preparation import Preparation
from eigenfit._tables.table import Table, batch_rows
from eigenfit._types import Array, Seed


class TableEstimator(BaseEstimator):
    """An estimator that takes data frames or dicts, and finds its columns by name.

    The fitted attributes of `estimator`, such as `degree_`, can be read from this object too.
    """

    def __init__(self, estimator: Estimator, preparation: Preparation) -> None:
        self.estimator = estimator
        self.preparation = preparation

    @property
    def _has_site(self) -> bool:
        if self.preparation.has_site or not self.__sklearn_is_fitted__():
            return self.preparation.has_site
        return fitted_of(self.estimator).predictor.scaling.geometry.is_sphere

    @property
    def n_targets(self) -> int:
        return fitted_of(self.estimator).predictor.n_targets

    def fit(self, X: Any, y: Any) -> Self:
        """Refit to another frame, keeping the encoding of the columns."""
        self.estimator = clone(self.estimator).fit(Prepared(self.matrix(X), self.preparation), y)
        return self

    def _outputs(self, X: Any, **wanted: Any) -> Array:
        check_is_fitted(self)
        predict, n_outputs = self._predictor(**wanted)
        encoder, values = encoder_of(self.preparation), self._values(X)
        results, usable = np.full((len(values), n_outputs), np.nan), np.ones(len(values), bool)
        if self._has_site:
            usable = encoder.whole_sites(values, frames.place, "the data")
        if not usable.all():
            warn("Gave no prediction for rows with a blank coordinate.")
        if usable.any():
            encoder.warn(values[usable], in_full=True)
            results[usable] = np.concatenate([*map(predict, encoder.blocks(values[usable]))])
        return results

    def _whole(self, X: Any) -> Array:
        """For a result from which no row can be left out."""
        check_is_fitted(self)
        matrix = self.matrix(X)  # first, since a blank coordinate is an error and is not filled
        encoder_of(self.preparation).warn(self._values(X), in_full=True)
        return matrix

    def _values(self, X: Any) -> Array:
        return frames.read(frames.by_name(X, self.preparation), self.preparation)

    def predictions(
        self, table: Table, *, outcomes: Sequence[str] = (), **wanted: Any
    ) -> Predictions:
        predict, n_outputs = self._predictor(**wanted)
        return Predictions(
            table,
            replace(self.preparation, classes=class_names(fitted_of(self.estimator))),
            predict,
            n_outputs=n_outputs,
            has_site=self._has_site,
            outcomes=outcomes,
        )

    def _predictor(self) -> tuple[Predict, int]:
        """From encoded rows to the outputs that keywords ask for, and their number."""
        raise NotImplementedError

    def matrix(self, frame: Any) -> Array:
        """The rows of a frame as `estimator` takes them."""
        encoder, values = encoder_of(self.preparation), self._values(frame)
        if self._has_site:
            encoder.require_whole_sites(values, frames.place)
        return np.asarray(model_inputs(self.preparation, encoder.matrix(values)))

    def __sklearn_is_fitted__(self) -> bool:
        return self.estimator.__sklearn_is_fitted__()

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class TableModel(RegressorMixin, TableEstimator):
    """A regressor of a table."""

    estimator: Regressor

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        return_cov: bool = False,
        include_noise: bool = True,
    ) -> Any:
        """One prediction for each row. What had to be done to the rows comes as warnings."""
        require_one_spread(return_std, return_cov)
        if return_cov:
            return covariance_at(self.estimator, self._whole(X), include_noise=include_noise)
        results = self._outputs(X, with_std=return_std, include_noise=include_noise)
        return tuple(results.T) if return_std else results[:, 0]

    def sample_y(
        self, X: Any, n_samples: int = 1, *, random_state: Seed = None, include_noise: bool = True
    ) -> Array:
        """Joint draws from the posterior: (rows, n_samples)."""
        options: Any = {"random_state": random_state, "include_noise": include_noise}
        return samples_at(self.estimator, self._whole(X), n_samples, **options)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """The low and high ends of a range that holds a new measurement with this probability."""
        _, low, high = np.split(self._outputs(X, coverage=coverage), 3, axis=1)
        return (low[:, 0], high[:, 0]) if self.n_targets == 1 else (low, high)

    def explain(self, X: Any) -> Array:
        """What each input adds to each prediction, in the order of `preparation.names`."""
        effects = self._outputs(X, with_effects=True)[:, self.n_targets :]
        return effects if self.n_targets == 1 else effects.reshape(len(effects), -1, self.n_targets)

    def _predictor(
        self,
        *,
        with_std: bool = False,
        include_noise: bool = True,
        coverage: float | None = None,
        with_effects: bool = False,
    ) -> tuple[Predict, int]:
        """A column for each target, then if asked their stds, lows, highs and inputs' effects."""
        bounds = None if coverage is None else Bounds(self.estimator, coverage)
        wanted = np.repeat([True, with_std, bounds is not None, bounds is not None], self.n_targets)
        n_effects = explanation_of(self.estimator).n_inputs * self.n_targets if with_effects else 0

        def predict(X: Array) -> Array:
            with listening(None):  # the table's own progress bar covers this
                X = model_inputs(self.preparation, X)
                if bounds is not None:
                    outputs = [bounds(X)[:, wanted]]
                else:
                    predicted = predict_rows(
                        self.estimator, X, return_std=with_std, include_noise=include_noise
                    )
                    outputs = [*predicted] if with_std else [predicted]
                if with_effects:
                    outputs.append(explain_rows(self.estimator, X).reshape(len(X), -1))
            return np.column_stack(outputs)

        return predict, int(wanted.sum()) + n_effects


class TableClassifier(ClassifierMixin, TableEstimator):
    """A classifier of a table."""

    def fit(self, X: Any, y: Any) -> Self:
        self.preparation = replace(self.preparation, classes=())  # y brings its own
        return super().fit(X, y)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each of `classes_`, or NaN if it lacks part of its site."""
        return self._outputs(X)[:, 1:]

    def predict(self, X: Any) -> Any:
        """Each row's most probable class. No label stands for a blank, so every site is needed."""
        codes = predict_rows(self.estimator, self._whole(X)).argmax(axis=1)
        return labels_at(self.classes_, codes)

    def explain(self, X: Any) -> Array:
        """(rows, inputs, classes), with the inputs in the order of `preparation.names`."""
        return np.asarray(explain_rows(self.estimator, self._whole(X)))

    def _predictor(self, *, with_effects: bool = False) -> tuple[Predict, int]:
        """The code of the likeliest class, each one's probability, and if asked, the effects.

        Those are on the second of two classes, or on the likeliest of more.
        """
        n_effects = explanation_of(self.estimator).n_inputs if with_effects else 0

        def predict(X: Array) -> Array:
            with listening(None):
                X = model_inputs(self.preparation, X)
                probabilities = predict_rows(self.estimator, X)
                outputs = [codes := probabilities.argmax(axis=1), probabilities]
                if with_effects:
                    explained = 1 if self.n_targets == 2 else codes
                    outputs.append(explain_rows(self.estimator, X)[np.arange(len(X)), :, explained])
            return np.column_stack(outputs)

        return predict, 1 + self.n_targets + n_effects


def table_model(estimator: Estimator, preparation: Preparation) -> TableEstimator:
    kind = TableModel if isinstance(estimator, Regressor) else TableClassifier
    return kind(estimator, preparation)


def model_inputs(preparation: Preparation, X: Any) -> Any:
    """Encoded rows as an estimator takes them: a site on the globe becomes a unit vector."""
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
