import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from dfuzzy import FuzzyCMeans, GustafsonKessel
from tests import plain
from tests import plain_family as family


@pytest.mark.parametrize("n_features", [1, 3, 4, 9])
@pytest.mark.parametrize("regularization", [0, 0.01])
def test_matches_numpy(n_features, regularization):
    X, truth = plain.mixture(333, n_features, 3, 0.2)
    weights = 1 + np.arange(333) % 3
    model = plain.textbook(GustafsonKessel(m=1.7, regularization=regularization), truth, 3)
    model.fit(X, sample_weight=weights)
    centers = FuzzyCMeans(3, m=1.7, init=truth, tol=1e-11).fit(X, None, weights).cluster_centers_
    covariances = np.array([np.eye(n_features)] * 3)
    variance = np.atleast_2d(np.cov(X.T, aweights=weights, ddof=0)).diagonal()
    for _ in range(3):
        ridge = regularization * weights.sum() / 3 * variance
        centers, covariances = family.gk_step(X, centers, covariances, 1.7, ridge, weights)
    cost = family.mahalanobis_cost(X, centers, covariances)
    assert_allclose(model.cluster_centers_, centers, atol=1e-8)
    assert_allclose(model.covariances_, covariances, atol=1e-8)
    assert_allclose(model.transform(X), np.sqrt(cost), atol=1e-7)
    norms = np.linalg.inv(covariances) * np.linalg.det(covariances)[:, None, None] ** (
        1 / n_features
    )
    penalty = (norms.diagonal(axis1=1, axis2=2) @ ridge).sum()
    assert_allclose(model.objective_, plain.objective(cost, 1.7, weights) + penalty)


def test_ends_at_a_minimum(iris):
    X = iris[:, 1:]
    model = GustafsonKessel(3, regularization=0, random_state=0).fit(X)

    def objective(state):
        factors = state[:, 1:]
        return plain.objective(family.mahalanobis_cost(X, state[:, 0], factors @ factors.mT), 2)

    factors = np.linalg.cholesky(model.covariances_)
    plain.assert_nothing_lower(objective, np.hstack([model.cluster_centers_[:, None], factors]))


def test_one_feature_is_fcm(iris):
    ours, fcm = (Model(2).fit(iris[:, 2:3]) for Model in (GustafsonKessel, FuzzyCMeans))
    assert_allclose(ours.cluster_centers_, fcm.cluster_centers_, atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_collinear_and_constant_features_are_safe(dtype):
    X, truth = plain.mixture(5000, 2, 3, 0.05, seed=3)
    X = np.c_[X, X.sum(axis=1), np.full(5000, 7)].astype(dtype)
    model = GustafsonKessel(3, random_state=0).fit(X)
    assert plain.worst_miss(model.cluster_centers_[:, :2], truth) < 0.01
    assert np.isfinite(model.predict_proba(X)).all()
    with pytest.raises(ValueError, match="raise regularization"):
        GustafsonKessel(3, regularization=0).fit(X)


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_finds_long_thin_clusters_side_by_side(n_clusters):
    labels = np.arange(1500) % n_clusters
    X = np.random.default_rng(0).normal(np.c_[0 * labels, labels], [6, 0.1]) @ [[3, 1], [-1, 3]]
    assert adjusted_rand_score(labels, GustafsonKessel(n_clusters).fit_predict(X)) > 0.98
    assert adjusted_rand_score(labels, FuzzyCMeans(n_clusters).fit_predict(X)) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_send_no_leap_astray(seed):
    X = np.random.default_rng(seed).lognormal(0, 2.5, (100_000, 3))
    model = GustafsonKessel(4, random_state=0).fit(X)
    assert model.converged_
    assert model.objective_ <= model.history_[0]
