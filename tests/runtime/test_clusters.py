import os
import socket
import sys
from importlib.resources import files
from pathlib import Path
from unittest.mock import AsyncMock

import dask.array as da
import jsonschema
import kr8s
import pytest
import yaml
from click.testing import CliRunner
from distributed import Client, LocalCluster

import dfuzzy
from dfuzzy.cli.main import commands
from dfuzzy.runtime.clusters import kubernetes
from dfuzzy.runtime.clusters.config import Config, read_config
from tests.conftest import LOOPBACK
from tests.stores import listening

CONFIGS = Path(__file__).parents[2] / "cluster_configs"


def refusal(run_on):
    with pytest.raises((ValueError, OSError, RuntimeError)) as caught, dfuzzy.connect(run_on):
        pass
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_each_kind_has_a_valid_file_and_tls_is_on_where_workers_are_remote():
    configs = {path.stem: read_config(path) for path in CONFIGS.glob("*.yaml")}
    assert set(configs) == {"local", "scheduler", "ssh", "slurm", "pbs", "kubernetes"}
    assert all(config.kind == name for name, config in configs.items())
    assert all(configs[name]["tls"] is True for name in ("ssh", "slurm", "pbs"))
    assert Config({"kind": "ssh", "hosts": ["a"]}).security().require_encryption


@pytest.mark.parametrize("tls", [False, True])
def test_a_local_cluster_listens_on_loopback_only(tls):
    before = set(listening(os.getpid()))
    secured = {"kind": "local", "n_workers": 1, "tls": True}
    with dfuzzy.connect(secured if tls else CONFIGS / "local.yaml") as client:
        pids = client.run(os.getpid)
        addresses = set(listening(os.getpid(), *pids.values())) - before
        assert len(addresses) >= 2 + 3 * len(pids)  # each with an HTTP server, and the nannies
        assert {address.ip for address in addresses} == {"127.0.0.1"}
        assert {worker[:3] for worker in pids} == {"tls" if tls else "tcp"}
    assert set(listening(os.getpid())) <= before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: local\nworker_class: os.system", "'worker_class' is no setting"),
        ("kind: local\npreload: [evil.py]", "never names code"),
        ("kind: local\nhost: 0.0.0.0", "'host' is no setting"),
        ("kind: slurm\njob_script_prologue: [ls]", "never names code"),
        ("kind: slurm\nscheduler_options: {preload: x}", "never names code"),
        ("kind: distributed.LocalCluster", "one of local, scheduler, ssh"),
        ("kind: [local]", "must have a `kind`"),
        ("", "must have a `kind`"),
        ("kind: !!python/name:os.system", "not plain YAML on line 1"),
        ("kind: local\n  n_workers: [", "not plain YAML on line 2"),
        ("\0", "not plain YAML"),
        ("kind: local\nn_workers: two", "n_workers must be a whole number"),
        ("kind: local\nmemory_limit: 8", "a size with its unit"),
        ("kind: local\nmemory_limit: lots", "a size with its unit"),
        ("kind: local\nwait: soon", "wait must be a time"),
        ("kind: local\ntls: {cert: a}", "tls must be true, false"),
        ("kind: local\ntls: {ca_file: a, cert: b, key: c}", "cannot be used"),
        ("kind: slurm\ncores: 2", "needs memory"),
        ("kind: slurm\nwalltime: 1:30:00", "a time in quotes"),
        ("kind: slurm\npython: python; ls", "one word"),
        ('kind: slurm\ndirectives: ["--qos=a\\nls"]', "a list of options"),
        ("kind: ssh\nhosts: node1", "a list of host names"),
        ("kind: ssh\nhosts: [a]\nknown_hosts: false", "known_hosts must be a path"),
        ("kind: scheduler\naddress: 127.0.0.1:1\ntls: true", "has its own certificates"),
        ("kind: kubernetes\ntls: true", "'tls' is no setting"),
    ],
)
def test_a_bad_config_gets_one_line(text, message, tmp_path):
    (tmp_path / "cluster.yaml").write_text(text)
    assert message in refusal(tmp_path / "cluster.yaml")


def test_an_unreachable_scheduler():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        message = refusal({"kind": "scheduler", "address": address, "wait": 0.2})
    assert message.startswith(f"no scheduler answers at {address}")
    assert da.ones(3).sum().compute() == 3  # on threads again


def test_a_scheduler_without_workers():
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        config = {"kind": "scheduler", "address": empty.scheduler_address, "wait": "500ms"}
        assert "has had no worker" in refusal(config)


