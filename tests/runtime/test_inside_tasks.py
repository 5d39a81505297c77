"""dfuzzy inside Dask's tasks, and users' annotations inside dfuzzy's."""

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster, get_worker, worker_client
from numpy.testing import assert_array_equal

from dfuzzy import KMeans, open_result
from dfuzzy.runtime import memory
from tests.conftest import LOOPBACK
from tests.stores import after_passes

N_ROWS = 200_000
LABELS = np.arange(N_ROWS) % 2
ROWS = np.random.default_rng(0).normal(size=(N_ROWS, 8)) + 20 * LABELS[:, None]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tasks") / "a.zarr"
    zarr.create_array(path, data=ROWS, chunks=(20_000, 8))
    return path


def labels_of(X):
    return np.asarray(KMeans(2).fit(X).labels_)


def on_each_thread(client, function, *arguments):
    futures = [client.submit(function, *arguments, pure=False) for _ in range(3)]
    return [future.result(timeout=60) for future in futures]


def test_fits_on_every_thread_of_a_cluster(path, client):
    assert_array_equal(on_each_thread(client, labels_of, path), [LABELS] * 3)


def test_a_task_plans_for_its_own_thread_and_worker(path, client):
    def plan():
        machines = KMeans(2).plan(path).machines
        return machines, get_worker().memory_manager.memory_limit

    machines, limit = client.submit(plan).result()
    assert machines == memory.Machines(1, 1, limit)


def test_a_task_may_ask_for_the_cluster(path, client):
    def fit():
        with worker_client() as own, own.as_current():
            return KMeans(2).plan(path).machines.workers, labels_of(path)

    for n_workers, labels in on_each_thread(client, fit):
        assert n_workers == 2
        assert_array_equal(labels, LABELS)


@pytest.mark.parametrize("way", ["persisted", "shuffled"])
def test_tasks_fit_what_needs_the_cluster(way, path, client):
    X = da.from_zarr(path)
    X = X.persist() if way == "persisted" else X.rechunk((-1, 2), method="p2p")
    fit = lambda: KMeans(2).fit(X).cluster_sizes_  # noqa: E731
    assert_array_equal(on_each_thread(client, fit), [[N_ROWS / 2] * 2] * 3)


def test_tasks_fit_lazy_tables(client, tmp_path):
    pd.DataFrame(ROWS[:1000], columns=list("abcdefgh")).to_parquet(tmp_path / "a.parquet")

    def fit():
        return KMeans(2).fit(dd.read_parquet(tmp_path / "a.parquet")).labels_.compute()

    assert_array_equal(on_each_thread(client, fit), [LABELS[:1000]] * 3)


@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet"])
def test_predictions_and_writes_in_tasks(ending, path, client, tmp_path):
    model = KMeans(2).fit(ROWS)

    def write(number):
        model.to_file(path, out := tmp_path / f"{number}.{ending}")
        return open_result(out).label.values, np.asarray(model.predict(path))

    for future in client.map(write, range(2)):
        assert_array_equal(future.result(timeout=60), [LABELS] * 2)


def test_joblib_s_dask_backend(path, client):
    with joblib.parallel_config(backend="dask"):
        found = joblib.Parallel(timeout=60)(joblib.delayed(labels_of)(path) for _ in range(3))
    assert_array_equal(found, [LABELS] * 3)


@pytest.mark.parametrize("scheduler", ["threads", "sync"])
def test_delayed_fits_without_a_cluster(scheduler, path):
    fits = [dask.delayed(lambda X=X: labels_of(X))() for X in (path, ROWS, da.from_zarr(path))]
    with dask.config.set(scheduler=scheduler, num_workers=2):
        assert_array_equal(dask.compute(*fits), [LABELS] * 3)


@pytest.mark.parametrize("chunks", [(100_000, 8), (N_ROWS, 1)], ids=["rows", "slabs"])
def test_retries_are_kept(chunks, client, tmp_path, monkeypatch):
    def flaky(block, block_id=None):
        if not (flag := tmp_path / str(block_id)).exists() and sum(block_id) == 1:
            flag.touch()
            raise ConnectionError("try again")
        return block

    monkeypatch.setattr(memory.Machines, "working_bytes", 2**25)
    stored = da.from_zarr(zarr.create_array(tmp_path / "a.zarr", data=ROWS, chunks=chunks))
    with dask.annotate(retries=1):
        X = stored.map_blocks(flaky, meta=ROWS[:0])
    assert KMeans(2).fit(X).n_samples_ == N_ROWS
    assert len(list(tmp_path.glob("(*)"))) == 1


@pytest.fixture(scope="module")
def unlike_workers():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers:
        with Client(workers, set_as_default=False) as client:
            chosen = min(client.nthreads())

            async def give(dask_worker):
                await dask_worker.set_resources(disk=1)

            client.run(give, workers=[chosen])
        yield workers, chosen


@pytest.mark.parametrize("name", ["workers", "resources"])
def test_reads_run_where_their_user_says(name, unlike_workers, path, tmp_path):
    def read(block):
        with (tmp_path / "readers").open("a") as file:
            print(get_worker().address, file=file)
        return block

    def check():
        assert all(client.has_what().values())  # yet every worker keeps its share

    cluster, chosen = unlike_workers
    rows = da.from_zarr(path).rechunk((100_000, 8))
    with dask.annotate(**{name: [chosen] if name == "workers" else {"disk": 1}}):
        X = xr.DataArray(rows.map_blocks(read, meta=ROWS[:0]), dims=("row", "feature"))
    with Client(cluster) as client, after_passes({1: check}):
        KMeans(2).fit(X).to_zarr(X, tmp_path / "out.zarr")
    assert set((tmp_path / "readers").read_text().split()) == {chosen}
    assert_array_equal(xr.open_zarr(tmp_path / "out.zarr").label, LABELS)
