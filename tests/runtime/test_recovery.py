import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster

import dfuzzy
from dfuzzy import KMeans
from dfuzzy.io.write.destination import Destination
from tests.conftest import LOOPBACK
from tests.stores import after_passes, assert_same_fit, eventually, new_model, write_scene

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("recovery") / "scene.zarr")


@pytest.fixture(scope="module")
def expected(store):
    with dask.config.set(scheduler="threads", num_workers=2):
        return new_model().fit(store)


@pytest.fixture(scope="module")
def mortal_cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers:
        yield workers


@pytest.fixture
def mortals(mortal_cluster):
    """A client of workers that a test may kill; their nannies start them again."""
    with Client(mortal_cluster) as client:
        client.wait_for_workers(2)
        yield client


def fatal(store, flag):
    """The scene, whose sixth block kills the first process that reads it."""

    def read(block, block_id=None):
        if block_id[1] == 5 and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    scene = xr.open_zarr(store).scene
    return scene.copy(data=scene.data.map_blocks(read, meta=scene.data._meta))


def run_until_killed(code, *arguments):
    head = "import os, sys, dask; from tests.stores import *; dask.config.set(num_workers=2)\n"
    ended = subprocess.run([sys.executable, "-c", head + code, *arguments], cwd=ROOT)
    assert ended.returncode == -signal.SIGKILL


def test_a_worker_dies_in_the_opening_pass(store, expected, mortals, tmp_path):
    assert_same_fit(new_model().fit(fatal(store, tmp_path / "died")), expected)
    assert (tmp_path / "died").exists()


def test_a_worker_dies_with_its_blocks_in_mid_fit(store, expected, mortals):
    def kill():
        holder = max(held := mortals.has_what(), key=lambda worker: len(held[worker]))
        assert held[holder]
        os.kill(mortals.run(os.getpid)[holder], signal.SIGKILL)

    with after_passes({2: kill}):
        assert_same_fit(new_model().fit(store), expected)


def test_a_worker_dies_in_mid_write(store, expected, mortals, tmp_path):
    expected.to_zarr(fatal(store, tmp_path / "died"), tmp_path / "out.zarr")
    assert (tmp_path / "died").exists()
    result, scene = (xr.open_zarr(path, chunks=None) for path in (tmp_path / "out.zarr", store))
    xr.testing.assert_equal(result.membership, expected.predict_proba(scene.load()))


def test_workers_join_and_retire(store, expected, mortals):
    first = set(mortals.nthreads())

    def join():
        mortals.cluster.scale(3)
        mortals.wait_for_workers(3)

    def retire():
        (new,) = set(mortals.nthreads()) - first
        assert mortals.has_what()[new]  # it has been given a share
        assert mortals.retire_workers([min(first)])

    with after_passes({1: join, 3: retire}):
        assert_same_fit(new_model().fit(store), expected)


def test_a_killed_client_resumes_where_it_was(store, expected, client, tmp_path):
    run_until_killed(
        "import distributed; client = distributed.Client(sys.argv[3])\n"
        "with after_passes({4: lambda: os.kill(os.getpid(), 9)}):\n"
        "    new_model(checkpoint=sys.argv[2]).fit(sys.argv[1])",
        *(store, tmp_path, client.scheduler.address),
    )
    eventually(lambda: not any(client.has_what().values()))
    resumed = new_model(checkpoint=tmp_path).fit(store)
    assert_same_fit(resumed, expected)
    assert resumed.n_passes_ == expected.n_passes_ - 2


@pytest.mark.parametrize("kind", [dfuzzy.FuzzyCMeans, KMeans])
def test_an_unseeded_default_fit_resumes_as_itself(kind, store, tmp_path):
    first = kind(4, checkpoint=tmp_path, nodata=np.nan).fit(store)
    last = max(tmp_path.glob("pass-*"), key=lambda file: int(file.stem[5:]))
    last.write_bytes(last.read_bytes()[:100])
    again = kind(4, checkpoint=tmp_path, nodata=np.nan).fit(store)
    assert_same_fit(again, first)
    assert again.n_passes_ == 3


