"""The page of a plan for random features."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from eigenfit._estimators.random_features import RandomFeaturePlan
from eigenfit._report.page import Block, Bullets, Picture, Section, Table, render, rounded
from eigenfit._report.plots import BLUE, GREEN, GREY, ORANGE, describe, panels, png
from eigenfit._report.privacy import without_days

_GAPS_SHOWN = 20
_LISTED_COUNTS = 12


def plan_page(plan: RandomFeaturePlan, *, target: str = "y", notes: Sequence[str] = ()) -> str:
    """Return the HTML that explains `plan`."""
    goal = f"within {rounded(100 * plan.tolerance)}% of the best kernel ridge's mean squared error"
    if plan.reached:
        lead = f"The fewest features that are predicted to come {goal}."
    else:
        lead = f"No practical number of features is predicted to come {goal}."
    why = "The fewest that meet the tolerance" if plan.reached else "The most that are practical"
    choices: list[Block] = [
        Table(
            ["Setting", "Value", "Why"],
            [
                ["Features", f"{plan.n_components:,}", why],
                ["Ridge", rounded(plan.alpha), "Lowest predicted error with that many features"],
                ["Kernel", plan.kernel, "Set by the caller, or left at its default"],
                ["Length scale", rounded(plan.length_scale), "That of the best kernel ridge"],
            ],
        ),
        *([Bullets(without_days(notes))] if notes else []),
    ]
    curve: list[Block] = [
        f"The curve was worked out from the kernel matrix of {plan.planned_rows:,} rows, with no "
        "random-feature model trained. It is the error on new rows, averaged over draws of the "
        "features; one draw may do better or worse.",
        Picture(
            png(_curves(plan)), "The predicted error and the best ridge, by number of features"
        ),
        _listing(plan),
    ]
    return render(
        f"Random features for {target}",
        lead,
        {
            "Features": f"{plan.n_components:,}",
            "Predicted RMSE": rounded(np.sqrt(plan.predicted_mse)),
            "Kernel ridge's RMSE": rounded(np.sqrt(plan.kernel_mse)),
        },
        [Section("The planned curve", curve), Section("What was chosen, and why", choices)],
    )


def _curves(plan: RandomFeaturePlan) -> Figure:
    figure, (error, ridge) = panels(2)
    error.axhline(plan.kernel_mse, color=GREY, lw=1.2, label="Best kernel ridge")
    allowed = (1 + plan.tolerance) * plan.kernel_mse
    error.axhline(allowed, color=GREEN, lw=1.2, ls="--", label="Tolerance")
    for axes, values, planned, title, units in (
        (error, plan.curve_mse, plan.predicted_mse, "Predicted error", "Mean squared error"),
        (ridge, plan.curve_alpha, plan.alpha, "The ridge to use", "Ridge"),
    ):
        axes.semilogx(plan.curve_components, values, color=BLUE, label="Random features")
        axes.plot(plan.n_components, planned, "o", color=ORANGE, label="The plan")
        if 0 < 20 * values.min() < values.max():
            axes.set_yscale("log")
        describe(axes, title, "Number of features", units, legend=axes is error)
    # The error with very few features would flatten the part of the curve that decides the plan.
    gap = max(allowed, plan.predicted_mse) - plan.kernel_mse
    if plan.kernel_mse > 0 and plan.curve_mse.max() > plan.kernel_mse + _GAPS_SHOWN * gap:
        error.set_yscale("linear")
        lowest = min(plan.kernel_mse, plan.curve_mse.min())
        error.set_ylim(max(0, lowest - gap), plan.kernel_mse + _GAPS_SHOWN * gap)
    return figure


def _listing(plan: RandomFeaturePlan) -> Table:
    counts = plan.curve_components
    spaced = np.linspace(0, len(counts) - 1, _LISTED_COUNTS).astype(int)
    return Table(
        ["Features", "Ridge", "Predicted RMSE"],
        [
            [f"{counts[i]:,}", rounded(plan.curve_alpha[i]), rounded(np.sqrt(plan.curve_mse[i]))]
            for i in np.union1d(spaced, np.flatnonzero(counts == plan.n_components))
        ],
        folded_under="The curve in numbers",
    )
