import os
from pathlib import Path

import numpy as np
import zarr
from scipy.spatial.distance import cdist

import dfuzzy
from tests import plain

LIMIT, CHUNK = 2**30, (2**16, 32)  # of each of two workers; 16 MiB


def strain(dask_worker):
    """A worker's peak memory, and whether it has ever written to disk."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    spilled = any("disk-write" in metric for metric in dask_worker.data.cumulative_metrics)
    return int(status["VmHWM"].split()[0]) * 1024, spilled


def write_store(path, n_chunks):
    """Four groups, and a distant 0.1% in one chunk. The other chunks are links to one file."""
    rows, centers = plain.mixture(*CHUNK, 4, 0.3)
    array = zarr.create_array(
        path, shape=(n_chunks * CHUNK[0], CHUNK[1]), chunks=CHUNK, dtype=float, compressors=None
    )
    array[: CHUNK[0]] = rows
    n_distant = array.shape[0] // 1000
    rows[:n_distant] = 30 + np.random.default_rng(0).normal(0, 0.3, (n_distant, CHUNK[1]))
    array[-CHUNK[0] :] = rows
    for index in range(1, n_chunks - 1):
        (path / f"c/{index}").mkdir()
        os.link(path / "c/0/0", path / f"c/{index}/0")
    return array, np.r_[centers, [[30.0] * CHUNK[1]]], n_distant


def test_a_store_four_times_the_workers_memory(tmp_path):
    array, truth, n_distant = write_store(tmp_path / "in.zarr", 512)
    assert array.nbytes >= 4 * 2 * LIMIT
    config = {"kind": "local", "n_workers": 2, "threads_per_worker": 1, "memory_limit": f"{LIMIT}B"}
    model = dfuzzy.FuzzyCMeans(5, random_state=0)
    model.fit(array[-4 * CHUNK[0] :]).to_zarr(array[:10], tmp_path / "compiled.zarr")

    with dfuzzy.connect(config) as client:
        pids = client.run(os.getpid)
        model.fit(array).to_zarr(array, tmp_path / "out.zarr", memberships="uint8")
        assert client.run(os.getpid) == pids
        for peak, spilled in client.run(strain).values():
            assert peak < 0.7 * LIMIT  # Dask spills from there, and pauses from 0.8
            assert not spilled

    assert cdist(truth, model.cluster_centers_).min(axis=1).max() < 0.1
    labels = zarr.open(tmp_path / "out.zarr")["label"][:]
    assert np.bincount(labels).tolist() == model.cluster_sizes_.tolist()
    assert model.cluster_sizes_.min() == n_distant
