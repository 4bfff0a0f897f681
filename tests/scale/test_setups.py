"""Containers, other BLAS libraries, upgrades, and caches that are damaged or full."""

import ctypes
import errno
import os
import subprocess
import sys
import threading
import tomllib
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import joblib
import numba
import numpy as np
import pytest
import scipy
import typer
from packaging.requirements import Requirement
from threadpoolctl import threadpool_info, threadpool_limits

import eigenfit as ef
from eigenfit._backend import jit, linalg, resources, threads
from eigenfit._cli import console

import oracles

SOURCES = {
    "loop": "from helper import shifted\n@compiled\ndef run(x):\n    return 2 * shifted(x)",
    "helper": "from base import step\n@inlined\ndef shifted(x):\n    return x + step()",
    "base": "from constants import UNIT\n@inlined\ndef step():\n    return 1 * UNIT",
    "constants": "UNIT = 1",
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A loop that calls into other files, and a function that imports it afresh and runs it."""
    for name, source in SOURCES.items():
        header = "from eigenfit._backend.jit import compiled, inlined\n"
        (tmp_path / f"{name}.py").write_text(header + source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run(x=10):
        """The result, and whether the machine code came from the cache."""
        try:
            loop = import_module("loop").run
            return loop(x), bool(loop.stats.cache_hits)
        finally:
            jit._fingerprint.cache_clear()
            for name in SOURCES:
                sys.modules.pop(name, None)

    return run


def upgrade(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("helper", "x +", "x + 10 *"), ("base", "1 *", "10 *"), ("constants", "= 1", "= 10")],
)
def test_a_change_in_what_a_loop_calls_is_compiled(name, old, new, installed, tmp_path):
    assert [installed(), installed()] == [(22, False), (22, True)]
    upgrade(tmp_path / f"{name}.py", old, new)
    assert [installed(), installed()] == [(40, False), (40, True)]


@pytest.mark.parametrize(
    ("caller", "called"),
    [("_kernels.radial", "elementary"), ("_backend.distances", "simd"), ("_gdp.bitmasks", "simd")],
)
def test_inlined_functions_and_intrinsics_are_watched(caller, called):
    module = import_module(f"eigenfit.{caller}").__name__
    assert f"eigenfit._backend.{called}" in jit._reached(module, set())


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 100])
def test_a_truncated_cache_is_compiled_again(pattern, length, installed, tmp_path):
    installed()
    for path in tmp_path.rglob(pattern):
        os.truncate(path, length)
    assert [installed(), installed()] == [(22, False), (22, True)]


def test_a_full_disk_neither_stops_a_loop_nor_leaves_old_code(installed, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    installed()
    upgrade(tmp_path / "loop.py", "2 *", "20 *")
    with monkeypatch.context() as patch:
        patch.setattr("numba.core.caching.IndexDataCacheFile._save_data", full)
        assert installed() == (220, False)
    assert installed() == (220, False)


def test_code_for_another_signature_is_not_loaded(installed, tmp_path):
    """Two processes that save at once can give one file's name to different signatures."""
    assert [installed(10), installed(0.25)] == [(22, False), (2.5, False)]
    of_integers, of_floats = sorted(tmp_path.rglob("loop.run*.nbc"))
    of_floats.write_bytes(of_integers.read_bytes())
    assert [installed(0.25), installed(0.25)] == [(2.5, False), (2.5, True)]


@pytest.mark.parametrize(
    "hook", ["FunctionCache", "IndexDataCacheFile.load", "Cache._index_key", "Cache._load_overload"]
)
def test_loops_run_uncached_if_numbas_hooks_change(hook, installed, monkeypatch):
    numba.njit(lambda: 0)()  # Numba's compiler needs the hooks while it is first imported.
    monkeypatch.delattr(f"numba.core.caching.{hook}")
    assert [installed(), installed()] == [(22, False), (22, False)]


@pytest.mark.parametrize(("is_wide", "size"), [(False, 4), (True, 8)])
def test_lapack_gets_integers_as_wide_as_scipys(is_wide, size, monkeypatch):
    config, seen = {"Build Dependencies": {"blas": {"cython blas ilp64": is_wide}}}, []
    monkeypatch.setattr(scipy, "show_config", lambda mode: config)
    monkeypatch.setattr(linalg, "_integer", linalg._integer.__wrapped__)
    monkeypatch.setattr(linalg, "_routine", lambda *_: lambda *pointers: seen.extend(pointers))
    linalg.factorise(np.eye(3).T)
    integers = [seen[i]._obj for i in (1, 3, 4)]  # the order, the leading dimension, the status
    assert [(n.value, ctypes.sizeof(n)) for n in integers] == [(3, size), (3, size), (0, size)]


def test_finufft_is_imported_only_for_high_degrees():
    code = """
import sys
import eigenfit as ef
[getattr(ef, name) for name in ef.__all__]
sys.exit("finufft" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("system", "error", "status"),
    [
        ("linux", BrokenPipeError(errno.EPIPE, "Broken pipe"), 141),
        ("win32", OSError(errno.EINVAL, "Invalid argument"), 141),
        ("win32", OSError(errno.EINVAL, "Invalid argument", "what?.csv"), 2),
        ("linux", OSError(errno.EINVAL, "Invalid argument"), 2),
    ],
)
def test_only_a_closed_pipe_ends_quietly(system, error, status, tmp_path, monkeypatch, capsys):
    with (tmp_path / "out").open("w") as out:
        streams = SimpleNamespace(platform=system, stdout=out, stderr=sys.stderr)
        monkeypatch.setattr(console, "sys", streams)
        context = SimpleNamespace(params={"quiet": True})
        with pytest.raises(typer.Exit) as ending, console.running(context):
            raise error
    assert ending.value.exit_code == status
    assert ("Invalid argument" in capsys.readouterr().err) == (status == 2)


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cpus", lambda: 2)
    with threadpool_limits(2, user_api="blas"):
        yield


@pytest.mark.thread_limits
def test_a_cpu_quota_holds_the_pool_and_blas(two_threads, monkeypatch):
    regressor = ef.SpectralRegressor  # importing it may load more libraries
    seen, before = set(), threadpool_info()

    def kernel(A, B):
        seen.update([threads.thread_count(), *threads._blas_threads()])
        return A @ B.T

    monkeypatch.setattr(threads, "_cpus", lambda: 1)
    regressor(kernel).fit(*oracles.table(20))
    assert seen == {1}
    assert threadpool_info() == before


def test_the_quota_is_the_one_that_joblib_reads(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    assert threads._cpus.__wrapped__() == 37


@pytest.mark.parametrize("value", ["0", "", "-1", "many", "²"])
@pytest.mark.thread_limits
def test_a_meaningless_thread_limit_is_unset(value, two_threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads.thread_count() == 2


class Mkl(threading.local):
    """As threadpoolctl presents MKL: each thread has a limit of its own."""

    internal_api, num_threads = "mkl", 8

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.mark.thread_limits
def test_workers_run_mkl_serially(two_threads, monkeypatch):
    mkl, controller = Mkl(), threads._blas()
    monkeypatch.setattr(controller, "lib_controllers", [mkl])
    monkeypatch.setattr(threads, "_shared", threads._Shared())
    with threads._shared.pool as pool:
        assert pool.submit(lambda: mkl.num_threads).result() == 1
    assert mkl.num_threads == 8


def test_memory_high_is_a_limit(tmp_path):
    group = tmp_path / "sys/fs/cgroup"
    group.mkdir(parents=True)
    (group / "memory.max").write_text("max\n")
    (group / "memory.high").write_text("456\n")
    assert resources._cgroup_limits(tmp_path) == [456]


@pytest.mark.parametrize(
    ("system", "machine", "takes_latest"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_intel_macs_get_the_last_numba_with_wheels(system, machine, takes_latest):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    platform = {"sys_platform": system, "platform_machine": machine}
    bounds = [
        wanted.specifier
        for wanted in map(Requirement, project["project"]["dependencies"])
        if wanted.name == "numba" and (not wanted.marker or wanted.marker.evaluate(platform))
    ]
    assert all("0.62.1" in bound for bound in bounds)
    assert all("0.63.0" in bound for bound in bounds) == takes_latest
