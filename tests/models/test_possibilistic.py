import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import dfuzzy
from dfuzzy import FuzzyCMeans, PossibilisticCMeans, PossibilisticFuzzyCMeans
from tests import plain
from tests import plain_family as family

CASES = plain.r_cases("PossibilisticCMeans") + plain.r_cases("PossibilisticFuzzyCMeans")


@pytest.mark.filterwarnings("ignore:the centres of clusters 1 and 2 merged")
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_r(case):
    model = getattr(dfuzzy, case["estimator"])(**case["params"], init=case["init"], tol=1e-9)
    model.set_params(**{"noise": None} if "noise" in model.get_params() else {}).fit(case["X"])
    textbook = getattr(dfuzzy, case["estimator"])(**case["params"], init=case["init"], tol=1e-9)
    textbook.set_params(accelerate=False, max_iter=5000).fit(case["X"])
    assert_allclose(textbook.cluster_centers_, case["centers"], atol=1e-5)
    assert_allclose(model.cluster_centers_, case["centers"], atol=1e-5)
    assert_allclose(model.eta_, case["eta"], atol=1e-5)


@pytest.mark.parametrize(("m", "a", "b", "h"), [(2, 1, 1, 2), (1.7, 0.5, 3, 1.5), (3, 0, 2, 2.6)])
@pytest.mark.parametrize("missing", ["skip", "partial"])
def test_matches_numpy(m, a, b, h, missing):
    X, truth = plain.mixture(333, 5, 3, 0.3)
    X[::9, 1] = np.nan if missing == "partial" else 0
    weights, eta = 1 + np.arange(333) % 3, np.array([0.5, 1, 2])
    shared = {"m": m, "missing": missing}
    model = PossibilisticFuzzyCMeans(
        a=a, b=b, typicality_exponent=h, eta=eta / 2, eta_scale=2, **shared
    )
    plain.textbook(model, truth, 2).fit(X, sample_weight=weights)
    centers = FuzzyCMeans(3, init=truth, tol=1e-11, **shared).fit(X, None, weights).cluster_centers_
    for _ in range(2):
        centers = family.pfcm_step(X, centers, eta, m, a, b, h, weights)
    cost = plain.squared(X, centers)
    assert_allclose(model.cluster_centers_, centers)
    assert_allclose(model.objective_, family.pfcm_objective(X, centers, eta, m, a, b, h, weights))
    assert_allclose(model.predict_typicality(X), family.typicalities(cost, eta, b, h), rtol=1e-6)
    assert_allclose(model.predict_proba(X), plain.memberships(cost, m), rtol=1e-6)


def test_iris_and_its_shared_mode(iris):
    with pytest.warns(ConvergenceWarning, match="1 and 2 merged: .* climb to one mode"):
        pcm = PossibilisticCMeans(3, tol=1e-7).fit(iris)
    pfcm = PossibilisticFuzzyCMeans(3, noise=None, tol=1e-7).fit(iris)
    assert (pcm.objective_, pfcm.objective_) == pytest.approx((170.26773, 238.01708))
    assert not hasattr(pcm, "predict_proba")
    assert_array_equal(pcm.labels_, pcm.predict_typicality(iris).argmax(axis=1))
    for model, a in ((pcm, 0), (pfcm, 1)):
        plain.assert_nothing_lower(
            lambda centers, model=model, a=a: family.pfcm_objective(iris, centers, model.eta_, a=a),
            model.cluster_centers_,
        )


def test_without_typicalities_it_is_fcm(iris):
    model = PossibilisticFuzzyCMeans(3, b=0, noise=None, tol=1e-8).fit(iris)
    assert_allclose(
        model.cluster_centers_, FuzzyCMeans(3, tol=1e-8).fit(iris).cluster_centers_, 1e-6
    )


def test_clusters_of_identical_rows_and_steep_exponents():
    model = PossibilisticCMeans(2, m=1.001).fit([[0], [0], [5], [5]])
    assert_array_equal(model.predict_typicality([[0], [5], [1e6]]), [[1, 0], [0, 1], [0, 0]])


@pytest.mark.parametrize("model", [PossibilisticCMeans(3, eta=1), PossibilisticFuzzyCMeans(3, b=8)])
def test_resists_and_flags_outliers(model):
    X, truth = plain.with_outliers()
    start = {"init": truth + 1}
    model.set_params(**start).fit(X)
    fcm = FuzzyCMeans(3, **start).fit(X)
    assert (
        plain.worst_miss(model.cluster_centers_, truth)
        < plain.worst_miss(fcm.cluster_centers_, truth) / 2
    )
    typical = model.predict_typicality(X).max(axis=1)
    assert np.quantile(typical[900:], 0.75) < typical[:900].min()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"eta": [1, 2]}, "eta must be a positive number, or one for each cluster"),
        ({"eta": 0}, "eta must be"),
        ({"a": 0, "b": 0}, r"a \+ b must be"),
        ({"typicality_exponent": 1}, "typicality_exponent must be"),
    ],
)
def test_bad_parameters(iris, parameters, message):
    with pytest.raises(ValueError, match=message):
        PossibilisticFuzzyCMeans(3, **parameters).fit(iris)


@pytest.mark.filterwarnings("ignore:the centres of clusters")
def test_the_default_start_spends_no_centre_on_outliers_but_keeps_a_small_cluster():
    X, truth = plain.with_outliers()
    X[900:] *= 1.5
    assert plain.worst_miss(FuzzyCMeans(3, random_state=0).fit(X).cluster_centers_, truth) > 1
    model = PossibilisticFuzzyCMeans(3, random_state=0).fit(X)
    assert plain.worst_miss(model.cluster_centers_, truth) < 0.5  # within the clusters
    X, truth = np.r_[X[:900], X[:40] + 30], np.r_[truth, [[30, 30]]]
    assert plain.worst_miss(PossibilisticCMeans(4).fit(X).cluster_centers_, truth) < 0.3


def test_each_given_eta_stays_with_its_cluster(iris):
    model = PossibilisticFuzzyCMeans(3, eta=[0.1, 1, 5], random_state=0).fit(iris)
    assert_array_equal(model.eta_, [0.1, 1, 5])
