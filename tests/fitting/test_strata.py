import numpy as np
import pytest
import xarray as xr

from dfuzzy.fitting.sampling import Sample, gather
from dfuzzy.fitting.strata import StratifiedDraw
from dfuzzy.io.read.inputs import read_table
from dfuzzy.kernels.sweep import WEIGHT, Block, Preparation
from dfuzzy.models.kmeans import KMeans
from dfuzzy.runtime.passes import single_pass

STRIDE = 32


def drawn(chunks, seed=0):
    """The sample of a grid whose only feature, and whose weight, is each row's position."""
    positions = xr.DataArray(np.arange(96.0 * 100).reshape(96, 100), dims=("y", "x"))
    X = positions.expand_dims("band").chunk(chunks)
    table = read_table(X, KMeans().request({}, positions)).regridded(X.chunks[1:])
    draw = StratifiedDraw(STRIDE, seed)
    (found,) = single_pass(table, Preparation.as_is(np.dtype("f8"), 1), [draw])
    extreme = Block(np.array([[-1.0]]), {WEIGHT: np.array([5.0])})
    return draw.sample(found, Sample.of(gather(extreme, np.array([0]))))


@pytest.mark.parametrize("chunks", [{"y": 7}, {"y": 50, "x": 13}, {"x": 1}])
def test_one_row_of_each_stratum_whatever_the_chunks(chunks):
    sample = drawn(chunks)
    rows = sample.block.values[:-1, 0]
    assert np.array_equal(np.sort(rows) // STRIDE, np.arange(300))
    assert np.array_equal(np.sort(rows), drawn({}).block.values[:-1, 0])
    assert np.array_equal(sample.weights, [*(STRIDE * rows), 5])


def test_each_row_of_a_stratum_has_its_chance():
    offsets = np.concatenate([drawn({}, seed).block.values[:-1, 0] for seed in (0, 10**9)]) % STRIDE
    assert np.bincount(offsets.astype(int), minlength=STRIDE).min() >= 5
    assert not np.array_equal(offsets[:300], offsets[300:])
