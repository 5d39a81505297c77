"""OME-Zarr, zipped zarr, and the groups of NetCDF files."""

import shutil

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import open_data
from tests.files import BANDS, fit

CUBE = xr.Dataset({name: (("y", "x"), x) for name, x in zip("abc", BANDS, strict=True)})
CUBE = CUBE.assign_coords(y=np.arange(20.0), x=np.arange(30.0))
TYPES = {"t": "time", "c": "channel"}


def write_ome(path, version, values, axes):
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for name, step in (("full", 1), ("half", 2)):
        names = {"dimension_names": list(axes)} if version == "0.5" else {}
        group.create_array(name, data=values[..., ::step, ::step], **names)
        moves = [{"type": "scale", "scale": [0.5 * step] * len(axes)}]
        moves += [{"type": "translation", "translation": [10] * len(axes)}]
        datasets.append({"path": name, "coordinateTransformations": moves})
    units = {x: {} if x in TYPES else {"unit": "micrometer"} for x in axes}
    declared = [{"name": x, "type": TYPES.get(x, "space"), **units[x]} for x in axes]
    twice = [{"type": "scale", "scale": [2] * len(axes)}]
    pyramid = {"axes": declared, "datasets": datasets, "coordinateTransformations": twice}
    described = {"omero": {"channels": [{"label": x} for x in ("DAPI", "GFP", "RFP")]}}
    if version == "0.4":
        group.attrs.update(described, multiscales=[pyramid | {"version": version}])
    else:
        group.attrs["ome"] = described | {"multiscales": [pyramid], "version": version}
    return path


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_opens_by_its_axes(version, tmp_path):
    path = write_ome(tmp_path / "a.ome.zarr", version, BANDS[None, :, None], "tczyx")
    image = open_data(path)
    assert image.dims == ("time", "band", "z", "y", "x")
    assert_allclose(image.x, 20 + np.arange(30))
    model = fit(path)
    assert list(model.feature_names_in_) == ["band=DAPI", "band=GFP", "band=RFP"]
    assert_array_equal(model.labels_.squeeze(), fit(CUBE).labels_)
    assert_array_equal(fit(write_ome(path, version, BANDS, "zyx")).labels_.shape, BANDS.shape)
    assert_array_equal(open_data(path)[0], BANDS)


def test_a_collection_of_ome_images_needs_a_name(tmp_path):
    zarr.open_group(tmp_path, zarr_format=2).attrs["bioformats2raw.layout"] = 3
    write_ome(tmp_path / "0", "0.4", BANDS, "cyx")
    assert_array_equal(open_data(tmp_path), BANDS)
    write_ome(tmp_path / "1", "0.4", BANDS, "cyx")
    with pytest.raises(ValueError, match=r"add one of \['0', '1'\]"):
        open_data(tmp_path)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("has_folder", [False, True])
def test_zipped_zarr_is_read_by_workers(zarr_format, has_folder, tmp_path, client):
    CUBE.to_zarr(store := tmp_path / "a.zarr", zarr_format=zarr_format, consolidated=False)
    place = (tmp_path, "a.zarr") if has_folder else (store,)
    path = shutil.make_archive(str(store), "zip", *place)
    assert_allclose(fit(path).cluster_centers_, fit(CUBE).cluster_centers_)
    assert open_data(f"{path}/b").equals(CUBE.b)
    with pytest.raises(ValueError, match="add one of"):
        open_data(f"{path}/d")


def test_other_zip_files_are_refused(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text("1")
    with pytest.raises(ValueError, match="holds no zarr store"):
        open_data(shutil.make_archive(str(tmp_path / "a"), "zip", tmp_path / "in"))
    (tmp_path / "a.zip").write_text("1")
    with pytest.raises(ValueError, match="as a zip file"):
        open_data(tmp_path / "a.zip")


def test_a_netcdf_group_is_named_in_the_path(tmp_path):
    groups = {"/": CUBE.coords.to_dataset(), "/data/day": CUBE}
    xr.DataTree.from_dict(groups).to_netcdf(path := tmp_path / "a.nc", engine="netcdf4")
    assert open_data(path / "data/day").equals(CUBE)
    assert open_data(tmp_path / "*.nc/data/day").equals(CUBE)
    for wrong in (path, path / "night"):
        with pytest.raises(ValueError, match="add one of 'data/day' to the path"):
            open_data(wrong)
