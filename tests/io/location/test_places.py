"""A result lies where its input does. GDAL is the judge."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from dfuzzy import KMeans, open_data, open_result
from dfuzzy.estimator.results import check_output
from dfuzzy.io.grid import Sizing
from dfuzzy.io.read.inputs import read_table
from dfuzzy.io.request import Request
from dfuzzy.io.write.georeferencing import as_raster
from tests.files import BANDS, TRANSFORM, write_geotiff

TURNED = TRANSFORM @ Affine.rotation(20) @ Affine.shear(10, 0)
POINTS = [GroundControlPoint(r, c, *(TURNED @ (c, r))) for r in (0, 20) for c in (0, 30)]
ONE, LINES, SAMPLES = np.pad([[1, 0, 0], [0, 0.2, -1], [0, 1, 0.1]], [(0, 0), (0, 17)]).tolist()
MODEL = RPC(0, 100, 45, 0.1, ONE, LINES, 9, 10, 3, 0.1, ONE, SAMPLES, 14, 15)
PLACES = {
    "upright": {},
    "south up": {"transform": Affine(30, 0, 4e5, 0, 30, 6e6)},
    "feet": {"crs": "EPSG:2263"},
    "turned": {"transform": TURNED},
    "quarter turn": {"transform": Affine(0, 30, 4e5, 30, 0, 6e6)},
    "turned, no CRS": {"transform": TURNED, "crs": None},
    "points": {"transform": None, "gcps": POINTS},
    "points, no CRS": {"transform": None, "gcps": POINTS, "crs": rasterio.crs.CRS()},
    "polynomials": {"transform": None, "crs": None, "rpcs": MODEL},
    "transform and polynomials": {"rpcs": MODEL},
}
PARTS = [np.s_[:, :], np.s_[5:, 10:], np.s_[17::-3, 1::2], np.s_[4:5, 3:]]
NUMBERS = np.mgrid[:20, :30]


@pytest.fixture(scope="module")
def model():
    return KMeans(3, random_state=0).fit(np.moveaxis(BANDS, 0, -1))


def ground(profile, rows, columns):
    """The middles of pixels, by each of the ways in which a raster is placed."""
    ways = [profile.get("gcps"), profile.get("rpcs"), profile.get("transform")]
    ways = [way for way in ways if way and way != Affine.identity()]
    assert ways
    exact = {"RPC_PIXEL_ERROR_THRESHOLD": 1e-7}
    return [rasterio.transform.xy(way, rows.ravel(), columns.ravel(), **exact) for way in ways]


def profile_of(path):
    with rasterio.open(path) as file:
        points, crs = file.gcps
        return file.profile | {"gcps": points, "rpcs": file.rpcs, "crs": file.crs or crs or None}


def raster_of(X, **wishes):
    return as_raster(read_table(X, Request(lambda: Sizing(1, 2**20), **wishes))).profile


def assert_lies_on(profile, source, part):
    rows, columns = NUMBERS[:, *part]
    assert (profile["height"], profile["width"]) == rows.shape
    found = ground(profile, *np.indices(rows.shape))
    assert_allclose(found, ground(profile_of(source), rows, columns), rtol=0, atol=1e-6)
    assert (profile["crs"] or None) == profile_of(source)["crs"]


@pytest.mark.parametrize("place", PLACES)
def test_a_geotiff_lies_on_its_input(place, model, tmp_path):
    source = write_geotiff(tmp_path / "in.tif", **PLACES[place])
    for k, part in enumerate(PARTS):
        X = open_data(source)[:, *part]
        model.to_file(X.transpose("band", "x", "y") if k % 2 else X, path := tmp_path / f"{k}.tif")
        assert_lies_on(profile_of(path), source, part)
        assert_array_equal(rasterio.open(path).read(1), model.labels_[part])
    assert profile_of(tmp_path / "0.tif")["transform"] == profile_of(source)["transform"]


@pytest.mark.parametrize("ending", ["tif", "nc", "zarr", "parquet"])
@pytest.mark.parametrize("place", ["upright", "turned, no CRS", "points", "polynomials"])
def test_a_result_of_any_format_can_be_cut_again(place, ending, model, tmp_path):
    source = write_geotiff(tmp_path / "in.tif", **PLACES[place])
    model.to_file(open_data(source)[:, 2::2, 5:], path := tmp_path / f"out.{ending}")
    again = open_result(path).label[1:, ::3]
    assert_lies_on(raster_of(again, feature_dims=()), source, np.s_[4::2, 5::3])


@pytest.mark.parametrize("place", ["upright", "south up", "feet", "turned"])
@pytest.mark.parametrize("part", [np.s_[5:, 10:], np.s_[17::-3, 1::2]])
def test_gdal_finds_a_netcdf_result_in_its_place(place, part, model, tmp_path):
    source = write_geotiff(tmp_path / "in.tif", **PLACES[place])
    model.to_file(open_data(source)[:, *part], tmp_path / "out.nc")
    (places,) = ground(profile_of(source), *NUMBERS[:, *part])
    with rasterio.open(f"netcdf:{tmp_path}/out.nc:label") as file:
        assert file.crs == profile_of(source)["crs"]
        assert_array_equal(
            file.read(1)[rasterio.transform.rowcol(file.transform, *places)],
            model.labels_[part].ravel(),
        )


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    return {x: write_geotiff(folder / f"{k}.tif", **PLACES[x]) for k, x in enumerate(PLACES)}


def slices(size):
    return st.slices(size).filter(lambda part: len(range(size)[part]))


@given(st.sampled_from(list(PLACES)), slices(20), slices(30))
def test_any_slice_keeps_its_place(sources, place, rows, columns):
    X = open_data(sources[place])[:, rows, columns]
    assert_lies_on(raster_of(X), sources[place], (rows, columns))


@pytest.mark.parametrize("place", ["upright", "turned", "turned, no CRS"])
def test_a_part_that_rioxarray_opened_keeps_its_place(place, sources):
    X = rioxarray.open_rasterio(sources[place])[:, 17::-3, 4:]
    assert_lies_on(raster_of(X), sources[place], np.s_[17::-3, 4:])


@pytest.mark.parametrize("place", PLACES)
def test_pixels_picked_unevenly_are_no_geotiff(place, sources, model, tmp_path):
    with pytest.raises(ValueError, match="evenly spaced"):
        check_output(model, open_data(sources[place])[:, [0, 1, 5]], tmp_path / "out.tif")


def test_rows_of_a_turned_grid_have_their_places(sources, model, tmp_path):
    model.to_file(open_data(sources["turned"])[:, [0, 1, 5]], tmp_path / "out.csv")
    (places,) = ground({"transform": TURNED}, *NUMBERS[:, [0, 1, 5]])
    assert_allclose(pd.read_csv(tmp_path / "out.csv")[["xc", "yc"]].T, places, rtol=1e-12)


@pytest.mark.parametrize("place", ["upright", "points"])
def test_pixels_that_are_points(place, model, tmp_path):
    with rasterio.open(source := write_geotiff(tmp_path / "in.tif", **PLACES[place]), "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
    model.to_file(open_data(source)[:, 1::2], tmp_path / "out.tif")
    assert_lies_on(profile_of(tmp_path / "out.tif"), source, np.s_[1::2, :])


def test_a_picture_with_a_world_file(tmp_path):
    Image.fromarray(np.moveaxis(BANDS // 40, 0, -1).astype("u1")).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n101\n499\n")
    assert raster_of(tmp_path / "a.png")["transform"] == Affine(2, 0, 100, 0, -2, 500)


def cf(proj):
    attrs = pyproj.CRS(f"{proj} +datum=WGS84").to_cf()
    return {key: x for key, x in attrs.items() if key != "crs_wkt"}


def axes(units, step, first=0, names=("projection_x_coordinate", "projection_y_coordinate")):
    return [
        (first + step * np.arange(n), {"units": units, "standard_name": name})
        for n, name in zip((30, 20), names, strict=True)
    ]


def cube(mapping, x, y, declared="crs"):
    values = ("band", "j", "i"), BANDS, {"grid_mapping": declared} if mapping else {}
    crs = {"crs": ("one", [3], mapping)} if mapping else {}
    return xr.Dataset({"v": values, **crs}, {"i": ("i", *x), "j": ("j", *y)})


CONE = "+proj=lcc +lat_1=25 +lat_2=60 +lat_0=42.5 +lon_0=-100"
FAR_CONE, ORBIT = f"{CONE} +x_0=400000 +y_0=90000", "+proj=geos +h=35786023 +lon_0=-75 +sweep=x"
POLE = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18"
DEGREES = [(np.arange(n) + 9.0, {"units": f"degrees_{x}"}) for n, x in ((30, "E"), (20, "north"))]
CUBES = {  # the data, and the CRS and the factor that its coordinates stand for
    "metres": (cube(cf(FAR_CONE), *axes("m", 1e3)), FAR_CONE, 1),
    "km": (cube(cf(CONE), *axes("km", 2)), CONE, 1e3),
    "km, WKT": (cube(pyproj.CRS(FAR_CONE).to_cf(), *axes("kilometers", 2)), FAR_CONE, 1e3),
    "100 km": (cube(cf(CONE), *axes("100  km", 0.1)), CONE, 1e5),
    "long form": (cube(cf(CONE), *axes("m", 9), "other: lat lon crs: i j"), CONE, 1),
    "scan angles": (cube(cf(ORBIT), *axes("rad", 1e-3)), ORBIT, 35786023),
    "pole": (cube(cf(POLE), *axes("degrees", 1, 0, ("grid_longitude", "grid_latitude"))), POLE, 1),
    "degrees": (cube(None, *DEGREES), "+proj=longlat", 1),
    "degrees beside a projection": (cube(cf(CONE), *DEGREES), "+proj=longlat", 1),
}


def degrees(crs, x, y):
    return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)


@pytest.mark.parametrize("order", [("band", "j", "i"), ("i", "j", "band")])
@pytest.mark.parametrize("kind", CUBES)
def test_cf_grids(kind, order, model, tmp_path):
    X, proj, factor = CUBES[kind]
    X.transpose(*order, ...).to_netcdf(tmp_path / "in.nc")
    model.to_file(tmp_path / "in.nc", tmp_path / "out.tif")
    expected = degrees(f"{proj} +datum=WGS84", *np.meshgrid(X.i * factor, X.j * factor))
    with rasterio.open(tmp_path / "out.tif") as file:
        found = degrees(file.crs, *ground(file.profile, *NUMBERS)[0])
        assert_allclose(found, np.reshape(expected, (2, -1)), rtol=0, atol=1e-7)
        assert_array_equal(file.read(1), model.labels_)


def test_a_rotated_pole_goes_from_geotiff_to_geotiff(model, tmp_path):
    source = write_geotiff(
        tmp_path / "in.tif", crs=f"{POLE} +datum=WGS84", transform=Affine.scale(0.5)
    )
    model.to_file(source, tmp_path / "out.tif")
    assert_lies_on(profile_of(tmp_path / "out.tif"), source, np.s_[:, :])
    assert open_data(source).x.standard_name == "grid_longitude"


@pytest.mark.parametrize(
    "attrs", [{"crs": "EPSG:2154"}, {"_CRS": {"wkt": pyproj.CRS(2154).to_wkt()}}]
)
def test_a_crs_in_the_arrays_own_attributes(attrs):
    assert raster_of(cube(None, *axes("m", 9)).v.assign_attrs(attrs))["crs"].to_epsg() == 2154


def test_a_mapping_that_a_join_repeated():
    X = CUBES["metres"][0].squeeze("one")
    assert raster_of(xr.concat([X, X], "band", data_vars="all")) == raster_of(X)


@pytest.mark.parametrize("place", ["points", "turned"])
def test_a_scene_can_be_rectified_first(place, sources):
    X = open_data(sources[place]).rio.reproject("EPSG:4326")
    assert raster_of(X)["transform"] == X.rio.transform()


def curved(X, name="position"):
    return X.assign({name: (("j", "i"), np.hypot(*NUMBERS), {"units": "degrees_east"})})


COUNTS = [(np.arange(n), {}) for n in (30, 20)]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (curved(cube(None, *COUNTS)), "curved"),
        (curved(cube(cf(CONE), *COUNTS)), "curved"),
        (curved(cube(None, *axes("m", 9))), "curved"),
        (cube({"grid_mapping_name": "healpix"}, *axes("m", 9)), "grid mapping 'healpix'"),
        (cube(cf(FAR_CONE), *axes("km", 9)), "may be in metres or in km"),
        (cube(cf(CONE), *axes("furlongs", 9)), "no known length"),
        (cube(cf("+proj=longlat"), *axes("km", 9)), "CRS is in degrees"),
        (cube(cf(CONE), axes("m", 9)[0], COUNTS[1]), "not its two axes"),
    ],
)
def test_what_a_geotiff_cannot_say_is_refused_before_the_fit(X, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        check_output(KMeans(2), X, tmp_path / "out.tif")


def test_positions_are_carried_and_not_clustered(model):
    X = curved(CUBES["metres"][0])
    assert_array_equal(model.predict(X).position, X.position)
    assert raster_of(X)["transform"] == Affine(1e3, 0, -500, 0, 1e3, -500)


def test_longitude_against_depth_is_not_the_earth():
    assert raster_of(cube(None, DEGREES[0], COUNTS[1]).rename(i="lon"))["crs"] is None
