"""Whether a positive target's spread grows with its level, which calls for its log.

As Box and Cox do, each residual is divided by its row's level, and multiplied by the geometric mean
of the levels. Those squares are smaller than the plain ones just where the log is the likelier.
"""

import numpy as np

from eigenfit._data.training_set import TrainingSet
from eigenfit._selection.comparison import preferred
from eigenfit._selection.learning import CrossFit
from eigenfit._solvers.held_out import Losses, Validation
from eigenfit._types import Array

_ROUNDING = 1e-9  # of the target's spread


def is_positive(data: TrainingSet) -> bool:
    """Whether the sampled targets are all above zero."""
    return bool((data.sample.y - _zero(data) > _ROUNDING).all())


def spread_grows(plain: CrossFit) -> bool:
    """Whether the residuals of the target as it is are clearly in proportion to its level."""
    data = plain.learner.likelihood.original
    if not is_positive(data):
        return False
    options = {"even": _validation(plain).losses, "growing": _relative_losses(plain)}
    return preferred(options)[0] == "growing"


def likelier(log: CrossFit, plain: CrossFit) -> tuple[CrossFit, str]:
    """For a forecast. Between neighbours in time, both predict alike, but they part further on."""
    options = {"log": _relative_losses(log), "plain": _validation(plain).losses}
    if preferred(options)[0] == "log":
        return log, "The target has a trend, and errors in proportion to its level fit as well"
    return plain, "The target has a trend, but its spread does not grow with its level"


def _relative_losses(pilots: CrossFit) -> Losses:
    validation = _validation(pilots)
    truth = validation.sample.y - _zero(pilots.learner.likelihood.original)
    levels = truth - np.minimum(validation.residuals, truth) / 2  # halfway to the prediction
    typical = np.exp(np.average(np.log(levels), axis=0, weights=validation.sample.weights))
    return validation.with_residuals(validation.residuals * typical / levels).losses


def _validation(pilots: CrossFit) -> Validation:
    return pilots.learner.likelihood.validated(pilots.validation)


def _zero(data: TrainingSet) -> Array:
    return -data.scaling.y_centre / data.scaling.y_scale
