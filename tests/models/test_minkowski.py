import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from dfuzzy import FuzzyCMeans, MinkowskiCMeans
from dfuzzy.fitting.memberships import Fuzzy
from dfuzzy.fitting.rule import Iteration
from dfuzzy.kernels.sweep import Block
from dfuzzy.models.minkowski import MinkowskiRule
from dfuzzy.runtime.jobs import run_jobs
from tests import plain
from tests import plain_family as family
from tests.kernels.test_kernels import as_is

every_p = pytest.mark.parametrize("p", [1, 1.4, 2, 3, 6.5, np.inf])


@every_p
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-4), ("float64", 1e-10)])
@given(n_features=st.integers(1, 9), power=st.sampled_from([1.0, 0.5, 0.3]))
def test_one_iteration_matches_numpy(p, dtype, tolerance, n_features, power):
    X, centers = plain.mixture(300, n_features, 3, 0.5, dtype=dtype)
    X = X.round(1)  # which makes ties
    rule = MinkowskiRule(Fuzzy(1.7), p=float(p), power=power, eps=0.05, tau=0.05)
    (sums,) = run_jobs(Block(X), as_is(n_features, dtype), [Iteration(rule, centers)])
    expected, objective = family.minkowski_step(X, centers, p, power, 0.05, 0.05, 1.7)
    assert_allclose(rule.update(centers, sums), expected, atol=tolerance)
    assert_allclose(sums["objective"], objective, rtol=tolerance)


@every_p
def test_the_bound_holds(p):
    rng = np.random.default_rng(0)
    z, e = (
        rng.integers(1, 4, (5000, 4)) * rng.choice([-1, 1], (5000, 4)),
        rng.normal(size=(5000, 4)),
    )
    q, slope, bend = family.minkowski_bound(z, p, 0.01, 0.01)
    moved = family.minkowski_bound(z + e, p, 0.01, 0.01)[0]
    assert (moved <= q + (2 * slope * e + bend * e**2).sum(axis=1) + 1e-9).all()


@pytest.mark.parametrize("p", [1, 1.4, 2, 3, 10, 500, np.inf])
@pytest.mark.parametrize("power", [1, 0.5])
def test_centres_minimise_the_exact_objective(p, power):
    X, _ = plain.mixture(300, 3, 3, 0.3)
    model = MinkowskiCMeans(3, m=2, p=p, power=power, random_state=0).fit(X)

    def cost(centers):
        return family.minkowski_cost(X, centers, p, power)

    exact = plain.objective(cost(model.cluster_centers_), 2)
    assert model.objective_ == pytest.approx(exact, rel=1e-4 if model.smoothing_.any() else 1e-6)
    if p != 500:  # at which the plain version overflows
        step = family.minkowski_step(X, model.cluster_centers_, p, power, *model.smoothing_, 2)
        assert model.objective_ == pytest.approx(step[1])
    assert_allclose(model.predict_proba(X), plain.memberships(cost(model.cluster_centers_), 2))
    plain.assert_nothing_lower(lambda v: plain.objective(cost(v), 2), model.cluster_centers_, 1e-3)


@every_p
@pytest.mark.parametrize("power", [1, 0.4])
def test_plain_iteration_never_rises(iris, p, power):
    model = plain.textbook(MinkowskiCMeans(m=2, p=p, power=power), iris[[0, 50, 100]], 80).fit(iris)
    assert len(model.history_) == 80
    assert (np.diff(model.history_) <= 1e-10 * model.history_[1:]).all()


def test_the_defaults_are_fcm(iris):
    ours, fcm = (plain.textbook(M(), iris[:3], 5).fit(iris) for M in (MinkowskiCMeans, FuzzyCMeans))
    assert_allclose(ours.cluster_centers_, fcm.cluster_centers_)


@pytest.mark.parametrize(("p", "distance"), [(1, 4), (1.5, 3.1748), (np.inf, 2)])
def test_distances(p, distance):
    model = MinkowskiCMeans(1, p=p).fit([[0, 0]])
    assert_allclose(model.transform([[2, -2], [0, 0]])[:, 0], [distance, 0], rtol=1e-5)


def test_manhattan_centres_are_medians():
    model = MinkowskiCMeans(1, p=1, power=0.5).fit([[0], [1], [2], [3], [100]])
    assert model.cluster_centers_[0, 0] == pytest.approx(2, abs=1e-3)


def test_a_high_p_does_not_throw_the_centre_out():
    corners = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    model = MinkowskiCMeans(1, p=6, init=[[0.1, 0]]).fit(corners)
    assert_allclose(model.cluster_centers_, 0, atol=1e-3)


def test_manhattan_resists_outliers():
    X, truth = plain.with_outliers()
    assert (
        plain.worst_miss(MinkowskiCMeans(3, p=1, power=0.5).fit(X).cluster_centers_, truth) < 0.15
    )
    assert plain.worst_miss(FuzzyCMeans(3).fit(X).cluster_centers_, truth) > 0.3


def test_chebyshev_follows_boxes():
    labels = np.arange(3000) % 3
    X = np.array([[0, 0], [2, 1], [0, 2]])[labels] + np.random.default_rng(0).uniform(
        -1, 1, (3000, 2)
    )
    boxes, balls = MinkowskiCMeans(3, p=np.inf).fit(X), FuzzyCMeans(3).fit(X)
    assert (
        adjusted_rand_score(labels, boxes.labels_)
        > 0.93
        > adjusted_rand_score(labels, balls.labels_)
    )


@pytest.mark.parametrize("parameters", [{"p": 0.5}, {"power": 0}, {"power": 1.1}])
def test_bad_parameters(iris, parameters):
    with pytest.raises(ValueError, match=f"{next(iter(parameters))} must be"):
        MinkowskiCMeans(3, **parameters).fit(iris)


def test_gaps_are_refused_where_there_is_no_partial_distance(iris):
    with pytest.raises(ValueError, match="no distance for rows with gaps"):
        MinkowskiCMeans(3, p=1, missing="partial").fit(iris)
