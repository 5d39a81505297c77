"""Windows and their halos, against plain NumPy."""

import warnings
from collections import Counter

import dask.array as da
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy.io import halos
from dfuzzy.io.frames import Frame
from dfuzzy.io.grid import Sizing
from dfuzzy.io.table import Schema, Table
from dfuzzy.io.windows import beside_windows


def plain_windows(X, radii, statistic):
    """The statistic around each value of (*samples, features), whose gaps are NaN."""
    padded = np.pad(X, [(r, r) for r in (*radii, 0)], constant_values=np.nan)
    cells = sliding_window_view(padded, [2 * r + 1 for r in (*radii, 0)]).reshape(*X.shape, -1)
    with warnings.catch_warnings(action="ignore"):  # of windows that hold nothing
        if statistic == "mean":
            return np.nanmean(cells, axis=-1)
        return np.nanmedian(cells + 0 * cells[..., ::-1], axis=-1)


def doubled(values, axes, window, statistic, partial=False, room=np.inf):
    frame, nodata = Frame(("z", "y", "x"), 3), np.zeros((1, 2))
    table = Table(values, False, Schema(2), frame, nodata=nodata)
    sizing = Sizing(2, 2**20, working_bytes=room)
    return beside_windows(table, axes, window, statistic, partial, lambda: sizing)


VOLUME = np.random.default_rng(0).integers(0, 12, (6, 9, 40, 2)) * 20


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("dtype", ["uint8", ">f8"])
@pytest.mark.parametrize(
    ("axes", "window", "chunks", "partial"),
    [
        ([0, 1, 2], 3, None, False),
        ([0, 1, 2], 5, ((1, 1, 0, 4), (2, 1, 6), (33, 7), (2,)), False),
        ([1, 2], 3, (4, 4, 15, 2), True),
        ([0, 1], 7, (2, 5, 40, 2), False),
        ([2], 15, None, True),
    ],
)
def test_windows_match_numpy(statistic, dtype, axes, window, chunks, partial, monkeypatch):
    monkeypatch.setattr(halos, "_TILE_VALUES", 300)
    values = VOLUME.astype(dtype)
    table = doubled(
        da.from_array(values, chunks) if chunks else values, axes, window, statistic, partial
    )
    own, around = np.split(np.moveaxis(np.asarray(table.values), 0, -1), 2, axis=-1)
    valid = (VOLUME != 0) & (partial | VOLUME.all(axis=-1, keepdims=True))
    radii = [window // 2 * (axis in axes) for axis in range(3)]
    expected = plain_windows(np.where(valid, VOLUME, np.nan), radii, statistic)
    assert_array_equal(own, VOLUME)
    assert_allclose(around[valid], expected[valid], rtol=1e-6)
    assert not (around[VOLUME == 0] > 0).any()


@pytest.mark.parametrize(("room", "n_reads"), [(np.inf, 2), (400_000, 3), (100, 4)])
def test_blocks_wait_for_their_neighbours_only_if_there_is_room(room, n_reads):
    """In two passes: with room for blocks, for their faces alone, or for neither."""
    reads, image = Counter(), np.tile(VOLUME[:1], (1, 20, 3, 1))

    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    values = da.from_array(image, (1, 60, 40, 2)).map_blocks(read, meta=image[:0, :0, :0, :0])
    table = doubled(values, [1, 2], 3, "median", room=room)
    for _ in range(2):
        found = table.values.compute(scheduler="sync")
        assert_array_equal(found, doubled(image, [1, 2], 3, "median").values)
    assert set(reads.values()) == {n_reads}


def test_workers_read_blocks_again(client):
    values = da.from_array(VOLUME, (3, 3, 10, 2)).persist() + 0
    table = doubled(values.rechunk((2, 4, 20, 2)), [0, 1, 2], 3, "mean", room=100)
    assert_array_equal(table.values.compute(), doubled(VOLUME, [0, 1, 2], 3, "mean").values)
