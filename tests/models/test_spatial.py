"""The spatial model, against the published objective and on real images."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import dfuzzy
from dfuzzy import FuzzyCMeans, SpatialCMeans
from dfuzzy.io.scenes import Scenes
from tests import plain
from tests.cli.test_cli import run
from tests.io.test_windows import plain_windows

TRUTH = np.indices((40, 45)).sum(axis=0) // 28
CENTERS = np.array([[10.0, 30], [11, 31], [13, 30]])


def image(noise):
    return np.random.default_rng(0).normal(CENTERS[TRUTH], noise)


@pytest.mark.parametrize("neighbors", ["mean", "median"])
@pytest.mark.parametrize("chunks", [None, (7, 11, 1), (1, 45, 2)])
@pytest.mark.parametrize("scale", [None, "standard"])
def test_it_iterates_the_published_objective(neighbors, chunks, scale):
    assert_published(neighbors, chunks, scale)


def test_on_workers(client):
    assert_published("mean", (13, 20, 2), None)


def assert_published(neighbors, chunks, scale):
    X, mask = image(0.5), np.random.default_rng(1).random(TRUTH.shape) < 0.9
    X[5:9, 5:20, 0] = np.nan
    kept = mask & ~np.isnan(X[..., 0])
    unit = X[kept].std(axis=0) if scale else 1
    around = plain_windows(np.where(kept[..., None], X, np.nan), (1, 1), neighbors)
    x, y, centers = X[kept] / unit, around[kept] / unit, (CENTERS + 0.3) / unit
    for _ in range(4):
        pull = plain.pull(
            plain.squared(x, centers) + 2.5 * plain.squared(y, centers), 2, 1 + 0 * x[:, 0]
        )
        centers = plain.means((x + 2.5 * y) / 3.5, pull)
    cost = plain.squared(x, centers) + 2.5 * plain.squared(y, centers)

    X = da.from_array(X, chunks) if chunks else X
    model = SpatialCMeans(m=2, alpha=2.5, neighbors=neighbors, scale=scale)
    plain.textbook(model, CENTERS + 0.3, 4).fit(X, mask=mask)
    assert_allclose(model.cluster_centers_, centers * unit, rtol=1e-10)
    assert model.objective_ == pytest.approx((plain.memberships(cost, 2) ** 2 * cost).sum())
    assert_allclose(np.asarray(model.predict_proba(X, mask=mask))[kept], plain.memberships(cost, 2))
    assert_allclose(np.asarray(model.transform(X, mask=mask))[kept], np.sqrt(cost / 3.5))


def test_alpha_follows_the_noise():
    fits = [SpatialCMeans(3, random_state=0).fit(image(noise)) for noise in (0, 0.1, 0.3, 0.6)]
    alphas = [fit.alpha_ for fit in fits]
    assert alphas[0] == 0
    assert alphas[1] < 1 < alphas[2] < alphas[3]
    assert np.mean(fits[-1].labels_ == TRUTH) > 0.95
    assert np.mean(FuzzyCMeans(3, random_state=0).fit_predict(image(0.6)) == TRUTH) < 0.9


def test_a_clean_image_keeps_its_thin_lines():
    X = image(0.05)
    X[3], X[:, 40] = CENTERS[2], CENTERS[0]
    labels = [kind(3, random_state=0).fit_predict(X) for kind in (FuzzyCMeans, SpatialCMeans)]
    assert_array_equal(*labels)


def test_rows_with_gaps_are_clustered_by_what_they_have():
    X = image(0.3)
    X[::3, ::2, 1] = np.nan
    model = SpatialCMeans(3, missing="partial", random_state=0).fit(X)
    assert np.mean(model.labels_ == TRUTH) > 0.97
    assert_allclose(model.cluster_centers_, CENTERS, atol=0.1)


def test_noise_and_select():
    X = image(0.3)
    X[10, 10] = 500
    model = SpatialCMeans(noise="auto", random_state=0)
    best = dfuzzy.select(model, X, range(2, 6)).best
    assert (best.n_clusters, best.n_noise_, best.labels_[10, 10]) == (3, 1, -1)


def test_times_are_no_neighbours_unless_named():
    times = {"visit": pd.date_range("2020", periods=2)}
    cube = xr.DataArray([image(0.4), image(0.4)[::-1]], times, ("visit", "y", "x", "band"))
    model = SpatialCMeans(3, alpha=5, random_state=0).fit(cube)
    assert_array_equal(model.labels_[1], model.predict(cube[1]))
    assert_array_equal(model.labels_, model.predict(cube.drop_vars("visit").rename(visit="month")))
    apart = model.set_params(neighbors="mean").transform(cube)
    together = model.set_params(spatial_dims=["visit", "y", "x"]).transform(cube)
    assert not np.allclose(together, apart)
    assert_allclose(together, model.set_params(spatial_dims=None).transform(cube.values))


def test_each_scene_has_windows_of_its_own():
    whole = xr.DataArray(image(0.5), dims=("y", "x", "band"))
    scenes = Scenes({"a": whole[:25], "b": whole[25:, 5:]}, ".zarr")
    model = SpatialCMeans(3, random_state=0).fit(scenes)
    assert model.alpha_ > 1
    for name, scene in scenes.items():
        assert_array_equal(model.labels_[name], model.predict(scene))


def test_a_table_has_no_neighbours_but_a_sequence_has():
    rows = image(0.4)[:, :28].transpose(1, 0, 2).reshape(-1, 2)
    with pytest.warns(dfuzzy.DataWarning, match="no grid"):
        model = SpatialCMeans(3, m=2, tol=1e-7, random_state=0).fit(rows)
    assert model.alpha_ == 0
    assert_array_equal(model.labels_, FuzzyCMeans(3, m=2, tol=1e-7).fit_predict(rows))
    assert model.set_params(spatial_dims=0).fit(rows).alpha_ > 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"window": 4}, "window must be odd"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"neighbors": "mode"}, "neighbors must be one of"),
        ({"spatial_dims": [0, 4]}, "spatial_dims must be some of the sample dimensions 0, 1, 2, 3"),
        ({}, "at most 3 dimensions"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        SpatialCMeans(2, **parameters).fit(image(1).reshape(4, 10, 5, 9, 2))


@pytest.mark.parametrize("ending", ["zarr", "nc"])
def test_the_command_line(tmp_path, ending):
    scene = xr.DataArray(image(0.5), dims=("y", "x", "band"), name="scene")
    scene.chunk(y=16).to_zarr(tmp_path / "in.zarr", zarr_format=2)
    options = "--algorithm=spatial --clusters=3 --window=5 --alpha=4 --neighbors=mean"
    result = tmp_path / f"out.{ending}"
    done = run("fit", tmp_path / "in.zarr", result, *options.split(), "--spatial-dims=y,x")
    assert done.exit_code == 0, done.stderr
    model = dfuzzy.load(result)
    assert (model.window, model.alpha_, model.neighbors) == (5, 4, "mean")
    assert_array_equal(dfuzzy.open_result(result).label, model.predict(scene))


def test_single_pixels_of_a_landsat_scene_fall_by_half(real_data):
    def single_pixels(kind):
        model = kind(7, m=1.5, scale="standard", random_state=0)
        labels = np.asarray(model.fit_predict(real_data / "arcachon_landsat8.tif"))
        patches = (ndimage.label(labels == k, np.ones((3, 3)))[0] for k in range(7))
        return sum(np.sum(np.bincount(x.ravel())[1:] == 1) for x in patches)

    assert single_pixels(SpatialCMeans) <= single_pixels(FuzzyCMeans) / 2


def test_a_noisy_brain(real_data):
    clean = dfuzzy.open_data(real_data / "mni152_t1.nii.gz").values[24:174, 24:212, :160]
    brain, rng = clean[..., 0] > 0, np.random.default_rng(0)
    truth = FuzzyCMeans(3, random_state=0).fit_predict(clean[brain])
    real, imaginary = 213 * rng.standard_normal((2, *clean.shape), np.float32)
    for noise, least in ((0, 0.97), (0.03, 0.94), (0.09, 0.91), (0.15, 0.88)):
        scan = np.hypot(clean + noise * real, noise * imaginary)
        labels = SpatialCMeans(3, random_state=0).fit_predict(scan, mask=brain)
        assert np.mean(labels[brain] == truth) >= least
