"""What may be replaced, and what goes with it."""

import errno
import ntpath
import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
import zarr
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dfuzzy
from dfuzzy.cli.main import commands
from dfuzzy.io.storage import paths
from dfuzzy.io.write.destination import Destination
from dfuzzy.io.write.signatures import header_line, is_our_table
from tests.files import POLE, ROWS, TABLE, fit, write_geotiff
from tests.stores import contents

NOT_OURS = "other than a result of dfuzzy"
FIXTURES = Path(__file__).parents[2] / "fixtures/format-1"


@pytest.fixture(scope="module")
def model():
    return fit(ROWS)


@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet", "csv", "tsv.gz"])
def test_a_result_or_an_empty_file_is_replaced(ending, model, tmp_path):
    (path := tmp_path / f"r.{ending}").touch()
    options = [{"memberships": None}, {"memberships": None, "uncertainty": True}, {}, {}]
    for rows, chosen in zip((9, 8, 7, 6), options, strict=True):
        model.to_file(ROWS[:rows], path, overwrite=True, **chosen)
    result = pd.read_csv(path, sep="[,\t]", engine="python") if "sv" in ending else None
    result = dfuzzy.open_result(path) if result is None else result
    assert_array_equal(result.label, model.labels_[:6])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["result.zarr", "result.nc", "result.parquet"])
def test_a_result_of_the_first_release_is_replaced(name, model, tmp_path):
    shutil.copytree(FIXTURES, tmp_path / "old")
    model.to_file(ROWS[:5], tmp_path / "old" / name, overwrite=True)
    assert dfuzzy.open_result(tmp_path / "old" / name).label.size == 5


def test_other_files_are_never_replaced(tmp_path):
    labelled = TABLE.assign(label=1)
    labelled.to_csv(tmp_path / "windows.csv", index=False, lineterminator="\r\n")
    labelled.to_csv(tmp_path / "quoted.csv", index=False, lineterminator="\r\n", quoting=1)
    labelled.to_parquet(tmp_path / "a.parquet")
    labelled[["a", "label"]].to_xarray().to_netcdf(tmp_path / "a.nc")
    labelled[["label"]].to_xarray().to_zarr(tmp_path / "a.zarr", consolidated=False)
    zarr.create_array(tmp_path / "array.zarr", data=ROWS)
    write_geotiff(tmp_path / "a.tif")
    for ending in ("zarr", "nc", "tif", "parquet", "csv", "csv.gz", "html", "png", "svg", "pdf"):
        (tmp_path / f"notes.{ending}").write_bytes(b"\xff years of work")
    for path in list(tmp_path.iterdir()):
        with pytest.raises(FileExistsError, match=NOT_OURS):
            Destination(path, overwrite=True)


@pytest.mark.parametrize("ending", ["zarr", "nc"])
def test_a_result_that_a_user_added_to_is_not_replaced(ending, model, tmp_path):
    model.to_file(ROWS, path := tmp_path / f"r.{ending}")
    added = xr.Dataset({"measured": ("row", ROWS[:, 0])}, attrs=dfuzzy.open_result(path).attrs)
    if ending == "zarr":
        added.to_zarr(path, mode="a", consolidated=False)
    else:
        added.to_netcdf(path := tmp_path / "mine.nc")
    with pytest.raises(FileExistsError, match=NOT_OURS):
        model.to_file(ROWS, path, overwrite=True)


@given(st.lists(st.text(min_size=1).filter(lambda x: x != "label"), min_size=1), st.data())
def test_any_header_of_a_result_is_recognised(carried, data):
    layers = data.draw(st.sampled_from([[], ["uncertainty"], ["membership_0", "typicality_0"]]))
    separator = data.draw(st.sampled_from(",\t"))
    assert is_our_table(header_line([*carried, "label", *layers], separator) + "1", separator)


