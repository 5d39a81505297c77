"""Rasters as they are shipped: any format, a file for each band, and many scenes."""

import json
import pickle

import fsspec
import nibabel
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import dfuzzy
from dfuzzy import open_data
from dfuzzy.cli.main import commands
from tests.files import BANDS, TRANSFORM, fit, write_geotiff

EAST = TRANSFORM @ Affine.translation(100, 0)


def run(*words):
    return CliRunner().invoke(commands, [*map(str, words), "--quiet"], catch_exceptions=False)


def write_bands(folder, scene="LC08_2024", bands=BANDS, **profile):
    return [
        write_geotiff(folder / f"{scene}_{name}_30m.TIF", band[None], **profile)
        for name, band in zip(("B2", "B9", "B10"), bands, strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.vrt", {"driver": "VRT"}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
        ("a.img", {"driver": "HFA"}),
        ("envi", {"driver": "ENVI"}),
    ],
)
def test_whatever_gdal_opens(name, options, tmp_path):
    rasterio.shutil.copy(write_geotiff(tmp_path / "a.tif"), path := tmp_path / name, **options)
    assert_array_equal(open_data(path), BANDS)
    fit(path).to_file(path, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as result:
        assert result.transform.almost_equals(TRANSFORM)


def test_each_band_of_a_vrt_has_its_own_type_and_nodata(tmp_path):
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}"><NoDataValue>{BANDS[k, 0, k]}</NoDataValue>'
        f"<SimpleSource><SourceFilename>{file}</SourceFilename></SimpleSource></VRTRasterBand>"
        for k, (file, kind) in enumerate(
            zip(write_bands(tmp_path), ("UInt16", "Float32", "UInt16"), strict=True)
        )
    )
    vrt = tmp_path / "a.vrt"
    vrt.write_text(f'<VRTDataset rasterXSize="30" rasterYSize="20">{bands}</VRTDataset>')
    gaps = np.diagonal(BANDS[:, 0])[:, None, None] == BANDS
    assert_array_equal(open_data(vrt), np.where(gaps, np.nan, BANDS))


def test_files_on_one_grid_are_bands_named_by_what_differs(tmp_path, client):
    files = write_bands(tmp_path, nodata=0)
    stack = open_data(tmp_path / "*.TIF")
    assert list(stack.band) == ["B2", "B9", "B10"]
    assert stack.dtype == BANDS.dtype
    assert_array_equal(stack[::-2, 3:9], BANDS[::-2, 3:9])
    model, whole = fit(files), fit(write_geotiff(tmp_path / "whole.tiff"))
    assert_allclose(model.cluster_centers_, whole.cluster_centers_)
    next_year = write_bands(tmp_path, "LC09_2025")[::-1]
    assert_array_equal(model.predict(next_year), whole.labels_)


def test_each_file_keeps_its_own_gaps(tmp_path):
    write_geotiff(tmp_path / "a.tif", BANDS[:2], nodata=BANDS[0, 0, 0])
    write_geotiff(tmp_path / "b.tif", np.full((1, 20, 30), BANDS[0, 0, 0], "i4"))
    stack = open_data(tmp_path / "?.tif")
    assert list(stack.band) == ["a_1", "a_2", "b"]
    assert_array_equal(stack.isnull()[:, 0, 0], [True, False, False])


def test_scans_are_stacked_and_told_apart_by_their_affines(tmp_path):
    voxels = BANDS.reshape(3, 4, 5, 30)
    for name, volume in zip(("T1w", "T2w"), voxels, strict=False):
        nibabel.Nifti1Image(volume, np.eye(4)).to_filename(tmp_path / f"sub-1_{name}.nii.gz")
    stack = open_data(tmp_path / "*.nii.gz")
    assert list(stack.band) == ["T1w", "T2w"]
    assert_array_equal(stack, np.moveaxis(voxels[:2], 0, -1))
    nibabel.Nifti1Image(voxels[2], np.diag([-1, 1, 1, 1])).to_filename(
        tmp_path / "sub-2_T1w.nii.gz"
    )
    scans = open_data(tmp_path / "*T1w.nii.gz")
    fit(scans).to_file(scans, tmp_path / "out")
    assert nibabel.load(tmp_path / "out/sub-2_T1w.nii.gz").affine[0, 0] == -1


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"transform": TRANSFORM @ Affine.scale(2)}, "differ in resolution.*gdalbuildvrt"),
        ({"transform": EAST}, "different grids, but are not scenes with the same bands"),
        ({"crs": "EPSG:32630"}, "different grids"),
    ],
)
def test_a_band_on_another_grid_is_refused(profile, message, tmp_path):
    write_bands(tmp_path)
    write_geotiff(tmp_path / "LC08_2024_B11_30m.TIF", BANDS[:1], **profile)
    with pytest.raises(ValueError, match=message):
        open_data(tmp_path / "*.TIF")


