"""Workers as SLURM or PBS jobs, through dask-jobqueue. The scheduler runs in this process."""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dfuzzy.extras import require_extra
from dfuzzy.runtime.clusters.config import LOOPBACK_HTTP, Config, security_of, worker_certificates


@contextlib.contextmanager
def start(config: Config) -> Iterator[Any]:
    """Submit the jobs, and cancel them at the end."""
    require_extra("clusters", "dask_jobqueue")
    import dask_jobqueue
    from distributed.deploy.spec import ProcessInterface

    kind: Any = dask_jobqueue.SLURMCluster if config.kind == "slurm" else dask_jobqueue.PBSCluster
    if not shutil.which(command := kind.job_cls.submit_command):
        raise FileNotFoundError(f"there is no {command} here; run this on the cluster's login node")
    processes = config.get("processes", 1)
    if processes > config["cores"]:
        raise ValueError("a job cannot have more processes than cores")

    class Job(kind.job_cls):
        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)  # or Dask fails on a job that is not marked closed

    async def submit() -> None:
        cluster.scale(jobs=config.get("jobs", 1))
        await cluster._correct_state()  # left to the background, a refusal would only be logged

    with (
        _on_shared_disk(config) as security,
        kind(
            job_cls=Job,
            job_name="dfuzzy",
            processes=processes,
            security=security,
            python=config.get("python", shlex.quote(sys.executable)),
            job_extra_directives=config.get("directives"),
            scheduler_options={"dashboard_address": config.dashboard_address},
            worker_extra_args=["--no-dashboard", "--dashboard-address", LOOPBACK_HTTP],
            **config.pick("cores", "memory", "queue", "account", "walltime", "resource_spec"),
            **config.pick("interface", "local_directory"),
            **{name: os.path.expanduser(x) for name, x in config.pick("log_directory").items()},
        ) as cluster,
    ):
        try:
            cluster.sync(submit)
        except RuntimeError as error:
            reason = " ".join(str(error).rpartition("stderr:")[2].split())
            raise RuntimeError(f"{command} refused the job: {reason}") from error
        yield cluster


@contextlib.contextmanager
def _on_shared_disk(config: Config) -> Iterator[Any]:
    """The keys as files that only this user can read, so that no job script holds them."""
    if (security := config.security()) is None:
        yield None
        return
    shared = Path(config.get("shared_directory", "~")).expanduser().absolute()
    if not shared.is_dir() or shlex.quote(str(shared)) != str(shared):
        raise ValueError(
            f"the jobs cannot get their keys from {shared}; set shared_directory to a folder "
            "that the nodes share, with no space in its path"
        )
    with tempfile.TemporaryDirectory(prefix=".dfuzzy-tls-", dir=shared) as folder:
        texts = worker_certificates(security)
        for name, text in texts.items():
            Path(folder, name).write_text(text)
        yield security_of(**{name: f"{folder}/{name}" for name in texts})
