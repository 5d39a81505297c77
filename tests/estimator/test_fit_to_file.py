"""A fit whose closing pass checks the centres and writes the result."""

from collections import Counter

import dask
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.storage import LocalStore

import dfuzzy
from dfuzzy import FuzzyCMeans
from dfuzzy.fitting import policy, solver
from dfuzzy.io import grid
from dfuzzy.io.storage import store
from tests import plain
from tests.stores import after_passes, assert_same_fit, write_scene


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("scene") / "in.zarr")


@pytest.fixture(scope="module")
def exact(scene):
    return FuzzyCMeans(4, m=2, tol=1e-7, random_state=0).fit(xr.load_dataset(scene, engine="zarr"))


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    monkeypatch.setattr(policy, "_LARGEST_SAMPLE", 2**14)
    monkeypatch.setattr(policy, "_LEAST_STRIDE", 2)


def new(**parameters):
    return FuzzyCMeans(4, m=2, random_state=0, **parameters)


def assert_is_result(path, model, scene):
    result, stored = dfuzzy.open_result(path), dfuzzy.load(path)
    np.testing.assert_allclose(result.membership, model.predict_proba(scene), atol=1e-6)
    assert np.array_equal(result.label, model.predict(scene))
    assert np.array_equal(np.bincount(result.label.values.ravel()), stored.cluster_sizes_)
    assert (stored.objective_, stored.converged_) == (model.objective_, True)
    assert_same_fit(stored, model)
    assert [x.name for x in path.parent.iterdir()] == [path.name]


def test_three_reads_give_the_fixed_point_and_its_result(scene, exact, tmp_path, monkeypatch):
    reads, get = Counter(), LocalStore.get

    async def counted(self, key, *more, **named):
        reads[key] += key.startswith("scene/0.")
        return await get(self, key, *more, **named)

    monkeypatch.setattr(LocalStore, "get", counted)
    with dask.config.set({"dfuzzy.memory-limit": "256MiB", "num_workers": 2}):
        assert new().plan(scene).n_resident == 0
        model = new().fit_to_file(scene, path := tmp_path / "out.zarr")
        assert set(reads.values()) - {0} == {3} == {model.n_passes_}
        assert_same_fit(model, new().fit(scene), 1e-7)
    np.testing.assert_allclose(model.cluster_centers_, exact.cluster_centers_, atol=1e-4)
    assert_is_result(path, model, scene)


@pytest.mark.parametrize("ending", ["zarr", "nc"])
def test_a_failed_check_writes_again(scene, exact, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(solver, "_CONFIRMING", 0)
    model = new().fit_to_file(scene, path := tmp_path / f"out.{ending}")
    assert model.n_passes_ == 4
    np.testing.assert_allclose(model.cluster_centers_, exact.cluster_centers_, atol=1e-4)
    assert_is_result(path, model, scene)


def test_workers_write_in_the_closing_pass(scene, exact, tmp_path, client):
    model = new().fit_to_file(scene, path := tmp_path / "out.zarr")
    assert model.n_passes_ == 3
    np.testing.assert_allclose(model.cluster_centers_, exact.cluster_centers_, atol=1e-4)
    assert_is_result(path, model, scene)


def test_a_checkpoint_resumes_before_and_after_the_check(scene, tmp_path):
    def stop():
        raise KeyboardInterrupt

    expected, path = new().fit(scene), tmp_path / "out" / "out.zarr"
    with pytest.raises(KeyboardInterrupt), after_passes({3: stop}):
        new(checkpoint=tmp_path / "checkpoint").fit_to_file(scene, path)
    assert not path.exists()
    for _ in range(2):
        model = new(checkpoint=tmp_path / "checkpoint").fit_to_file(scene, path, overwrite=True)
        assert model.n_passes_ == 2
        assert_same_fit(model, expected)
        assert_is_result(path, model, scene)


def test_a_stage_of_a_fit_makes_its_own_check(scene):
    lazy, loaded = (
        dfuzzy.PossibilisticFuzzyCMeans(4, m=1.3, noise=None, random_state=0).fit(X)
        for X in (scene, xr.load_dataset(scene, engine="zarr"))
    )
    np.testing.assert_allclose(lazy.cluster_centers_, loaded.cluster_centers_, atol=1e-3)


def test_rows_in_memory_and_refusals_before_the_fit(iris, tmp_path):
    weights = np.linspace(1, 2, 150)
    model = new().fit_to_file(iris, path := tmp_path / "out.parquet", sample_weight=weights)
    assert_same_fit(model, new().fit(iris, sample_weight=weights))
    assert np.array_equal(dfuzzy.open_result(path).label, model.labels_)
    with pytest.raises(FileExistsError):
        (unfitted := new()).fit_to_file(iris, path)
    assert not hasattr(unfitted, "cluster_centers_")


@pytest.mark.parametrize("memberships", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("chunks", [(2, 37, 50), (1, 24, 20), (5, 64, 50)])
@pytest.mark.parametrize("bands_first", [True, False])
def test_blocks_are_stored_in_tiles(tmp_path, monkeypatch, memberships, chunks, bands_first):
    monkeypatch.setattr(store, "_CHUNK_BYTES", 40 * 400)
    monkeypatch.setattr(grid, "_SMALL_BYTES", 1)
    values = plain.mixture(5 * 64 * 50, 2, 4, 0.6)[0].reshape(5, 64, 50, 2).copy()
    values[1:3, :48] = np.nan
    X = xr.DataArray(values, dims=("time", "y", "x", "band"))
    X = X.transpose("band", ...) if bands_first else X
    model = new(feature_dims="band").fit(X)
    with dask.config.set(num_workers=1):
        lazy = X.chunk(dict(zip(("time", "y", "x"), chunks, strict=True)))
        model.to_zarr(lazy, tmp_path / "out.zarr", memberships=memberships)
    result, error = xr.open_zarr(tmp_path / "out.zarr"), 0.002 if memberships == "uint8" else 1e-7
    np.testing.assert_allclose(result.membership, model.predict_proba(X), atol=error)
    assert np.array_equal(result.label, model.labels_)
    label = zarr.open_array(tmp_path / "out.zarr/label")
    assert 100 <= np.prod(label.chunks) <= 400
    assert label.nchunks_initialized < label.nchunks
