import json
import warnings

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

import dfuzzy
from dfuzzy import FuzzyCMeans
from tests import plain
from tests.stores import contents


@pytest.fixture(scope="module")
def scene():
    values = plain.mixture(700 * 900, 3, 4, 0.3, dtype="f")[0].T.reshape(3, 700, 900).copy()
    values[1, :50] = np.nan
    coords = {
        "band": ["red", "green", "blue"],
        "y": np.arange(700.0),
        "x": np.arange(900),
        "height": (("y", "x"), values[0] * 2),
        "time": np.datetime64("2020-01-01", "ns"),
        "crs": ((), 0, {"crs_wkt": "LOCAL_CS[]"}),
    }
    return xr.DataArray(values, coords, ("band", "y", "x"), "scene")


@pytest.fixture(scope="module")
def model(scene):
    return FuzzyCMeans(4, random_state=0).fit(scene)


def reopen(path):
    with warnings.catch_warnings(action="error"):
        return xr.open_zarr(path).load()


@pytest.mark.parametrize("chunks", [None, {"y": (401, 299), "x": (1, 650, 249), "band": 1}])
def test_a_result_reads_back_equal(model, scene, chunks, client, tmp_path):
    with warnings.catch_warnings(action="error"):
        model.to_zarr(scene.chunk(chunks) if chunks else scene, tmp_path / "out.zarr")
    result = reopen(tmp_path / "out.zarr")
    assert result.label.dtype == np.int32
    assert (result.label[:50] == -1).all()
    xr.testing.assert_equal(result.label, model.predict(scene))
    xr.testing.assert_equal(result.membership, model.predict_proba(scene))
    assert_array_equal(result.centers, model.cluster_centers_)
    assert result[result.label.grid_mapping].crs_wkt == "LOCAL_CS[]"


def test_writing_reads_each_block_once(model, scene, tmp_path):
    reads = []

    def note(block, block_id=None):
        reads.append(block_id)
        return block

    lazy = da.from_array(scene.values, (3, 350, 900)).map_blocks(
        note, meta=scene.values[:0, :0, :0]
    )
    model.to_zarr(scene.copy(data=lazy), tmp_path / "out.zarr", uncertainty=True)
    assert sorted(reads) == [(0, 0, 0), (0, 1, 0)]


def test_compact_results(model, scene, tmp_path):
    shares = model.predict_proba(scene)
    model.to_zarr(scene, tmp_path / "packed", memberships="uint8")
    assert zarr.open(tmp_path / "packed")["membership"].dtype == np.uint8
    assert_allclose(reopen(tmp_path / "packed").membership, shares, atol=0.5001 / 254)
    model.to_zarr(scene, tmp_path / "bare", memberships=None, uncertainty=True)
    result = reopen(tmp_path / "bare")
    assert set(result.data_vars) == {"label", "uncertainty", "centers"}
    assert_allclose(result.uncertainty, entropy(shares.values, base=4), atol=1e-5)


def test_stacked_and_text_coordinates_are_kept(model, scene, tmp_path):
    rows = scene[:, 60:63, :4].stack(pixel=("y", "x")).T
    rows = rows.assign_coords(name=("pixel", [f"é{k}" for k in range(12)]))
    model.to_zarr(rows, tmp_path / "out")
    result = reopen(tmp_path / "out")
    assert result.membership.dims == ("pixel", "cluster")
    assert_array_equal(result.x, rows.x)
    assert result["name"].values.tolist() == rows["name"].values.tolist()


def test_nothing_is_replaced_unasked(model, scene, tmp_path):
    path, small = tmp_path / "out.zarr", scene[:, 100:110]
    model.save(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.to_zarr(small, path)
    assert "label" not in reopen(path)
    model.to_zarr(small, path, overwrite=True)
    assert reopen(path).label.shape == (10, 900)
    assert [entry.name for entry in tmp_path.iterdir()] == ["out.zarr"]
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/chapter.txt").write_text("years of work")
    with pytest.raises(FileExistsError, match="other than a result"):
        model.save(tmp_path / "thesis", overwrite=True)


@pytest.mark.parametrize(
    "opened",
    [str, xr.open_zarr, lambda p: xr.open_zarr(p).scene * 1, lambda p: zarr.open(p)["scene"]],
)
def test_the_input_is_never_replaced(model, scene, opened, tmp_path):
    path = tmp_path / "in.zarr"
    scene[:, :60].to_zarr(path, zarr_format=2)
    before = contents(tmp_path)
    for target in (path, path / "scene", path / "x", path / "x" / "0", tmp_path):
        with pytest.raises((ValueError, FileExistsError), match=r"overlaps the|other than a"):
            model.to_zarr(opened(path), target, overwrite=True)
    assert contents(tmp_path) == before


def test_a_failed_write_leaves_the_earlier_result(model, scene, tmp_path):
    model.to_zarr(scene[:, :60], tmp_path / "out.zarr")
    broken = scene.where(scene.y < 690, np.inf).chunk(y=350)
    with pytest.raises(ValueError, match="infinity"):
        model.to_zarr(broken, tmp_path / "out.zarr", overwrite=True)
    assert reopen(tmp_path / "out.zarr").label.shape == (60, 900)
    assert len(list(tmp_path.iterdir())) == 1


def test_load_refuses_what_it_cannot_read(model, tmp_path):
    with pytest.raises(FileNotFoundError, match="no finished zarr store"):
        dfuzzy.load(tmp_path / "absent")
    group = zarr.open_group(tmp_path / "other")
    with pytest.raises(ValueError, match="holds no dfuzzy model"):
        dfuzzy.load(tmp_path / "other")
    group.attrs["dfuzzy_model"] = json.dumps({"format": 99, "model": "KMeans", "written_by": "9"})
    with pytest.raises(ValueError, match=r"format 99.* upgrade to 9"):
        dfuzzy.load(tmp_path / "other")
