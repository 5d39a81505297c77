"""Rows outside a mask count as skipped, and a mask on another grid is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import dfuzzy
from dfuzzy.cli.main import commands

KEPT = np.random.default_rng(1).random((20, 30)) < 0.7
RNG = np.random.default_rng(0)
VALUES = (RNG.integers(1, 9, (2, 20, 30)) + 100 * RNG.integers(2, size=(20, 30))).astype("uint16")
GRID = {"y": 995.0 - 10 * np.arange(20), "x": 5.0 + 10 * np.arange(30)}
SCENE = xr.DataArray(VALUES, GRID, ("band", "y", "x")).rio.write_crs(2154)
MASK = xr.DataArray(KEPT.astype("uint8"), GRID, ("y", "x")).rio.write_crs(2154)
ROWS = VALUES.reshape(2, -1).T
FRAME = pd.DataFrame({"a": ROWS[:, 0], "b": ROWS[:, 1], "kept": KEPT.ravel()})


def make(**parameters):
    return dfuzzy.FuzzyCMeans(2, m=2, tol=1e-6, random_state=0, **parameters)


CASES = {
    "array": lambda: (ROWS, KEPT.ravel()),
    "infinity outside": lambda: (np.where(KEPT.reshape(-1, 1), ROWS, np.inf), KEPT.ravel()),
    "NaN is false": lambda: (da.from_array(ROWS, 250), np.where(KEPT.ravel(), -0.5, np.nan)),
    "column": lambda: (FRAME, "kept"),
    "lazy column": lambda: (dd.from_pandas(FRAME, 3), "kept"),
    "variable": lambda: (xr.Dataset({"scene": SCENE, "land": MASK}).chunk(x=7), "land"),
    "nodata": lambda: (SCENE.assign_attrs(_FillValue=0), MASK),
    "flipped and turned": lambda: (SCENE, MASK[::-1].T),
    "rounded": lambda: (SCENE, MASK.assign_coords(x=MASK.x + 1e-3)),
    "other names": lambda: (SCENE, MASK.rename(x="easting", y="northing")),
    "larger": lambda: (SCENE, MASK.reindex(x=5.0 + 10 * np.arange(-3, 40), fill_value=1)),
}


@pytest.mark.parametrize("case", CASES)
def test_masked_rows_are_skipped(case):
    X, mask = CASES[case]()
    expected, model = make().fit(ROWS[KEPT.ravel()]), make().fit(X, mask=mask)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
    assert model.n_skipped_ == (~KEPT).sum()
    labels = np.full(KEPT.shape, -1)
    labels[KEPT] = expected.labels_
    for found in (model.labels_, model.predict(X, mask=mask)):
        assert_array_equal(np.asarray(found).ravel(), labels.ravel())
    assert model.score(X, mask=mask) == pytest.approx(-expected.objective_, rel=1e-4)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (MASK.rio.write_crs(32630), "its CRS is 'WGS 84 / UTM zone 30N'"),
        (MASK.assign_coords(x=MASK.x + 5), "30 cells from 10 to 300, and the data 30 cells from 5"),
        (MASK[::2], "along 'y' it has 10 cells"),
        (MASK.drop_vars("x")[:, 1:], "29 cells along 'x', the data 30"),
        (KEPT.T, r"mask must have the samples' shape \(20, 30\)"),
        (xr.Dataset({"a": MASK, "b": MASK}), "the variables 'a', 'b'"),
        (0 * MASK, "outside the mask"),
        ("land", "no variable 'land'"),
    ],
)
def test_a_wrong_mask_is_refused(mask, message):
    with pytest.raises(ValueError, match=message):
        make().fit(SCENE, mask=mask)


def test_the_command_line_takes_a_raster(tmp_path):
    scene, mask, result = (str(tmp_path / f"{name}.tif") for name in ("scene", "mask", "result"))
    SCENE.rio.to_raster(scene)
    MASK.where(KEPT, 255).rio.write_nodata(255).rio.to_raster(mask)
    run = CliRunner().invoke(commands, ["fit", scene, result, "--clusters", "2", "--mask", mask])
    assert run.exit_code == 0, run.output
    assert_array_equal(dfuzzy.open_result(result).label >= 0, KEPT)
    with rioxarray.open_rasterio(scene) as opened:
        assert make(feature_dims=0).fit(opened.values, mask=mask).n_samples_ == KEPT.sum()


def test_a_scan_takes_a_mask_with_its_affine(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    affine = np.diag([-2.0, 2, 3, 1])
    oblique = affine + 0.1 * (np.eye(4, k=1) - np.eye(4, k=-1)) * [[1], [1], [0], [0]]
    for name, values, where in (
        ("scan", VALUES[0], affine),
        ("mask", KEPT, affine),
        ("oblique", KEPT, oblique),
    ):
        image = nibabel.Nifti1Image(values.reshape(4, 5, 30).astype("int16"), where)
        image.to_filename(tmp_path / f"{name}.nii")
    assert make().fit(tmp_path / "scan.nii", mask=tmp_path / "mask.nii").n_samples_ == KEPT.sum()
    with pytest.raises(ValueError, match="another grid: its affine"):
        make().fit(tmp_path / "scan.nii", mask=tmp_path / "oblique.nii")
