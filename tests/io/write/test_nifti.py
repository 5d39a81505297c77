"""NIfTI in and out, judged by nibabel."""

import nibabel
import numpy as np
import pytest
import xarray as xr
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat

import dfuzzy
from dfuzzy.io.write import nifti
from tests.files import BANDS, ROWS, TABLE, fit, size, write_geotiff  # noqa: F401

VOXELS = ROWS.reshape(10, 12, 5, 3).astype("f4")
AFFINES = {
    "upright": from_matvec(np.diag([1, 1, 1.0]), [-98, -134, -72]),
    "sagittal": from_matvec(np.array([[0, 0, -2.5], [0.9, 0, 0], [0, -1.1, 0]]), [7, -8, 9]),
    "oblique": from_matvec(euler2mat(0.3, -0.2, 0.1) * [-1, 2, 3], [70, -80.5, 9]),
}


def write_scan(path, voxels=VOXELS, affine=AFFINES["oblique"], kind=nibabel.Nifti1Image):
    kind(voxels, affine).to_filename(path)
    return path


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("affine", AFFINES)
@pytest.mark.parametrize("name", ["r.nii", "r.nii.gz"])
def test_a_result_lies_on_its_scan(affine, name, tmp_path, monkeypatch):
    monkeypatch.setattr(nifti, "SLAB_BYTES", 1000)
    scan = write_scan(tmp_path / f"in-{name}", affine=AFFINES[affine])
    model = fit(scan)
    model.to_file(scan, path := tmp_path / name)
    image, expected = nibabel.load(path), fit(VOXELS.reshape(-1, 3))
    np.testing.assert_allclose(image.affine, AFFINES[affine], atol=1e-5)
    values = image.get_fdata().reshape(-1, 4)
    np.testing.assert_array_equal(values[:, 0], expected.labels_)
    np.testing.assert_allclose(values[:, 1:], expected.predict_proba(ROWS), atol=1e-3)
    np.testing.assert_array_equal(dfuzzy.load(path).cluster_centers_, model.cluster_centers_)
    result = dfuzzy.open_result(path)
    np.testing.assert_array_equal(result.label, model.labels_)
    np.testing.assert_array_equal(result.membership.values.reshape(-1, 3), values[:, 1:])


@pytest.mark.parametrize("affine", AFFINES)
@pytest.mark.parametrize("cut", [{"x": slice(None, 0, -2), "y": slice(2, 5)}, {"z": 3}])
def test_a_part_stays_in_place(affine, cut, tmp_path):
    scan = dfuzzy.open_data(write_scan(tmp_path / "in.nii", affine=AFFINES[affine]))
    model = fit(scan)
    model.to_file(scan.isel(cut).T, tmp_path / "r.nii")
    image = nibabel.load(tmp_path / "r.nii")
    voxels = np.indices(image.shape[:3]).reshape(3, -1).T
    back = apply_affine(np.linalg.inv(AFFINES[affine]) @ image.affine, voxels)
    np.testing.assert_allclose(back, back.round(), atol=1e-4)
    expected = model.predict_proba(scan).values[*back.round().astype(int).T]
    np.testing.assert_allclose(image.get_fdata().reshape(-1, 4)[:, 1:], expected, atol=1e-6)


def test_labels_alone_keep_both_forms(tmp_path):
    image = nibabel.Nifti2Image(np.where(VOXELS[..., 0] > 45, VOXELS[..., 0], 0), None)
    image.set_sform(AFFINES["sagittal"], "mni")
    image.set_qform(AFFINES["oblique"], "scanner")
    image.header.set_xyzt_units("micron")
    image.to_filename(scan := tmp_path / "in.nii.gz")
    fit(scan, nodata=0).to_file(scan, tmp_path / "r.nii.gz", memberships=None)
    result = nibabel.load(tmp_path / "r.nii.gz")
    np.testing.assert_allclose(result.get_sform(), AFFINES["sagittal"], atol=1e-5)
    np.testing.assert_allclose(result.get_qform(), AFFINES["oblique"], atol=1e-5)
    header = result.header
    assert (header["sform_code"], header["qform_code"], header.get_intent()[0]) == (4, 1, "label")
    assert (header.get_data_dtype(), header.get_xyzt_units()[0]) == ("int16", "micron")
    np.testing.assert_array_equal(result.get_fdata() == -1, image.get_fdata() == 0)


@pytest.mark.usefixtures("size")
def test_scaled_big_endian_values_on_workers(client, tmp_path):
    image = nibabel.Nifti1Image(VOXELS, np.eye(4), nibabel.Nifti1Header(endianness=">"), dtype="i2")
    image.to_filename(scan := tmp_path / "in.nii.gz")
    values = nibabel.load(scan).get_fdata()
    np.testing.assert_allclose(dfuzzy.open_data(scan), values, rtol=1e-6)
    expected = fit(values.reshape(-1, 3)).cluster_centers_
    np.testing.assert_allclose(fit(scan).cluster_centers_, expected, rtol=1e-3)


def test_any_volume_is_written_by_its_coordinates(tmp_path):
    coords = {"z": ("z", np.arange(10) * 400, {"units": "nanometer"})}
    coords["x"] = ("x", 3 + np.arange(5) * 0.25, {"units": "micrometer"})
    stack = xr.DataArray(VOXELS, coords, ("z", "y", "x", "channel"))
    (model := fit(stack)).to_file(stack, tmp_path / "r.nii", memberships=None)
    image = nibabel.load(tmp_path / "r.nii")
    np.testing.assert_allclose(image.affine, from_matvec(np.diag([0.25, 1, 0.4]), [3, 0, 0]))
    np.testing.assert_array_equal(image.get_fdata(), model.labels_.T)


def test_only_a_result_is_replaced(tmp_path):
    scan, other = write_scan(tmp_path / "in.nii.gz"), write_scan(tmp_path / "other.nii.gz")
    (model := fit(scan)).to_file(scan, path := tmp_path / "r.nii.gz")
    model.to_file(scan, path, overwrite=True, memberships=None)
    assert nibabel.load(path).ndim == 3
    (junk := tmp_path / "junk.nii.gz").write_text("notes")
    for taken in (other, junk):
        with pytest.raises(FileExistsError, match="other than a result"):
            model.to_file(scan, taken, overwrite=True)


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize("kept", [20, 3000])
def test_a_file_that_is_cut_short_is_refused(name, kept, tmp_path):
    scan = write_scan(tmp_path / name)
    scan.write_bytes(scan.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"cannot read .*{name} as NIfTI"):
        dfuzzy.open_data(scan)


def test_what_nifti_cannot_hold_is_refused(tmp_path):
    scan = dfuzzy.open_data(write_scan(tmp_path / "in.nii"))
    for X, options, message in [
        (TABLE, {}, "two or three dimensions"),
        (write_geotiff(tmp_path / "in.tif", BANDS), {}, "place on the ground"),
        (scan.isel(x=[0, 1, 5]), {}, "evenly spaced"),
        (scan, {"memberships": "uint8"}, "NIfTI cannot hold memberships packed"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(X).to_file(X, tmp_path / "r.nii", **options)
    with pytest.raises(ValueError, match="complex64 values"):
        dfuzzy.open_data(write_scan(tmp_path / "complex.nii", VOXELS.astype("c8")))