def test_the_command_line_joins_a_scheduler(cluster, iris, tmp_path):
    da.from_array(iris).to_zarr(tmp_path / "in")
    arguments = f"fit {tmp_path}/in {tmp_path}/out --clusters 3 --dry-run --run-on"
    ended = CliRunner().invoke(commands, [*arguments.split(), cluster.scheduler_address])
    assert "runs on   2 workers" in ended.stdout


@pytest.mark.parametrize(
    ("code", "has"), [("__version__ = '0.0.1'", "dfuzzy 0.0.1"), ("import absent", "no working")]
)
def test_a_worker_with_another_dfuzzy_or_none_is_refused(code, has, iris, tmp_path, monkeypatch):
    (tmp_path / "dfuzzy.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)  # which a new worker inherits
    with LocalCluster(n_workers=1, **LOOPBACK) as cluster, Client(cluster):
        with pytest.raises(RuntimeError, match=f"the worker at .* has {has}.*; install dfuzzy"):
            dfuzzy.KMeans(3).fit(da.from_array(iris))
        assert cluster.scheduler.n_tasks == 0


@pytest.fixture
def fake_pbs(tmp_path, monkeypatch):
    """A qsub that runs its script on this machine."""
    scripts = {
        "qsub": f"cp $1 {tmp_path}/job; setsid bash {tmp_path}/job >/dev/null 2>&1 & echo $!",
        "qdel": "kill -- -$1",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    config = yaml.safe_load((CONFIGS / "pbs.yaml").read_text())
    folders = {"shared_directory": tmp_path, "log_directory": tmp_path}
    return config | folders | {"jobs": 1, "cores": 1, "interface": "lo"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid and the interface lo")
def test_a_pbs_job_starts_a_worker_over_tls(fake_pbs, tmp_path):
    with dfuzzy.connect(fake_pbs | {"queue": "long"}) as client:
        assert [worker[:15] for worker in client.nthreads()] == ["tls://127.0.0.1"]
        (keys,) = tmp_path.glob(".dfuzzy-tls-*")
        assert keys.stat().st_mode & 0o777 == 0o700
    script = (tmp_path / "job").read_text()
    assert "#PBS -q long" in script
    assert "PRIVATE KEY" not in script
    assert not keys.exists()


def closed(schema):
    """The schema, refusing the unknown fields that Kubernetes would drop in silence."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    if schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string"):
        return {"type": ["integer", "string"]}
    if schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def test_the_kubernetes_manifest_fits_the_operators_schema():
    crds = files("dask_kubernetes") / "operator/deployment/helm/dask-kubernetes-operator/crds"
    crd = yaml.load((crds / "daskcluster.yaml").read_text(), yaml.CSafeLoader)["spec"]
    (version,) = crd["versions"]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    extras = {"secret": "s3", "volume_claim": "scenes", "service_account": "a", "env": {"A": 1}}
    settings = yaml.safe_load((CONFIGS / "kubernetes.yaml").read_text()) | extras
    manifest = kubernetes.manifest(Config(settings))
    assert manifest["apiVersion"] == f"{crd['group']}/{version['name']}"
    assert manifest["kind"] == crd["names"]["kind"]
    jsonschema.Draft4Validator(schema).validate(manifest["spec"])

    from distributed.cli import dask_scheduler, dask_worker

    for role, command in (("scheduler", dask_scheduler.main), ("worker", dask_worker.main)):
        container = manifest["spec"][role]["spec"]["containers"][0]
        parsed = command.make_context(role, container["args"][2:]).params
        assert parsed["dashboard_address"].startswith("127.0.0.1:")
    container["resourses"] = {}
    assert not jsonschema.Draft4Validator(schema).is_valid(manifest["spec"])


def test_a_pod_that_never_starts_ends_the_wait_and_the_cluster(monkeypatch):
    """The operator's own client runs here, on a stand-in for Kubernetes' resources."""
    from dask_kubernetes.operator import networking
    from dask_kubernetes.operator.kubecluster import kubecluster

    resource = AsyncMock(**{"exists.return_value": False})
    kind = AsyncMock(return_value=resource, **{"get.return_value": resource})
    absent = AsyncMock(**{"get.side_effect": kr8s.NotFoundError("no pod is running")})
    monkeypatch.setattr(kubecluster, "DaskCluster", kind)
    monkeypatch.setattr(kubecluster.KubeCluster, "_watch_component_status", AsyncMock())
    monkeypatch.setattr(networking, "Pod", absent)
    settings = {"kind": "kubernetes", "image": "absent", "memory_limit": "2GiB", "namespace": "a"}
    assert "pod did not start in 1.00 s" in refusal(settings | {"wait": 1})
    assert absent.get.await_count > 1
    resource.create.assert_awaited_once()
    resource.delete.assert_awaited_once()
