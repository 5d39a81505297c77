import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import FuzzyCMeans, KMeans
from tests import plain


def test_iris(iris):
    model = KMeans(3, init=iris[[0, 50, 100]]).fit(iris)
    assert model.inertia_ == pytest.approx(78.851441)
    assert_array_equal(model.predict_proba(iris), np.eye(3)[model.labels_])


@pytest.mark.parametrize("n_rows", [500, 50_000])
def test_agrees_with_scikit_learn_from_the_same_start(n_rows):
    X, _ = plain.mixture(n_rows, 5, 7, 0.4)
    weights = np.random.default_rng(0).random(n_rows)
    ours = KMeans(7, init=X[:7], tol=1e-9).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(7, init=X[:7], tol=0).fit(X, sample_weight=weights)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("model", [KMeans(3), FuzzyCMeans(3, m=1.001)])
def test_an_empty_cluster_is_reseeded(model):
    X = np.random.default_rng(0).normal(np.repeat([100, 110], 50))[:, None]
    model.set_params(init=[[100], [110], [500]]).fit(X)
    assert model.cluster_sizes_.all()
    assert (abs(model.cluster_centers_ - 105) < 9).all()


def test_a_tie_goes_to_the_first_cluster():
    model = KMeans(2, init=[[2], [0]]).fit([[0], [2]])
    assert model.predict([[1]]) == [0]
