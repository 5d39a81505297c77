"""The finished map: its type, its colours, its overviews, and the clusters' areas."""

import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from affine import Affine
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal

import dfuzzy
from dfuzzy.estimator.loading import read_summary
from tests.files import BANDS, TRANSFORM, fit, size, write_geotiff  # noqa: F401
from tests.io.write.test_full_disk import files_of_at_most
from tests.io.write.test_nifti import write_scan
from tests.stores import contents


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("in") / "in.tif"
    bands = BANDS.reshape(3, -1)[:, np.random.default_rng(0).integers(600, size=(300, 520))]
    return write_geotiff(path, bands, nodata=BANDS[0, 0, 0]), fit(path)


def test_labels_alone_are_a_coloured_map_with_overviews(large, tmp_path):
    scene, model = large
    model.to_file(scene, path := tmp_path / "map.tif", memberships=None)
    dfuzzy.plot.report(path, tmp_path / "map.html")
    page = (tmp_path / "map.html").read_text()
    with rasterio.open(path) as file:
        assert (file.dtypes, file.nodata, file.overviews(1)) == (("uint8",), 255, [2, 4])
        assert_array_equal(file.read(1, masked=True).astype(int).filled(-1), model.labels_)
        for k in range(3):
            assert f'{to_hex(np.divide(file.colormap(1)[k], 255))}"></span>{k}<' in page
        assert file.colormap(1)[255][3] == 0
    assert "Area (km²)" in page
    assert_array_equal(dfuzzy.open_result(path).label, model.labels_)


def test_overviews_that_lack_room_are_noticed(large, tmp_path):
    scene, model = large
    model.to_file(scene, path := tmp_path / "map.tif", memberships=None)
    before = contents(tmp_path)
    for room in np.linspace(0.1, 1, 12) * (path.stat().st_size - 1):
        with pytest.raises(OSError, match="room"), files_of_at_most(int(room)):
            model.to_file(scene, path, memberships=None, overwrite=True)
        assert contents(tmp_path) == before


@pytest.mark.parametrize(("count", "dtype"), [(255, "uint8"), (256, "uint16")])
def test_the_type_is_the_smallest_that_leaves_a_value_for_nodata(count, dtype, tmp_path):
    scene = write_geotiff(tmp_path / "in.tif")
    model = dfuzzy.KMeans(count, init=BANDS.reshape(3, -1).T[:count], max_iter=50).fit(scene)
    model.to_file(scene, path := tmp_path / "map.tif", memberships=None)
    assert dfuzzy.open_data(path).dtype == dtype
    assert_array_equal(dfuzzy.open_result(path).label, model.labels_)


def summary_of(X, path):
    (model := fit(X)).to_file(X, path)
    return read_summary(path), model


@pytest.mark.parametrize(
    ("crs", "transform", "pixel"),
    [
        ("EPSG:2154", TRANSFORM, -TRANSFORM.determinant),
        ("EPSG:2154", TRANSFORM @ Affine.rotation(30), -TRANSFORM.determinant),
        ("EPSG:2263", Affine(10, 0, 1e6, 0, -10, 2e5), (12000 / 3937) ** 2),
        ("EPSG:3857", TRANSFORM, None),
        (None, TRANSFORM, None),
    ],
)
def test_areas_are_given_where_the_plane_keeps_them(crs, transform, pixel, tmp_path):
    scene = write_geotiff(tmp_path / "in.tif", crs=crs, transform=transform)
    summary, _ = summary_of(scene, tmp_path / "r.tif")
    assert_allclose(summary.get("areas", np.nan), summary["sizes"] * (pixel or np.nan))


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("name", ["r.tif", "r.zarr"])
@pytest.mark.parametrize("how", ["lazy", "loaded", "transposed"])
def test_areas_on_longitude_and_latitude_are_the_ellipsoids(name, how, tmp_path):
    transform = Affine(0.1, 0, 179, 0, -3, 80)
    scene = dfuzzy.open_data(write_geotiff(tmp_path / "a.tif", crs=4326, transform=transform))
    scene = {"lazy": scene, "loaded": scene.compute(), "transposed": scene.compute().T}[how]
    summary, model = summary_of(scene, tmp_path / name)
    earth = pyproj.Geod(ellps="WGS84")
    rows = [
        earth.polygon_area_perimeter([0, 0.1, 0.1, 0], [y - 1.5, y - 1.5, y + 1.5, y + 1.5])[0]
        for y in scene.y.values
    ]
    expected = [(model.labels_ == k).sum("x").values @ rows for k in range(3)]
    assert_allclose(summary["areas"], expected, rtol=1e-5)


def test_a_global_grid_covers_the_earth_once(tmp_path):
    coords = {"lat": np.linspace(90, -90, 20), "lon": (np.arange(30) * 12 + 180) % 360}
    globe = xr.DataArray(BANDS, coords, ("band", "lat", "lon"))
    assert summary_of(globe, tmp_path / "a.nc")[0]["areas"].sum() == pytest.approx(5.100656e14)
    assert "areas" not in summary_of(globe.expand_dims(time=2), tmp_path / "b.nc")[0]


def test_a_scan_has_volumes_and_shows_slices_that_hold_data(tmp_path):
    voxels = np.full((10, 12, 90, 3), np.nan, "f4")
    voxels[:, :, 40:45] = BANDS.T.reshape(10, 12, 5, 3)
    summary, _ = summary_of(write_scan(tmp_path / "in.nii", voxels), path := tmp_path / "r.nii")
    assert_allclose(summary["volumes"], summary["sizes"] * 6e-9, rtol=1e-6)
    for draw in (dfuzzy.plot.label_map, dfuzzy.plot.uncertainty_map):
        shown = [image.get_array().count() for ax in draw(path).axes for image in ax.images]
        assert len(shown) > 2
        assert set(shown) == {120}
