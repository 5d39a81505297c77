"""Checking a cluster's workers, and waiting for them without waiting for ever."""

import asyncio
import concurrent.futures
import contextlib
import logging
import pydoc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.config
from dask.base import get_scheduler
from dask.utils import format_time, parse_timedelta

import dfuzzy

logger = logging.getLogger("dfuzzy")

_WATCH_SECONDS = 0.5


def host_worker() -> Any:
    """The worker whose task this is, or None."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):
            return distributed.get_worker()
    return None


def active_client() -> Any:
    """The `distributed.Client` that Dask would use now, or None.

    A worker's task stays on its thread unless it asks for a client. Many tasks may be fitting at
    once, and each would plan for all of the cluster's memory.
    """
    if host_worker():
        from distributed import Client

        try:
            return Client.current(allow_global=False)
        except ValueError:
            return None
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def patience() -> float:
    """How many seconds a cluster may be without workers."""
    return float(parse_timedelta(dask.config.get("dfuzzy.worker-wait", "10 minutes")))


def require_version(who: str, found: Any, wanted: str = dfuzzy.__version__) -> None:
    """Refuse a process that has another dfuzzy, or none."""
    if found != wanted:
        has = f"dfuzzy {found}" if isinstance(found, str) else "no working dfuzzy"
        raise RuntimeError(
            f"{who} has {has}; install dfuzzy {wanted} for the scheduler and every worker"
        )


def check_workers(client: Any) -> None:
    """Refuse a cluster on which anything lacks this version of dfuzzy."""
    # A function of the standard library, which a process without dfuzzy can still run.
    ask = pydoc.locate, "dfuzzy.__version__"
    for address, version in client.run(*ask, on_error="return").items():
        if not isinstance(version, OSError):  # one that has just died is no obstacle
            require_version(f"the worker at {address}", version)
    require_version("the scheduler", client.run_on_scheduler(*ask))  # it unpickles the tasks


def first_workers(client: Any) -> dict[str, Any]:
    """What the scheduler knows of its workers, as soon as there is one."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        logger.info("waiting for a worker")
        gather(client, [client.submit(int, pure=False)])  # a task wakes an adaptive cluster
    return dict(workers)


@contextlib.contextmanager
def _thread_given_up() -> Iterator[None]:
    """Let a worker run other tasks on the thread of this one, which may be waiting for them."""
    with contextlib.ExitStack() as stack:
        if host_worker():
            from distributed import worker_client

            stack.enter_context(worker_client())
        yield


@_thread_given_up()
def gather(client: Any, futures: Sequence[Any], watch: Callable[[], None] = lambda: None) -> Any:
    """The futures' results, after which they are released. `watch` is called now and then."""
    from distributed import KilledWorker

    async def results() -> Any:
        return await client.gather(futures, asynchronous=True)

    outcome = asyncio.run_coroutine_threadsafe(results(), client.loop.asyncio_loop)
    last_seen = time.monotonic()
    try:
        while not concurrent.futures.wait([outcome], _WATCH_SECONDS).done:
            if client.status != "running":
                raise concurrent.futures.CancelledError
            if client.nthreads():
                last_seen = time.monotonic()
                watch()
            elif time.monotonic() - last_seen > patience():
                raise TimeoutError(
                    f"the cluster has had no worker for {format_time(patience())}; look at the "
                    "queue and the workers' logs, or allow longer with `wait` in the cluster's file"
                )
        return outcome.result()
    except KilledWorker as error:
        raise RuntimeError(
            "several workers in turn died on one block, most likely for lack of memory; "
            "give workers more memory or fewer threads"
        ) from error
    except concurrent.futures.CancelledError as error:
        raise ConnectionError(
            "the scheduler was lost, or data that was scattered to it; run the job again, "
            "with a checkpoint if it is to resume after such a loss"
        ) from error
    finally:
        for future in futures:  # which also ends the gathering, after an interrupt
            future.release()
