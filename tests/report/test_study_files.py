"""`eigenfit reproduce` replaces the files of an earlier run, and no others."""

from types import SimpleNamespace

import pytest

from eigenfit._report.plots import panels
from eigenfit._studies.output import make_folder, write_page, write_study


def run(folder, checked=("risk",)):
    figure, _ = panels(1, height=0.8)
    study = SimpleNamespace(name="risk", title="", setup="", claims=[], curves=[], figure=figure)
    make_folder(folder, checked)
    write_page(folder, [write_study(folder, study)], quick=True)


def test_a_second_run_replaces_the_first(tmp_path):
    run(tmp_path)
    with (tmp_path / "risk.csv").open("a") as file:
        file.write("stale")
    run(tmp_path)
    assert "stale" not in (tmp_path / "risk.csv").read_text()


@pytest.mark.parametrize("name", ["risk.csv", "risk.png", "index.html"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=f"would replace .*{name}"):
        run(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with pytest.raises(ValueError, match="would replace"):
        run(tmp_path, checked=())
    assert (tmp_path / name).read_text() == "mine"