@pytest.mark.parametrize("is_split", [False, True])
def test_scenes_get_one_model_and_a_result_each(is_split, tmp_path, request):
    west, east = BANDS[:, :, :18], BANDS[:, 5:, 18:].copy()
    east[1, 0, 0] = 1
    scenes = {"west": (west, TRANSFORM, 0), "east": (east, EAST, 1)}
    for name, (bands, transform, nodata) in scenes.items():
        if is_split:
            write_bands(tmp_path, name, bands, transform=transform, nodata=nodata)
        else:
            write_geotiff(tmp_path / f"{name}.TIF", bands, transform=transform, nodata=nodata)
    if is_split:
        request.getfixturevalue("client")
    rows = np.hstack([west.reshape(3, -1), east.reshape(3, -1)[:, 1:]]).T
    expected, maps = fit(rows), tmp_path / "maps"
    words = "fit", tmp_path / "*.TIF", maps, "--clusters=3", "--m=2", "--json"
    summary = json.loads(run(*words, "--report", maps / "all.html").stdout)
    assert_allclose(summary["centers"], expected.cluster_centers_, rtol=1e-3)
    assert (summary["sizes"], summary["n_skipped"]) == (expected.cluster_sizes_.tolist(), 1)
    assert_allclose(summary["areas"], expected.cluster_sizes_ * -TRANSFORM.determinant)
    assert "Map of east" in (maps / "all.html").read_text()
    labels = fit(tmp_path / "*.TIF").labels_
    for name, (_, transform, _) in scenes.items():
        with rasterio.open(maps / f"{name}.tif") as result:
            assert result.transform == transform
            assert_array_equal(result.read(1), labels[name])
    (maps / "east.tif").unlink()
    assert "west.tif exists" in run(*words).stderr
    assert not (maps / "east.tif").exists()
    assert "give a folder" in run(*words[:2], tmp_path / "map.tif", "--clusters=3").stderr


def test_scenes_in_many_blocks_come_back_in_their_shapes(tmp_path):
    write_geotiff(tmp_path / "a.tif")
    write_geotiff(tmp_path / "b.tif", BANDS[:, :7], transform=EAST)
    opened = open_data(tmp_path / "?.tif")
    scenes = type(opened)({name: x.chunk(y=6, x=11) for name, x in opened.items()}, ".tif")
    model = fit(scenes, features=[3, 1])
    for name, shares in model.predict_proba(scenes).items():
        assert shares.identical(model.predict_proba(scenes[name]))
    other = fit(scenes["a"], features=[3, 1])
    model.align_to(other.adopt(other.fitted.reordered(np.array([2, 0, 1]))))
    assert_array_equal(model.labels_["b"], model.predict(scenes["b"]))
    assert not hasattr(pickle.loads(pickle.dumps(model)), "labels_")
    model.to_zarr(scenes, tmp_path / "out")
    assert dfuzzy.open_result(tmp_path / "out/b.zarr").label.shape == (7, 30)


def test_a_refit_keeps_the_numbers_and_the_settings(tmp_path):
    first = fit(write_bands(tmp_path), scale="standard")
    first.adopt(first.fitted.reordered(np.array([2, 0, 1]))).save(old := tmp_path / "old.zarr")
    later = write_bands(tmp_path, "LC09_2025", BANDS + 20)[::-1]
    done = run("fit", *later, tmp_path / "new.tif", "--init", old)
    assert not done.exit_code, done.stderr
    new = dfuzzy.load(tmp_path / "new.tif")
    assert (new.scale, new.m) == ("standard", 2)
    assert_allclose(new.cluster_centers_[:, ::-1], first.cluster_centers_ + 20, rtol=1e-4)
    for data, option, message in [
        (later, "--clusters=4", "has 3 clusters"),
        (later, "--algorithm=meanshift", "--init does not apply"),
        (later, "--scale=row", "differ in kind"),
        ([write_geotiff(tmp_path / "whole.tif")], "--m=2", "choose the model's with --features"),
    ]:
        assert message in run("fit", *data, tmp_path / "x.tif", "--init", old, option).stderr


def test_band_files_and_a_painted_mask_become_a_map_in_one_command(tmp_path):
    land = np.uint8(BANDS[:1] % 3)
    with rasterio.open(mask := write_geotiff(tmp_path / "land.tiff", land), "r+") as file:
        file.write_colormap(1, {0: (0, 0, 255), 1: (0, 0, 0), 2: (0, 255, 0)})
    words = "--clusters=3", "--mask", mask, "--memberships=none", "--report", tmp_path / "map.html"
    done = run("fit", *write_bands(tmp_path), tmp_path / "map.tif", *words)
    assert "area (m²)" in done.stdout, done.stderr
    with rasterio.open(tmp_path / "map.tif") as result:
        assert (result.transform, result.crs) == (TRANSFORM, "EPSG:2154")
        assert_array_equal(result.read_masks() > 0, land > 0)


@pytest.mark.parametrize("kind", ["tif", "nii.gz"])
def test_remote_files_are_stacked_and_written(kind, tmp_path):
    store, folder = fsspec.filesystem("memory"), f"memory://bucket/{tmp_path.name}"
    for k, band in enumerate(BANDS):
        if kind == "tif":
            write_geotiff(tmp_path / "band.tif", band[None])
        else:
            nibabel.Nifti1Image(band, np.eye(4)).to_filename(tmp_path / "band.nii.gz")
        store.put_file(str(tmp_path / f"band.{kind}"), f"{folder}/b{k}.{kind}")
    (model := fit(f"{folder}/b*")).to_file(f"{folder}/b*", f"{folder}/r.{kind}", memberships=None)
    assert_array_equal(dfuzzy.open_result(f"{folder}/r.{kind}").label, model.labels_)
    assert_array_equal(model.labels_.values.ravel(), fit(BANDS.reshape(3, -1).T).labels_)
    store.rm(folder, recursive=True)
