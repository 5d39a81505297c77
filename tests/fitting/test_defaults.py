"""Right without tuning, in a handful of passes."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_sample_image,
    load_wine,
    make_blobs,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from dfuzzy import (
    FuzzyCMeans,
    GustafsonKessel,
    KernelCMeans,
    KMeans,
    MinkowskiCMeans,
    PossibilisticCMeans,
    PossibilisticFuzzyCMeans,
)
from tests import plain

both_models = pytest.mark.parametrize("Model", [KMeans, FuzzyCMeans])


@both_models
def test_finds_every_cluster_of_the_sipu_sets(Model, real_data):
    found = []
    for path in sorted(real_data.glob("sipu/*.data.gz")):
        X, labels = np.loadtxt(path), np.loadtxt(str(path).replace(".data.gz", ".labels0.gz"))
        truth = pd.DataFrame(X).groupby(labels).mean().to_numpy()
        for seed in range(10):
            centers = Model(len(truth), random_state=seed).fit(X).cluster_centers_
            found.append(plain.finds_all(centers, truth))
    assert len(found) == 90
    assert np.mean(found) >= 0.95


@both_models
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_clusters", "spread"),
    [(1500, 8, 25, 2), (10_000, 100, 100, 40), (60_000, 3, 100, 2), (10_000, 2, 60, 0.5)],
)
def test_finds_every_blob(Model, n_rows, n_features, n_clusters, spread):
    box = {"center_box": (-100, 100), "cluster_std": spread, "return_centers": True}
    for seed in range(3):
        X, _, truth = make_blobs(n_rows, n_features, centers=n_clusters, random_state=seed, **box)
        assert plain.finds_all(Model(n_clusters, random_state=seed).fit(X).cluster_centers_, truth)


def test_digits_keep_ten_centres():
    X = load_digits().data
    model = FuzzyCMeans(10, random_state=0).fit(X)
    assert pdist(model.cluster_centers_).min() > 10
    with pytest.warns(ConvergenceWarning, match=f"merged: m=2 is too high.* use m={model.m_:.4g}"):
        FuzzyCMeans(10, m=2, random_state=0).fit(X)


def test_two_distant_groups_keep_twenty_centres():
    X, truth = plain.mixture(4000, 50, 10, 1.0)
    X, truth = np.r_[X, 30 - X], np.r_[truth, 30 - truth]
    model = FuzzyCMeans(20, random_state=0).fit(X)
    assert model.m_ < 2
    assert plain.finds_all(model.cluster_centers_, truth)


def test_yeast_profiles(real_data):
    X = pd.read_csv(real_data / "yeast_cdc28_raw.csv", index_col=0).to_numpy()
    model = FuzzyCMeans(16, scale="row", missing="partial", random_state=0).fit(X)
    assert pdist(model.cluster_centers_).min() > 1
    assert_array_equal(np.isnan(model.predict_proba(X)).any(axis=1), np.isnan(X).all(axis=1))


def photograph():
    pixels = load_sample_image("china.jpg").reshape(-1, 3).repeat(4, axis=0)
    return pixels + np.random.default_rng(0).random(pixels.shape, np.float32)


@pytest.mark.parametrize(
    ("make", "n_clusters"),
    [
        (photograph, 8),
        (lambda: plain.mixture(10**6, 8, 16, 1.0, dtype="f")[0], 16),
        (lambda: plain.mixture(10**6, 2, 8, 0.5, seed=1)[0], 8),
    ],
)
def test_few_passes_reach_the_full_datas_fixed_point(make, n_clusters):
    X = make()
    model = FuzzyCMeans(n_clusters, random_state=0).fit(X)
    assert model.n_passes_ <= 8
    X, scale = X.astype(float), np.sqrt(X.var(axis=0, dtype=float).mean())
    exact = FuzzyCMeans(n_clusters, m=model.m_, init=model.cluster_centers_, tol=1e-9).fit(X)
    step = plain.textbook(FuzzyCMeans(m=model.m_), exact.cluster_centers_, 1).fit(X)
    assert_allclose(step.cluster_centers_, exact.cluster_centers_, atol=1e-9 * scale, rtol=0)
    assert_allclose(model.cluster_centers_, exact.cluster_centers_, atol=1e-3 * scale, rtol=0)


def test_k_means_needs_one_iteration_where_clusters_stand_apart():
    X, _ = plain.mixture(200_000, 12, 8, 0.1)
    model = KMeans(8, random_state=0).fit(X)
    assert model.n_passes_ == 3
    means = pd.DataFrame(X).groupby(model.labels_).mean()
    assert_allclose(model.cluster_centers_, means, atol=1e-10)


def test_k_means_tells_close_local_minima_apart():
    """Several lie within 0.5% of the best, which is less than the noise of a sample."""
    X = load_sample_image("flower.jpg").reshape(-1, 3).repeat(9, axis=0)
    inertias = np.array([KMeans(12, random_state=seed).fit(X).inertia_ for seed in range(10)])
    assert np.sum(inertias <= 1.001 * inertias.min()) >= 9


def test_a_start_at_the_answer_keeps_its_cluster_numbers():
    """Two of these clusters are so close that a small sample cannot hold them in place."""
    X = plain.mixture(10**6, 8, 16, 1.0, dtype="f")[0]
    fitted = FuzzyCMeans(16, random_state=0).fit(X)
    for seed in range(30):
        again = FuzzyCMeans(16, m=fitted.m_, init=fitted.cluster_centers_, random_state=seed).fit(X)
        assert_allclose(again.cluster_centers_, fitted.cluster_centers_, atol=1e-3)
        assert again.n_passes_ <= 4


@both_models
@pytest.mark.parametrize("n_distant", [10, 1000])
def test_small_distant_groups_in_sorted_data_are_found(Model, n_distant):
    rng = np.random.default_rng(0)
    # The inner group holds no feature's extreme.
    truth = np.array([[0, 0], [8, 0], [1000, 1000], [2000, 2000]])
    X = rng.normal(truth.repeat([500_000, 500_000, n_distant, n_distant], axis=0))
    assert plain.worst_miss(Model(4, random_state=0).fit(X).cluster_centers_, truth) < 1


def test_rare_distinct_rows_are_enough():
    X = np.zeros((300_000, 1))
    X[[5, 70_000, 200_001], 0] = [1, 2, 3]
    assert_allclose(KMeans(4, random_state=0).fit(X).cluster_centers_[:, 0], range(4), atol=1e-9)


@both_models
def test_one_seed_gives_one_answer(Model):
    X, _ = plain.mixture(300_000, 4, 9, 0.6)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    expected = Model(9, random_state=5).fit(X)
    for data, factor, threads in [
        (X * 1e-3, 1e-3, 1),
        (da.from_array(X, (170_001, 1)), 1, 4),
        (da.from_array(X * 77, (9_999, 4)), 77, 3),
    ]:
        with dask.config.set(num_workers=threads):
            model = Model(9, random_state=5).fit(data)
        assert_allclose(model.cluster_centers_ / factor, expected.cluster_centers_, atol=1e-4)
    Model(2).fit(X[:100])
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_clusters_come_in_the_documented_order():
    X, _ = plain.mixture(3000, 3, 8, 0.1)
    centers = KMeans(8).fit(X).cluster_centers_
    assert (np.diff(centers @ np.sqrt([1, 1 / 2, 1 / 3])) > 0).all()


def test_restarts_share_their_passes():
    X, _ = plain.mixture(100_000, 2, 12, 0.05)
    one, many = (KMeans(12, init="random", n_init=n, random_state=0).fit(X) for n in (1, 20))
    assert many.inertia_ < one.inertia_
    assert many.n_passes_ <= 8


@pytest.mark.parametrize(("n_features", "spread"), [(6, 1), (10, 1), (30, 2)])
def test_gustafson_kessel_lowers_m_for_its_own_clusters(n_features, spread):
    X, truth = make_blobs(3000, n_features, centers=5, cluster_std=spread, random_state=2)
    model = GustafsonKessel(5, random_state=0).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert model.m_ < FuzzyCMeans(5, random_state=0).fit(X).m_


@pytest.mark.parametrize(
    "model",
    [
        GustafsonKessel(),
        PossibilisticFuzzyCMeans(),
        KernelCMeans(),
        MinkowskiCMeans(power=0.5),
        MinkowskiCMeans(p=1, power=0.5),
    ],
    ids=repr,
)
def test_the_family_finds_the_three_wines(model):
    X, truth = load_wine(return_X_y=True)
    model.set_params(n_clusters=3, scale="standard", random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(X)) > 0.75


def test_a_warning_names_an_m_that_suits_the_model():
    with pytest.warns(ConvergenceWarning, match="merged: m=2 is too high.* use m=1.5"):
        PossibilisticFuzzyCMeans(3, m=2, scale="standard", random_state=0).fit(load_wine().data)


def test_a_cluster_without_rows_is_reported():
    with pytest.warns(ConvergenceWarning, match="no row has the label of cluster 0: possib"):
        PossibilisticCMeans(2, scale="standard", random_state=0).fit(load_breast_cancer().data)


def test_rival_seeds_are_ranked_in_the_units_of_the_objective():
    X, truth = plain.mixture(3000, 2, 20, 0.03, seed=3)
    small, large = (KernelCMeans(20, random_state=0).fit(X * k) for k in (1e-3, 1e4))
    assert_allclose(large.objective_, small.objective_, rtol=1e-5)
    assert plain.finds_all(large.cluster_centers_ / 1e4, truth)
