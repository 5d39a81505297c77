import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import xarray as xr
import yaml
from distributed import Security
from distributed.comm import get_address_host

import dfuzzy
from dfuzzy.runtime.clusters.config import worker_certificates
from tests.runtime.test_clusters import refusal
from tests.stores import assert_same_fit, eventually, new_model

NODES = {"tls://10.77.0.1", "tls://10.77.0.2"}
NAMESPACE = "/proc/self/ns/net"


def output(command):
    return subprocess.run(command.split(), capture_output=True, text=True, check=True).stdout


def exposed_ports(node):
    """The sockets of a node's Python processes that listen beyond loopback."""
    lines = output(f"ip netns exec {node} ss --no-header --listening --tcp --numeric --processes")
    ours = [line for line in lines.splitlines() if "sshd" not in line and "slurmd" not in line]
    return [line for line in ours if not line.split()[3].startswith("127.0.0.1:")]


def is_quiet():
    return not exposed_ports("node1") and not exposed_ports("node2")


def check_fit(client, store, expected, folder):
    """Two workers, on two other hosts and over TLS, fit and write as threads do."""
    client.wait_for_workers(2, timeout=120)
    assert {worker.rpartition(":")[0] for worker in client.nthreads()} == NODES
    assert len({os.readlink(NAMESPACE), *client.run(os.readlink, NAMESPACE).values()}) == 3
    model = new_model().fit(store)
    assert_same_fit(model, expected)
    model.to_zarr(store, folder / "out.zarr")
    labels = xr.open_zarr(folder / "out.zarr", chunks=None).label
    xr.testing.assert_equal(labels, expected.predict(xr.open_zarr(store, chunks=None).load()))


def new_certificates(folder):
    folder.mkdir()
    texts = worker_certificates(Security.temporary())
    for name, text in texts.items():
        (folder / name).write_text(text)
    return {name: str(folder / name) for name in texts}


@contextmanager
def running(*commands):
    processes = [subprocess.Popen(command.split()) for command in commands]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_scheduler_and_workers_in_three_namespaces(store, expected, shipped, tmp_path):
    tls, address = new_certificates(tmp_path / "ours"), "tls://10.77.0.10:8786"
    options = " ".join(f"--tls-{name.replace('_', '-')} {path}" for name, path in tls.items())
    options += " --dashboard-address 127.0.0.1:0"
    dask = f"{sys.executable} -m dask"
    worker = f"{dask} worker {address} --nthreads 1 --no-nanny {options}"
    config = shipped("scheduler", address=address, tls=tls, wait=120)
    with running(
        f"{dask} scheduler --host {address} {options}",
        *(f"nsenter --net=/run/netns/{node} {worker}" for node in ("node1", "node2")),
    ):
        with dfuzzy.connect(config) as client:
            check_fit(client, store, expected, tmp_path)
        strangers = [{"tls": new_certificates(tmp_path / "theirs")}, {"tls": False}]
        for change in (*strangers, {"tls": False, "address": "tcp://10.77.0.10:8786"}):
            assert "no scheduler answers" in refusal(config | change | {"wait": 1})


@pytest.fixture
def ssh(shipped):
    eventually(is_quiet)
    return shipped("ssh", hosts=["node1", "node2"], threads_per_worker=1, memory_limit="2GiB")


def test_ssh(ssh, store, expected, tmp_path):
    with dfuzzy.connect(ssh) as client:
        check_fit(client, store, expected, tmp_path)
        # A worker and its nanny on each, and the scheduler on the first: no HTTP server.
        ports = exposed_ports("node1"), exposed_ports("node2")
        assert [len(x) for x in ports] == [3, 2], ports
        for process in psutil.process_iter(["cmdline", "environ"]):
            assert "PRIVATE KEY" not in str(process.info)
    eventually(is_quiet)


@pytest.mark.parametrize(
    ("hosts", "addresses"),
    [(["localhost", "node2"], {"10.77.0.10", "10.77.0.2"}), (["localhost"], {"127.0.0.1"})],
)
def test_ssh_with_localhost_first(hosts, addresses, ssh, store, expected):
    with dfuzzy.connect(ssh | {"hosts": hosts}) as client:
        client.wait_for_workers(len(hosts), timeout=120)
        assert set(map(get_address_host, client.nthreads())) == addresses
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.ip) in addresses
        assert_same_fit(new_model().fit(store), expected, 1e-5)
    eventually(is_quiet)


def test_ssh_hosts_stop_when_the_client_is_killed(ssh):
    code = f"import dfuzzy, os\nwith dfuzzy.connect({ssh}): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    eventually(is_quiet)


def test_ssh_refusals(ssh, tmp_path):
    output(f"ssh-keygen -q -t ed25519 -N= -f {tmp_path}/other")
    (tmp_path / "changed").write_text("node1 " + (tmp_path / "other.pub").read_text())
    (tmp_path / "first").write_text(
        Path("~/.ssh/known_hosts").expanduser().read_text().replace(",node2", "")
    )
    assert "host key of node1 is unknown" in refusal(ssh | {"known_hosts": tmp_path / "changed"})
    assert "host key of node2 is unknown" in refusal(ssh | {"known_hosts": tmp_path / "first"})
    assert "cannot log in to node1" in refusal(ssh | {"username": "nobody"})
    assert "cannot log in to node1" in refusal(ssh | {"port": 23})
    assert "did not start on node1" in refusal(ssh | {"python": "/absent/python"})
    eventually(is_quiet)


@pytest.fixture
def slurm(shipped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    eventually(lambda: output("sinfo --noheader --partition open --format %t").split() == ["idle"])
    yield shipped("slurm", jobs=2, cores=1, memory="2GiB", interface="lan", wait=120)
    eventually(lambda: not output("squeue --noheader"))
    assert not list(Path.home().glob(".dfuzzy-tls-*"))


def test_slurm(slurm, store, expected, tmp_path):
    with dfuzzy.connect(slurm) as client:
        check_fit(client, store, expected, tmp_path)
        assert len(set(client.run(os.getenv, "SLURM_JOB_ID").values())) == 2
        ports = exposed_ports("node1"), exposed_ports("node2")
        assert [len(x) for x in ports] == [2, 2], ports


def test_slurm_from_the_command_line(slurm, store):
    Path("slurm.yaml").write_text(yaml.safe_dump(slurm))
    command = f"{sys.executable} -m dfuzzy fit {store} out.zarr --clusters 4 --run-on slurm.yaml"
    ended = subprocess.run([*command.split(), "--quiet"], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert set(xr.open_zarr("out.zarr").label.values.ravel()) == {0, 1, 2, 3}


def test_slurm_refusals(slurm):
    assert "has had no worker" in refusal(slurm | {"queue": "closed", "wait": 2})
    assert "invalid partition" in refusal(slurm | {"queue": "absent"})
