"""The command as a process: signals, environments and clusters that fail."""

import gzip
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from typer.testing import CliRunner

from eigenfit._cli import main
from eigenfit._cli.app import app
from eigenfit._cli.dataset import connected

BUSY_IN_C = """
import ctypes, sys
from pathlib import Path
from eigenfit._cli.signals import end_promptly_on_signals
from eigenfit._atomic import atomic_write
from eigenfit._tables.opening import open_table

end_promptly_on_signals()
with atomic_write("model"), open_table("rows.gz"):
    # Like a decomposition, waiting for a lock that is held never returns to Python.
    libc, lock = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_mutex_init(lock, None), libc.pthread_mutex_lock(lock)
    print(flush=True)
    libc.pthread_mutex_lock(lock)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.gz").write_bytes(gzip.compress(b"x,y\n1,2\n2,3\n4,7\n5,7\n7,9\n"))
    return tmp_path


def invoke(words):
    return CliRunner().invoke(app, words.split())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_ends_compiled_code_and_leaves_nothing(folder, name):
    number = getattr(signal, name)
    with subprocess.Popen(
        [sys.executable, "-c", BUSY_IN_C],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            assert len(list(folder.iterdir())) == 3
            time.sleep(0.1)
            process.send_signal(number)
            assert process.wait(60) == 128 + number
        finally:
            process.kill()
    assert [path.name for path in folder.iterdir()] == ["rows.gz"]


@pytest.mark.parametrize(("threads", "limit"), [("0", None), ("", None), ("3,2", "3")])
def test_the_environment_is_tamed_and_arguments_stay_as_typed(monkeypatch, threads, limit):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": threads, "MPLBACKEND": "module://no"})
    calls = []
    monkeypatch.setattr("eigenfit._cli.signals.end_promptly_on_signals", lambda: None)
    monkeypatch.setattr("eigenfit._cli.app.app", lambda **options: calls.append(options))
    main()
    assert os.environ.get("POLARS_MAX_THREADS") == limit
    assert "MPLBACKEND" not in os.environ
    assert calls[0]["windows_expand_args"] is False


@pytest.mark.parametrize("words", ["--help", "fit --help", "predict --help"])
def test_help_shows_switches_without_a_value(words):
    text = invoke(words).stdout
    assert "--help" in text
    assert "bool" not in text.lower()


def test_a_missing_flag_is_an_error():
    result = invoke("fit rows.gz --target y")
    assert result.exit_code == 2
    assert "--out" in result.stderr


def test_a_model_outlives_a_report_that_fails(folder, monkeypatch):
    monkeypatch.setattr("eigenfit._report.fit_page", lambda *_, **__: 1 / 0)
    result = invoke("fit rows.gz --target y --components 3 --out model --report page.html")
    assert isinstance(result.exception, ZeroDivisionError)
    assert sorted(path.name for path in folder.iterdir()) == ["model", "rows.gz"]


def test_a_part_of_the_input_folder_is_not_overwritten(folder):
    (folder / "table").mkdir()
    pl.read_csv("rows.gz").write_parquet("table/0.parquet")
    result = invoke("fit table --target y --out table/0.parquet")
    assert result.exit_code == 2
    assert "is a part of the table" in result.stderr
    assert pl.read_parquet("table/0.parquet").height == 5


def test_predictions_are_not_written_under_another_formats_name():
    result = invoke("predict model rows.gz --out grid.nc")
    assert result.exit_code == 2
    assert "written as CSV, not .nc" in result.stderr


@pytest.fixture
def scheduler(folder):
    """Start a scheduler on loopback, after running some code in its process."""
    pytest.importorskip("distributed")
    code = """
import asyncio, distributed
async def serve():
    async with distributed.Scheduler(host="127.0.0.1", dashboard_address="127.0.0.1:0") as server:
        print(server.address, flush=True)
        await server.finished()
asyncio.run(serve())
"""
    processes = []

    def start(first=""):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        processes.append(subprocess.Popen([sys.executable, "-c", first + code], **streams))
        return processes[-1], processes[-1].stdout.readline().decode().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_a_scheduler_without_eigenfit_gives_one_message(scheduler):
    _, address = scheduler("import sys; sys.modules['eigenfit'] = None")
    pl.read_csv("rows.gz").write_parquet("rows.parquet")
    result = invoke(f"fit rows.parquet --target y --out model --scheduler {address}")
    assert result.exit_code == 2
    assert len(result.stderr.splitlines()) == 1
    assert f"scheduler at {address} cannot import eigenfit" in result.stderr


def test_a_scheduler_that_dies_gives_one_message(scheduler, monkeypatch, capfd):
    import distributed

    monkeypatch.setattr("eigenfit._cli.dataset._CONNECT_SECONDS", 3)
    process, address = scheduler()

    def work():
        with connected(address):
            future = distributed.get_client().submit(abs, -1)
            process.kill()
            future.result()

    with pytest.raises(ValueError, match="Lost the Dask scheduler"):
        work()
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("module", "caught"), [("socket", "()"), ("typer", "()"), ("rich.progress", "BaseException")]
)
def test_ctrl_c_during_an_import_ends_quietly(module, caught):
    code = f"""
import runpy, signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == "{module}":
            try:
                signal.raise_signal(signal.SIGINT)
            except {caught}:
                raise ImportError("as a compiled extension may")

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
runpy.run_module("eigenfit", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", code, "show", "model"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_inside_a_destructor_still_ends_quietly():
    code = """
import signal, time
from eigenfit._cli.signals import end_promptly_on_signals

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
end_promptly_on_signals()
Interrupted()
time.sleep(60)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (result.returncode, result.stderr) == (130, b"")
