import os
from pathlib import Path

import numpy as np
import zarr
from scipy.spatial.distance import cdist

import dfuzzy
from tests import plain

LIMIT, CHUNK = 2**30, (2**16, 32)  # of each of two workers; 16 MiB


def peak_bytes():
    """This process's peak memory since the last call."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    Path("/proc/self/clear_refs").write_text("5")
    return int(status["VmHWM"].split()[0]) * 1024


def has_spilled(dask_worker):
    return any("disk-write" in metric for metric in dask_worker.data.cumulative_metrics)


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
    tenth, _, _ = write_store(tmp_path / "tenth.zarr", 51)
    array, truth, n_distant = write_store(tmp_path / "in.zarr", 512)
    assert array.nbytes >= 4 * 2 * LIMIT
    config = {"kind": "local", "n_workers": 2, "threads_per_worker": 1, "memory_limit": f"{LIMIT}B"}
    model, peaks = dfuzzy.FuzzyCMeans(5, random_state=0), []

    with dfuzzy.connect(config) as client:
        pids = client.run(os.getpid)
        for X in (tenth, array):
            model.fit(X).to_zarr(X, tmp_path / "out.zarr", memberships="uint8", overwrite=True)
            peaks.append(np.array([peak_bytes(), max(client.run(peak_bytes).values())]))
        plan = model.plan(array)
        assert client.run(os.getpid) == pids
        assert not any(client.run(has_spilled).values())

    print("peak MiB of the client and of a worker:", [(x // 2**20).tolist() for x in peaks])
    assert max(worker for _, worker in peaks) < 0.7 * LIMIT  # Dask pauses from 0.8
    assert plan.n_resident < len(plan.block_bytes) == 512
    assert peaks[1][1] <= plan.peak_bytes
    assert (peaks[1] < peaks[0] + 256 * 2**20).all()  # for 7 GiB more data
    assert cdist(truth, model.cluster_centers_).min(axis=1).max() < 0.1
    labels = zarr.open(tmp_path / "out.zarr")["label"][:]
    assert np.bincount(labels).tolist() == model.cluster_sizes_.tolist()
    assert model.cluster_sizes_.min() == n_distant
