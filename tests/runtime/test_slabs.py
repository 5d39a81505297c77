"""Rows whose features lie in many chunks stream within the plan, and decode few times."""

import tracemalloc
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import SchedulerPlugin
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import KMeans
from dfuzzy.fitting.scaling import Treatment
from dfuzzy.io.slabs import in_slabs
from dfuzzy.runtime import memory
from dfuzzy.runtime.jobs import Job
from dfuzzy.runtime.passes import Passes

MIB = 2**20
STEPS, SIDE = 128, 256  # 32 MiB in chunks of 0.25 MiB
DIMS = ("time", "y", "x")


@pytest.fixture(scope="module")
def cube():
    stripes = np.arange(SIDE)[:, None] // 100 + np.linspace(0, 0.1, SIDE)
    return (np.sin(np.arange(STEPS))[:, None, None] * stripes).astype("f4")


@pytest.fixture(scope="module")
def folder(cube, tmp_path_factory):
    path, data = tmp_path_factory.mktemp("slabs"), xr.Dataset({"v": (DIMS, cube)})
    data.to_zarr(path / "a.zarr", encoding={"v": {"chunks": (1, SIDE, SIDE)}}, zarr_format=2)
    data.to_netcdf(path / "a.nc", encoding={"v": {"chunksizes": (1, SIDE, SIDE), "zlib": True}})
    parts = xr.Dataset({f"v{t}": (DIMS, cube[t : t + 4]) for t in range(0, STEPS, 4)})
    parts.chunk().to_zarr(path / "variables.zarr", zarr_format=2)
    return path


@pytest.fixture
def room(monkeypatch):
    def give(size):
        monkeypatch.setattr(memory.Machines, "working_bytes", size)

    give(16 * MIB)
    return give


INPUTS = {
    "zarr path": (lambda folder: folder / "a.zarr", "time"),
    "zarr array": (lambda folder: zarr.open_array(folder / "a.zarr/v"), 0),
    "netcdf": (lambda folder: folder / "a.nc", "time"),
    "xarray": (lambda folder: xr.open_zarr(folder / "a.zarr").v * 1, "time"),
    "features last": (lambda folder: da.from_zarr(folder / "a.zarr/v").transpose(1, 2, 0), -1),
    "two feature axes": (
        lambda folder: da.from_zarr(folder / "a.zarr/v").reshape(-1, 4, SIDE, SIDE),
        (0, 1),
    ),
    "variables": (lambda folder: folder / "variables.zarr", "time"),
}


class Total(Job):
    def __init__(self, padding=0):
        self.padding = padding

    def bind(self, sweep):
        return {"sum": sweep.block.values.sum(0, float), "padding": np.ones(self.padding, "u1")}


def one_pass(model, X, job, scratch=0):
    """The plan, the sums, and the most that was allocated meanwhile."""
    table = model.read(X, {})
    raw = Treatment(None, "skip").raw(table)
    with Passes(table) as passes:
        passes.run(raw, [Total()])  # which compiles, and reads the resident blocks
    with Passes(table, needs=memory.Needs(task_bytes=scratch)) as passes:
        tracemalloc.start()
        try:
            (sums,) = passes.run(raw, [job])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    return memory.plan_memory(table, memory.current_machines()), sums, peak


@pytest.mark.parametrize("name", INPUTS)
def test_a_chunk_for_each_feature_streams_within_the_plan(name, cube, folder, room):
    opener, dims = INPUTS[name]
    with dask.config.set(num_workers=2):
        plan, sums, peak = one_pass(KMeans(3, feature_dims=dims), opener(folder), Total())
    assert_allclose(sums["sum"], cube.sum((1, 2), float))
    graph_bytes = 4 * MIB if name == "variables" else 2 * MIB  # a task for each block of each
    assert peak - graph_bytes <= plan.peak_bytes - memory.PROCESS_BYTES <= 16 * MIB


