"""Runs tasks on a Dask cluster, and gives their results in order."""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from enum import Enum
from itertools import islice, takewhile
from typing import Any

from xplainer import _core
from xplainer._errors import Error, require

# One request for each result would take longer than merging it.
FETCHED_AT_ONCE = 64
PATIENCE_S = 0.02


class NoResult(Enum):
    NOT_YET = 1
    WORKERS_DIED = 2


def check_version(version: str) -> None:
    """Runs on a worker."""
    if version != _core.version:
        raise Error(f"a worker has xplainer {_core.version}, not {version}; install the same one")


def connect(scheduler: str) -> Any:
    """Dask's own time limit does not hold for a server of another kind that stays silent."""
    distributed = require("distributed", "--scheduler", "cluster")
    dask = require("dask", "--scheduler", "cluster")
    client: Future[Any] = Future()

    def attempt() -> None:
        try:
            client.set_result(distributed.Client(scheduler, set_as_default=False))
        except Exception as error:
            client.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    patience_s = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    if wait([client], patience_s + 1).not_done:
        raise OSError("what listens there does not speak Dask's protocol")
    return client.result()


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    try:
        client = connect(scheduler)
    except (OSError, ValueError) as error:
        raise Error(
            f"{scheduler}: no Dask scheduler answers: {error}; check --scheduler"
        ) from error
    with client:
        yield client


def results_of(client: Any, scheduler: str, tasks: Iterable[Any]) -> Generator[Any, None, None]:
    """It says NOT_YET now and then, so that the caller can be interrupted."""
    distributed = require("distributed", "--scheduler", "cluster")
    futures = deque(tasks)
    del tasks
    while futures:
        try:
            first = islice(futures, FETCHED_AT_ONCE)
            if ready := list(takewhile(lambda future: future.status == "finished", first)):
                results = client.gather(ready)
            elif futures[0].done():
                results = [futures[0].result()]
            else:
                time.sleep(PATIENCE_S)
                yield NoResult.NOT_YET
                continue
        except distributed.KilledWorker:
            results = [NoResult.WORKERS_DIED]
        except CancelledError as error:
            raise Error(f"{scheduler}: the scheduler went away; start it, and try again") from error
        except Error:
            raise
        # Dask passes on whatever went wrong on another machine.
        except Exception as error:
            raise Error(
                f"{scheduler}: {type(error).__name__}: {error}; the scheduler and its workers "
                "must be running, and have xplainer installed"
            ) from error
        for result in results:
            futures.popleft()
            yield result
