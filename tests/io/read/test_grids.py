"""GeoTIFF, NetCDF, .npy and pictures as input."""

import fsspec
import netCDF4
import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.enums import ColorInterp

from dfuzzy import KMeans, open_data
from tests.cli.test_cli import run
from tests.files import BANDS, fit, size, write_geotiff  # noqa: F401

PIXELS = BANDS.reshape(3, -1).T
SEEN = np.arange(600).reshape(20, 30) >= 60
RGB = (np.moveaxis(BANDS, 0, -1) // 40).astype("u1")


@pytest.fixture(scope="module")
def expected():
    return fit(PIXELS[60:])


def with_alpha(path):
    kinds = [ColorInterp.gray, *[ColorInterp.undefined] * 2, ColorInterp.alpha]
    bands = np.r_[BANDS, [SEEN * 255]].astype("u2")
    return write_geotiff(path, bands, settings={"colorinterp": kinds}, photometric="minisblack")


def netcdf(folder, steps=(slice(None),)):
    data = xr.Dataset({n: (("y", "x"), x) for n, x in zip("abc", BANDS, strict=True)})
    packing = {"dtype": "i2", "scale_factor": 0.5, "add_offset": 5000.0, "_FillValue": -32768}
    for number, rows in enumerate(steps):
        part = data.where(SEEN).assign_coords(y=np.arange(20)).isel(y=rows)
        part.to_netcdf(folder / f"p{number}.nc", encoding=dict.fromkeys("abc", packing))
    return folder / "p*.nc"


def npy(path):
    np.save(path, np.where(SEEN.reshape(-1, 1), PIXELS, np.nan).astype(">f8"))
    return path


def png(path):
    return write_geotiff(path, BANDS * SEEN, driver="PNG", nodata=0, crs=None, transform=None)


FILES = {
    "nodata": lambda folder: write_geotiff(folder / "a.TIF", BANDS * SEEN, nodata=0),
    "mask": lambda folder: write_geotiff(folder / "a.tif", mask=SEEN),
    "alpha": lambda folder: with_alpha(folder / "a.tiff"),
    "scaled": lambda folder: write_geotiff(
        folder / "a.tif", BANDS * SEEN * 2, settings={"scales": [0.5] * 3}, nodata=0
    ),
    "packed netcdf": netcdf,
    "netcdf glob": lambda folder: netcdf(folder, [slice(12, 20), slice(12)]),
    "npy": lambda folder: npy(folder / "a.npy"),
    "16-bit png": lambda folder: png(folder / "a.png"),
}


@pytest.mark.parametrize("size", ["large"], indirect=True)
@pytest.mark.parametrize("kind", FILES)
def test_files_give_the_fit_of_their_valid_pixels(kind, size, expected, tmp_path, client):  # noqa: F811
    model = fit(FILES[kind](tmp_path))
    assert model.n_skipped_ == 60
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-4)
    assert_array_equal(np.asarray(model.labels_).ravel()[60:], expected.labels_)


@pytest.mark.parametrize("kind", ["nodata", "packed netcdf", "npy"])
def test_remote_files(kind, tmp_path):
    FILES[kind](tmp_path)
    (path,) = tmp_path.iterdir()
    fsspec.filesystem("memory").pipe_file(f"/grids/{path.name}", path.read_bytes())
    assert fit(f"memory://grids/{path.name}").n_samples_ == 540


def test_a_geotiff_can_be_sliced(tmp_path):
    scene = open_data(write_geotiff(tmp_path / "a.tif"))
    assert_array_equal(scene[[2, 0], 15:2:-3, 7], BANDS[[2, 0], 15:2:-3, 7])
    assert scene.rio.crs.to_epsg() == 2154


def test_bands_match_by_description_or_else_by_number(tmp_path):
    def described(order, names):
        path = tmp_path / f"{''.join(names)}.tif"
        return write_geotiff(path, BANDS[order], settings={"descriptions": names})

    named, bare = described([0, 1, 2], list("rgb")), write_geotiff(tmp_path / "bare.tif")
    model = fit(named)
    assert_array_equal(model.predict(described([2, 0, 1], list("brg"))), model.labels_)
    with pytest.raises(ValueError, match="no feature 'band=g'"):
        model.predict(described([2, 0], list("br")))
    with pytest.warns(UserWarning, match="taken to be r, g, b"):
        assert_array_equal(model.predict(bare), model.labels_)
    assert_array_equal(fit(bare).predict(named), model.labels_)
    with pytest.raises(ValueError, match="no feature 'band=3'"):
        fit(bare).predict(write_geotiff(tmp_path / "two.tif", BANDS[:2]))
    assert list(fit(named, features=[3, "r"]).feature_names_in_) == ["band=b", "band=r"]


