"""Starting or joining the Dask cluster that `--run-on` names."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml


@contextlib.contextmanager
def connect(run_on: str | os.PathLike[str] | Mapping[str, Any]) -> Iterator[Any]:
    """A client of a scheduler's address, or of the cluster that a YAML file or mapping describes.

    A cluster that this starts is closed when the `with` block ends.
    """
    from distributed import Client, LocalCluster

    if isinstance(run_on, Mapping):
        config = dict(run_on)
    elif Path(run_on).suffix in (".yaml", ".yml"):
        config = yaml.safe_load(Path(run_on).read_bytes())
    else:
        with Client(os.fspath(run_on)) as client:
            yield client
        return
    if not isinstance(config, dict) or config.pop("kind", None) != "local":
        raise ValueError(f"{run_on} must say `kind: local`")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"} | config
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client
