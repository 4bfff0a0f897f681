"""Two files, saved again as spreadsheets and other systems save them, fit alike."""

import pytest
from files.table_forms import FORMS, delimited, houses, saved, sites
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app

SYSTEMS = "decimal commas", "utf-16", "windows-1252", "month names", "untidy workbook", "parquet"


@pytest.mark.parametrize("rows", [houses(), sites()], ids=["houses", "sites"])
def test_every_system_gives_the_same_model(rows, tmp_path):
    new = [dict(zip(rows[0], row, strict=True)) for row in rows[1:5]]

    def predictions(content):
        words = "fit", saved(tmp_path, content), "--target", "y", "--out", tmp_path / "model"
        result = CliRunner().invoke(app, [*map(str, words), "--kernel", "ard"])
        assert result.exit_code == 0, result.stderr
        return ef.load(tmp_path / "model").predict(new)

    expected = predictions(delimited(rows))
    for system in SYSTEMS:
        assert_allclose(predictions(FORMS[system](rows)), expected, rtol=1e-6, err_msg=system)
