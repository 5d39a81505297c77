import os
import uuid

import fsspec
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import dfuzzy
from dfuzzy.io.write.destination import Destination
from tests.conftest import LOOPBACK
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
        patch.setattr(type(s3), "_cp_file", lambda *paths, **options: 1 / 0)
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


def test_a_file_is_written_whole(s3, bucket):
    for text in ("first", "second"):
        with Destination(f"{bucket}/a.csv", True, OPTIONS).staged() as url:
            s3.write_text(url, text)
        assert [s3.read_text(file) for file in s3.find(bucket)] == [text]


def test_a_missing_bucket_is_named(s3, expected):
    with pytest.raises(OSError, match=r"cannot write to s3://absent/out\.zarr .*bucket"):
        expected.save("s3://absent/out.zarr", storage_options=OPTIONS)
