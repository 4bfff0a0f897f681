"""What to expect of a model on new rows, in the sentences that summaries and reports print."""

from eigenfit._estimators.fitted import Fitted
from eigenfit._messages import listed

_KINDS = {
    "rows": "On new rows like these",
    "groups": "On new groups of rows, such as other people, stations or tracks",
    "blocks": "On rows unlike their neighbours in the file, such as later ones",
    "forecast": "In a forecast",
}
_NO_GAIN = 0.99  # of the baseline's error


def expectations(fitted: Fitted) -> list[str]:
    """Return a sentence for each of `cv_scores_`, and one on inputs that give the target away."""
    errors, metric = fitted.cv_scores, fitted.scores.metric
    lines = [
        f"{opening}, expect the {metric} to be about {errors[kind]:.4g}."
        for kind, opening in _KINDS.items()
        if kind in errors
    ]
    if "baseline" in errors:
        lines.append(f"Always predicting {fitted.scores.guess} gives {errors['baseline']:.4g}.")
        if fitted.scores.error > _NO_GAIN * errors["baseline"]:
            lines[-1] += f" By its {metric}, the model is no better than that."
    if found := fitted.choices.get("giveaways"):
        lines.append(
            f"{listed(found.value)} alone would predict the target almost perfectly. If that is "
            "not known before the target is, leave it out."
        )
    return lines
