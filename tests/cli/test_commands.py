import io
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import eigenfit as ef
from eigenfit._cli.app import app

import oracles
from shared_data import shared_path

COMMAND = [sys.executable, "-m", "eigenfit"]


def run(*words, status=0):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def fit(file, target, *flags):
    return json.loads(
        run("fit", file, "--target", target, "--out", "model", "--json", *flags).stdout
    )


def predictions(file, *flags):
    return pd.read_csv(io.StringIO(run("predict", "model", file, *flags).stdout))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def globe():
    X, y, _ = ef.make_spherical_polynomial(300, 3, 3, noise_std=0.05, random_state=0)
    lat, lon = np.degrees(np.arcsin(X[:, 2])), np.degrees(np.arctan2(X[:, 1], X[:, 0]))
    frame = pd.DataFrame({"Longitude": lon % 360, "LAT": lat, "value": y})
    frame.to_csv("globe.csv", index=False)
    return frame


@pytest.fixture
def table():
    X, y = oracles.table(150)
    colours = np.array(["red", "green", "blue"])[np.arange(150) % 3]
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        colour=colours, price=y + 2 * (colours == "red")
    )
    frame.to_csv("table.csv", index=False)
    return frame


def test_demo_finds_the_degree_and_compares():
    lines = run("demo").stdout.splitlines()
    assert "Degree found: 2" in lines[1]
    floor, network, literal, plain, ridge = (float(line.split()[-1]) for line in lines[-5:])
    assert "Algorithm 1" in lines[-3]
    assert max(network, literal) < min(1.35 * floor, plain, ridge)


def test_auto_prefers_harmonics_on_a_polynomial_and_says_why(globe):
    result = fit("globe.csv", "value")
    assert (result["model"], result["degree"], result["rows"]) == ("harmonic", 3, 300)
    assert "Chose the harmonic model" in result["why"]
    output = predictions("globe.csv", "--std")
    assert list(output) == [*globe, "prediction", "std"]
    assert oracles.rms(output.prediction - globe.value) < 0.06


def test_auto_prefers_the_kernel_where_it_clearly_wins():
    X = oracles.sites(300, 12)
    pd.DataFrame(X).add_prefix("x").assign(y=np.abs(X[:, :3]).sum(axis=1)).to_csv(
        "unit.csv", index=False
    )
    result = fit("unit.csv", "y")
    assert (result["model"], result["geometry"]) == ("kernel", "sphere")
    assert "below that of harmonic" in result["why"]


@pytest.mark.parametrize("model", ["gdp", "kernel", "features"])
def test_each_model_fits_a_table_and_loads_as_an_estimator(table, model, folder):
    result = fit("table.csv", "price", "--model", model, "--report", "page.html")
    assert (result["model"], result["degree"]) == (model, None)
    assert result["cv_rmse"] < 0.6 * table.price.std()
    assert "A model of price" in (folder / "page.html").read_text()
    loaded = ef.load("model")
    assert loaded.cv_rmse_ == result["cv_rmse"]
    assert_allclose(loaded.predict(table[table.columns[::-1]]), predictions("table.csv").prediction)
    assert_allclose(
        loaded.fit(table, table.price).predict(table),
        predictions("table.csv").prediction,
        atol=1e-6,
    )
    ef.write_report(loaded, table, table.price, "again.html")
    assert "A model of price" in (folder / "again.html").read_text()


def test_a_blank_among_unit_rows_costs_only_its_row():
    X, y, _ = ef.make_spherical_polynomial(100, 3, 2, noise_std=0.05, random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)
    frame.loc[3, "b"] = np.nan
    frame.to_csv("unit.csv", index=False)
    result = fit("unit.csv", "y", "--model", "harmonic")
    assert (result["degree"], result["rows"]) == (2, 99)
    assert np.flatnonzero(predictions("unit.csv").prediction.isna()).tolist() == [3]
    with pytest.warns(ef.EigenfitWarning, match="blank coordinate"):
        assert np.isnan(ef.load("model").predict(frame)).sum() == 1
    frame.loc[5, "a"] = 2
    frame.to_csv("unit.csv", index=False)
    assert "On line 7" in run("predict", "model", "unit.csv", status=2).stderr


def test_flags_reach_the_model(table):
    table.assign(w=np.arange(150) % 3 / 2).to_csv("table.csv", index=False)
    result = fit(
        "table.csv",
        "PRICE",
        "--components",
        50,
        "--kernel",
        "laplace",
        "--weights",
        "w",
        "--ignore",
        "c,colour",
    )
    wanted = {
        "model": "features",
        "n_components": 50,
        "kernel": "laplace",
        "inputs": ["a", "b"],
        "rows": 100,
    }
    assert wanted.items() <= result.items()


