"""A classifier from the command line, and its page."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app


def run(*words, status=0):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def fit(*flags, file="table.csv", status=0):
    words = "fit", file, "--target", "label", "--out", "model", "--json", "--kernel", "ard"
    return run(*words, *flags, status=status)


def predictions(*flags):
    text = run("predict", "model", "table.csv", *flags).stdout
    return pd.read_csv(io.StringIO(text), dtype={"prediction": str}, keep_default_na=False)


def table(labels, n=90):
    """The classes are bands of `size`."""
    rng = np.random.default_rng(0)
    size, colour = rng.random(n), rng.choice(["red", "blue"], n)
    bands = (len(labels) * (size + 0.05 * rng.standard_normal(n)).clip(0, 0.999)).astype(int)
    frame = pd.DataFrame({"size": size, "colour": colour, "label": np.array(labels)[bands]})
    frame.to_csv("table.csv", index=False)
    return frame


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, effort):
    monkeypatch.chdir(tmp_path)
    effort(learning_steps=(4, 4))


def test_text_is_classified_unasked_and_every_command_agrees():
    frame = table(["no", "yes"])
    result = fit()
    summary, model = json.loads(result.stdout), ef.load("model")
    assert "Read 'label' as 2 classes: 'no', 'yes'." in result.stderr
    assert is_classifier(model)
    assert summary["classes"] == ["no", "yes"]
    assert summary["cv_log_loss"] == model.cv_log_loss_ < 0.4
    assert summary["cv_accuracy"] == model.cv_accuracy_ > 0.8
    assert "cv_log_loss" in run("show", "model").stdout

    written, probabilities = predictions("--explain"), model.predict_proba(frame)
    assert list(written["prediction"]) == list(model.predict(frame))
    assert_allclose(written[["probability_no", "probability_yes"]], probabilities)
    effects = written[["effect_size", "effect_colour"]]
    assert_allclose(effects.sum(axis=1), probabilities[:, 1] - model.baseline_[1], atol=1e-9)
    assert_allclose(effects, model.explain(frame)[:, :, 1])
    assert_allclose(model.predict_proba(frame.iloc[0].to_dict()), probabilities[:1])
    assert json.loads(run("score", "model", "table.csv", "--json").stdout) == pytest.approx(
        {
            "rows": 90,
            "log_loss": log_loss(frame["label"], probabilities),
            "accuracy": model.score(frame, frame["label"]),
            "auc": roc_auc_score(frame["label"], probabilities[:, 1]),
        }
    )
    assert "Leave out --std" in run("predict", "model", "table.csv", "--std", status=2).stderr


@pytest.mark.parametrize(
    ("labels", "flags", "classes"),
    [
        (["TRUE", "FALSE"], [], [False, True]),
        (["10", "2.0", "-1"], ["--classify"], [-1, 2, 10]),
        (["01", "1"], ["--classify"], ["01", "1"]),
        (["None", "mild", "-", "+"], [], ["+", "-", "None", "mild"]),
    ],
)
def test_labels_keep_their_type_and_spelling(labels, flags, classes):
    frame = table(labels)
    assert json.loads(fit(*flags).stdout)["classes"] == classes
    written, model = predictions("--explain"), ef.load("model")
    assert (written["prediction"] == frame["label"].str.removesuffix(".0")).mean() > 0.7
    explained = model.predict_proba(frame) - model.baseline_
    column = 1 if len(classes) == 2 else model.predict_proba(frame).argmax(axis=1)
    effects = written.filter(like="effect_").sum(axis=1)
    assert_allclose(effects, explained[np.arange(90), column], atol=1e-9)


def test_blank_labels_are_dropped_aloud_and_unknown_ones_refused():
    frame = table(["no", "yes"])
    frame.loc[:2, "label"] = ["", "NA", "YES "]
    frame.to_csv("table.csv", index=False)
    result = fit()
    assert "Dropped 2 rows with no 'label'" in result.stderr
    assert json.loads(result.stdout)["classes"] == ["no", "yes"]
    assert json.loads(run("score", "model", "table.csv", "--json").stdout)["rows"] == 88
    frame.loc[5, "label"] = "maybe"
    frame.to_csv("table.csv", index=False)
    assert "'maybe' on line 7" in run("score", "model", "table.csv", status=2).stderr


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        (["0", "1"] * 59 + ["oops", "1"], [], "'oops' on line 120"),
        (np.linspace(0, 1, 120), ["--classify"], "continuous.*without --classify"),
        ([f"kind {i % 101}" for i in range(120)], [], "over 100 different labels"),
        ([f"{a}{b}" for a in "abcdef" for b in "ghijk"], [], "like an identifier"),
        (["same"] * 120, [], "one class, 'same'"),
        (["a", "b"] * 60, ["--classify", "--robust"], "classifier cannot use --robust"),
        (["a", "b"] * 60, ["--model", "features"], "must hold numbers.*--classify"),
    ],
)
def test_targets_that_hold_no_classes_are_refused(labels, flags, message):
    size = np.random.default_rng(0).random(len(labels))
    pd.DataFrame({"size": size, "label": labels}).to_csv("table.csv", index=False)
    flags = ["--kernel", "rbf", *flags]
    assert re.search(message, fit(*flags, status=2).stderr)
    assert not Path("model").exists()


def test_a_model_from_python_reads_a_file():
    frame = table([1.0, 2.0, 3.0])
    model = ef.SpectralClassifier("ard").fit(frame[["size", "colour"]], frame["label"])
    ef.save(model, "model")
    assert list(predictions())[3:] == ["prediction", *(f"probability_{k}" for k in (1, 2, 3))]
    scores = json.loads(run("score", "model", "table.csv", "--json").stdout)
    assert scores["accuracy"] == model.score(frame[["size", "colour"]], frame["label"])
    assert "auc" not in scores


def test_a_cluster_reads_the_classes(cluster):
    pl.DataFrame(table(["no", "yes"]).to_dict("list")).write_parquet("table.parquet")
    here = json.loads(fit(file="table.parquet").stdout)
    there = fit("--scheduler", cluster.scheduler_address, file="table.parquet")
    assert json.loads(there.stdout)["cv_log_loss"] == pytest.approx(here["cv_log_loss"], rel=1e-3)


def test_the_page_counts_held_out_rows_and_labels_stay_text():
    frame = table(["<b>", "=1+1", "c"])
    fit("--report", "page.html")
    page, model = Path("page.html").read_text(encoding="utf-8"), ef.load("model")
    said = model.classes_[model.cv_probabilities_.argmax(axis=1)]
    for row in confusion_matrix(frame["label"][model.cv_rows_], said):
        assert "".join(f"<td>{count}</td>" for count in row) in page
    assert "The calibration curve and the ROC curve" in page
    assert "What drives the prediction" in page
    assert "<b>" not in page
    assert set(predictions()["prediction"]) == {"<b>", "'=1+1", "c"}
    with pytest.raises(ValueError, match="'d', which is none of the model's classes"):
        ef.write_report(model, frame, frame["label"].replace("c", "d"), "page.html")


def test_labels_that_are_dates_are_saved_as_dates():
    X, days = np.linspace(0, 1, 20)[:, None], pd.date_range("2024-01-01", periods=2).date
    ef.save(ef.SpectralClassifier("rbf").fit(X, days.repeat(10)), "model")
    assert ef.load("model").predict([[0], [1]]).tolist() == days.tolist()
