"""The studies at their quick sizes: what they measure, and what they write."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from eigenfit import _studies as studies
from eigenfit._backend.progress import listening
from eigenfit._studies.curves import Curve, sweep
from eigenfit._studies.output import write_page, write_study

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def measure(tmp_path):
    """Run a study, and return its verdicts and a way to read one curve back from its CSV."""

    def run(module):
        study = write_study(tmp_path, module.run(quick=True)).study
        assert (tmp_path / f"{study.name}.png").read_bytes()[1:4] == b"PNG"
        text = (tmp_path / f"{study.name}.csv").read_text(encoding="utf-8")
        rows = list(csv.DictReader(text.splitlines()))
        assert np.isfinite([[float(r["mean"]), float(r["standard_error"])] for r in rows]).all()

        def means(series, **columns):
            wanted = {"series": series, **columns}.items()
            values = [float(row["mean"]) for row in rows if row.items() >= wanted]
            assert values
            return np.array(values)

        return [claim.holds for claim in study.claims], means

    return run


def test_risk_follows_the_ideal_rate(measure):
    verdicts, means = measure(studies.risk)
    risk = means("Infinite width", variable="n")
    assert -1.15 <= np.polyfit(np.log(2) * np.arange(len(risk)), np.log(risk), 1)[0] <= -0.85
    np.testing.assert_allclose(risk, means("σ²r/n", variable="n"), rtol=0.4)
    assert all(verdicts)


def test_least_squares_sets_the_mark_and_the_papers_steps_fall_short(measure):
    verdicts, means = measure(studies.rivals)
    np.testing.assert_allclose(means("Harmonic least squares"), 1, atol=0.4)
    assert means("Population projection")[0] < means("GDP")[0]
    steps = means("d = 5, k = 2, σ = 0.5")
    assert steps[0] > 10 * steps[-1]
    assert steps[-1] == pytest.approx(means("GDP")[1], rel=0.05)
    assert not verdicts[-1]


def test_the_projection_needs_no_early_stopping_and_plain_descent_does(measure):
    verdicts, means = measure(studies.steps)
    assert means("Algorithm 1")[0] > 10 * means("Population projection")[0]
    assert means("Algorithm 1")[-1] == pytest.approx(means("Preconditioned GDP")[-1], rel=0.1)
    assert verdicts == [True, False, True]


def test_only_the_population_projection_copes_with_uneven_sites(measure):
    verdicts, means = measure(studies.uneven_sites)
    assert means("GDP, infinite width")[-1] > 4 * means("Harmonics")[-1]
    np.testing.assert_allclose(means("Population projection"), means("Harmonics"), rtol=0.2)
    assert verdicts == [False, True]


def test_wider_networks_near_their_limit(measure):
    verdicts, means = measure(studies.width)
    for quantity in ("kernels", "predictions"):
        gaps = means("Measured", quantity=f"largest gap between the {quantity}")
        assert 0 < gaps[-1] < gaps[0] / 4
    assert all(verdicts)


def test_the_leak_shrinks_far_below_a_vacuous_bound(measure):
    verdicts, means = measure(studies.eigenvalues)
    np.testing.assert_allclose(means("K/n, at n = 1,000"), means("μ of each degree"), rtol=0.7)
    leak = means("Measured")
    assert 0 < leak[-1] < leak[0] / 5 < 1 < means("The theorem's bound").min()
    assert verdicts == [True, True, True, False]


def test_a_cubic_needs_the_augmented_feature(measure):
    verdicts, means = measure(studies.augmentation)
    assert means("With the augmented feature", quantity="risk")[-1] < 0.05
    assert means("Without it", quantity="risk").min() > 0.25
    assert all(verdicts)


def test_the_f_test_finds_degrees_that_algorithm_2_misses(measure):
    verdicts, means = measure(studies.degree_rules)
    assert means("F-test", variable="n").min() == 1
    assert means("F-test", variable="noise").min() < 1
    assert means("Algorithm 2", quantity="share right at d = 3, degree 1")[0] == 1
    assert verdicts == [False, True]


def test_the_spread_on_a_sinusoid_is_as_predicted(measure):
    verdicts, means = measure(studies.sinusoid)
    spread = means("Laplace, P = 20", quantity="standard deviation")
    predicted = means("Laplace, P = 20", quantity="predicted standard deviation")
    assert spread.mean() > 0.1
    assert spread.mean() == pytest.approx(predicted.mean(), rel=0.15)
    assert all(verdicts)


def test_the_hat_matrix_follows_the_effective_ridge(measure):
    verdicts, means = measure(studies.effective_ridge)
    hat = means("Random features")
    np.testing.assert_allclose(hat, means("Kernel ridge at α̃", variable="order"), atol=0.05)
    assert np.max(means("Kernel ridge at α", variable="order") - hat) > 0.5
    assert all(verdicts)


def test_risk_descends_twice(measure):
    verdicts, means = measure(studies.double_descent)
    risk = means("Gaussian features", quantity="risk")
    assert risk[2] > 2 * max(risk[0], risk[-1])
    np.testing.assert_allclose(risk, means("Predicted", quantity="risk"), rtol=0.3)
    assert verdicts[:3] == [True, True, True]
    assert not verdicts[-1]


def test_a_run_writes_its_files_and_reports_progress_without_printing(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(studies, "STUDIES", [studies.eigenvalues])
    tasks = {}

    class Bar:
        def __init__(self, label, total):
            self.left = tasks[label] = [total]

        def __enter__(self):
            return lambda amount: self.left.append(-amount)

        def __exit__(self, *_):
            pass

    with listening(Bar):
        page = studies.reproduce(tmp_path / "new" / "folder", quick=True)
    names = {path.name for path in page.parent.iterdir()}
    assert names == {"index.html", "eigenvalues.png", "eigenvalues.csv"}
    assert {label: sum(left) for label, left in tasks.items()} == {"Studies": 0, "Eigenvalues": 0}
    assert "quick run" in page.read_text(encoding="utf-8")
    assert ",0..3\n" in (page.parent / "eigenvalues.csv").read_text(encoding="utf-8")
    assert capsys.readouterr() == ("", "")


def test_a_verdict_turns_with_the_measurements(tmp_path, monkeypatch):
    monkeypatch.setattr(studies.width, "_gaps", lambda n, width, seed: [width**-0.5, 1.0])
    study = studies.width.run(quick=True)
    assert [claim.holds for claim in study.claims] == [True, False]
    written = write_study(tmp_path, replace(study, claims=study.claims[1:]))
    page = write_page(tmp_path, [written], quick=False).read_text(encoding="utf-8")
    assert ">Fails<" in page
    assert ">Holds<" not in page


def test_a_file_in_the_folders_place_is_refused_before_any_work(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(ValueError, match="Cannot make the folder"):
        studies.reproduce(tmp_path / "taken", quick=True)


def test_the_errors_of_a_curve_match_its_scatter_over_repeats():
    x, rng = np.array([1, 2, 4, 8]), np.random.default_rng(0)

    def trial(value, seed):
        return rng.chisquare(20) / value

    repeats = [Curve("", "", "", x, sweep("", trial, x, seeds=12)) for _ in range(300)]
    slopes, errors = np.transpose([curve.slope for curve in repeats])
    assert slopes.mean() == pytest.approx(-1, abs=0.01)
    assert errors.mean() == pytest.approx(slopes.std(), rel=0.15)
    scatter = np.std([curve.mean for curve in repeats], axis=0)
    np.testing.assert_allclose(np.mean([c.error for c in repeats], axis=0), scatter, rtol=0.15)
