"""The Gaussian likelihood: normal noise added to the target, or to its log."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from eigenfit._backend.rows import Block, MappedRows
from eigenfit._choices import Choice
from eigenfit._data.training_set import TrainingSet, is_replicated
from eigenfit._likelihoods.likelihood import Calibrated, Likelihood, Process, target_validation
from eigenfit._likelihoods.limits import Limits
from eigenfit._likelihoods.links import Exponential, Link
from eigenfit._likelihoods.predictor import Predictor
from eigenfit._solvers.held_out import Loss, Validation
from eigenfit._types import Array
from eigenfit._validation.noise import NoiseModel, learn_noise
from eigenfit._validation.outliers import warn_of_outliers
from eigenfit._validation.replicates import validation_by_row
from eigenfit._validation.scores import Scores


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """Squared error. With a log link, `data` holds the standardised logs of the targets."""

    original: TrainingSet
    data: TrainingSet
    link: Link
    limits: Limits | None = None
    loss: Loss | None = (
        None  # by which it is compared with other likelihoods; None is squared error
    )

    @classmethod
    def of(
        cls,
        original: TrainingSet,
        link: Link | None = None,
        limits: Limits | None = None,
        loss: Loss | None = None,
    ) -> "Gaussian":
        return Gaussian(original, original, link or Link(), limits, loss).on(original)

    @property
    def name(self) -> str:
        return "squared"

    def on(self, original: TrainingSet) -> Self:
        if self.link.name is None:
            return replace(self, original=original, data=original)
        rows = MappedRows(original.rows, partial(_with_inverse_link, self.link), original.d)
        data = replace(original, rows=rows, sample=original.sampler.draw(rows))
        return replace(self, original=original, data=data)

    def validated(self, latent: Validation) -> Validation:
        return self._to_target(latent, *self._unbiased(latent, self.loss))

    def calibrated(self, process: Process) -> Calibrated:
        """Learn where the errors are larger, make the mean unbiased, and score each row."""
        data, own = self.original, process.inflated
        latent_rows = validation_by_row(self.data, own, has_nugget=process.is_tuned)[0]
        noise, factors = self._noise_model(process, latent_rows)

        def lifted(latent: Validation) -> Validation:
            """Raise the held-out logs of noisy rows, whose mean lies further above their median."""
            if noise is None or not noise.lift.any():
                return latent
            return replace(latent, residuals=latent.residuals - noise.lift * factors)

        # A deviance would round off a ceiling too far, for the sake of the rows near zero.
        has_ceiling = self.limits is not None and np.isfinite(self.limits.bounds[1]).any()
        link, limits = self._unbiased(lifted(own), None if has_ceiling else self.loss)
        merged = self._to_target(lifted(process.corrected), link, limits)
        validation, known = validation_by_row(data, merged, has_nugget=process.is_tuned)
        sizes = np.sqrt(factors[own.sample.index_of(latent_rows.sample)])
        validation = self._after_outliers(process, latent_rows, sizes, validation)
        predictor = Predictor(
            data.scaling,
            process.solution.function,
            process.bars,
            known=known,
            link=link,
            noise=noise,
            limits=limits,
        )
        variances = _held_out_variances(process, predictor, validation, factors)
        scores = Scores.of(data, validation, variances, bounds=predictor.bounds)
        if known is None:
            return Calibrated(predictor, scores)
        reason = "Their own means are kept, since they differ from the smooth fit beyond the noise"
        return Calibrated(predictor, scores, {"repeated_inputs": Choice(len(known.X), reason)})

    def _after_outliers(
        self, process: Process, latent_rows: Validation, sizes: Array, validation: Validation
    ) -> Validation:
        """Return the validation to report. Under squared error, outliers only get a warning."""
        solution = replace(process.solution, validation=process.inflated)
        is_log = self.link.name is not None
        warn_of_outliers(self.data, solution, latent_rows, sizes, is_log=is_log)
        return validation

    def _unbiased(self, latent: Validation, loss: Loss | None) -> tuple[Link, Limits | None]:
        """Return the link and the limits that give the held-out predictions the right mean."""
        link = self.link
        if link.name is not None:
            linked = self._compared(latent, latent.predictions)
            link = link.unbiased(linked.predictions, linked.sample.y, linked.sample.weights)
        if self.limits is None:
            return link, None
        free, scaling = self._to_target(latent, link, None), self.data.scaling
        rows = free.sample

        def mean_loss(means: Array) -> float:
            return float(Validation.of(rows, scaling.targets(means), loss).losses.values.mean())

        held_out, truth = scaling.outputs(free.predictions), scaling.outputs(rows.y)
        return link, self.limits.fitted(held_out, truth, rows.weights, mean_loss)

    def _to_target(self, latent: Validation, link: Link, limits: Limits | None) -> Validation:
        """Return the validation of the target, by passing held-out values through the link."""
        if link.name is None and limits is None:
            return replace(latent, loss=self.loss)
        means, scaling = link(latent.predictions), self.data.scaling
        if limits is not None:
            means = scaling.targets(limits(scaling.outputs(means)))
        return replace(self._compared(latent, means), loss=self.loss)

    def _compared(self, latent: Validation, predictions: Array) -> Validation:
        """Return the validation that compares these predictions with the user's targets."""
        rows = latent.sample
        if self.link.name is None:
            return latent.with_residuals(rows.y - predictions)
        # The mean of merged rows does not follow from their mean log.
        y = self.link(rows.y) if (rows.copies == 1).all() else None
        return target_validation(self.original, latent, predictions, y)

    def _noise_model(self, process: Process, rows: Validation) -> tuple[NoiseModel | None, Array]:
        """Return the noise model, and its held-out factor on the variance at each input."""
        inputs = process.solution.validation.sample
        if process.expected is None:
            return None, np.ones_like(inputs.y)
        sample, index = rows.sample, inputs.index_of(rows.sample)
        # The rows of a unit are left out together: a group, the copies of a record, or a replicate.
        units = np.where(is_replicated(inputs)[index], -1 - np.arange(len(index)), index)
        units = units if sample.groups is None else sample.groups
        sites = self.data.scaling.geometry.site_columns
        noise, factors = learn_noise(rows, process.expected.of_rows(sample), units, sites)
        if isinstance(self.link, Exponential):
            noise = noise.lifted(rows, factors, self.link.slope)
        sums, counts = np.zeros_like(inputs.y), np.bincount(index, minlength=len(inputs))[:, None]
        np.add.at(sums, index, factors)
        return noise, np.where(counts, sums / np.maximum(counts, 1), 1)


def _held_out_variances(
    process: Process, predictor: Predictor, validation: Validation, factors: Array
) -> Array | None:
    """Return the variance that the predictor would have given each row, had it not seen it."""
    if (expected := process.expected) is None:
        return None
    rows, known = validation.sample, predictor.known
    factors = factors[expected.inputs.index_of(rows)]
    variances = predictor.link.variance(validation.predictions, factors * expected.of_rows(rows))
    if known is not None:
        found, inputs = known.find(rows.X)
        relative = rows.weights.mean() / rows.weights[found, None]
        variances[found] = factors[found] * known.variances[inputs] * relative
    return variances


def _with_inverse_link(link: Link, block: Block) -> Block:
    return block._replace(y=link.inverse(block.y))
