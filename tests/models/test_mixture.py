import numpy as np
import pytest
import sklearn.mixture
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import dfuzzy
from dfuzzy import GaussianMixture
from tests import plain

both_forms = pytest.mark.parametrize("covariance", ["full", "diag"])


def from_the_same_start(X, centers, covariance, n_iter):
    """scikit-learn, from the weights and covariances of the rows nearest each centre."""
    groups = [X[cdist(X, centers).argmin(axis=1) == k] for k in range(len(centers))]
    spreads = np.array([np.atleast_2d(np.cov(rows.T, ddof=0)) for rows in groups])
    start = {
        "means_init": centers,
        "weights_init": np.array([len(rows) for rows in groups]) / len(X),
        "precisions_init": np.linalg.inv(spreads)
        if covariance == "full"
        else 1 / spreads.diagonal(0, 1, 2),
    }
    steps = {"max_iter": n_iter, "tol": 0, "reg_covar": 0, "init_params": "random"}
    return sklearn.mixture.GaussianMixture(
        len(centers), covariance_type=covariance, **steps, **start
    ).fit(X)


@pytest.mark.filterwarnings("ignore:Best performing initialization did not converge")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float64", 1e-8)])
@both_forms
@given(n_features=st.integers(1, 13), n_iter=st.sampled_from([1, 6]))
def test_agrees_with_scikit_learn(dtype, tolerance, covariance, n_features, n_iter):
    X, truth = plain.mixture(701, n_features, 3, 0.4, seed=3, dtype=dtype)
    ours = plain.textbook(GaussianMixture(covariance=covariance), truth, n_iter).fit(X)
    theirs = from_the_same_start(exact := X.astype(float), truth, covariance, n_iter)
    assert_allclose(ours.cluster_centers_, theirs.means_, atol=tolerance)
    assert_allclose(ours.covariances_, theirs.covariances_, atol=tolerance)
    assert_allclose(ours.weights_, theirs.weights_, atol=tolerance)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(exact), atol=tolerance)
    assert_allclose(ours.score(X), 701 * theirs.score(exact), rtol=tolerance)
    assert_allclose(ours.bic(X), theirs.bic(exact), rtol=tolerance)
    assert_array_equal(ours.labels_, ours.predict_proba(X).argmax(axis=1))


@both_forms
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_negative_objective_and_other_units_change_nothing(iris, covariance, factor):
    expected, model = (
        GaussianMixture(3, covariance=covariance, random_state=0).fit(X)
        for X in (iris, iris * factor)
    )
    assert_allclose(model.cluster_centers_ / factor, expected.cluster_centers_, atol=2e-3)
    assert model.objective_ == pytest.approx(expected.objective_ + iris.size * np.log(factor))
    assert model.converged_


@both_forms
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_collinear_constant_and_repeated_rows_are_safe(covariance, dtype):
    X, truth = plain.mixture(5000, 2, 3, 0.05, seed=3)
    X, truth = np.r_[X, [[1, 1]] * 500], np.r_[truth, [[1, 1]]]
    X = np.c_[X, X.sum(axis=1), np.full(5500, 7)].astype(dtype)
    model = GaussianMixture(4, covariance=covariance, random_state=0).fit(X)
    assert plain.worst_miss(model.cluster_centers_[:, :2], truth) < 0.01
    assert np.isfinite(model.predict_proba(X * 1e3)).all()
    with pytest.raises(ValueError, match="raise regularization"):
        GaussianMixture(4, covariance=covariance, regularization=0).fit(X)


def test_finds_long_clusters_side_by_side_and_unequal_ones():
    rng, labels = np.random.default_rng(0), np.arange(1500) % 3
    X = rng.normal(np.c_[0 * labels, labels], [6, 0.1]) @ [[3, 1], [-1, 3]]
    assert adjusted_rand_score(labels, GaussianMixture(3).fit_predict(X)) > 0.98
    X = rng.normal(np.c_[labels > 0, labels > 0] * 5, np.where(labels, 2, 0.1)[:, None])
    assert adjusted_rand_score(labels > 0, GaussianMixture(2).fit_predict(X)) > 0.98


def test_few_passes_reach_scikit_learns_likelihood():
    X, _ = plain.mixture(100_000, 4, 6, 0.6, seed=1)
    ours = GaussianMixture(6, random_state=0).fit(X)
    assert ours.n_passes_ <= 10
    assert ours.score(X) >= len(X) * sklearn.mixture.GaussianMixture(6, random_state=0).fit(
        X[::4]
    ).score(X)


def test_distances_are_mahalanobis(iris):
    model = GaussianMixture(2, random_state=0).fit(iris)
    for k, (mean, spread) in enumerate(
        zip(model.cluster_centers_, model.covariances_, strict=True)
    ):
        expected = cdist(iris, [mean], "mahalanobis", VI=np.linalg.inv(spread))
        assert_allclose(model.transform(iris)[:, k], expected[:, 0])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"covariance": "tied"}, "covariance must be one of 'full', 'diag'"),
        ({"regularization": -1}, "regularization must be"),
        ({"missing": "partial"}, "no distance for rows with gaps"),
    ],
)
def test_bad_parameters(iris, parameters, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(3, **parameters).fit(iris)


def test_a_spike_on_rounded_values_does_not_win_a_selection(iris):
    """29 flowers have petals of one width."""
    found = dfuzzy.select(GaussianMixture(random_state=0), iris, range(2, 7))
    assert found.best.n_clusters == 2
    assert "too few rows for a covariance" in found.table.notes[found.table.bic.idxmin()]