def test_plan(table, folder):
    result = json.loads(
        run(
            "plan",
            "table.csv",
            "--target",
            "price",
            "--tolerance",
            0.2,
            "--json",
            "--report",
            "plan.html",
        ).stdout
    )
    assert result["predicted_mse"] <= 1.2 * result["kernel_mse"]
    assert result["n_components"] in result["curve"]["n_components"]
    assert f"{result['n_components']:,}" in (folder / "plan.html").read_text()


def test_the_geomagnetic_field():
    assert fit(shared_path("igrf_br.csv"), "br_nt", "--model", "harmonic")["degree"] == 13
    output = predictions(shared_path("igrf_br_test.csv"))
    assert oracles.rms(output.prediction - output.br_nt) < 12.5


@pytest.mark.parametrize(
    ("name", "target", "rows"), [("auto-mpg.data", "1", 398), ("ENB2012_data.xlsx", "Y1", 768)]
)
def test_raw_files_fit_as_they_are(name, target, rows):
    assert fit(shared_path(f"raw/{name}"), target, "--kernel", "rbf")["rows"] == rows


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit empty.csv --target y --out model", "empty"),
        ("fit absent.csv --target y --out model", "does not exist"),
        ("fit table.csv --target prize --out model", "'price'"),
        ("fit table.csv --target price --out table.csv", "overwrite"),
        ("fit table.csv --target price --out model --report no/page.html", "does not exist"),
        (
            "fit table.csv --target price --out model --model gdp --robust",
            "cannot use --robust",
        ),
        ("fit table.csv --target price --out model --model harmonic", "needs sites on a sphere"),
        ("fit table.csv --target price --out model --kernel gauss", "'rbf'"),
        ("fit table.csv --target price --out model --scheduler tcp://127.0.0.1:1", "Parquet"),
        (
            "fit globe.csv --target value --out model --components 900 --max-memory 1MB",
            "--max-memory",
        ),
        ("fit globe.csv --target value --out model --model gdp --degree 40", "too few rows"),
        ("fit table.csv --target price --out model --max-degree 3", "--max-degree needs sites"),
        ("fit globe.csv --target value --out model --lat Longitude --lon LAT", "swapped"),
        ("predict model globe.csv --out old.csv", "no column"),
        ("predict model table.csv --out old.csv --std", "no standard deviations"),
        ("predict truncated table.csv --out old.csv", "damaged or truncated"),
        ("predict table.csv table.csv", "not an eigenfit model"),
        ("plan table.csv --target price --tolerance 0", "--tolerance must be"),
        ("fit table.csv --target price --out model --max-memory lots", "--max-memory must"),
        ("predict model table.csv --out new.xlsx", "written as CSV"),
    ],
)
@pytest.mark.usefixtures("table", "globe")
def test_bad_input_gives_one_message_and_touches_nothing(words, message, folder):
    fit("table.csv", "price", "--components", 10)
    (folder / "empty.csv").touch()
    (folder / "old.csv").write_text("precious")
    (folder / "truncated").write_bytes((folder / "model").read_bytes()[:2000])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(*words.split(), status=2)
    assert result.stdout == ""
    assert result.stderr.count("Error: ") == 1
    assert message in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_names_cannot_drive_the_terminal(table):
    name = "[bold red]\x1b[2Jprice[/]"
    table.rename(columns={"price": name}).to_csv("table.csv", index=False)
    result = run("fit", "table.csv", "--target", name, "--out", "model", "--components", 10)
    assert "[bold red]\\x1b[2Jprice[/]" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_a_cluster_fits_parquet_as_one_machine_does(globe, cluster, folder):
    for part, rows in enumerate([globe[:100], globe[100:]]):
        (folder / "rows").mkdir(exist_ok=True)
        pl.DataFrame(rows.to_dict("list")).write_parquet(f"rows/{part}.parquet")
    local, expected = fit("rows", "value", "--model", "harmonic"), predictions("globe.csv")
    remote = fit(
        "rows",
        "value",
        "--model",
        "harmonic",
        "--scheduler",
        cluster.scheduler_address,
        "--report",
        "page.html",
    )
    assert remote["degree"] == local["degree"] == 3
    assert_allclose(predictions("globe.csv").prediction, expected.prediction, atol=1e-6)


def test_a_closed_pipe_ends_quietly(table):
    fit("table.csv", "price", "--components", 10)
    pd.concat([table] * 100).to_csv("long.csv", index=False)
    with subprocess.Popen(
        [*COMMAND, "predict", "model", "long.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_quietly_and_keeps_the_old_model(folder):
    X, y = oracles.table(3000)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("long.csv", index=False)
    (folder / "model").write_text("precious")
    with subprocess.Popen(
        [*COMMAND, "fit", "long.csv", "--target", "y", "--out", "model"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(folder.glob(".eigenfit-*")):
            time.sleep(0.05)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b""
    assert process.returncode == 130
    assert sorted(path.name for path in folder.iterdir()) == ["long.csv", "model"]
    assert (folder / "model").read_text() == "precious"
