import io
from contextlib import contextmanager

import numpy as np
import pytest
from files.table_forms import FORMS, delimited, grouped, houses, prepare, saved
from hypothesis import given
from hypothesis import strategies as st

from eigenfit._messages import InputError
from eigenfit._tables.columns import Roles, infer_preparation
from eigenfit._tables.matrices import training_arrays
from eigenfit._tables.opening import open_table
from eigenfit._tables.predictions import Predictions, write_predictions

CELLS = st.sampled_from(
    [
        *("1", "2", "-2.5", "1,5", "1.234", "1,234", "1e308", "inf", "nan", "", " ", "NA", "a"),
        *("lat", "lon", "#", "# a", '"', '"a b"', "=1", "é", "\0", "Total", "(m)", "^.*$", "*"),
        *("2024-01-31", "01/02/03", "12:30", "٣"),
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@contextmanager
def allowing_refusal():
    """Let pass a ValueError that is a full sentence, as ours are and those of libraries are not."""
    try:
        yield
    except ValueError as error:
        if type(error) not in (ValueError, InputError) or not str(error).endswith("."):
            raise


def assert_read_or_refused(path):
    with allowing_refusal(), open_table(path) as table:
        preparation, _ = infer_preparation(table, Roles(table.columns[-1]))
        X, y, *_ = training_arrays(table, preparation)
        assert np.isfinite(X).all()
        assert np.isfinite(y).all()
        write_predictions(
            Predictions(table, preparation, lambda X: X[:, :1]), ["prediction"], io.BytesIO()
        )


@given(
    st.integers(1, 4).flatmap(
        lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n) | st.lists(CELLS), max_size=6)
    ),
    st.sampled_from(",;\t "),
)
def test_any_text_is_read_or_refused(folder, rows, delimiter):
    assert_read_or_refused(saved(folder, "\n".join(delimiter.join(row) for row in rows)))


@given(
    st.sampled_from(["tabs", "all quoted", "utf-16", "gzip", "xz", "zip", "workbook", "parquet"]),
    st.floats(0, 1),
    st.binary(max_size=4),
    st.booleans(),
)
def test_a_damaged_file_is_read_or_refused(folder, form, where, junk, truncated):
    content = FORMS[form](houses())
    content = content.encode() if isinstance(content, str) else content
    cut = int(where * len(content))
    rest = b"" if truncated else content[cut + len(junk) :]
    assert_read_or_refused(saved(folder, content[:cut] + junk + rest))


@given(
    st.lists(st.tuples(*[st.integers(-(10**9), 10**9)] * 2), min_size=2, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ",")]),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_numbers_survive_any_dialect(folder, cents, delimiter, marks, encoding, end):
    values = np.array(cents) / 100
    text = delimited([["é", "y"], *values.tolist()], delimiter, number=grouped(*marks), end=end)
    found = prepare(saved(folder, text.encode(encoding)), inputs=("é",))
    np.testing.assert_array_equal(np.c_[found.X, found.y], values)