@pytest.mark.parametrize(
    ("size", "threads", "decodes"), [(16, 1, 3), (16, 2, 6), (32, 8, 3), (96, 2, 1), (900, 2, 1)]
)
def test_chunks_are_decoded_as_seldom_as_memory_allows(size, threads, decodes, cube, room):
    reads = Counter()

    def read(block, block_id=None):
        reads.update([block_id])
        return block.copy()

    room(size * MIB)
    X = da.from_array(cube, (1, -1, -1), name=False).map_blocks(read, meta=cube[:0])
    with dask.config.set(num_workers=threads):
        plan, _, peak = one_pass(KMeans(3, feature_dims=0), X, Total())
    assert set(reads.values()) == {2 * decodes}
    assert peak - 4 * MIB <= plan.peak_bytes - memory.PROCESS_BYTES <= size * MIB
    assert (plan.n_resident == len(plan.block_bytes)) == (decodes == 1)


@pytest.mark.parametrize("where", ["threads", "client"])
def test_slabs_give_the_fit_and_the_labels_of_memory(where, cube, folder, room, request, tmp_path):
    model = KMeans(3, feature_dims=0, init=cube[:, ::100, 0].T)
    expected = model.fit(cube).labels_, model.cluster_centers_
    room(48 * MIB)
    if where == "client":
        request.getfixturevalue("client")
    X = zarr.open_array(folder / "a.zarr/v")
    assert model.plan(X).slab_bytes
    assert_array_equal(model.fit(X).labels_, expected[0])
    assert_allclose(model.cluster_centers_, expected[1], atol=1e-5)
    model.to_zarr(X, tmp_path / "out.zarr")
    assert_array_equal(zarr.open_array(tmp_path / "out.zarr/label")[:], expected[0])


@pytest.mark.parametrize("fuse", [None, False])
def test_slabs_of_any_graph_hold_its_values(fuse):
    values = np.random.default_rng(0).random((7, 11))
    lazy = da.from_array(values, ((2, 0, 5), 4))
    cases = [
        (lazy, values),
        (lazy - lazy.mean(0), values - values.mean(0)),
        (lazy.cumsum(1), values.cumsum(1)),
        (da.concatenate([lazy[:3], lazy[3:] + 1]), values + (np.arange(7) > 2)[:, None]),
    ]
    with dask.config.set({"optimization.fuse.active": fuse}):
        for array, expected in cases:
            assert_allclose(in_slabs(array, ((3, 4), (1, 9, 1))), expected)


@pytest.mark.parametrize("lazy", [True, False])
def test_partial_results_do_not_pile_up_on_threads(lazy, room, monkeypatch):
    monkeypatch.setattr("dfuzzy.runtime.threads._LARGEST_SLICE", 2**14)
    room(MIB)
    X = da.zeros((2**18, 4), chunks=(2**11, 4)) if lazy else np.zeros((2**18, 4))
    with dask.config.set(num_workers=1):
        _, sums, peak = one_pass(KMeans(3), X, Total(MIB), 32 * MIB)
    assert sums["padding"][0] >= 64  # blocks, or slices
    assert peak < (4 + np.log2(int(sums["padding"][0]))) * MIB


def test_partial_results_do_not_pile_up_on_workers(client, room):
    def watch(dask_scheduler):
        class Peak(SchedulerPlugin):
            most = 0

            def transition(self, *args, **kwargs):
                self.most = max(self.most, sum(w.nbytes for w in dask_scheduler.workers.values()))

        dask_scheduler.add_plugin(Peak(), name="peak")

    def end(dask_scheduler):
        return dask_scheduler.plugins.pop("peak").most

    room(MIB)
    client.run_on_scheduler(watch)
    _, sums, _ = one_pass(KMeans(3), da.zeros((2**19, 4), chunks=(2**12, 4)), Total(MIB), 32 * MIB)
    assert sums["padding"][0] == 128
    assert client.run_on_scheduler(end) < 2 * (2 + 7) * MIB  # two workers, seven levels
