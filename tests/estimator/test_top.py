"""Each row's best clusters, predicted and stored."""

import dask.array as da
import dask.dataframe as dd
import nibabel
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy.spatial.distance import cdist

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans
from dfuzzy.cli.main import commands


@pytest.fixture(scope="module")
def rows():
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[7] = np.nan
    return X


@pytest.fixture(scope="module")
def model(rows):
    return FuzzyCMeans(9, m=1.5, random_state=0).fit(rows)


@pytest.mark.parametrize("n", [1, 3, 9, 20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_best_are_the_largest_memberships(model, rows, n, dtype):
    rows = rows.astype(dtype)
    labels, shares = model.predict_top(rows, n)
    every = model.predict_proba(rows)
    order = np.argsort(-every, axis=1, kind="stable")[:, :n]
    np.testing.assert_array_equal(shares, np.take_along_axis(every, order, 1))
    order[7] = -1
    np.testing.assert_array_equal(labels, order)
    assert labels.dtype == np.int32


def test_equal_memberships_go_by_distance(rows):
    model = KMeans(40, random_state=0).fit(rows := rows[8:])
    labels, shares = model.predict_top(rows, 4)
    np.testing.assert_array_equal(labels, np.argsort(model.transform(rows), axis=1)[:, :4])
    assert (shares == [1, 0, 0, 0]).all()


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("noise", [None, 0.5])
def test_a_search_among_many_centres_finds_the_same(width, noise):
    X = np.random.default_rng(0).integers(-99, 99, (2000, width)) / 8  # exact, and with ties
    centers = np.unique(X, axis=0)[::2][:701]
    model = KMeans(701, init=centers, noise=noise, tol=0, max_iter=1).fit(X)
    model.cluster_centers_ = centers
    squares = cdist(X, centers, "sqeuclidean")
    labels, shares = model.predict_top(X, 3)
    np.testing.assert_array_equal(labels, squares.argsort(axis=1, kind="stable")[:, :3])
    expected = np.eye(701)[labels[:, 0]] * (squares.min(axis=1) <= (noise or np.inf) ** 2)[:, None]
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_array_equal(shares, np.take_along_axis(expected, labels, 1))


def test_possibilistic_c_means_ranks_typicalities(iris):
    model = dfuzzy.PossibilisticCMeans(2, random_state=0).fit(iris)
    labels, shares = model.predict_top(iris, 1)
    np.testing.assert_array_equal(labels[:, 0], model.labels_)
    np.testing.assert_array_equal(shares[:, 0], model.predict_typicality(iris).max(axis=1))


def test_the_pair_takes_the_form_of_the_input(model, rows):
    labels, shares = model.predict_top(rows, 2)
    frame = pd.DataFrame(rows, np.arange(600) * 2)
    for X in (da.from_array(rows, (250, 3)), frame, dd.from_pandas(frame, 3)):
        found = model.predict_top(X, 2)
        assert type(found[0]) is type(X)
        np.testing.assert_array_equal(found[0], labels)
        np.testing.assert_allclose(found[1], shares)
    found = model.predict_top(xr.DataArray(rows, dims=("site", "band")), 2)
    assert found[0].dims == found[1].dims == ("site", "top_rank")


@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet", "parquet/", "tif"])
def test_every_format_stores_the_best(rows, ending, tmp_path):
    coords = {"y": np.arange(20.0)[::-1], "x": np.arange(30.0)}
    image = xr.DataArray(rows.T.reshape(3, 20, 30), coords, ("band", "y", "x"))
    model = FuzzyCMeans(9, m=1.5, feature_dims="band", random_state=0).fit(image)
    for _ in range(2):  # the second knows the first for its own
        model.to_file(image, path := f"{tmp_path}/r.{ending}", memberships="top3", overwrite=True)
    result, (labels, shares) = dfuzzy.open_result(path), model.predict_top(image, 3)
    assert set(result.data_vars) == {"label", "top_label", "top_membership", "centers"}
    assert result.top_label.dtype == np.int32
    np.testing.assert_array_equal(result.top_label.transpose(*labels.dims), labels)
    np.testing.assert_allclose(result.top_membership.transpose(*shares.dims), shares, 1e-6)


def test_a_scan_stores_the_best(rows, tmp_path):
    nibabel.save(nibabel.Nifti1Image(rows.reshape(6, 10, 10, 3), np.eye(4)), tmp_path / "in.nii")
    model = FuzzyCMeans(4, random_state=0).fit(tmp_path / "in.nii")
    model.to_file(tmp_path / "in.nii", tmp_path / "r.nii", memberships="top2")
    labels = model.predict_top(tmp_path / "in.nii", 2)[0]
    stored = dfuzzy.open_result(tmp_path / "r.nii").top_label
    np.testing.assert_array_equal(stored.transpose(*labels.dims), labels)


def test_workers_store_the_best(model, rows, client, tmp_path):
    model.to_zarr(da.from_array(rows, (250, 3)), tmp_path / "r.zarr", memberships="top2")
    stored = dfuzzy.open_result(tmp_path / "r.zarr").top_label
    np.testing.assert_array_equal(stored, model.predict_top(rows, 2)[0])


def test_the_command_writes_the_best_to_text(rows, tmp_path):
    pd.DataFrame(rows, columns=["a", "b", "top_label"]).to_csv(data := tmp_path / "in.csv")
    words = ["fit", str(data), str(tmp_path / "r.csv"), "--clusters", "4", "--overwrite"]
    for _ in range(2):
        done = CliRunner().invoke(commands, [*words, "--features", "a,b", "--memberships", "top2"])
        assert done.exit_code == 0, done.output
    names = "input_top_label label top_label_0 top_label_1 top_membership_0 top_membership_1"
    assert list(pd.read_csv(tmp_path / "r.csv"))[1:] == names.split()
    assert "top3" in CliRunner().invoke(commands, [*words, "--memberships", "top0"]).output


def test_a_count_below_one_is_refused(model, rows, tmp_path):
    with pytest.raises(ValueError, match="n must be a whole number"):
        model.predict_top(rows, 0)
    with pytest.raises(ValueError, match="'top3'"):
        model.to_zarr(rows, tmp_path / "r.zarr", memberships="top0")
