"""Results in each format."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import dfuzzy
from dfuzzy.estimator.loading import open_result, read_summary
from dfuzzy.estimator.results import write_file
from tests.files import BANDS, ROWS, TABLE, TRANSFORM, fit, size, write_geotiff  # noqa: F401

both_sizes = pytest.mark.usefixtures("size")
large = pytest.mark.parametrize("size", ["large"], indirect=True)
CARRYING = TABLE.assign(
    id=np.arange(600) + 2**60,
    label=["007", None] * 300,
    **{"km/h": pd.array([1, None] * 300, "Int64")},
)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    bands = BANDS.copy()
    bands[1, :2] = 0
    return write_geotiff(tmp_path_factory.mktemp("scene") / "in.tif", bands, nodata=0)


@pytest.fixture(scope="module")
def scene_model(scene):
    return fit(scene)


@both_sizes
@pytest.mark.parametrize("ending", ["zarr", "parquet", "nc"])
def test_a_table_reads_back_with_its_other_columns(ending, model, tmp_path):
    CARRYING.to_csv(tmp_path / "in.csv", index=False)
    path = tmp_path / f"out.{ending}"
    with warnings.catch_warnings(action="error"):
        summary = write_file(model, tmp_path / "in.csv", path, uncertainty=True)
        result = open_result(path)
    assert result.membership.chunks
    assert_array_equal(result.label, model.labels_)
    assert_allclose(result.membership, model.predict_proba(ROWS), rtol=1e-6)
    assert result.uncertainty.dims == ("row",)
    assert result["name"].values.tolist() == list(TABLE.name)
    assert result.input_label.values.tolist() == ["007", ""] * 300
    assert_array_equal(result.id, CARRYING.id)
    assert summary["carried"] == ["name", "id", "label", "km/h"]
    assert_array_equal(read_summary(path)["sizes"], model.cluster_sizes_)
    assert len(np.unique(summary["projection"]["points"], axis=0)) == 600
    assert_array_equal(dfuzzy.load(path).cluster_centers_, model.cluster_centers_)


@large
@pytest.mark.parametrize("ending", ["zarr", "parquet", "nc", "tsv.gz"])
@pytest.mark.parametrize("source", ["pandas", "dask", "parquet"])
def test_types_and_the_index_are_carried(source, ending, size, model, tmp_path, client):  # noqa: F811
    times = pd.date_range("2020-01-01", periods=600, freq="h", tz="Europe/Paris")
    X = table = CARRYING.assign(at=times, kind=pd.Categorical(["x", "y"] * 300)).set_index("id")
    if source == "dask":
        X = dd.from_pandas(table, 4)
    elif source == "parquet":
        table.to_parquet(X := tmp_path / "in.parquet", row_group_size=250)
    write_file(model, X, path := tmp_path / f"out.{ending}")
    if ending in ("zarr", "nc"):
        result = open_result(path)
        assert_array_equal(result["at"], times.tz_convert(None))
        assert_array_equal(result["km_h"], [1, np.nan] * 300)
    else:
        result = pd.read_parquet(path) if ending == "parquet" else pd.read_csv(path, sep="\t")
        assert (pd.to_datetime(result["at"], utc=True) == times).all()
    assert_array_equal(result["id"], table.index)
    assert result["kind"].values.tolist() == ["x", "y"] * 300
    assert_array_equal(result["label"], model.labels_)


@large
@pytest.mark.parametrize("ending", ["parquet", "nc", "tif"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_grid_reads_back_equal(lazy, ending, size, scene, scene_model, tmp_path, client):  # noqa: F811
    X = dfuzzy.open_data(scene)
    write_file(scene_model, X if lazy else X.load(), tmp_path / f"out.{ending}")
    result = open_result(tmp_path / f"out.{ending}")
    xr.testing.assert_equal(result.label, scene_model.labels_)
    shares = result.membership.transpose("cluster", ...)
    xr.testing.assert_allclose(shares, scene_model.predict_proba(X))
    assert result.label.dtype == np.int32
    assert result.label.rio.crs.to_epsg() == 2154
    assert read_summary(tmp_path / f"out.{ending}")["skipped"] == 60


@pytest.mark.parametrize("ending", ["parquet", "nc", "tif"])
def test_tiles_are_written_in_their_places(ending, scene_model, tmp_path):
    coords = {"band": [1, 2, 3], "lon": np.arange(600) / 4, "lat": np.arange(1200) / 20}
    X = xr.DataArray(np.tile(BANDS, (1, 30, 40)), coords).chunk(lon=400, lat=(700, 500))
    write_file(scene_model, X, tmp_path / f"out.{ending}")
    labels = open_result(tmp_path / f"out.{ending}").label.drop_vars("spatial_ref", errors="ignore")
    xr.testing.assert_allclose(labels.transpose("lon", "lat"), scene_model.predict(X))


@pytest.mark.parametrize("transform", [TRANSFORM, TRANSFORM @ Affine.rotation(20)])
def test_a_geotiff_overlays_its_input(transform, scene_model, tmp_path):
    path = write_geotiff(tmp_path / "in.tif", transform=transform)
    write_file(scene_model, path, tmp_path / "out.tif", uncertainty=True)
    with rasterio.open(path) as source, rasterio.open(tmp_path / "out.tif") as result:
        assert (result.transform, result.crs) == (source.transform, source.crs)
        assert (result.shape, result.nodata) == (source.shape, -1)
        assert result.descriptions[::2] == ("label", "membership_1", "uncertainty")
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["in.tif", "out.tif"]


def test_gdal_puts_a_part_of_a_scene_in_its_place(scene, scene_model, tmp_path):
    write_file(scene_model, dfuzzy.open_data(scene)[:, 5:, 10:], tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.transform.almost_equals(TRANSFORM @ Affine.translation(10, 5))


@pytest.mark.parametrize("ending", ["tif", "nc", "zarr"])
@pytest.mark.parametrize(
    ("part", "move"),
    [
        (np.s_[:, 5:, 10:], Affine.translation(10, 5)),
        (np.s_[:, 1::3, 1::3], Affine.scale(3)),
        (np.s_[:, ::-1], Affine.translation(0, 20) @ Affine.scale(1, -1)),
        (np.s_[:, 4:5], Affine.translation(0, 4)),
    ],
)
def test_a_part_of_a_scene_keeps_its_place(ending, part, move, scene, scene_model, tmp_path):
    write_file(scene_model, dfuzzy.open_data(scene)[part], path := tmp_path / f"out.{ending}")
    numbers = open_result(path).spatial_ref.GeoTransform.split()
    assert Affine.from_gdal(*map(float, numbers)).almost_equals(TRANSFORM @ move)


def test_uneven_pixels_have_no_transform(scene, scene_model):
    labels = scene_model.predict(dfuzzy.open_data(scene)[:, [0, 1, 5]])
    assert "GeoTransform" not in labels.spatial_ref.attrs


@pytest.mark.parametrize("ending", ["nc", "tif"])
def test_compact_memberships(ending, scene, scene_model, tmp_path):
    write_file(scene_model, scene, tmp_path / f"a.{ending}", memberships="uint8")
    result = open_result(tmp_path / f"a.{ending}")
    assert_array_equal(result.label, scene_model.labels_)
    assert_allclose(result.membership, scene_model.predict_proba(scene), atol=0.501 / 254)
    write_file(scene_model, scene, tmp_path / f"b.{ending}", memberships=None)
    assert set(open_result(tmp_path / f"b.{ending}").data_vars) == {"label", "centers"}


def test_a_grid_as_csv_has_its_coordinates(scene, scene_model, tmp_path):
    write_file(scene_model, scene, tmp_path / "out.csv")
    labels = pd.read_csv(tmp_path / "out.csv", index_col=["y", "x"]).label
    pd.testing.assert_series_equal(labels, scene_model.labels_.to_series(), check_dtype=False)
    with pytest.raises(ValueError, match=r"holds no model.*--save-model"):
        dfuzzy.load(tmp_path / "out.csv")


def test_text_never_becomes_a_formula(model, tmp_path):
    text = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "a\r=1", "-5", "a=b"]
    write_file(model, TABLE[:8].assign(**{"=name": text}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")["'=name"]
    assert list(written) == [f"'{cell}" for cell in text[:5]] + text[5:]


@pytest.mark.parametrize("ending", ["parquet", "nc", "tif"])
def test_remote_results(ending, scene, scene_model):
    url = f"memory://results/out.{ending}"
    for memberships in ("float32", None):
        write_file(scene_model, scene, url, overwrite=True, memberships=memberships)
        assert ("membership" in open_result(url)) == bool(memberships)
    assert_array_equal(open_result(url).label, scene_model.labels_)


@both_sizes
def test_nothing_that_exists_is_harmed(model, scene, scene_model, tmp_path):
    TABLE.to_csv(source := tmp_path / "in.csv", index=False)
    for X in (source, dfuzzy.open_data(source), tmp_path / "*.csv"):
        with pytest.raises(ValueError, match="overlaps the input"):
            write_file(model, X, source, overwrite=True)
    with pytest.raises(ValueError, match="overlaps the input"):
        write_file(scene_model, scene, scene, overwrite=True)
    write_file(model, TABLE[:9], old := tmp_path / "old.parquet")
    earlier = old.read_bytes()
    with pytest.raises(FileExistsError):
        write_file(model, TABLE, old)
    with pytest.raises(ValueError, match="infinity"):
        write_file(model, TABLE.replace(ROWS[-1, 0], np.inf), old, overwrite=True)
    assert old.read_bytes() == earlier
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["in.csv", "old.parquet"]


def test_an_uneven_grid_is_no_geotiff(scene, scene_model, tmp_path):
    with pytest.raises(ValueError, match="evenly spaced numbers along 'x'"):
        write_file(scene_model, dfuzzy.open_data(scene).isel(x=[0, 1, 5]), tmp_path / "out.tif")


@pytest.mark.parametrize("ending", ["zarr", "nc", "csv"])
@pytest.mark.parametrize("dim", ["label", "feature", "centers"])
def test_a_dimension_with_a_results_name_is_refused_when_writing(dim, ending, tmp_path):
    X = xr.Dataset({"a": (dim, ROWS[:, 0])})
    with pytest.raises(ValueError, match=f"{dim!r}; rename that dimension"):
        fit(X).to_file(X, tmp_path / f"out.{ending}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet"])
@pytest.mark.parametrize("along", ["cluster", "site", "level"])
@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (pd.Index([4, 5, 6]), [4, 5, 6]),
        (
            pd.date_range("2020-01-02 09:00", periods=3, tz="Asia/Tokyo"),
            pd.date_range("2020-01-02", periods=3),
        ),
        (pd.interval_range(0, 3), ["(0, 1]", "(1, 2]", "(2, 3]"]),
        (pd.CategoricalIndex(["b", "a", None]), ["b", "a", ""]),
        (pd.period_range("2020-01", periods=3, freq="M"), ["2020-01", "2020-02", "2020-03"]),
    ],
)
def test_coordinates_of_any_type_are_kept(values, stored, along, ending, tmp_path):
    X = xr.Dataset({"a": ("site", [0.0, 5, 9])})
    if along == "level":
        index = pd.MultiIndex.from_arrays([values, range(3)], names=["level", "number"])
        X = X.assign_coords(xr.Coordinates.from_pandas_multiindex(index, "site"))
    else:
        X = X.assign_coords({along: ("site", values)})
    fit(X).to_file(X, path := tmp_path / f"out.{ending}")
    assert_array_equal(open_result(path)[along.replace("cluster", "input_cluster")], stored)
