"""Fill values that nobody declared."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dfuzzy import (
    FuzzyCMeans,
    KernelCMeans,
    KMeans,
    MinkowskiCMeans,
    PossibilisticCMeans,
    PossibilisticFuzzyCMeans,
)
from tests import plain

TRUTH = np.array([[0.0, 0.0], [0.0, 10.0], [10.0, 0.0]])
CLEAN = np.random.default_rng(0).normal(TRUTH.repeat(300, axis=0))
resistant_models = pytest.mark.parametrize(
    "Model",
    [
        PossibilisticCMeans,
        PossibilisticFuzzyCMeans,
        KernelCMeans,
        partial(MinkowskiCMeans, p=1, power=0.5),
    ],
    ids=["pcm", "pfcm", "kernel", "manhattan"],
)


@pytest.mark.parametrize("fill", [-300, -9999, 1e6])
@resistant_models
def test_a_gross_outlier_moves_no_centre(Model, fill):
    clean = Model(3, random_state=0).fit(CLEAN)
    for start in ({}, {"init": clean.cluster_centers_}):
        model = Model(3, random_state=0, **start).fit(np.r_[CLEAN, [[fill, 0]]])
        assert_allclose(model.cluster_centers_, clean.cluster_centers_, atol=0.01)


@resistant_models
def test_scattered_fill_values_in_large_data_cost_no_cluster(Model):
    X, truth = plain.mixture(200_000, 4, 12, 0.04, dtype="f")
    X[::9000, 1] = -300
    assert plain.worst_miss(Model(12, random_state=0).fit(X).cluster_centers_, truth) < 0.02


@resistant_models
@pytest.mark.parametrize("seed", range(3))
def test_scattered_rows_win_no_centre(Model, seed):
    X, truth = plain.with_outliers(seed)
    assert plain.worst_miss(Model(3, random_state=0).fit(X).cluster_centers_, truth) < 0.35


@resistant_models
@pytest.mark.parametrize(("n_features", "n_distant"), [(1, 400), (1, 50), (2, 50)])
def test_a_small_dense_group_far_out_is_a_cluster(Model, n_features, n_distant):
    truth = np.array([[0.0], [1000]]).repeat(n_features, axis=1)
    X = np.random.default_rng(0).normal(truth.repeat([5000, n_distant], axis=0))
    assert_allclose(Model(2, random_state=0).fit(X).cluster_centers_, truth, atol=0.5)


@resistant_models
@pytest.mark.parametrize("deviation", [0, 0.01, 0.1])
def test_a_tight_majority_makes_no_outliers_of_the_rest(Model, deviation):
    labels = np.repeat([0, 1, 2], [1840, 80, 80])
    X = np.random.default_rng(0).normal(TRUTH[labels], np.where(labels, 1, deviation)[:, None])
    assert list(Model(3, random_state=0).fit(X).cluster_sizes_) == [1840, 80, 80]


@pytest.mark.parametrize("Model", [PossibilisticCMeans, PossibilisticFuzzyCMeans])
def test_a_gross_outlier_leaves_eta_alone_and_is_flagged(Model):
    model = Model(3, random_state=0).fit(np.r_[CLEAN, [[-999, 0]]])
    assert_allclose(model.eta_, Model(3, random_state=0).fit(CLEAN).eta_, rtol=1e-3)
    assert model.predict_typicality([[-999, 0]]).max() < 1e-5


@pytest.mark.parametrize("Model", [KMeans, FuzzyCMeans, PossibilisticFuzzyCMeans])
def test_a_fill_value_of_zero_weight_is_as_if_deleted(Model):
    X = np.r_[CLEAN, [[9.97e36, 0]]].astype("f")
    model = Model(3, random_state=0).fit(X, sample_weight=np.arange(901) < 900)
    clean = Model(3, random_state=0).fit(X[:900])
    assert_allclose(model.cluster_centers_, clean.cluster_centers_, atol=0.01)
    assert_allclose(model.objective_, clean.objective_, rtol=1e-3)
