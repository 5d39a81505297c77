"""Writers that race, die or fail halfway, on a disk and in an object store."""

import contextlib
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from dfuzzy.io.storage import stage as stages
from dfuzzy.io.storage.local_stage import LocalStage
from dfuzzy.io.storage.remote_stage import RemoteStage

FILE = {"r": b"old", "r.ovr": b"old", "r.aux.xml": b"old"}, {"r": b"new", "r.aux.xml": b"new"}
BARE = {"r": b"old"}, {"r": b"new"}
STORE = {"r/zarr.json": b"old", "r/a/0": b"old"}, {"r/zarr.json": b"new", "r/b/0": b"new"}


@pytest.fixture(params=["local", "remote"])
def new_stage(request, tmp_path, monkeypatch):
    monkeypatch.setattr(RemoteStage, "pause", 0.02)
    kind, protocol = (LocalStage, "file") if request.param == "local" else (RemoteStage, "memory")
    fs = fsspec.filesystem(protocol)
    return lambda **fields: kind(fs, tmp_path.as_posix(), "r", **fields)


def fill(stage, files):
    stage.begin()
    for name, data in files.items():
        path = f"{stage.path}/new/{name}"
        if isinstance(stage, LocalStage):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        stage.fs.pipe_file(path, data)


def publish(stage):
    with stage.turn():
        stage.check_intact()
        stage.publish()


def write(stage, files):
    with stage.claimed():
        fill(stage, files)
        publish(stage)


def look_in(stage):
    """What every writer does first."""
    with stage.claimed(), stage.turn():
        pass


def found(stage, hidden=True):
    names = {file: file.removeprefix(f"{stage.folder}/") for file in stage.fs.find(stage.folder)}
    shown = {file: name for file, name in names.items() if hidden or "/." not in f"/{name}"}
    return {name: stage.fs.cat_file(file) for file, name in shown.items()}


@pytest.mark.parametrize("versions", [FILE, BARE, STORE])
def test_of_racing_writers_one_wins_whole(versions, new_stage):
    start = threading.Barrier(4)

    def race(number):
        with (stage := new_stage()).claimed():
            fill(stage, dict.fromkeys(versions[number % 2], bytes([number])))
            start.wait()
            publish(stage)

    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(race, range(4)))
        (winner,) = set(found(new_stage()).values())
        assert found(new_stage()).keys() == versions[winner[0] % 2].keys()


def test_a_slow_writers_stage_stays(new_stage, monkeypatch):
    monkeypatch.setattr(stages, "BEAT_SECONDS", 0.01)
    with (slow := new_stage(writer="00000000-1-00000000")).claimed():  # on another machine
        fill(slow, STORE[1])
        later = time.time() + 10 * stages.LAPSE_SECONDS
        monkeypatch.setattr(time, "time", lambda: later)
        while slow.fs.cat_file(f"{slow.path}.alive") != str(int(later)).encode():
            time.sleep(0.01)
        write(new_stage(), STORE[0])
        publish(slow)
    assert found(slow) == STORE[1]


def test_a_silent_writer_loses_its_stage_and_publishes_nothing(new_stage):
    with (silent := new_stage(writer="00000000-1-00000000")).claimed():
        fill(silent, STORE[1])
        silent.fs.pipe_file(f"{silent.path}.alive", b"1000")
        write(new_stage(), STORE[0])
        assert found(silent) == STORE[0]
        with pytest.raises(OSError, match=r"was removed.*write it again"):
            publish(silent)
    assert found(silent) == STORE[0]


def test_a_writer_does_not_wait_for_ever(new_stage, monkeypatch):
    with (first := new_stage()).claimed(), first.turn():
        monkeypatch.setattr(time, "monotonic", itertools.count(0, 50).__next__)
        with pytest.raises(FileExistsError, match="another job is writing"):
            look_in(new_stage())


@pytest.mark.parametrize("versions", [FILE, BARE, STORE])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_publication_that_stops_at_any_step(is_killed, versions, new_stage, monkeypatch):
    changes = {
        os: ("rename", "replace", "mkdir", "fsync", "remove", "rmdir"),
        LocalFileSystem: ("pipe_file",),
        MemoryFileSystem: ("pipe_file", "cp_file", "rm_file"),
    }

    def failing(change, steps, last):
        def step(*arguments, **options):
            number = next(steps)
            if number == last or (is_killed and number > last):
                raise OSError("stopped")
            return change(*arguments, **options)

        return step

    for last in itertools.count():
        write(new_stage(), versions[0])
        stage, steps, has_failed = new_stage(), itertools.count(), True
        with contextlib.nullcontext() if is_killed else stage.claimed():
            fill(stage, versions[1])
            with monkeypatch.context() as patch, contextlib.suppress(OSError):
                for owner, names in changes.items():
                    for name in names:
                        patch.setattr(owner, name, failing(getattr(owner, name), steps, last))
                stage.publish()
                has_failed = False
        shown = found(stage, hidden=False)
        assert shown in versions or not shown.keys() & {"r", "r/zarr.json"}
        if has_failed and not is_killed and isinstance(stage, LocalStage):
            assert found(stage) == versions[0]
        look_in(new_stage())
        assert found(stage, hidden=False) in versions
        assert not [name for name in found(stage) if "partial" in name]
        if not has_failed:
            break
    assert last > 1
    assert found(stage) == versions[1]
