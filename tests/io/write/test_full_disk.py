"""Every kind of output, out of room at many points of its write."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import rasterio
from click.testing import CliRunner

import dfuzzy
from dfuzzy.cli.main import commands
from dfuzzy.io.write.geotiff import GeotiffWriter
from tests.files import BANDS, POLE, fit, write_geotiff
from tests.stores import contents

resource = pytest.importorskip("resource")

RESULTS = ["r.zarr", "r.nc", "r.tif", "r.parquet", "r.csv", "r.tsv.gz", "r.nii", "r.nii.gz"]
OUTPUTS = [*RESULTS, "model.zarr", "report.html", "table.csv", "plot.png", "plot.svg", "plot.pdf"]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_geotiff(tmp_path_factory.mktemp("in") / "in.tif", BANDS, crs=POLE)


@pytest.fixture(scope="module")
def selection(scene):
    return dfuzzy.select(fit(scene), scene, [2, 3])


@pytest.fixture
def write(scene, selection, monkeypatch):
    """Writes the kind of output that a path's name stands for."""
    monkeypatch.setattr(dfuzzy, "select", lambda *arguments, **options: selection)
    monkeypatch.setattr("dfuzzy.plot.page._pictures", lambda outcome: Blank())

    def write(path):
        if path.stem in ("table", "plot"):
            words = ["select", str(scene), f"--{path.stem}", str(path), "--overwrite", "--quiet"]
            ended = CliRunner().invoke(commands, words, catch_exceptions=False)
            if ended.exit_code:
                raise OSError(ended.stderr)
        elif path.stem == "report":
            dfuzzy.plot.report(selection.best, path, overwrite=True)
        elif path.stem == "model":
            selection.best.save(path, overwrite=True)
        elif ".nii" in path.name:
            plain = dfuzzy.open_data(scene).drop_vars("spatial_ref")
            selection.best.to_file(plain, path, overwrite=True)
        else:
            selection.best.to_file(scene, path, overwrite=True)

    return write


class Blank(dict):
    """Pictures that take no time to draw."""

    def __missing__(self, name):
        return ""


@contextlib.contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_earlier_output_survives(name, write, tmp_path):
    write(path := tmp_path / name)
    write(path)
    before = contents(tmp_path)
    largest = max(len(data or b"") for data in before.values())
    for size in np.linspace(0, largest - 1, 3 if name.startswith("plot") else 9, dtype=int):
        with pytest.raises(OSError, match=f"cannot write to .*{name}.* room"):  # noqa: SIM117
            with files_of_at_most(size):
                write(path)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("fault", ["lost tile", "cut sidecar", "no sidecar"])
def test_what_gdal_loses_in_silence_is_noticed(fault, write, tmp_path, monkeypatch):
    write(path := tmp_path / "r.tif")
    before, close = contents(tmp_path), GeotiffWriter.close

    def close_badly(writer):
        close(writer)
        for staged in tmp_path.glob(".*/new/r.tif"):
            sidecar = Path(f"{staged}.aux.xml")
            if fault == "lost tile":
                with rasterio.open(staged, "r+") as file:
                    file.write(np.full(file.shape, file.nodata), 2)
            elif fault == "cut sidecar":
                sidecar.write_bytes(sidecar.read_bytes()[:-20])
            else:
                sidecar.unlink(missing_ok=True)

    monkeypatch.setattr(GeotiffWriter, "close", close_badly)
    with pytest.raises(OSError, match="GDAL left a part of it unwritten"):
        write(path)
    assert contents(tmp_path) == before
