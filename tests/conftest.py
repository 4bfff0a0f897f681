import os
from contextlib import nullcontext
from functools import partial

import pytest
from hypothesis import settings

from eigenfit._backend.resources import Effort

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, max_examples=40
)
settings.load_profile("repeatable")

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already fill the cores, and idle BLAS threads spin before they sleep.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(autouse=True)
def _serial_blas(request):
    """BLAS threads that share cores with another test run several times slower than one.

    eigenfit's own pool keeps its threads.
    """
    from eigenfit._backend.threads import serial_blas

    with nullcontext() if request.node.get_closest_marker("thread_limits") else serial_blas():
        yield


@pytest.fixture
def effort(monkeypatch):
    """Call it with lower limits, to reach the routes for large data on few rows."""
    from eigenfit._backend import resources

    return lambda **limits: monkeypatch.setattr(resources, "Effort", partial(Effort, **limits))


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    ) as running:
        yield running
