import csv
import io
import os
import stat
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from files.table_forms import FORMS, delimited, houses, prepare, saved, sites

from eigenfit._atomic import atomic_write
from eigenfit._tables.opening import open_table
from eigenfit._tables.predictions import Predictions, write_predictions

TRAINING = "x,c,y\n1,a,1\n2,b,2\n6,a,3\n"


def model(X):
    return X @ 10.0 ** np.arange(X.shape[1])[:, None]


@pytest.fixture
def predict(tmp_path):
    """Train on one text and predict for another, giving the rows written and the notices."""

    def predict(training, new, model=model, with_std=False, **flags):
        preparation = prepare(saved(tmp_path, training), **flags).preparation
        stream = io.BytesIO()
        with open_table(saved(tmp_path, new)) as table:
            added = ["prediction", "std"][: 1 + with_std]
            predictions = Predictions(table, preparation, model, n_outputs=len(added))
            notices = write_predictions(predictions, added, stream)
        return list(csv.reader(io.StringIO(stream.getvalue().decode()))), "\n".join(notices)

    return predict


def test_columns_are_matched_by_name_and_written_as_they_came(predict):
    rows, said = predict(TRAINING, "code;C;X\n007;B;2,50\n008;a;-0,5\n")
    assert rows == [
        ["code", "C", "X", "prediction"],
        ["007", "B", "2,50", "102.5"],
        ["008", "a", "-0,5", "9.5"],
    ]
    assert not said


@pytest.mark.parametrize("form", ["thousands points", "month first", "workbook", "parquet"])
def test_the_new_file_may_be_in_another_form(predict, tmp_path, form):
    expected = model(prepare(saved(tmp_path, delimited(houses()))).X)[:, 0]
    rows, _ = predict(delimited(houses()), FORMS[form](houses()))
    np.testing.assert_allclose([float(row[-1]) for row in rows[1:]], expected)


def test_doubtful_rows_are_predicted_and_reported(predict):
    rows, said = predict(TRAINING, "x,c\n1,new\n,a\n50,a\n7,a\n")
    assert [float(row[-1]) for row in rows[1:]] == [1, 12, 60, 17]
    assert "'new'" in said
    assert "blank 'x' in 1 row (on line 3)" in said
    assert "1 row (on line 4), 'x' is far outside the training range of 1 to 6" in said


def test_a_missing_column_is_refused(predict):
    with pytest.raises(ValueError, match="no column 'x'"):
        predict(TRAINING, "c,y\na,1\n")


def test_missing_codes_and_the_order_of_dates_carry_over(predict):
    training = "d,y\n01/20/1970,1\n01/22/1970,2\n"
    rows, _ = predict(training, "d,n\n01/02/1970,1\n-1,2\n", missing=("-1",))
    assert [row[-1] for row in rows[1:]] == ["1.0", "20.0"]


def test_a_decimal_comma_in_training_settles_an_ambiguous_file(predict):
    training = "x;y\n1.234.567;1\n992.679;2\n"
    rows, said = predict(training, "x,n\n992.679,1\n")
    assert rows[1][-1] == "992679.0"
    assert "decimal comma" in said
    assert predict(training, "x,n\n992.679,1.5\n")[0][1][-1] == "992.679"


def test_another_unit_than_in_training_is_refused(predict):
    with pytest.raises(ValueError, match=r"'3 lb' on line 2, .* number in kg"):
        predict("x,y\n1 kg,1\n2 kg,2\n", "x,n\n3 lb,1\n", inputs=("x",))


def test_a_lost_time_zone_is_mentioned(predict):
    training = "t,y\n2024-01-01T10:00+02:00,1\n2024-01-02T10:00+02:00,2\n"
    assert "had a time zone in training" in predict(training, "t,n\n2024-01-01 10:00,1\n")[1]
    assert not predict(training, "t,n\n2024-01-01T10:00Z,1\n")[1]


