import gc
import os
import signal
import weakref
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from dfuzzy import FuzzyCMeans
from dfuzzy.runtime import memory
from tests.stores import after_passes, assert_same_fit, eventually, new_model, write_scene

MIB = 2**20


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("memory") / "scene.zarr")


@pytest.fixture(scope="module")
def scene(store):
    return xr.open_zarr(store).scene


@pytest.fixture(scope="module")
def expected(scene):
    return new_model().fit(scene.compute(scheduler="threads"))


@pytest.fixture(autouse=True)
def ctrl_c():
    """A shell's background job ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def noted(scene, note):
    def read(block, block_id=None):
        block = block.copy()
        note(block, block_id)
        return block

    return scene.copy(data=scene.data.map_blocks(read, meta=scene.data._meta))


def held_bytes(client):
    return client.run_on_scheduler(
        lambda dask_scheduler: [worker.nbytes for worker in dask_scheduler.workers.values()]
    )


def test_partial_residency_on_threads_changes_no_bit(scene):
    reads = Counter()
    lazy = noted(scene, lambda block, index: reads.update([index]))
    with dask.config.set(num_workers=1):
        with dask.config.set({"dfuzzy.memory-limit": "820MiB"}):
            plan, partly = new_model().plan(lazy), new_model().fit(lazy)
        assert (plan.n_resident, len(plan.block_bytes)) == (2, 4)  # of two chunks each
        assert sorted(reads.values()) == [1] * 4 + [partly.n_passes_] * 4
    with dask.config.set(num_workers=1):
        assert new_model().plan(lazy).n_resident == 4
        assert_same_fit(partly, new_model().fit(lazy))


def test_no_worker_keeps_more_than_its_room(scene, expected, client, monkeypatch):
    monkeypatch.setattr(memory.Machines, "room_each", lambda self, busy_bytes: 9 * MIB)
    assert new_model().plan(scene).n_resident == 4

    def check():
        eventually(lambda: max(held_bytes(client)) <= 9 * MIB)
        assert min(held_bytes(client)) >= 4 * MIB

    with after_passes({5: check}):
        assert_same_fit(new_model().fit(scene), expected, 1e-5)


def test_what_workers_hold_already_is_not_planned_for(scene, client, monkeypatch):
    monkeypatch.setattr(memory.Machines, "room_each", lambda self, busy_bytes: 9 * MIB)
    other = client.submit(np.ones, MIB)
    other.result()
    assert new_model().plan(scene).n_resident == 2


@pytest.mark.parametrize(
    "chunks", [(8, 1024, 1024), (8, 64, 64), (1, 1024, 1024), (1, 256, 256)], ids=str
)
def test_any_chunking_gives_blocks_of_a_good_size(chunks, expected, client, tmp_path):
    path = write_scene(tmp_path / "in.zarr", chunks=chunks)
    for X in (path, xr.open_zarr(path)):
        sizes = new_model().plan(X).block_bytes
        assert 2 <= len(sizes) <= 16
        assert max(sizes) <= 16 * MIB
        assert_same_fit(new_model().fit(X), expected, 1e-5)


@pytest.mark.parametrize("rows", [128, 16])
def test_persisted_input_is_neither_read_again_nor_copied(rows, scene, expected, client, tmp_path):
    def note(block, index):
        with (tmp_path / "reads").open("a") as file:
            file.write(".")

    persisted = noted(scene, note).chunk(y=rows).persist()
    persisted.sum().compute()
    assert "in memory already" in str(new_model().plan(persisted))
    with after_passes({3: lambda: eventually(lambda: sum(held_bytes(client)) < 33 * MIB)}):
        assert_same_fit(new_model().fit(persisted), expected, 1e-5)
    assert_allclose(persisted.mean(), scene.mean(), 1e-4)  # and it is still there
    assert (tmp_path / "reads").read_text() == "." * 8


def test_input_persisted_on_threads_is_not_copied(scene, expected):
    persisted = scene.chunk(y=16, band=1).persist()
    assert new_model().plan(persisted).is_persisted
    assert not new_model().plan(persisted + 1).is_persisted
    assert_same_fit(new_model().fit(persisted), expected, 1e-5)


@pytest.mark.parametrize("where", ["threads", "client"])
def test_a_job_that_cannot_fit_is_refused_before_any_read(where, request):
    if where == "client":
        request.getfixturevalue("client")
    huge = da.zeros((10**10, 100), chunks=-1).map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0)))
    with pytest.raises(MemoryError, match=r"chunks of 7.28 TiB.* smaller chunks"):
        FuzzyCMeans(3).fit(huge)


def test_a_container_limit_bounds_the_plan(monkeypatch):
    monkeypatch.setattr("distributed.system.memory_limit", lambda: 4 * 2**30)
    with dask.config.set(num_workers=2):
        plan = FuzzyCMeans(3).plan(da.random.random((10**8, 16), chunks=(2**18, 16)))
    assert 0 < sum(plan.block_bytes[: plan.n_resident]) < 2 * 2**30


def fail():
    raise ValueError("a fault")


ENDINGS = {
    "success": (lambda: None, ()),
    "error": (fail, ValueError),
    "interrupt": (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
}


def fit_until(ending, X):
    """The error, whose traceback a notebook would keep, or the model."""
    action, error = ENDINGS[ending]
    try:
        with after_passes({2: action}):
            model = new_model().fit(X)
    except error as caught:
        return caught
    assert not error
    return model


@pytest.mark.parametrize("ending", ENDINGS)
def test_threads_release_everything(ending, scene):
    blocks = []
    kept = fit_until(ending, noted(scene, lambda block, _: blocks.append(weakref.ref(block))))
    gc.collect()
    assert kept is not None
    assert [block() is None for block in blocks] == [True] * 8


def task_count(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


@pytest.mark.parametrize("ending", ENDINGS)
def test_workers_release_everything(ending, store, client):
    kept = fit_until(ending, store)
    eventually(lambda: task_count(client) == 0)
    assert kept is not None


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_workers_release_everything_in_the_middle_of_a_pass(error, scene, client, tmp_path):
    own = os.getpid()

    def stop(block, index):
        if index[1] == 5 and error is ValueError:
            raise ValueError("a fault")
        if index[1] == 5:
            os.kill(own, signal.SIGINT)
            eventually((tmp_path / "stopped").exists)

    with pytest.raises(error) as caught:
        new_model().fit(noted(scene, stop))
    (tmp_path / "stopped").touch()
    eventually(lambda: task_count(client) == 0)
    assert caught.tb


def test_arrays_in_memory_never_reach_the_scheduler(scene, client, tmp_path):
    values = scene.compute(scheduler="threads")
    count = lambda dask_scheduler: dask_scheduler.n_tasks  # noqa: E731
    before = client.run_on_scheduler(count)
    for X in (values, values.values.reshape(8, -1).T):
        model = new_model().fit(X)
        model.predict_proba(X)
        model.to_zarr(X, tmp_path / "out.zarr", overwrite=True)
        assert "this process" in str(model.plan(X))
    assert client.run_on_scheduler(count) == before
