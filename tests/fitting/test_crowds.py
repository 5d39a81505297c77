import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs

from dfuzzy import FuzzyCMeans, KMeans
from dfuzzy.fitting.crowds import CrowdSeeder
from tests import plain


def blobs(n_rows, n_features, count, spread, seed=0):
    box = {"center_box": (-100, 100), "cluster_std": spread, "return_centers": True}
    X, _, truth = make_blobs(n_rows, n_features, centers=count, random_state=seed, **box)
    return X.astype("f"), truth


@pytest.mark.parametrize("Model", [KMeans, FuzzyCMeans])
@pytest.mark.parametrize("shape", [(20_000, 3, 150, 1), (6000, 100, 300, 40), (30_000, 8, 500, 2)])
def test_finds_every_blob(Model, shape):
    for seed in range(2):
        X, truth = blobs(*shape, seed)
        assert plain.finds_all(Model(len(truth), random_state=seed).fit(X).cluster_centers_, truth)


def test_real_vectors_end_below_scikit_learn_with_exact_labels():
    X = load_digits().data
    model = KMeans(400, random_state=0).fit(X)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_allclose(model.inertia_, squares.min(axis=1).sum())
    assert_allclose(squares[np.arange(len(X)), model.labels_], squares.min(axis=1), atol=1e-9)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ < sklearn.cluster.KMeans(400, random_state=0).fit(X).inertia_


def test_the_seeds_cost_what_they_say_with_weights():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(3000, 5)), rng.exponential(size=3000) ** 3
    seeder = CrowdSeeder(X, weights, 120)
    ((centers, cost),) = seeder.search(seeder.plus_plus(rng), rng)
    assert_allclose(cost, weights @ cdist(X, centers, "sqeuclidean").min(axis=1), rtol=5e-3)


def test_threads_do_not_change_the_seeds():
    X, found = np.random.default_rng(0).normal(size=(8000, 100)).astype("f"), []
    for threads in (1, 3):
        seeder, rng = CrowdSeeder(X, np.ones(len(X)), 256), np.random.default_rng(0)
        with dask.config.set(num_workers=threads):
            found.append(seeder.search(seeder.plus_plus(rng), rng)[0][0])
    assert_array_equal(*found)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
def test_repeats_count_once(init):
    X = np.tile(np.random.default_rng(0).normal(size=(130, 20)), (7, 1))
    assert KMeans(130, init=init, random_state=0).fit(X).inertia_ < 1e-20
    with pytest.raises(ValueError, match="there are 130"):
        KMeans(131, init=init).fit(X)


def test_a_nearly_crisp_fit_stops_close_to_a_long_one():
    X = load_digits().data
    model = FuzzyCMeans(120, random_state=0).fit(X)
    assert model.m_ <= 1.25
    assert model.converged_
    assert model.n_passes_ <= 20
    long = FuzzyCMeans(120, m=model.m_, init=model.cluster_centers_, tol=0, max_iter=100).fit(X)
    assert model.objective_ <= 1.002 * long.objective_


def test_nothing_is_clusters_by_clusters():
    X = np.random.default_rng(0).random((30_000, 4), "f")
    KMeans(1000, random_state=0).fit(X[:2000])  # compiles
    model = KMeans(20_000, n_init=2, random_state=0)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.cluster_sizes_.all()
    assert peak < 2**26


@pytest.mark.parametrize("options", [{"noise": "auto"}, {"missing": "partial"}])
def test_only_plain_k_means_takes_more_than_ten_thousand(options):
    with pytest.raises(ValueError, match="from 1 to 10,000"):
        KMeans(10_001, **options).fit(np.eye(3))
    with pytest.raises(ValueError, match="from 1 to 100,000"):
        KMeans(100_001).fit(np.eye(3))


def test_ten_thousand_wide_clusters_are_planned_within_two_gigabytes():
    X = da.zeros((5_000_000, 384), dtype="f2", chunks=(50_000, -1))
    with dask.config.set({"num_workers": 1, "dfuzzy.memory-limit": "8GB"}):
        plan = KMeans(10_000).plan(X)
    assert plan.needs.task_bytes > 2 * 8 * 10_000 * 384  # the centres and their sums
    assert plan.busy_bytes - plan.needs.client_bytes < 1.2e9  # what a worker would hold


def test_workers_find_the_same_clusters(client):
    X, truth = blobs(40_000, 160, 128, 30)
    X[::50, 3] = np.nan
    lazy = da.from_array(X.astype("f2"), (10_000, -1))
    model = KMeans(128, random_state=0).fit(lazy)
    assert plain.finds_all(model.cluster_centers_, truth)
    expected = np.where(np.isnan(X[:, 3]), -1, cdist(X, model.cluster_centers_).argmin(axis=1))
    assert_array_equal(model.predict(lazy).compute(), expected)