@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet"])
def test_a_result_that_is_the_input(ending, model, tmp_path):
    model.to_file(ROWS, path := tmp_path / f"r.{ending}")
    shares = dfuzzy.open_result(path).membership.drop_vars("cluster").rename(cluster="band")
    second, before = fit(shares), contents(tmp_path)
    for X in (path, dfuzzy.open_data(path), shares):
        with pytest.raises(ValueError, match="overlaps the input"):
            second.to_file(X, path, overwrite=True)
    assert contents(tmp_path) == before
    expected = second.predict(shares).values
    second.to_file(shares.drop_encoding() * 1, path, overwrite=True)  # read first, then replaced
    assert_array_equal(dfuzzy.open_result(path).label, expected)


@pytest.mark.parametrize("folder", ["{}", "memory://{}"])
def test_sidecars_come_and_go_with_their_file(folder, tmp_path):
    exotic, plain = write_geotiff(tmp_path / "a.tif", crs=POLE), write_geotiff(tmp_path / "b.tif")
    fs, out = fsspec.core.url_to_fs(folder := folder.format(tmp_path / "out"))

    def names():
        return sorted(Path(file).name for file in fs.find(out))

    fit(exotic).to_file(exotic, f"{folder}/map.tif")
    assert names() == ["map.tif", "map.tif.aux.xml"]
    with rasterio.open(exotic) as source, rasterio.open(f"{out}/map.tif", opener=fs) as result:
        assert result.crs == source.crs
    for name in ("map.tif.OVR", "map.tif.msk.ovr", "map.tif.bak", "map.aux"):
        fs.pipe_file(f"{out}/{name}", b"old")
    fit(plain).to_file(plain, f"{folder}/map.tif", overwrite=True)
    assert names() == ["map.aux", "map.tif", "map.tif.bak"]


@pytest.mark.parametrize("folder", ["{}", "memory://{}"])
@pytest.mark.parametrize("name", ["d1/r[1].zarr", "d[1]/r1.zarr", "d1/r*.zarr", "d1/r*.parquet"])
def test_paths_are_no_globs(name, folder, model, tmp_path):
    fs, where = fsspec.core.url_to_fs(folder := folder.format(tmp_path))
    model.to_file(ROWS, f"{folder}/d1/r1{Path(name).suffix}")
    neighbour = {file: fs.cat_file(file) for file in fs.find(where)}
    for X in (ROWS * np.nan, ROWS[:9]):  # zarr deletes the chunks that hold only gaps
        model.to_file(X, f"{folder}/{name}", overwrite=True)
    assert {file: fs.cat_file(file) for file in neighbour} == neighbour
    assert_array_equal(dfuzzy.open_result(f"{folder}/{name}").label, model.labels_[:9])
    assert not [file for file in fs.find(where) if "partial" in file]


def test_a_windows_folder_has_no_part_in_an_ending(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", ntpath.sep)
        endings = [paths.ending(path) for path in (r"C:\v1.2\result", r"C:\a\B.CSV.gz")]
    assert endings == [("", False), (".csv", True)]


@pytest.mark.parametrize("option", ["", "--save-model", "--report"])
@pytest.mark.parametrize("folder", ["file", "file/deeper", "x" * 300, "locked"])
def test_an_unwritable_output_is_refused_before_the_fit(folder, option, tmp_path, monkeypatch):
    def locked(self, path, *rest):  # permissions do not bind root
        if "locked" in path:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return pipe_file(self, path, *rest)

    pipe_file = paths.LocalFileSystem.pipe_file
    monkeypatch.setattr(paths.LocalFileSystem, "pipe_file", locked)
    monkeypatch.setattr(dfuzzy.FuzzyCMeans, "fit", lambda *arguments, **options: 1 / 0)
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("in.csv", index=False)
    Path("file").touch()
    bad = f"{folder}/r.html" if option == "--report" else f"{folder}/r.zarr"
    outputs = ["new/r.zarr", option, bad] if option else [bad]
    ended = CliRunner().invoke(commands, ["fit", "in.csv", *outputs, "--clusters", "2"])
    assert f"cannot write to {bad} (" in ended.stderr
    assert sorted(os.listdir()) == ["file", "in.csv"]


def test_a_folder_with_brackets_can_be_read(model, tmp_path):
    model.to_file(ROWS, tmp_path / "run[1]/part.parquet")
    assert_array_equal(dfuzzy.open_data(tmp_path / "run[1]")["label"], model.labels_)
