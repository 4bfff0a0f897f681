"""What to expect of a model on new rows, in the sentences that summaries and reports print."""

import numpy as np

from eigenfit._estimators.fitted import Fitted
from eigenfit._estimators.joined_fit import JoinedFit
from eigenfit._likelihoods.tweedie import LEAST_RATE, deviances
from eigenfit._messages import listed, spelled
from eigenfit._validation.scores import Scores

_KINDS = {
    "rows": "On new rows like these",
    "groups": "On new groups of rows, such as other people, stations or tracks",
    "blocks": "On rows unlike their neighbours in the file, such as later ones",
    "forecast": "In a forecast",
}
_NO_GAIN = 0.99  # with more than this share of the baseline's error, a model is no better


def expectations(fitted: Fitted) -> list[str]:
    """Return a sentence for each of `cv_scores_`, and one on inputs that give the target away."""
    errors, metric = fitted.cv_scores, fitted.scores.metric
    openings = dict(_KINDS)
    if horizon := fitted.parts[0].choices.get("horizon"):
        openings["forecast"] += f" up to {horizon.value} ahead"
    if fitted.cv_kind == "forecast":
        openings["rows"] = "Between known dates"
    lines = [
        f"{opening}, expect the {metric} to be about {errors[kind]:.4g}."
        for kind, opening in openings.items()
        if kind in errors
    ]
    if isinstance(fitted, JoinedFit):
        each = {name: float(f"{error:.4g}") for name, error in fitted.errors.items()}
        lines.append(f"Those pool the targets. By target, the {metric} is {spelled(each)}.")
    if "baseline" in errors:
        guess = fitted.scores.guess + " rate" * (fitted.predictor.exposure is not None)
        lines.append(f"Always predicting {guess} gives {errors['baseline']:.4g}.")
        own, naive = fitted.scores.error, errors["baseline"]
        if power := fitted.predictor.scoring_power:  # Chance swamps the squared error of a count.
            own, naive = _mean_deviances(fitted.scores, power)
            kind = "Poisson deviance" if power == 1 else f"Tweedie deviance of power {power:g}"
            lines.append(f"The mean {kind} is {own:.4g}. A constant rate would have {naive:.4g}.")
        if own > _NO_GAIN * naive:
            lines[-1] += " So the model is no better than that."
    if found := fitted.choices.get("giveaways"):
        lines.append(
            f"{listed(found.value)} alone would predict the target almost perfectly. If that is "
            "not known before the target is, leave it out."
        )
    return lines


def _mean_deviances(scores: Scores, power: float) -> list[float]:
    """Return the mean deviance of the held-out predictions, and that of a constant rate."""
    constant, truth = scores.constant, scores.truth.clip(0)
    return [
        float(np.average(deviances(truth, means, power)[:, 0], weights=scores.weights))
        for means in (np.maximum(scores.held_out, LEAST_RATE * constant), constant)
    ]