@pytest.mark.parametrize("name", dfuzzy.ALGORITHMS.values())
def test_every_model_resumes(name, iris, tmp_path):
    def fit():
        model = getattr(dfuzzy, name)(checkpoint=tmp_path, random_state=0)
        return model.set_params(**{"n_clusters": 2} if name != "MeanShift" else {}).fit(iris)

    first = fit()
    files = sorted(tmp_path.glob("pass-*"), key=lambda file: int(file.stem[5:]))
    for file in files[len(files) // 2 :]:
        file.unlink()
    again = fit()
    assert_same_fit(again, first)
    assert again.n_passes_ == first.n_passes_ - len(files) // 2


def test_a_checkpoint_of_another_fit_is_refused(store, tmp_path, monkeypatch):
    scene = xr.open_zarr(store).scene.load()
    new_model(checkpoint=tmp_path).fit(scene)
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    edited = scene.copy()
    edited[3, 500, 500] += 0.01
    for other in (edited, scene[:, 1:], scene[::-1]):
        with pytest.raises(ValueError, match="from other data"):
            new_model(checkpoint=tmp_path).fit(other)
    with pytest.raises(ValueError, match="from other data"):
        new_model(checkpoint=tmp_path).fit(scene, sample_weight=scene[0] ** 2)
    for name, value in {"m": 3, "scale": "standard", "init": np.eye(4, 8, 1)}.items():
        with pytest.raises(ValueError, match=f"other parameters .{name} was"):
            new_model(checkpoint=tmp_path, **{name: value}).fit(scene)
    with pytest.raises(ValueError, match="model was FuzzyCMeans"):
        KMeans(4, checkpoint=tmp_path).fit(scene)
    monkeypatch.setattr("dfuzzy.fitting.checkpoint.FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match=r"is from dfuzzy \d.*later format"):
        new_model(checkpoint=tmp_path).fit(scene)
    assert files == {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(FileExistsError, match="is no checkpoint"):
        new_model(checkpoint=store).fit(scene)


def test_a_killed_write_harms_nothing_and_can_be_run_again(store, expected, tmp_path):
    out = tmp_path / "results/out.zarr"
    expected.save(out)
    run_until_killed(
        "import dfuzzy, pathlib; from tests.runtime.test_recovery import fatal\n"
        "scene = fatal(sys.argv[1], pathlib.Path(sys.argv[3]))\n"
        "dfuzzy.load(sys.argv[2]).to_zarr(scene, sys.argv[2], overwrite=True)",
        *(store, out, tmp_path / "died"),
    )
    assert_same_fit(dfuzzy.load(out), expected)
    (partial,) = out.parent.glob(".*/new/out.zarr")
    assert (partial / "label").exists()
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(partial)
    expected.to_zarr(store, out, overwrite=True)
    assert (xr.open_zarr(out).label >= 0).all()
    assert list(out.parent.iterdir()) == [out]


def test_a_kill_between_the_two_renames_loses_no_result(expected, tmp_path, monkeypatch):
    out = tmp_path / "out.zarr"
    expected.save(out)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012, SIM117
        with Destination(out, overwrite=True).staged() as stage:
            os.mkdir(stage)
            patch.setattr(os, "replace", lambda *paths: sys.exit())
    with pytest.raises(FileExistsError):
        expected.save(out)
    assert_same_fit(dfuzzy.load(out), expected)


def test_a_result_that_appears_meanwhile_is_not_replaced(expected, tmp_path):
    with pytest.raises(FileExistsError), Destination(tmp_path / "out").staged():
        expected.save(tmp_path / "out")
    assert_same_fit(dfuzzy.load(tmp_path / "out"), expected)


OPENERS = {
    "path": str,
    "xarray": xr.open_zarr,
    "rechunked": lambda path: xr.open_zarr(path, chunks={"y": 64}).scene[:, 32:].T * 2,
}


@pytest.mark.parametrize("opened", OPENERS.values(), ids=OPENERS)
def test_a_corrupt_chunk_is_named(opened, client, tmp_path):
    path = write_scene(tmp_path / "in.zarr", (128, 128), (4, 32, 64))
    (path / "scene/1.2.0").write_bytes(b"not a chunk, but long enough for a header")
    with pytest.raises(OSError, match="cannot read chunk 1/2/0 of 'scene'"):
        new_model().fit(opened(path))


def test_a_cut_off_chunk_without_compression_is_named(tmp_path):
    zarr.create_array(tmp_path, data=np.ones((300, 8)), chunks=(100, 8), compressors=None)
    (tmp_path / "c/2/0").write_bytes(bytes(80))
    with pytest.raises(OSError, match="cannot read chunk 2/0 of the array"):
        new_model().fit(dask.array.from_zarr(tmp_path))


def test_workers_find_a_relative_path(store, expected, client, monkeypatch):
    monkeypatch.chdir(store.parent)
    for X in (store.name, xr.open_zarr(store.name)):
        assert_same_fit(new_model().fit(X), expected)


def test_an_input_that_workers_cannot_see_is_not_read_as_fill(client, tmp_path):
    scene = xr.open_zarr(write_scene(tmp_path / "in.zarr", (64, 64)))
    (tmp_path / "in.zarr").rename(tmp_path / "elsewhere")
    with pytest.raises(FileNotFoundError, match="a worker cannot see the input"):
        new_model().fit(scene)
