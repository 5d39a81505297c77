import numpy as np
import pytest
from numpy.testing import assert_allclose

from dfuzzy import FuzzyCMeans, KernelCMeans
from tests import plain
from tests import plain_family as family


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-9)])
def test_matches_numpy(dtype, tolerance):
    X, truth = plain.mixture(333, 5, 3, 0.3, dtype=dtype)
    weights = 1 + np.arange(333) % 3
    model = plain.textbook(KernelCMeans(m=1.7, sigma=1.5), truth + 0.3, 1).fit(X, None, weights)
    centers = family.kernel_step(X, truth + 0.3, 1.5, 1.7, weights)
    cost = family.kernel_cost(X, centers, 1.5)
    assert_allclose(model.cluster_centers_, centers, atol=tolerance)
    assert_allclose(model.objective_, plain.objective(cost, 1.7, weights), rtol=tolerance)
    assert_allclose(model.predict_proba(X), plain.memberships(cost, 1.7), atol=tolerance)
    assert_allclose(model.transform(X), np.sqrt(cost), atol=tolerance)


def test_ends_at_a_minimum(iris):
    model = KernelCMeans(3).fit(iris)
    assert model.sigma_**2 == pytest.approx(iris.var(axis=0).sum())
    plain.assert_nothing_lower(
        lambda centers: plain.objective(family.kernel_cost(iris, centers, model.sigma_), 2),
        model.cluster_centers_,
    )


def test_a_wide_kernel_is_fcm(iris):
    model = KernelCMeans(3, sigma=1e6).fit(iris.astype("f"))
    assert_allclose(model.cluster_centers_, FuzzyCMeans(3).fit(iris).cluster_centers_, atol=1e-3)


def test_a_distant_row_is_shared_but_labelled_by_its_nearest_centre(iris):
    model = KernelCMeans(3).fit(iris)
    assert_allclose(model.predict_proba([[1e3] * 4]), 1 / 3)
    assert model.predict([[1e3] * 4]) == [2]


@pytest.mark.parametrize("reach", [1, 30])
def test_resists_outliers_from_the_default_start(reach):
    X, truth = plain.with_outliers()
    X[900:] *= reach
    assert plain.worst_miss(KernelCMeans(3, sigma=3).fit(X).cluster_centers_, truth) < 0.1
    assert plain.worst_miss(FuzzyCMeans(3).fit(X).cluster_centers_, truth) > 0.3
