import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from dfuzzy import FuzzyCMeans, KMeans
from tests import plain


@pytest.mark.parametrize("case", plain.r_cases("FuzzyCMeans"))
def test_agrees_with_r(case):
    model = FuzzyCMeans(**case["params"], init=case["init"], tol=1e-9)
    model.fit(case["X"], sample_weight=case["weights"])
    assert_allclose(model.cluster_centers_, case["centers"], atol=1e-5)
    if "first_membership" in case:
        assert_allclose(model.predict_proba(case["X"])[0], case["first_membership"], atol=1e-5)


def test_iris_by_default(iris):
    model = FuzzyCMeans(3).fit(iris)
    assert model.m_ == 2
    assert model.converged_
    assert model.objective_ == pytest.approx(60.505711)
    assert_allclose(model.cluster_centers_[0], [5.0040, 3.4141, 1.4828, 0.2535], atol=2e-4)


@pytest.mark.parametrize("n_iter", [1, 4])
def test_results_belong_to_the_textbooks_iteration(iris, n_iter):
    centers = iris[[100, 0, 50]]
    model = plain.textbook(FuzzyCMeans(m=1.8), centers, n_iter).fit(iris)
    for _ in range(n_iter):
        centers = plain.fcm_step(iris, centers, 1.8)
    cost = plain.squared(iris, centers)
    assert_allclose(model.cluster_centers_, centers)
    assert_allclose(model.predict_proba(iris), plain.memberships(cost, 1.8))
    assert_allclose(model.transform(iris), np.sqrt(cost))
    assert_array_equal(model.labels_, cost.argmin(axis=1))
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))
    assert_allclose([model.objective_, -model.score(iris)], plain.objective(cost, 1.8))
    assert (model.n_iter_, len(model.history_), model.n_passes_) == (n_iter, n_iter, n_iter + 2)


def test_starts_from_a_membership_matrix(iris):
    shares = np.random.default_rng(0).dirichlet(np.ones(3), len(iris))
    model = FuzzyCMeans(3, m=2, init=shares, accelerate=False, tol=0, max_iter=1).fit(iris)
    assert_allclose(model.cluster_centers_, plain.fcm_step(iris, plain.means(iris, shares**2), 2))


def test_rows_on_centres_are_exact_and_ties_share():
    X = np.array([[0.0], [0], [0], [5], [5], [5]])
    model = FuzzyCMeans(2, m=2, init=[[0], [5]]).fit(X)
    assert_array_equal(model.predict_proba([[0], [5], [2.5]]), [[1, 0], [0, 1], [0.5, 0.5]])
    assert model.objective_ == 0


def test_m_near_one_is_k_means(iris):
    X, start = iris * 0.01, iris[[0, 50, 100]] * 0.01
    model = FuzzyCMeans(3, m=1.0001, init=start).fit(X)
    assert np.isfinite(model.predict_proba(X)).all()
    assert_array_equal(model.labels_, KMeans(3, init=start).fit(X).labels_)


def test_one_cluster_is_the_mean(iris):
    assert_allclose(FuzzyCMeans(1).fit(iris).cluster_centers_[0], iris.mean(axis=0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("factor", [1e-25, 1e-3, 1e6, 1e25])
def test_units_do_not_matter(iris, dtype, factor):
    expected = FuzzyCMeans(3, random_state=0).fit(iris)
    X = (iris * factor).astype(dtype)
    model = FuzzyCMeans(3, random_state=0).fit(X)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(X), expected.labels_)
    assert_allclose(model.cluster_centers_ / factor, expected.cluster_centers_, atol=2e-4)


@given(offset=st.floats(-1e9, 1e9), seed=st.integers(0, 99))
def test_a_shift_of_the_data_shifts_the_centres(iris, offset, seed):
    model = FuzzyCMeans(3, random_state=seed, tol=1e-6).fit(iris + offset)
    assert_allclose(model.cluster_centers_[0] - offset, [5.0040, 3.4141, 1.4828, 0.2535], atol=1e-4)


def test_not_converging_is_said(iris):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 .* raise max_iter"):
        model = FuzzyCMeans(3, m=2, max_iter=1).fit(iris)
    assert not model.converged_


def test_uniform_memberships_are_said(iris):
    with pytest.warns(ConvergenceWarning, match="nearly uniform: m=60 is too high.* use m=2"):
        FuzzyCMeans(3, m=60, init=iris[[0, 50, 100]] + 0.05, max_iter=1, tol=0).fit(iris)


def test_schwaemmle_and_jensens_m():
    X, _ = plain.mixture(2951, 17, 4, 0.1)
    assert FuzzyCMeans(4, m="schwaemmle").fit(X).m_ == pytest.approx(1.15, abs=0.005)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"m": 0.8}, "m must be a number greater than 1.* got 0.8"),
        ({"m": 1}, "m must be a number greater than 1.* got 1"),
        ({"m": np.nan}, "m must be"),
        ({"n_clusters": 150}, "n_clusters=150 needs as many distinct rows.* 149"),
        ({"n_clusters": 2.5}, "n_clusters must be a whole number"),
        ({"n_clusters": 10**6}, "from 1 to 10,000"),
        ({"init": np.zeros((2, 4))}, r"centres of shape \(3, 4\).* got \(2, 4\)"),
        ({"init": np.full((3, 4), np.nan)}, "init must be finite"),
        ({"init": np.full((150, 3), 2.0)}, "init must lie between 0 and 1"),
        ({"init": np.eye(3, 4), "n_init": 2}, "n_init must be 1 when init is an array"),
        ({"init": "best"}, "init must be one of 'auto'"),
        ({"scale": "minmax"}, "scale must be one of None, 'standard'"),
        ({"tol": -1}, "tol must be a number of at least 0"),
        ({"random_state": "x"}, "random_state must be"),
    ],
)
def test_bad_parameters_are_named(iris, parameters, message):
    with pytest.raises(ValueError, match=message):
        FuzzyCMeans(3).set_params(**parameters).fit(iris)


def test_too_few_rows_are_blamed_on_the_gaps_that_took_them():
    with pytest.raises(ValueError, match=r"3 rows were skipped for their gaps.*partial"):
        FuzzyCMeans(2).fit([[1, np.nan], [2, np.nan], [9, 5], [8, np.nan]])
