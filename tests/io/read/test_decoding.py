"""A file means what its metadata says, by every route to it."""

import shutil

import netCDF4
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from dfuzzy import KMeans, open_data
from dfuzzy.io.grid import Sizing
from dfuzzy.io.read.decoding import DEFAULT_FILLS, decoded
from dfuzzy.io.read.inputs import read_table
from dfuzzy.io.request import Request
from tests.files import BANDS, write_geotiff

STORED = np.array([[-32767, -9999, -200, -100, -1, 0, 7, 100, 101, 32767]], "i2").T
BYTES = (BANDS // 40).astype("u1")
pytestmark = pytest.mark.filterwarnings("ignore:.*(differ across bands|multiple fill values)")


def table_of(X, **wishes):
    return read_table(X, Request(lambda: Sizing(1, 2**20), **wishes))


def rows_of(X):
    """The rows as a fit sees them, with NaN for gaps."""
    table = table_of(X)
    values = np.moveaxis(np.asarray(table.values, float), table.feature_axis, -1)
    values = values.reshape(-1, table.width)
    for gaps in () if table.nodata is None else table.nodata:
        values = np.where(values == gaps, np.nan, values)
    return values


def i2(*numbers):
    return np.array(numbers, "i2").squeeze()[()]


PACKING = {"scale_factor": 0.1, "add_offset": 273.15}
CODINGS = {
    "fill": {"_FillValue": i2(-9999)},
    "packed": {"_FillValue": i2(-9999), **PACKING},
    "two fills": {"_FillValue": i2(-9999), "missing_value": i2(7), **PACKING},
    "range": {"valid_range": i2(-100, 100)},
    "lowest": {"valid_min": i2(0)},
    "highest": {"valid_max": i2(100), "_FillValue": i2(-32767)},
    "packed range": {"valid_range": i2(-100, 100), **PACKING},
    "falling": {"valid_range": i2(-100, 7), "scale_factor": np.float32(-0.3)},
    "floats too wide to be unpacked": {"valid_range": [-100.0, 100.0], "scale_factor": 1e-3},
    "unsigned": {"_Unsigned": "true", "_FillValue": i2(-1), "valid_range": i2(7, -200), **PACKING},
}


def write_netcdf(path, attributes, values=STORED):
    attributes = dict(attributes)
    with netCDF4.Dataset(path, "w") as file:
        dims = [file.createDimension(*x) for x in zip(("row", "band"), values.shape, strict=True)]
        fill = attributes.pop("_FillValue", None)
        variable = file.createVariable("v", values.dtype, dims, fill_value=fill)
        variable[:] = values
        variable.setncatts(attributes)
    with netCDF4.Dataset(path) as file:
        return file["v"][:].astype(float).filled(np.nan)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("coding", CODINGS)
def test_every_route_agrees_with_netcdf4(coding, version, tmp_path):
    expected = write_netcdf(path := tmp_path / "a.nc", CODINGS[coding])
    raw, store = xr.open_dataset(path, mask_and_scale=False), tmp_path / "a.zarr"
    raw.drop_encoding().to_zarr(store, zarr_format=version, consolidated=False)
    plain = {key: np.asarray(x).tolist() for key, x in CODINGS[coding].items()}
    routes = {
        "path": path,
        "xarray": xr.open_dataset(path),
        "dask": xr.open_dataset(path, chunks={"row": 3}).v,
        "undecoded": raw,
        "undecoded in memory": raw.compute(),
        "group": store,
        "variable": store / "v",
        "array": zarr.open(store / "v"),
        "member": zarr.open(store)["v"],
        "bare": zarr.create_array(tmp_path / "b", data=STORED, attributes=plain),
    }
    for route, X in routes.items():
        assert_allclose(rows_of(X), expected, rtol=1e-6, err_msg=route)


@pytest.mark.parametrize("attributes", [{}, PACKING])
def test_the_default_fill_of_integers_is_a_gap_through_xarray(attributes, tmp_path):
    expected = write_netcdf(tmp_path / "a.nc", attributes)
    assert_array_equal(rows_of(xr.open_dataset(tmp_path / "a.nc")), expected)
    assert DEFAULT_FILLS.items() <= netCDF4.default_fillvals.items()


def test_a_range_of_floats_over_packed_integers_is_unpacked(tmp_path):
    write_netcdf(tmp_path / "a.nc", {"valid_range": np.float32([263.15, 283.15]), **PACKING})
    for X in (tmp_path / "a.nc", xr.open_dataset(tmp_path / "a.nc", mask_and_scale=False)):
        assert_array_equal(np.isnan(rows_of(X)), abs(STORED) > 100)


def test_a_range_is_applied_before_arithmetic_and_not_after(tmp_path):
    expected = write_netcdf(tmp_path / "a.nc", {"valid_max": 100.0}, STORED.astype(float))
    assert_array_equal(rows_of(open_data(tmp_path / "a.nc") + 500), expected + 500)
    assert_array_equal(rows_of(xr.open_dataset(tmp_path / "a.nc") + 500), STORED + 500.0)


@given(st.sampled_from(["i1", "u1", "i2", "u2"]), st.integers(-300, 300), st.integers(0, 600))
def test_integers_with_a_range_stay_narrow(dtype, low, length):
    stored = np.arange(-400, 400).astype(dtype)
    values, gaps = decoded(stored, {"valid_range": [low, low + length]}, {})
    is_valid = (low <= stored) & (stored <= low + length)
    assert values.dtype == dtype
    assert_array_equal(~np.isin(values, gaps), is_valid)
    assert_array_equal(values[is_valid], stored[is_valid])


def test_rasters_that_are_not_packed_stay_integers(tmp_path):
    path = write_geotiff(tmp_path / "a.tif", nodata=0)
    open_data(path).to_dataset().to_zarr(tmp_path / "a.zarr", consolidated=False)
    for X in (path, rioxarray.open_rasterio(path), tmp_path / "a.zarr/bands"):
        assert (table_of(X).values.dtype, table_of(X).nodata.tolist()) == ("u2", [[0, 0, 0]])


@pytest.mark.parametrize("scales", [[1e-4] * 3, [0.5, 2, 1e-3]])
@pytest.mark.parametrize("options", [{}, {"masked": True}, {"chunks": {"band": 1, "y": 7}}])
def test_rioxarray_gives_what_the_path_gives(scales, options, tmp_path):
    settings = {"scales": scales, "offsets": [-0.2, 0, 3], "descriptions": list("rgb")}
    path = write_geotiff(tmp_path / "a.tif", settings=settings, nodata=BANDS[1, 0, 0])
    expected = BANDS.reshape(3, -1).T * scales + settings["offsets"]
    expected[BANDS[1, 0, 0] == BANDS.reshape(3, -1).T] = np.nan
    scene = rioxarray.open_rasterio(path, **options)
    assert_allclose(rows_of(path), expected, rtol=1e-6)
    assert_array_equal(rows_of(scene), rows_of(path))
    xr.testing.assert_equal(scene.x, open_data(path).x)
    assert_array_equal(rows_of(scene[[2, 0]]), rows_of(path)[:, [2, 0]])
    assert table_of(scene[[2, 0]]).schema.names == ["band=b", "band=r"]
    with pytest.raises(ValueError, match=r"no longer have their numbers.*mask_and_scale"):
        table_of(scene.assign_coords(band=list("xyz")))


def test_a_scale_that_may_be_applied_already_is_refused():
    X = xr.DataArray(STORED / 10, dims=("row", "band"), attrs={"scale_factor": 0.1})
    with pytest.raises(ValueError, match="may be applied already"):
        table_of(X)


def test_weights_are_decoded():
    attrs = {"scale_factor": 0.5, "_FillValue": 7}
    X = xr.Dataset({"a": ("row", [1.0, 2.0]), "w": ("row", [4, 7], attrs)})
    assert_array_equal(table_of(X, columns={"weight": "w"}).columns["weight"], [2, np.nan])


@pytest.mark.parametrize("root", ["", "memory:/"])
def test_a_variable_of_a_store_has_its_coordinates(root, tmp_path):
    scene = open_data(write_geotiff(tmp_path / "a.tif", settings={"descriptions": list("rgb")}))
    scene = scene.astype("f4").expand_dims(time=np.array(["2020-03-01"], "M8[ns]"))
    scene.to_dataset().to_zarr(f"{root}{tmp_path}/a.zarr", consolidated=False)
    found = open_data(f"{root}{tmp_path}/a.zarr/bands")
    xr.testing.assert_equal(found, scene)
    assert found.rio.crs == scene.rio.crs


@pytest.mark.parametrize("name", ["a.zarr", "a.zarr/v"])
@pytest.mark.parametrize("attrs", [{}, {"valid_min": 0}, {"valid_min": 0, **PACKING}])
def test_decoding_does_not_hide_that_a_store_is_gone(name, attrs, tmp_path):
    X = xr.Dataset({"v": (("row", "band"), STORED, attrs)})
    X.to_zarr(tmp_path / "a.zarr", consolidated=False)
    values = table_of(tmp_path / name).values
    shutil.rmtree(tmp_path / "a.zarr")
    with pytest.raises(FileNotFoundError, match="is gone"):
        values.compute()


def test_a_zarr_arrays_dimension_names_choose_its_features(tmp_path):
    def named(*dims):
        values = BANDS if len(dims) == 3 else BANDS[0]
        return zarr.create_array(tmp_path / dims[0], data=values, dimension_names=dims)

    assert KMeans(2).fit(named("band", "y", "x")).labels_.sizes == {"y": 20, "x": 30}
    with pytest.raises(ValueError, match="unclear which dimensions"):
        table_of(named("time", "y", "x"))
    model = KMeans(2).fit(BANDS[0])
    assert_array_equal(model.predict(named("cell", "gene")), model.labels_)


@pytest.mark.parametrize("nodata", [None, 0])
def test_a_fourth_band_is_alpha_only_if_it_is_mostly_opaque(nodata, tmp_path):
    infrared, alpha = BYTES[:1].copy(), np.full((1, 20, 30), 255, "u1")
    infrared[:, :15], alpha[:, :15], alpha[:, 15] = 0, 0, 128
    path = write_geotiff(tmp_path / "a.tif", np.r_[BYTES, infrared], nodata=nodata)
    assert rasterio.open(path).colorinterp[3].name == "alpha"
    assert_array_equal(open_data(path), np.r_[BYTES, infrared], strict=True)
    path = write_geotiff(tmp_path / "b.tif", np.r_[BYTES, alpha], nodata=nodata)
    assert_array_equal(open_data(path), np.where(alpha, BYTES, np.nan))


def test_a_palette_gives_colours(tmp_path):
    picture = Image.fromarray(np.moveaxis(BYTES, 0, -1)).quantize(16)
    picture.save(path := tmp_path / "a.tif")
    colours = np.moveaxis(np.asarray(picture.convert("RGB")), -1, 0)
    assert_array_equal(open_data(path), colours, strict=True)
    assert_array_equal(open_data(path).sel(band="blue")[3:9:2], colours[2, 3:9:2])
    with rasterio.open(path, "r+") as file:
        file.nodata = 3
    assert_array_equal(open_data(path), np.where(np.equal(picture, 3), np.nan, colours))


@pytest.mark.parametrize("dtype", ["complex_int16", "complex64"])
def test_complex_numbers_are_refused(dtype, tmp_path):
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", 9, 9, 1, dtype=dtype).close()
    with pytest.raises(ValueError, match=r"complex numbers.*amplitude"):
        open_data(tmp_path / "a.tif")


def part(times, names="uv", units="K", radius=6e6, depth=1.0, **coords):
    fields = {name: ("time", np.array(times, float), {"units": units}) for name in names}
    crs = (), 0, {"grid_mapping_name": "latitude_longitude", "earth_radius": radius}
    return xr.Dataset(fields | {"crs": crs, "depth": ("x", [depth])}, {"time": times, **coords})


def joined(folder, *parts):
    for number, each in enumerate(parts):
        each.to_netcdf(folder / f"p{number}.nc")
    return open_data(folder / "p*.nc")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (part([1, 2], "u").assign(u=lambda x: x.u * 2), "conflicting values for variable 'u'"),
        (part([3, 4], "u"), "align"),
        (part([3, 4], units="degC"), "units of 'u' is 'K' in one and 'degC' in another"),
        (part([3, 4], radius=7e6), "earth_radius of 'crs'"),
        (part([3, 4], depth=2.0), "conflicting values for variable 'depth'"),
        (part([2, 3]), "overlap along 'time'"),
    ],
)
def test_netcdf_files_that_disagree_are_refused(other, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        joined(tmp_path, part([1, 2]), other)


def test_netcdf_files_may_divide_the_times_and_the_variables(tmp_path):
    parts = [part(t, n, height=h) for t in ([3, 4], [1, 2]) for n, h in (("u", 2), ("v", 10))]
    parts[0].u.attrs["valid_max"] = 3.0
    assert_array_equal(
        joined(tmp_path, *parts)[["u", "v"]].to_array(), [[1, 2, 3, np.nan], [1, 2, 3, 4]]
    )


def test_bands_that_share_a_name_or_a_number_match_no_other(tmp_path):
    def stacked(names):
        paths = [
            write_geotiff(tmp_path / f"{k}.tif", BANDS[k : k + 1], settings={"descriptions": [x]})
            for k, x in enumerate(names)
        ]
        return xr.concat([open_data(path).load() for path in paths], "band", coords="minimal")

    model = KMeans(3).fit(stack := stacked(["", "", ""]))
    assert_array_equal(model.predict(stack), model.labels_)
    with pytest.raises(ValueError, match="more than one feature 'band=1'"):
        model.predict(bare := write_geotiff(tmp_path / "all.tif"))
    with pytest.raises(ValueError, match="no band '1'"):
        table_of(stacked("rgb"), features=[1])
    model = KMeans(3).fit(stacked("rgb"))
    with pytest.warns(UserWarning, match="taken to be"):
        assert_array_equal(model.predict(open_data(bare)[::-1]), model.labels_)
    with pytest.raises(ValueError, match="no feature 'band=r'"):
        model.predict(write_geotiff(tmp_path / "a.tif", settings={"descriptions": list("nnr")}))
