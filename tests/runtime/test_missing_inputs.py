"""A store that is gone, or that a worker cannot see, is an error and never fill values."""

import shutil

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from dfuzzy import FuzzyCMeans, KMeans, open_data
from dfuzzy.io.storage.presence import zarr_array_in

LABELS = np.arange(400) // 200
ROWS = np.repeat(8.0 * LABELS[:, None], 3, axis=1)  # the first chunks are all fill, and not stored


def write(path, zarr_format=3):
    data = xr.Dataset({"v": (("row", "feature"), ROWS), "w": ("row", np.ones(400))})
    encoding = {"v": {"chunks": (100, 3), "_FillValue": None}}
    data.to_zarr(path, encoding=encoding, zarr_format=zarr_format, consolidated=False)
    return path


def lazily(path, **options):
    return xr.open_zarr(path, consolidated=False, **options).v


def by_argument(path):
    array = zarr.open_array(f"{path}/v")
    return da.map_blocks(lambda z: z[:], array, chunks=((400,), (3,)), meta=ROWS[:0])


OPENERS = {
    "path": lambda path: f"{path}/v",
    "open_data": lambda path: open_data(path).v,
    "zarr": lambda path: zarr.open_array(f"{path}/v"),
    "dask": lambda path: da.from_zarr(f"{path}/v")[::1, ::-1] * 1,
    "dask inline": lambda path: da.from_zarr(f"{path}/v", inline_array=True),
    "dask optimized": lambda path: dask.optimize(da.from_zarr(f"{path}/v") * 1)[0],
    "argument": by_argument,
    "delayed": lambda path: da.from_delayed(
        dask.delayed(np.asarray)(zarr.open_array(f"{path}/v")), ROWS.shape, float
    ),
    "xarray": lazily,
    "xarray store": lambda path: lazily(zarr.storage.LocalStore(path)),
    "xarray without dask": lambda path: lazily(path, chunks=None)[:, ::-1],
}


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("opener", OPENERS.values(), ids=OPENERS)
def test_lazy_results_of_a_store_that_is_gone(opener, zarr_format, tmp_path):
    X = opener(write(tmp_path / "a.zarr", zarr_format))
    model = FuzzyCMeans(2).fit(X)
    results = model.labels_, model.predict(X), model.predict_proba(X)
    assert_array_equal(results[0], LABELS)
    shutil.rmtree(tmp_path / "a.zarr/v")
    for result in results:
        with pytest.raises(FileNotFoundError, match=r"a\.zarr.* is gone"):
            np.asarray(result)


@pytest.mark.parametrize("name", OPENERS)
def test_workers_in_another_folder_read_a_relative_store(name, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_array_equal(KMeans(2).fit(OPENERS[name](write("a.zarr"))).labels_, LABELS)


def test_a_store_in_this_process_s_memory_is_unseen_by_workers(client, tmp_path):
    array = zarr.create_array(f"memory://{tmp_path.name}", data=ROWS, chunks=(100, 3))
    for X in (array, da.from_zarr(array)):
        with pytest.raises(FileNotFoundError, match="a worker cannot see the input"):
            KMeans(2).fit(ROWS).predict(X).compute()


@pytest.mark.parametrize("rows", [ROWS, da.from_array(ROWS)], ids=["numpy", "dask"])
def test_weights_that_are_gone(rows, tmp_path):
    weights = da.from_zarr(write(tmp_path / "a.zarr") / "w")
    shutil.rmtree(tmp_path / "a.zarr")
    with pytest.raises(FileNotFoundError, match="is gone"):
        KMeans(2).fit(rows, sample_weight=weights)


def test_the_way_through_xarray_s_private_layers_still_leads_to_zarr(tmp_path):
    variable = lazily(write(tmp_path / "a.zarr"), chunks=None).variable
    assert zarr_array_in(variable[::2].T).path == "v"
    assert zarr_array_in(variable.load()) is None
