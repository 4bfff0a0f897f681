"""The exposure and several targets, from a file, a frame or dicts to the rows that are fitted."""

import dask
import numpy as np
import pandas as pd
import polars as pl
import pytest
from files.table_forms import prepare, saved
from numpy.testing import assert_array_equal

import eigenfit as ef
from eigenfit._estimators.inputs import Prepared, training_inputs
from eigenfit._tables import frames
from eigenfit._tables.columns import Roles, infer_preparation
from eigenfit._tables.matrices import cluster_arrays
from eigenfit._tables.opening import open_table
from eigenfit._tables.predictions import Predictions

N = 30
RNG = np.random.default_rng(0)
POLICIES = pd.DataFrame(
    {"kind": ["a", "b", "c"] * 10, "years": RNG.uniform(size=N), "age": RNG.uniform(size=N)}
)
Y = RNG.poisson(2, N)


class TakingBlanks(ef.SpectralRegressor):
    _takes_blank_targets = True


def inputs_of(X, exposure="years"):
    return training_inputs(ef.SpectralRegressor(exposure=exposure), X, Y)


def as_file(folder, frame):
    return saved(folder, frame.to_csv(index=False))


@pytest.mark.parametrize("exposure", ["years", 1, -2])
def test_the_exposure_is_found_among_the_encoded_columns(exposure):
    inputs = inputs_of(POLICIES, exposure)
    assert inputs.preparation.exposure == "years"
    assert_array_equal(inputs.rows.X[:, inputs.exposure], POLICIES.years)


def test_the_exposure_of_an_array_is_a_position():
    assert inputs_of(POLICIES[["years", "age"]].to_numpy(), -1).exposure == 1


@pytest.mark.parametrize(
    ("X", "exposure", "message"),
    [
        (POLICIES, "yaers", "no column 'yaers'. Did you mean 'years'"),
        (POLICIES, 3, "position 3, but X has 3 columns"),
        (POLICIES, "kind", "'kind' must hold numbers"),
        (POLICIES, POLICIES.years, "name or the position"),
        (np.eye(N), "years", "X has no names"),
    ],
)
def test_an_exposure_that_is_no_column_of_numbers_is_refused(X, exposure, message):
    with pytest.raises(ValueError, match=message):
        inputs_of(X, exposure)


@pytest.mark.parametrize(("value", "problem"), [(np.nan, "blank"), (-999, "negative")])
def test_a_bad_exposure_is_refused_by_its_row(value, problem, tmp_path):
    bad = POLICIES.assign(years=POLICIES.years.mask(POLICIES.index == 4, value))
    preparation = inputs_of(POLICIES).preparation
    for use in (
        lambda: inputs_of(bad),
        lambda: inputs_of(bad[["years", "age"]]),
        lambda: frames.encode(bad, preparation, "table"),
        lambda: frames.encode(bad.to_dict("records"), preparation, "table"),
    ):
        with pytest.raises(ValueError, match=f"exposure 'years' is {problem} on row 4"):
            use()
    path = as_file(tmp_path, bad.assign(y=Y))
    with pytest.raises(ValueError, match=f"is {problem} on line 6"):
        prepare(path, exposure="years")
    with open_table(path) as table, pytest.raises(ValueError, match=f"is {problem} on line 6"):
        list(Predictions(table, preparation, lambda X: X[:, :1]).batches())


@pytest.mark.parametrize(
    ("name", "values"), [("id", np.arange(N)), ("years", np.ones(N)), ("lat", [999, *range(1, N)])]
)
def test_an_exposure_is_kept_as_it_is_whatever_it_looks_like(name, values, tmp_path):
    frame = pd.DataFrame({"lon": POLICIES.age, name: values})
    found = prepare(as_file(tmp_path, frame.assign(y=Y)), exposure=name, inputs=("lon",))
    from_file = inputs_of(Prepared(found.X, found.preparation), None)
    assert not found.preparation.has_site
    for inputs in (from_file, inputs_of(frame, name), inputs_of(frame.to_numpy(), 1)):
        assert_array_equal(inputs.rows.X[:, inputs.exposure], values)


def test_a_long_exposure_is_no_extrapolation(tmp_path):
    with open_table(as_file(tmp_path, POLICIES.assign(years=999))) as table:
        predictions = Predictions(table, inputs_of(POLICIES).preparation, lambda X: X[:, 3:4])
        assert (next(predictions.batches())[1] == 999).all()
    assert not predictions.notices()


def test_a_row_is_kept_if_it_has_any_of_the_targets(tmp_path):
    y = np.array([[1, np.nan], [np.nan, 2], [np.nan, np.nan]] * 10)
    frame = POLICIES.assign(y=y[:, 0], z=y[:, 1], empty=np.nan)
    found = prepare(as_file(tmp_path, frame), other_targets=("Z",))
    assert found.preparation.targets == ("y", "z")
    assert_array_equal(found.y, y[np.arange(N) % 3 < 2])
    assert "Dropped 10 rows with no 'y' or 'z'" in found.said
    with pytest.raises(ValueError, match="has a value for 'empty'"):
        prepare(as_file(tmp_path, frame), other_targets=("empty",))
    pl.from_pandas(frame).write_parquet(tmp_path / "table.parquet")
    with open_table(tmp_path / "table.parquet") as table, dask.config.set(scheduler="threads"):
        preparation, _ = infer_preparation(table, Roles("y", other_targets=("z",)))
        assert_array_equal(cluster_arrays(table, preparation).y.compute(), found.y)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_only_several_targets_may_have_blanks_in_python(library):
    y = library({"zinc": [None, *Y[1:].tolist()], "lead": Y})
    inputs = training_inputs(TakingBlanks(), POLICIES, y)
    assert inputs.target_names == ("zinc", "lead")
    assert_array_equal(inputs.rows.y, np.c_[[np.nan, *Y[1:]], Y])
    for estimator, target in ((TakingBlanks(), y[["zinc"]]), (ef.RandomFeatureRidge(), y)):
        with pytest.raises(ValueError, match="'zinc' contains NaN in row 0"):
            training_inputs(estimator, POLICIES, target)
    with pytest.raises(ValueError, match="'tin' has no value"):
        training_inputs(TakingBlanks(), POLICIES, library({"lead": Y, "tin": [np.nan] * N}))
