"""What every regressor shares: predicting in blocks, and a record of how the fit scored."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from eigenfit._compute.basis import evaluate
from eigenfit._compute.resources import Resources
from eigenfit._compute.rows import map_rows
from eigenfit._data.training import Scaling, TrainingSet
from eigenfit._estimators.inputs import prediction_rows
from eigenfit._gdp.network import Network
from eigenfit._harmonics.dense import HarmonicVariance
from eigenfit._kernels.kernel import Kernel
from eigenfit._solve.filters import Ridge
from eigenfit._solve.search import Trial
from eigenfit._solve.spectrum import Spectrum
from eigenfit._solve.tuning import Expansion, Tuned
from eigenfit._solve.uncertainty import KernelVariance
from eigenfit._types import Array


@dataclass(frozen=True)
class Predictor:
    """A fitted function, in the user's units."""

    scaling: Scaling
    function: Expansion | Network
    variance: KernelVariance | HarmonicVariance | None = None
    lift: Kernel | None = None  # puts a table on the network's sphere
    is_flat: bool = True  # y had one dimension

    def __call__(self, X: Array, first_row: int, *, with_std: bool) -> Array:
        """A column for each target, and then, if asked, one for each standard deviation."""
        X = self.scaling.inputs(X, first_row)
        X = X if self.lift is None else self.lift.embed(X)
        if isinstance(self.function, Network):
            values = self.function(X)[:, None]
        else:
            values = evaluate(self.function.basis, X).T @ self.function.coefficients
            values += self.function.intercept
        columns = [self.scaling.outputs(values)]
        if with_std and self.variance is not None:
            columns.append(np.sqrt(self.variance(X)) * self.scaling.y_scale)
        return np.hstack(columns)

    def floats_per_row(self, *, with_std: bool) -> int:
        own = (
            self.function.width // 16
            if isinstance(self.function, Network)
            else self.function.basis.size
        )
        spread = self.variance.size if with_std and self.variance is not None else 0
        return max(own, spread) + len(self.scaling.columns)


@dataclass(frozen=True)
class Diagnostics:
    """What a report shows of a fit, in the user's units."""

    truth: Array  # (rows, targets), for up to a few thousand rows
    held_out: Array  # the prediction for each of them, made without it
    weights: Array
    eigenvalues: Array  # of K/n
    passed: Array  # the filter g on each

    @classmethod
    def of(cls, data: TrainingSet, tuned: Tuned, spectrum: Spectrum) -> "Diagnostics":
        sample, outputs = data.sample[: len(tuned.residuals)], data.scaling.outputs
        passed = spectrum.eigenvalues * spectrum.gain(tuned.filter)
        return cls(
            outputs(sample.y),
            outputs(sample.y - tuned.residuals),
            sample.weights,
            spectrum.rates,
            passed,
        )


class Regressor(RegressorMixin, BaseEstimator):
    max_memory: int | str | None
    verbose: bool
    _predictor: Predictor
    _diagnostics: Diagnostics

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def _begin_fit(self) -> AbstractContextManager[None]:
        """Forget any earlier fit, so that a failure cannot leave half of each."""
        for name in [name for name in vars(self) if name.endswith("_") or name == "_predictor"]:
            delattr(self, name)
        return self._progress()

    def _progress(self) -> AbstractContextManager[None]:
        if not self.verbose:
            return nullcontext()
        from eigenfit._terminal import showing_progress

        return showing_progress()

    def _record_score(self, data: TrainingSet, tuned: Tuned, spectrum: Spectrum) -> None:
        self.cv_rmse_ = rmse(tuned.mean_square, data.scaling)
        self._diagnostics = Diagnostics.of(data, tuned, spectrum)
        exact = isinstance(tuned.filter, Ridge)
        self.cv_method_ = "exact leave-one-out" if exact else "approximate leave-one-out"
        if len(tuned.residuals) < data.distinct:
            self.cv_method_ = f"leave-one-out estimated from {len(tuned.residuals):,} sampled rows"

    def _predict(self, X: Any, *, return_std: bool = False) -> Any:
        check_is_fitted(self)
        X, predictor, resources = (
            prediction_rows(self, X),
            self._predictor,
            Resources.of(self.max_memory),
        )
        targets = len(predictor.scaling.y_scale)
        if return_std and isinstance(predictor.variance, KernelVariance):
            resources.require(
                2 * predictor.variance.size**2, "return_std", "Refit with this max_memory"
            )
            predictor.variance.factorised  # noqa: B018  (once, before the threads need it)
        with self._progress():
            columns = map_rows(
                partial(predictor, with_std=return_std),
                X,
                columns=targets * (2 if return_std else 1),
                block_rows=resources.block_rows(2 * predictor.floats_per_row(with_std=return_std)),
                label="Predicting",
            )
        mean = columns[:, 0] if predictor.is_flat else columns[:, :targets]
        if not return_std:
            return mean
        return mean, columns[:, 1] if predictor.is_flat else columns[:, targets:]


def rmse(mean_square: Array, scaling: Scaling) -> float:
    return float(np.sqrt(np.mean(mean_square * scaling.y_scale**2)))


def results_table(trials: list[Trial], setting: str, scaling: Scaling) -> dict[str, list[Any]]:
    """`cv_results_`: one entry for each fit tried, with the filter's best setting in it."""
    names = [trial.kernel.name for trial in trials]
    return {
        "kernel": [name if isinstance(name, str) else "callable" for name in names],
        "length_scale": [trial.kernel.length_scale for trial in trials],
        setting: [getattr(trial.filter, setting) for trial in trials],
        "rows": [trial.rows for trial in trials],
        "cv_rmse": [rmse(trial.mean_square, scaling) for trial in trials],
    }