def test_pictures_are_read_as_they_are_shown(tmp_path):
    def reopened(image, name="a.png", **options):
        image.save(tmp_path / name, **options)
        return open_data(tmp_path / name)

    colour = Image.fromarray(RGB)
    palette = colour.quantize(16)
    assert_array_equal(reopened(palette), palette.convert("RGB"))
    assert_array_equal(reopened(palette, transparency=0)[..., 0].isnull(), np.equal(palette, 0))
    clear = Image.fromarray(np.dstack([RGB, SEEN * np.uint8(255)]))
    assert_array_equal(reopened(clear), np.where(SEEN[..., None], RGB, np.nan))
    assert fit(reopened(colour.convert("L"))).feature_names_in_ == ["band=grey"]
    assert_array_equal(reopened(Image.fromarray(BANDS[0])).squeeze(), BANDS[0])
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned a quarter clockwise
    assert_array_equal(
        reopened(colour, "b.JPG", exif=exif), np.rot90(reopened(colour, "a.jpg"), -1)
    )


@pytest.mark.parametrize("name", ["a.tif", "a.nc", "a.npy", "a.png", "a.parquet", "a.xlsx"])
def test_a_file_that_is_something_else_is_named(name, tmp_path):
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises((OSError, ValueError), match=rf"cannot (read|tell the format of) \S*{name}"):
        open_data(tmp_path / name)


def test_a_stores_variables_come_in_natural_order(tmp_path):
    data = xr.Dataset({name: ("row", [1.0]) for name in ("b10", "b2", "b1")})
    data.to_zarr(tmp_path / "store.v2", zarr_format=2)
    assert list(open_data(tmp_path / "store.v2")) == ["b1", "b2", "b10"]


def write_netcdf(path, values, kind="f4", form="NETCDF4", names="a", records=False, **attributes):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.title = "odd"
        file.createDimension("row", None if records else len(values))
        for name in names:
            variable = file.createVariable(name, kind, "row")
            variable.setncatts(attributes)
            variable[:] = values
    return path


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [("f4", {}), ("f8", {}), ("i4", {}), ("u2", {}), ("i2", {"scale_factor": 0.5})],
)
def test_netcdfs_default_fill_is_a_gap(kind, attributes, tmp_path):
    values = np.ma.array([1, 3, 0], mask=[0, 0, 1])
    path = write_netcdf(tmp_path / "a.nc", values, kind, **attributes)
    for X in [path, xr.open_dataset(path)][: 1 + (kind[0] == "f")]:
        model = KMeans(1).fit(X)
        assert (model.cluster_centers_.item(), model.n_skipped_) == (2, 1)


def test_bytes_have_no_default_fill(tmp_path):
    assert_array_equal(open_data(write_netcdf(tmp_path / "a.nc", [1, 255], "u1")).a, [1, 255])


@pytest.mark.parametrize("form", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize(("names", "records"), [("ab", False), ("ab", True), ("a", True)])
def test_a_netcdf_file_that_is_cut_short_is_refused(form, names, records, tmp_path):
    path = write_netcdf(tmp_path / "a.nc", range(1, 7), "i2", f"NETCDF3_{form}", names, records)
    assert_array_equal(open_data(path).a, range(1, 7))
    for end in (-3, 30):  # up to two bytes are padding
        (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:end])
        with pytest.raises(ValueError, match=r"cut\.nc is cut short"):
            open_data(tmp_path / "cut.nc")


@pytest.mark.parametrize(("name", "message"), [("a.tif", "3 pages"), ("a.png", "an animation")])
def test_several_pages_are_refused(name, message, tmp_path):
    first, *others = (Image.fromarray(RGB[..., k]) for k in range(3))
    first.save(tmp_path / name, save_all=True, append_images=others)
    with pytest.raises(ValueError, match=message):
        open_data(tmp_path / name)


def test_overviews_and_masks_are_no_pages(tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        path = write_geotiff(tmp_path / "a.tif", mask=SEEN)
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2, 4])
    assert_array_equal(open_data(path), np.where(SEEN, BANDS, np.nan))


@pytest.mark.parametrize("options", ["--exclude=B,2", "--features=1,G,R --exclude=B,2"])
def test_bands_are_excluded_by_description_and_number_at_once(options, tmp_path):
    path = write_geotiff(tmp_path / "a.tif", settings={"descriptions": list("BGR")})
    done = run("fit", path, tmp_path / "out.zarr", "--clusters=2", *options.split())
    assert "features (1): band=R" in done.stdout, done.stderr
