import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from PIL import Image

import dfuzzy
from dfuzzy.cli.main import commands
from dfuzzy.cli.storage import storage_options
from tests.files import TABLE, write_geotiff

LOCAL = Path(__file__).parents[2] / "cluster_configs/local.yaml"


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def run_process(*arguments):
    command = [sys.executable, "-m", "dfuzzy", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def folder(iris, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("iris.zarr", data=np.r_[iris, [[np.nan] * 4]])
    TABLE.assign(id=range(600)).to_csv("table.csv", index=False)
    return tmp_path


def test_fit_then_predict(folder):
    fitted = run("fit", "iris.zarr", "out.zarr", "--clusters", 3)
    assert "FuzzyCMeans: 3 clusters, m = 2" in fitted.stdout
    assert "150 clustered, 1 skipped" in fitted.stdout
    assert "0 50 33.3% 5.004 3.4141" in " ".join(fitted.stdout.split())
    assert "pass 2" in fitted.stderr
    predicted = run("predict", "out.zarr", "iris.zarr", "again.zarr", "--quiet")
    assert "150 clustered, 1 skipped" in predicted.stdout
    assert not predicted.stderr
    assert_array_equal(xr.open_zarr("again.zarr").label, xr.open_zarr("out.zarr").label)


def test_a_table_from_file_to_file(folder):
    options = ["--clusters", 3, "--exclude", "id", "--save-model", "model.zarr"]
    printed = run("fit", "table.csv", "out.csv", *options).stdout
    assert "features (3): a, b, c\ncarried, not clustered (2): name, id" in printed
    result = pd.read_csv("out.csv")
    assert list(result)[:4] == ["name", "id", "label", "membership_0"]
    TABLE[["c", "b", "a"]].to_parquet("next.parquet")
    summary = json.loads(run("predict", "model.zarr", "next.parquet", "o.parquet", "--json").stdout)
    assert summary["sizes"] == np.bincount(result.label).tolist()
    assert_array_equal(pd.read_parquet("o.parquet").label, result.label)


def test_every_command_takes_the_options_of_text(folder):
    table = TABLE.set_axis([2020, 2021, 2022, "name"], axis=1).astype({2021: object})
    table.loc[5, 2021] = "n.d."
    table.drop(columns=2021).to_csv("a.csv", sep="\t", decimal=",", encoding="utf-16", index=False)
    table.iloc[:, [1, 0, 2]].to_csv("b.csv", index=False)
    assert '--encoding "cp1252"' in run("fit", "a.csv", "o.zarr", "--clusters", 2).stderr
    said = "--encoding", "utf-16", "--separator", "tab", "--decimal", ","
    assert "--header or --no-header" in run("select", "a.csv", *said).stderr
    fitted = run("fit", "a.csv", "o.zarr", "--clusters", 2, "--header", "--json", *said)
    assert json.loads(fitted.stdout)["features"] == ["2020", "2022"]
    assert "600 clustered" in run("predict", "o.zarr", "a.csv", "p.csv", "--header", *said).stdout
    said = "--header", "--na-values", "n.d.,-"
    assert "599 clustered, 1 skipped" in run("fit", "b.csv", "q.csv", "--clusters", 2, *said).stdout


@pytest.mark.parametrize(
    ("data", "excluded", "features"),
    [
        ("scene.tif", "g", ["band=r", "band=b"]),
        ("scene.tif", "2", ["band=r", "band=b"]),
        ("scene.nc", "g", ["r", "b"]),
        ("iris.zarr", "0,2", ["1", "3"]),
    ],
)
def test_exclude(folder, data, excluded, features):
    write_geotiff("scene.tif", settings={"descriptions": list("rgb")})
    dfuzzy.open_data("scene.tif").drop_vars("band_number").to_dataset("band").to_netcdf("scene.nc")
    done = run("fit", data, "out.nc", "--clusters", 2, "--exclude", excluded, "--json")
    assert json.loads(done.stdout)["features"] == features


def test_storage_options_reach_only_their_own_service():
    assert storage_options(["anon=true", "key=a=b"], "s3://a", "b", None) == [
        {"anon": True, "key": "a=b"},
        None,
        None,
    ]
    assert storage_options(["s3:key=k"], "https://a", "s3://b") == [None, {"key": "k"}]
    with pytest.raises(ValueError, match="say which paths key is for"):
        storage_options(["key=k"], "https://a", "s3://b")


def test_a_small_table_needs_no_heavy_library(folder):
    code = (
        "import sys; from dfuzzy.cli.main import main; main()\n"
        "print({'xarray', 'zarr', 'distributed', 'dask.array', 'dask.dataframe'} & {*sys.modules})"
    )
    command = [sys.executable, "-c", code, "fit", "table.csv", "out.csv", "--clusters", "3"]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


def test_an_existing_output_needs_overwrite(folder):
    run("fit", "iris.zarr", "out.zarr", "--clusters", 2)
    refused = run("fit", "iris.zarr", "out.zarr", "--clusters", 3)
    assert refused.exit_code == 1
    assert refused.stderr.endswith("replace it with --overwrite\n")
    assert dfuzzy.load("out.zarr").n_clusters == 2
    run("fit", "iris.zarr", "out.zarr", "--clusters", 3, "--algorithm", "kmeans", "--overwrite")
    assert dfuzzy.load("out.zarr").inertia_ == pytest.approx(78.85, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.zarr out.zarr --clusters 3", "absent.zarr"),
        ("iris.zarr out.zarr", "with --clusters"),
        ("iris.zarr out.zarr --clusters 0", "--clusters must be a whole number"),
        ("iris.zarr out.zarr --clusters 3 --m 1", "m must be a number greater than 1"),
        (
            "iris.zarr out.zarr --clusters 3 --m 2 --algorithm kmeans",
            "--m does not apply to kmeans",
        ),
        ("iris.zarr iris.zarr --clusters 3 --overwrite", "overlaps the input"),
        ("iris.zarr out.zarr --clusters 3 --feature-dims band", "choose from 0, 1"),
        ("absent.csv out.zarr --clusters 3", "no file at absent.csv"),
        ("table.csv out.tif --clusters 3", "a GeoTIFF holds a grid"),
        ("table.csv out.xlsx --clusters 3", "end the path in .zarr"),
        ("table.csv out.csv --clusters 3 --memberships uint8", "use float32"),
        ("table.csv table.csv --clusters 3 --overwrite", "overlaps the input"),
        ("table.csv out.zarr --clusters 3 --exclude d", "no column 'd'"),
        ("table.csv out.zarr --clusters 3 --save-model out.zarr", "overlaps the result"),
        ("table.csv out.zarr --clusters 3 --storage-option anon=true", "fits none of the paths"),
        ("iris.zarr out.zarr --clusters 3 --run-on absent.yaml", "absent.yaml"),
    ],
)
def test_bad_input_gets_one_line(folder, arguments, message):
    result = run("fit", *arguments.split())
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not Path("out.zarr").exists()


def test_a_mistyped_option_gets_one_line():
    result = run_process("fit", "a", "b", "--clustres", 3)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "--clusters" in line


def test_dry_run_prints_the_plan_and_writes_nothing(folder):
    assert (
        "151 rows x 4 features"
        in run("fit", "iris.zarr", "o.zarr", "--clusters", 3, "--dry-run").stdout
    )
    assert not Path("o.zarr").exists()


def test_help_imports_nothing_heavy():
    code = "import sys, dfuzzy.cli.main; print({'numpy', 'dask', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_demo(tmp_path):
    result = run_process("demo", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "273,280 clustered, 0 skipped" in result.stdout
    assert len(Image.open(tmp_path / "result.png").getcolors(10**6)) > 1000


def test_a_landsat_scene_on_worker_processes(real_data, tmp_path):
    import rioxarray

    scene = rioxarray.open_rasterio(real_data / "arcachon_landsat8.tif").rename("reflectance")
    scene.chunk(band=1, y=128).to_zarr(tmp_path / "scene.zarr", consolidated=False)
    options = ["--clusters", 7, "--m", 1.5, "--scale", "standard", "--run-on", LOCAL]
    done = run_process("fit", tmp_path / "scene.zarr", tmp_path / "bay.zarr", *options)
    assert "objective 46988.7" in done.stdout, done.stderr
    result = xr.open_zarr(tmp_path / "bay.zarr")
    assert_array_equal(result.label >= 0, (scene > 0).all("band"))
    assert result.label.rio.crs.to_epsg() == 2154


def test_a_landsat_geotiff_overlays_its_input(real_data, tmp_path):
    import rasterio

    paths = real_data / "arcachon_landsat8.tif", tmp_path / "bay.tif"
    done = run("fit", *paths, "--clusters", 7, "--m", 1.5, "--scale", "standard", "--json")
    assert json.loads(done.stdout)["objective"] == pytest.approx(46988.7, abs=0.1)
    with rasterio.open(paths[0]) as scene, rasterio.open(paths[1]) as result:
        assert (result.transform, result.crs) == (scene.transform, scene.crs)
        assert_array_equal(result.read_masks(1), scene.read_masks().min(axis=0))
