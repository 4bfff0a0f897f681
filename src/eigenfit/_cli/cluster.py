"""The connection to a Dask cluster, with one message for each way in which it fails."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from eigenfit._cli.output import tell

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    if find_spec("distributed") is None:
        raise ValueError("--scheduler needs Dask. Install eigenfit with its extra 'dask'.")
    from distributed import Client, KilledWorker

    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)  # It logs whole tracebacks.
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check that it is running, and "
            "that the address is like tcp://HOST:8786."
        ) from error
    with client:
        try:
            _check_installed(client, address)
            yield
        except KilledWorker as error:
            raise ValueError(
                f"Several workers of {address} died on the same task, most likely for lack of "
                "memory. Give them more, or lower --max-memory."
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ValueError(
                f"Lost the Dask scheduler at {address}. Start it again, and repeat the fit."
            ) from error


def _check_installed(client: Any, address: str) -> None:
    def has_eigenfit() -> bool:  # Local, so that it is sent whole and not by name.
        return find_spec("eigenfit") is not None

    workers = client.run(has_eigenfit)
    found = {f"scheduler at {address}": client.run_on_scheduler(has_eigenfit)}
    found |= {f"worker at {worker}": has for worker, has in workers.items()}
    if lacking := [where for where, has in found.items() if not has]:
        raise ValueError(
            f"The Dask {lacking[0]} cannot import eigenfit. Install the same version on the "
            "scheduler and on every worker."
        )
    if not workers:
        tell([f"Waiting for workers to join {address}."])
