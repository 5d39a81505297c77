import contextlib
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import dfuzzy
from tests.conftest import LOOPBACK
from tests.files import POLE, ROWS, fit, write_geotiff
from tests.stores import assert_same_fit, eventually, new_model, write_scene

SECRET = "dummy-secret"
OPTIONS = {"key": "dummy", "secret": SECRET, "endpoint_url": os.environ["S3_ENDPOINT"]}


@pytest.fixture(scope="module")
def s3():
    with open(f"{os.environ['STATE']}/logs/s3") as log:
        eventually(lambda: "Running on" in log.read())
    return fsspec.filesystem("s3", use_listings_cache=False, **OPTIONS)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def opened(url):
    return xr.open_zarr(url, storage_options=OPTIONS, chunks=None)


def test_workers_read_and_write_s3(s3, bucket, store, expected, monkeypatch):
    write_scene(f"{bucket}/in.zarr", storage_options=OPTIONS)
    moved, call = [], type(s3)._call_s3

    async def noting(self, method, *arguments, **options):
        moved.append(options.get("Key", ""))
        return await call(self, method, *arguments, **options)

    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster):
        with monkeypatch.context() as patch:
            patch.setattr(type(s3), "_call_s3", noting)
            X = dfuzzy.open_data(f"{bucket}/in.zarr", OPTIONS)
            model = new_model().fit(X)
            model.to_zarr(X, f"{bucket}/out.zarr", storage_options=OPTIONS)
        assert SECRET not in str(cluster.get_logs())
    assert "out.zarr/zarr.json" in moved
    assert not [key for key in moved if "scene/0." in key or "membership/c" in key]

    assert_same_fit(dfuzzy.load(f"{bucket}/out.zarr", storage_options=OPTIONS), expected)
    shares = expected.predict_proba(xr.open_zarr(store).load())
    xr.testing.assert_equal(opened(f"{bucket}/out.zarr").membership, shares)
    assert not any(SECRET.encode() in s3.cat_file(file) for file in s3.find(f"{bucket}/out.zarr"))
    with pytest.raises(ValueError, match="overlaps the input"):
        model.to_zarr(X, f"{bucket}/in.zarr", overwrite=True, storage_options=OPTIONS)


def test_interrupted_writes_on_s3(s3, bucket, store, expected, monkeypatch):
    url, scene = f"{bucket}/out.zarr", xr.open_zarr(store).scene[:, :64].load()

    def write(X, **options):
        expected.to_zarr(X, url, storage_options=OPTIONS, **options)

    def fail(**options):
        with pytest.raises(ValueError, match="infinity"):
            write(scene.where(scene.y < 60, float("inf")), **options)

    fail()
    with pytest.raises(FileNotFoundError):
        opened(url)
    write(scene[:, :10])
    with pytest.raises(FileExistsError):
        write(scene)
    fail(overwrite=True)
    assert opened(url).sizes["y"] == 10

    with monkeypatch.context() as patch:  # killed while the new result is copied over the old
        patch.setattr(type(s3), "_copy_basic", lambda *paths, **options: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write(scene[:, :20], overwrite=True)
    with pytest.raises(FileNotFoundError):
        opened(url)
    with pytest.raises(FileExistsError):
        write(scene)
    assert opened(url).label.load().shape == (20, 1024)
    write(scene, overwrite=True)
    xr.testing.assert_equal(opened(url).label, expected.predict(scene))
    assert s3.ls(bucket) == [url.removeprefix("s3://")]


@pytest.mark.parametrize("ending", ["zarr", "parquet", "nc", "tif", "csv"])
def test_only_a_result_is_replaced(ending, s3, bucket, tmp_path):
    scene, url = write_geotiff(tmp_path / "in.tif", crs=POLE), f"{bucket}/r[1].{ending}"
    model, options = fit(scene), {"overwrite": True, "storage_options": OPTIONS}
    model.to_file(scene, f"{bucket}/r1.{ending}", **options)
    s3.pipe_file(f"{bucket}/mine.{ending}", b"years of work")
    others = {file: s3.cat_file(file) for file in s3.find(bucket)}
    with pytest.raises(FileExistsError, match="other than a result"):
        model.to_file(scene, f"{bucket}/mine.{ending}", **options)
    for X in (dfuzzy.open_data(scene) * float("nan"), scene):
        model.to_file(X, url, **options)
    assert {file: s3.cat_file(file) for file in s3.find(bucket) if "[" not in file} == others
    assert s3.exists(f"{url}.aux.xml") == (ending == "tif")
    assert not [file for file in s3.find(bucket) if "/." in file]
    if ending == "csv":
        assert s3.cat_file(url) == s3.cat_file(f"{bucket}/r1.csv")
    else:
        assert (dfuzzy.open_result(url, OPTIONS).label.values == model.labels_.values).all()


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_racing_writers_one_wins_whole(overwrite, s3, bucket):
    model, url = fit(ROWS), f"{bucket}/r.zarr"

    def write(n_rows):
        with contextlib.suppress(FileExistsError):
            model.to_zarr(ROWS[:n_rows], url, overwrite=overwrite, storage_options=OPTIONS)
            return n_rows

    with ThreadPoolExecutor(3) as pool:
        winners = list(filter(None, pool.map(write, [100, 200, 300])))
    assert len(winners) == (3 if overwrite else 1)
    result = opened(url)
    assert result.label.size in winners
    assert (result.membership == model.predict_proba(ROWS[: result.label.size]).astype("f4")).all()
    assert s3.ls(bucket) == [url.removeprefix("s3://")]


def test_a_missing_bucket_is_named(s3, expected):
    with pytest.raises(OSError, match=r"cannot write to s3://absent/out\.zarr .*bucket"):
        expected.save("s3://absent/out.zarr", storage_options=OPTIONS)
