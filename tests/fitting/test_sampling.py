import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import KMeans
from dfuzzy.fitting.scaling import Treatment
from dfuzzy.fitting.survey import take_survey
from dfuzzy.runtime.passes import Passes


def survey(X, weights=None, size=2000, seed=1, **parameters):
    model = KMeans(**parameters)
    table = model.read(X, {}, weights)
    with Passes(table) as passes:
        return take_survey(
            table, passes, Treatment(None, model.missing).raw(table), size, seed, [None]
        )


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sample_ignores_the_chunking(weighted):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 50, (900, 800, 2)).astype(float)
    weights = rng.exponential(size=(900, 800)) if weighted else None
    expected = survey(X, weights).samples[None]
    assert_array_equal(expected.block.values, X.reshape(-1, 2)[expected.positions])
    for chunks in [(500, 450, 1), (900, 333, 2), (37, 800, 2)]:
        sample = survey(da.from_array(X, chunks), weights).samples[None]
        assert_array_equal(sample.positions, expected.positions)
        assert_array_equal(sample.weights, expected.weights)


@pytest.mark.parametrize("exponent", [None, 3])
def test_the_sample_is_unbiased_on_sorted_data(exponent):
    X = np.linspace(0, 1, 200_000)[:, None]
    weights = np.ones(len(X)) if exponent is None else X[:, 0] ** exponent
    samples = [survey(X, exponent and weights, seed=seed).samples[None] for seed in range(30)]
    totals = [sample.weights @ sample.block.values[:, 0] for sample in samples]
    assert np.mean(totals) == pytest.approx(weights @ X[:, 0], rel=0.012)


def test_mostly_nodata_still_gives_a_full_sample():
    X = np.full((1_000_000, 1), np.nan)
    X[:3000, 0] = np.arange(3000)
    assert len(survey(X).samples[None]) >= 2000


def test_moments_do_not_cancel():
    rng = np.random.default_rng(0)
    X, weights = 1e9 + rng.normal(size=(100_000, 3)), rng.random(100_000)
    found = survey(X, weights)
    assert_allclose(found.mean, np.average(X - 1e9, axis=0, weights=weights) + 1e9, rtol=1e-14)
    assert_allclose(found.variance, np.cov(X.T - 1e9, aweights=weights, ddof=0).diagonal(), 1e-6)
    assert_array_equal(found.reach, [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize("missing", ["skip", "partial"])
@pytest.mark.parametrize("n_rows", [2, 120, 121])
def test_a_single_gap_is_noticed(missing, n_rows):
    X = np.ones((n_rows, 2))
    assert not survey(X, missing=missing).has_gaps
    X[1, 1] = np.nan
    assert survey(X, missing=missing).has_gaps
