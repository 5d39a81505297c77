"""Starting or joining the Dask cluster that `--run-on` names."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import dask.config

from dfuzzy.runtime.clusters import kubernetes, queues, ssh
from dfuzzy.runtime.clusters.config import Config, read_config
from dfuzzy.runtime.workers import check_workers, first_workers, patience


@contextlib.contextmanager
def connect(run_on: str | os.PathLike[str] | Mapping[str, Any]) -> Iterator[Any]:
    """A client of a scheduler's address, or of the cluster that a YAML file or mapping describes.

    A cluster that this starts is closed when the `with` block ends.
    """
    config = read_config(run_on)
    # A client that fails to connect leaves itself named as the scheduler, unless that is put back.
    settings = {
        "scheduler": dask.config.get("scheduler", None),
        "dfuzzy.worker-wait": config.get("wait", patience()),
    }
    with dask.config.set(settings), contextlib.ExitStack() as stack:
        if config.kind == "scheduler":
            client = stack.enter_context(_join(config))
        else:
            from distributed import Client

            cluster = stack.enter_context(_STARTERS[config.kind](config))
            client = stack.enter_context(Client(cluster))
        first_workers(client)
        check_workers(client)
        yield client


def _join(config: Config) -> Any:
    from distributed import Client

    address, security = config["address"], config.security()
    if security:
        address = "tls://" + address.rpartition("://")[2]
    try:
        return Client(address, security=security, timeout=min(config.get("wait", 10), 30))
    except (OSError, TypeError) as error:  # Dask's TypeError says that certificates are missing
        raise ConnectionError(
            f"no scheduler answers at {address}; check that it runs there, and that `tls` in the "
            "cluster's file names its certificates if it has any"
        ) from error


def _local(config: Config) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=config.dashboard_address,
        security=config.security(),
        silence_logs=logging.CRITICAL,  # a failed task's error reaches the caller anyway
        **config.pick("n_workers", "threads_per_worker", "memory_limit", "local_directory"),
    )


_STARTERS = {
    "local": _local,
    "ssh": ssh.start,
    "slurm": queues.start,
    "pbs": queues.start,
    "kubernetes": kubernetes.start,
}
