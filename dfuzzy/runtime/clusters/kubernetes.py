"""A DaskCluster for the Dask operator. Its default manifest runs commands that Dask has dropped."""

import asyncio
import contextlib
import math
import uuid
from typing import Any

from dask.utils import format_time

from dfuzzy.extras import require_extra
from dfuzzy.runtime.clusters.config import LOOPBACK_HTTP, Config
from dfuzzy.runtime.workers import patience

_COMM_PORT, _DASHBOARD_PORT = 8786, 8787
_SECONDS_TO_DELETE = 60
_SCHEDULER_MEMORY = "2Gi"


def manifest(config: Config) -> dict[str, Any]:
    """The DaskCluster resource."""
    name = f"{config.get('name', 'dfuzzy')}-{uuid.uuid4().hex[:6]}"
    threads, memory = str(config.get("threads_per_worker", 1)), str(config["memory_limit"])
    ports = {"tcp-comm": _COMM_PORT, "http-dashboard": _DASHBOARD_PORT}  # the operator's names
    scheduler = {
        "name": "scheduler",
        "args": [
            *("dask", "scheduler", "--port", str(_COMM_PORT)),
            *("--dashboard-address", f"127.0.0.1:{_DASHBOARD_PORT}"),
        ],
        "ports": [{"name": n, "containerPort": p, "protocol": "TCP"} for n, p in ports.items()],
        "readinessProbe": {"tcpSocket": {"port": "tcp-comm"}, "periodSeconds": 5},
        "resources": {"requests": {"cpu": "1", "memory": _SCHEDULER_MEMORY}},
    }
    worker = {
        "name": "worker",
        "args": [
            *("dask", "worker", "$(DASK_SCHEDULER_ADDRESS)", "--name", "$(DASK_WORKER_NAME)"),
            *("--nthreads", threads, "--memory-limit", memory),
            *("--no-dashboard", "--dashboard-address", LOOPBACK_HTTP),
        ],
        "resources": {part: {"cpu": threads, "memory": memory} for part in ("requests", "limits")},
    }
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
        "ports": [
            {"name": n, "port": p, "targetPort": n, "protocol": "TCP"} for n, p in ports.items()
        ],
    }
    return {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskCluster",
        "metadata": {"name": name},
        "spec": {
            "scheduler": {"spec": _pod(config, scheduler), "service": service},
            "worker": {"replicas": config.get("n_workers", 2), "spec": _pod(config, worker)},
        },
    }


def _pod(config: Config, container: dict[str, Any]) -> dict[str, Any]:
    variables = [{"name": name, "value": value} for name, value in config.get("env", {}).items()]
    container = container | {"image": config["image"], "env": variables}
    pod: dict[str, Any] = {"containers": [container]}
    if "secret" in config:
        container["envFrom"] = [{"secretRef": {"name": config["secret"]}}]
    if "service_account" in config:
        pod["serviceAccountName"] = config["service_account"]
    if "volume_claim" in config:
        claim = {"claimName": config["volume_claim"]}
        pod["volumes"] = [{"name": "data", "persistentVolumeClaim": claim}]
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return pod


def start(config: Config) -> Any:
    """Create the cluster in kubectl's current context. Closing it deletes it."""
    require_extra("kubernetes", "dask_kubernetes")
    from dask_kubernetes.operator import KubeCluster

    seconds = patience()

    class Bounded(KubeCluster):
        async def _start(self) -> None:
            # Its own timeouts never start for a pod that is unschedulable, or lacks its image.
            try:
                await asyncio.wait_for(super()._start(), seconds)
            except Exception:
                with contextlib.suppress(Exception):  # the first error is the one that explains
                    await asyncio.wait_for(self.close(), _SECONDS_TO_DELETE)
                raise

    try:
        return Bounded(
            custom_cluster_spec=manifest(config),
            resource_timeout=math.ceil(seconds),
            quiet=True,
            **config.pick("namespace"),
        )
    except TimeoutError as error:
        raise TimeoutError(
            f"the scheduler's pod did not start in {format_time(seconds)}; `kubectl get events` "
            "says why: check the image, the quota and that the Dask operator runs, or allow longer "
            "with `wait` in the cluster's file"
        ) from error
    except Exception as error:  # its Kubernetes and HTTP clients raise many kinds
        raise RuntimeError(
            f"the Kubernetes cluster did not start ({error}); check that kubectl reaches the "
            "cluster, and that the Dask operator is installed"
        ) from error