def test_only_levels_that_training_never_saw_are_mentioned(predict):
    training = delimited([["c", "y"], *([f"level {n % 120}", n] for n in range(360))])
    assert not predict(training, training, lambda X: X[:, :1])[1]
    said = predict(training, "c,n\nlevel 99,1\nnew,2\n", lambda X: X[:, :1])[1]
    assert "In 1 row (on line 3), 'c' has a category that training never saw, such as 'new'" in said


def test_a_row_without_a_site_gets_no_prediction(predict):
    rows, said = predict(delimited(sites()), "lon,lat\n350,1\n5,\n")
    assert [row[-1] for row in rows[1:]] == ["3501.0", ""]
    assert said == "Gave no prediction for 1 row (on line 3) with a blank coordinate."


def test_unnamed_columns_are_matched_with_or_without_the_target(predict):
    training = "9,1,5\n7,3,2\n8,2,4\n"
    for new in ("0,2,3\n", "2,3\n"):
        assert predict(training, new, target="1")[0][1][-1] == "32.0"
    with pytest.raises(ValueError, match="cannot be matched"):
        predict(training, "1,2,3,4\n", target="1")


def test_columns_that_pandas_numbered_are_matched_by_position(predict):
    assert predict("9,1,5\n7,3,2\n8,2,4\n", "0,1,2\n0.5,2.5,3.5\n", target="1")[0][1][-1] == "37.5"


def test_empty_rows_and_units_are_mentioned(predict):
    rows, said = predict(TRAINING, "x,c\n1%,a\n,\n2%,b\n,\n")
    assert [row[-1] for row in rows[1:]] == ["11.0", "102.0"]
    assert "Skipped 1 line of empty cells, at line 3" in said
    assert "'12%' is 12" in said


def test_added_columns_keep_their_names(predict):
    new = "x,c,prediction,std\n1,a,5,6\n"
    rows, _ = predict(TRAINING, new, lambda X: X[:, :1] / [1, 2], with_std=True)
    assert rows[0][2:] == ["prediction_input", "std_input", "prediction", "std"]
    assert rows[1][2:] == ["5", "6", "1.0", "0.5"]


def test_nothing_written_can_be_a_formula(predict):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"]
    numbers = ["-1.5", "-1e-3", "+2", "-"]
    new = delimited([["x", "c", "=name"], *([1, "a", cell] for cell in formulas + numbers)])
    rows, _ = predict(TRAINING, new)
    expected = ["'" + cell.strip() for cell in ["=name", *formulas]] + numbers
    assert [row[2] for row in rows] == expected


def test_predictions_for_typed_columns(tmp_path):
    preparation = prepare(saved(tmp_path, TRAINING)).preparation
    frame = pl.DataFrame({"c": ["b", "a"], "x": [1, None], "more": [[1], [2]]})
    frame.write_parquet(tmp_path / "new")
    with open_table(tmp_path / "new") as table:
        predictions = Predictions(table, preparation, model)
        assert next(predictions.batches())[1].tolist() == [[101], [12]]
        write_predictions(predictions, ["prediction"], io.BytesIO())


def write(path, failure=None):
    with atomic_write(path) as stream:
        stream.write(b"new")
        if failure:
            raise failure


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, failure):
    path = saved(tmp_path, "old")
    with pytest.raises(failure):
        write(path, failure)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_a_write_follows_links_and_keeps_permissions(tmp_path):
    old, link, fresh = saved(tmp_path, "old"), tmp_path / "link", tmp_path / "fresh"
    usual_mode = old.stat().st_mode
    old.chmod(0o640)
    link.symlink_to(old)
    write(link)
    write(fresh)
    assert link.is_symlink()
    assert old.read_text() == "new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    assert fresh.stat().st_mode == usual_mode


@pytest.mark.skipif(not Path("/dev/stdout").exists(), reason="needs /dev/stdout")
def test_standard_output_is_written_in_place(capfd):
    write("/dev/stdout")
    assert capfd.readouterr().out == "new"


def test_a_place_that_cannot_be_written_is_explained(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        write(tmp_path / "absent" / "out.csv")
    with pytest.raises(ValueError, match="is a folder"):
        write(tmp_path)
