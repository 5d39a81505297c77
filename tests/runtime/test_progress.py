import io
import logging
import re
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

from dfuzzy import KMeans
from dfuzzy.runtime import progress, workers
from dfuzzy.runtime.progress import Progress
from tests.stores import eventually

ROWS = np.random.default_rng(0).normal(size=(2**20, 4))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _prompt(monkeypatch):
    for name in ("_TICK_SECONDS", "_BAR_SECONDS", "_LINE_SECONDS"):
        monkeypatch.setattr(progress, name, 0.01)
    monkeypatch.setattr(workers, "_WATCH_SECONDS", 0.02)


@pytest.mark.parametrize("kind", [Terminal, io.StringIO])
def test_a_terminal_gets_a_bar_and_a_file_lines(monkeypatch, kind):
    monkeypatch.setattr("sys.stdout", stream := kind())
    with Progress(verbose=True).shown() as shown:
        shown.begin("pass 1", 4000)
        shown.advance(1000)
        eventually(lambda: re.search(r"pass 1.* 25%.*1.00k/4.00k.*<.* rows/s", stream.getvalue()))
        shown.begin("on the sample", after="pass 1: done")
    assert ("\r" in stream.getvalue()) == (kind is Terminal)
    assert "pass 1: done" in stream.getvalue().splitlines()


def slowly(block):
    time.sleep(0.15)
    return block


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_pass_is_counted_while_it_runs(request, caplog, where):
    if where == "cluster":
        request.getfixturevalue("client")
    X = (
        da.random.default_rng(0)
        .random((2**21, 4), chunks=(2**18, 4))
        .map_blocks(slowly, dtype="f8")
    )
    with caplog.at_level(logging.INFO, "dfuzzy"), dask.config.set(num_workers=2):
        KMeans(2, init=ROWS[:2], max_iter=1, tol=0).fit(X)
    shares = [int(x) for x in re.findall(r"pass 1 \.\.\.: +(\d+)%", caplog.text)]
    assert shares == sorted(shares)
    assert any(0 < share < 100 for share in shares)
    assert max(shares) <= 100


@pytest.mark.parametrize("verbose", [False, True])
def test_the_library_is_silent_unless_asked(capsys, tmp_path, verbose):
    KMeans(2, verbose=verbose).fit_to_file(ROWS[:1000], tmp_path / "out.zarr")
    numbers = re.findall(r"^pass (\d+):", (said := capsys.readouterr()).out, re.MULTILINE)
    assert numbers == [str(k + 1) for k in range(len(numbers))]
    assert (bool(numbers), bool(said.out), said.err) == (verbose, verbose, "")
    assert not any("_tick" in thread.name for thread in threading.enumerate())


def test_the_plan_displays_as_it_prints():
    plan = KMeans(2).plan(ROWS)
    cells = re.findall(r">([^<]+)</t[hd]>", plan._repr_html_())
    assert " ".join(cells).split() == str(plan).split() == repr(plan).split()


def test_further_threads_wait_for_a_network_if_there_is_room(tmp_path):
    def n_tasks(url, limit):
        array = zarr.open_array(url, mode="w", shape=(2**26, 4), chunks=(2**20, 4), dtype="f4")
        with dask.config.set({"num_workers": 2, "dfuzzy.memory-limit": limit}):
            return KMeans(2).plan(array).n_tasks

    assert n_tasks("memory://progress/rows", "8GiB") == 6
    assert n_tasks("memory://progress/rows", "600MiB") == n_tasks(tmp_path / "rows", "8GiB") == 2
