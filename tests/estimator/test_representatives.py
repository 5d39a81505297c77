"""Each cluster's most central rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans
from dfuzzy.io.storage import paths

ROWS = np.random.default_rng(0).normal(size=(1500, 3))
ROWS[4] = np.nan
TABLE = pd.DataFrame(ROWS, columns=list("abc")).assign(name=[f"n{k}" for k in range(1500)])


def plain(model, X, n):
    """The cluster, row and distance of each representative."""
    labels, distances = np.asarray(model.predict(X)), np.asarray(model.transform(X))
    found = []
    for cluster, line in enumerate(distances.T):
        own = np.flatnonzero(labels == cluster)
        found += [(cluster, row, line[row]) for row in own[line[own].argsort(kind="stable")[:n]]]
    return pd.DataFrame(found, columns=["cluster", "row", "distance"])


@pytest.fixture(scope="module")
def model():
    return KMeans(6, random_state=0).fit(TABLE)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        KMeans(1),
        KMeans(700, metric="cosine", init="random", max_iter=2),
        KMeans(700, noise=0.1, init=ROWS[5:705], max_iter=2),
        FuzzyCMeans(5, noise=0.4),
        dfuzzy.GaussianMixture(3),
    ],
    ids=["one", "many", "many with noise", "fuzzy", "mixture"],
)
def test_they_are_the_nearest_rows_with_each_label(model):
    found, expected = model.fit(ROWS).representatives(ROWS, 3), plain(model, ROWS, 3)
    assert list(found) == ["cluster", "rank", "distance", "row"]
    assert_array_equal(found[["cluster", "row"]], expected[["cluster", "row"]])
    assert_allclose(found["distance"], expected["distance"], atol=1e-12)
    assert_array_equal(found["rank"], found.groupby("cluster").cumcount())


@pytest.mark.parametrize("form", ["pandas", "polars", "file"])
def test_a_table_names_them(model, form, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "SMALL_BYTES", 100)
    TABLE.to_parquet(tmp_path / "in.parquet", row_group_size=400)
    X = {"pandas": TABLE, "polars": pl.from_pandas(TABLE), "file": tmp_path / "in.parquet"}[form]
    found, rows = model.representatives(X, 4), plain(model, TABLE, 4)["row"]
    assert_array_equal(found["row"], rows)
    assert list(found["name"]) == list(TABLE["name"][rows])


def test_workers_name_the_rows_of_a_shuffled_table(model, client):
    shuffled = dd.from_pandas(TABLE, 4).shuffle("a", shuffle_method="tasks")
    found, rows = model.representatives(shuffled, 4), plain(model, TABLE, 4)["row"]
    assert list(found) == ["cluster", "rank", "distance", "index", "name"]
    assert_array_equal(found["index"], rows)
    assert list(found["name"]) == list(TABLE["name"][rows])


def test_a_grid_gives_coordinates():
    coords = {"y": np.arange(30) * 0.5, "height": (("x", "y"), da.arange(1500).reshape(50, 30))}
    grid = xr.DataArray(ROWS.reshape(30, 50, 3), coords, ("y", "x", "band")).chunk(y=7, x=20)
    model = KMeans(4, feature_dims="band", random_state=0).fit(grid)
    y, x = np.divmod(plain(model, ROWS, 2)["row"], 50)
    found = model.representatives(grid, 2)
    assert_array_equal(found[["y", "x", "height"]], np.c_[y * 0.5, x, 30 * x + y])


def test_a_mask_is_kept_to_and_clashing_names_give_way(model):
    table = TABLE.assign(distance="far")
    found = model.representatives(table, 1000, mask=np.arange(1500) < 10)
    assert sorted(found["row"]) == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    assert set(found["input_distance"]) == {"far"}
    assert model.representatives(table, mask=np.zeros(1500)).empty
    with pytest.raises(ValueError, match="n must be a whole number"):
        model.representatives(table, 0)
