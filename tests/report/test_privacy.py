"""A page shows no single row, and names no rare level or class."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.figure import Figure
from typer.testing import CliRunner

from eigenfit._cli.app import app
from eigenfit._report.privacy import groups_of


@pytest.fixture
def staff():
    rng, n = np.random.default_rng(0), 60
    x, y, age = rng.uniform([1000, 5000, 20], [2000, 6000, 65], (n, 3)).T
    role = np.array(["director"] * 3 + ["auditor"] + ["clerk", "driver"] * 28)
    days = rng.choice(900, n, replace=False)
    salary = 30_000 + 9 * x + 300 * age + 9000 * (role == "clerk") + 12 * days
    hired = (np.datetime64("2001-01-01") + days).astype(str)
    columns = {"x": x, "y": y, "age": age, "role": role, "hired": hired}
    return pd.DataFrame(columns | {"salary": salary + rng.normal(0, 500, n)})


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Fit a frame from the command line, and return its page and every number that it draws."""
    figures = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    def run(frame, flags):
        frame.to_csv("rows.csv", index=False)
        result = CliRunner().invoke(app, f"fit rows.csv --out model --report page.html {flags}")
        assert result.exit_code == 0, result.output
        drawn = []
        for axes in (axes for figure in figures for axes in figure.axes if axes.get_title("left")):
            drawn += [line.get_xydata() for line in axes.lines]
            for marks in axes.collections:
                drawn += [marks.get_offsets(), *([] if (c := marks.get_array()) is None else [c])]
        page = (tmp_path / "page.html").read_text("utf-8")
        return page, np.concatenate([np.ravel(each) for each in drawn])

    return run


def test_no_rows_own_value_is_written_or_drawn(staff, report):
    flags = "--target salary --x x --y y --inputs age,role,hired --kernel ard"
    page, drawn = report(staff, flags)
    assert all(text in page for text in ("Over time", "The map", "against age", ">clerk<"))
    assert not [text for text in ("director", "auditor", *staff.hired) if text in page]
    numbers = staff.select_dtypes("number").to_numpy().ravel()
    assert not np.isclose(drawn[:, None], numbers, rtol=1e-11, atol=0).any()
    cells = set(re.findall(r">([^<]+)<", page))
    assert not cells & {text for x in staff.salary for text in (f"{x:,.0f}", f"{x:.6g}")}


def test_a_rare_class_is_not_named_in_a_table_a_notice_or_a_warning(staff, report):
    page, _ = report(staff[["age", "salary", "role"]], "--target role --kernel ard")
    assert all(text in page for text in ("one or two rows", "4 classes", ">rare class 2<", "clerk"))
    assert "director" not in page
    assert "auditor" not in page


@given(arrays(float, st.tuples(st.integers(5, 80), st.integers(1, 3)), elements=st.floats(-9, 9)))
def test_every_row_is_in_one_group_of_five_to_nine(points):
    groups = groups_of(points)
    assert sorted(np.concatenate(groups)) == list(range(len(points)))
    assert all(5 <= len(rows) <= 9 for rows in groups)
