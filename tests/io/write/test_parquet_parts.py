import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dfuzzy
from dfuzzy.estimator import results
from dfuzzy.io import grid
from dfuzzy.io.storage import paths, store
from tests import plain

ROWS = plain.mixture(3000, 2, 3, 0.2)[0]
TABLE = pd.DataFrame(ROWS, columns=["a", "b"]).assign(
    name=[f"row {k}" for k in range(3000)],
    user_id=pd.array([*range(2999), None], "Int64"),
    when=pd.date_range("2020", periods=3000, tz="UTC"),
)
SCENE = xr.DataArray(
    ROWS.T.reshape(2, 50, 60), {"y": np.arange(50.0), "x": np.arange(60.0)}, ("band", "y", "x")
)


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(results, "PART_BYTES", 2**13)
    monkeypatch.setattr(store, "_CHUNK_BYTES", 2**13)
    monkeypatch.setattr(paths, "SMALL_BYTES", 2**14)
    monkeypatch.setattr(grid, "_SMALL_BYTES", 1)


def new(X):
    is_grid = isinstance(X, xr.DataArray)
    return dfuzzy.FuzzyCMeans(3, m=2, features=None if is_grid else ["a", "b"], random_state=0)


def source(kind, folder):
    TABLE.to_parquet(folder / "in.parquet", row_group_size=500)
    TABLE.to_csv(folder / "in.csv", index=False)
    made = {"pandas": TABLE, "dask": dd.from_pandas(TABLE, 3), "grid": SCENE}
    return (made | {"lazy grid": SCENE.chunk(y=20, x=35)}).get(kind, folder / kind)


def assert_as_one_file(X, folder):
    model = new(X).fit_to_file(X, parts := f"{folder}/parts.parquet/")
    model.to_file(X, whole := folder / "whole.parquet")
    assert len(list(folder.glob("parts.parquet/part-*"))) >= 10
    xr.testing.assert_allclose(dfuzzy.open_result(parts).load(), dfuzzy.open_result(whole).load())
    found, expected = pd.read_parquet(parts), pd.read_parquet(whole)
    if isinstance(X, xr.DataArray):  # its rows come block by block
        found, expected = (x.sort_values(["y", "x"], ignore_index=True) for x in (found, expected))
    pd.testing.assert_frame_equal(found, expected)
    assert np.array_equal(dfuzzy.load(parts.rstrip("/")).cluster_centers_, model.cluster_centers_)


@pytest.mark.parametrize("kind", ["pandas", "dask", "in.parquet", "in.csv", "grid", "lazy grid"])
def test_parts_hold_what_one_file_would(tmp_path, kind):
    assert_as_one_file(source(kind, tmp_path), tmp_path)


def test_workers_write_the_parts(tmp_path, client):
    assert_as_one_file(source("in.parquet", tmp_path), tmp_path)


@pytest.mark.parametrize("is_remote", [False, True])
def test_only_an_untouched_folder_is_replaced(tmp_path, is_remote):
    model, path = new(TABLE).fit(TABLE), f"{'memory:/' * is_remote}{tmp_path}/out.parquet/"
    model.to_file(TABLE, path)
    with pytest.raises(FileExistsError, match="overwrite"):
        model.to_file(TABLE, path)
    model.to_file(TABLE[:10], path, overwrite=True)
    assert len(pd.read_parquet(path)) == dfuzzy.open_result(path).sizes["row"] == 10
    folder = paths.File.at(path)
    folder.fs.pipe_file(f"{folder.path.rstrip('/')}/mine.parquet", b"data")
    with pytest.raises(FileExistsError, match="something other"):
        model.to_file(TABLE, path, overwrite=True)
