import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, zscore

from dfuzzy import FuzzyCMeans, KMeans
from tests import plain


def robust_spread(X):
    low, high = np.quantile(X, [0.25, 0.75], axis=0, method="inverted_cdf")
    return (high - low) / (2 * norm.ppf(0.75))


@pytest.mark.parametrize(
    ("scale", "spread"),
    [
        ("standard", lambda X: X.std(axis=0)),
        ("robust", robust_spread),
    ],
)
def test_centres_are_in_the_datas_units_and_distances_in_scaled_ones(iris, scale, spread):
    start, divisor = iris[[0, 50, 100]], spread(iris)
    model = plain.textbook(FuzzyCMeans(m=2, scale=scale), start, 5).fit(iris)
    by_hand = plain.textbook(FuzzyCMeans(m=2), start / divisor, 5).fit(iris / divisor)
    assert_allclose(model.cluster_centers_, by_hand.cluster_centers_ * divisor)
    assert_allclose(model.transform(iris), by_hand.transform(iris / divisor))
    assert model.objective_ == pytest.approx(by_hand.objective_)


@pytest.mark.parametrize("missing", ["skip", "partial"])
def test_row_scaling_is_a_z_score_of_each_row(missing):
    X, _ = plain.mixture(300, 6, 3, 0.3)
    X[::7, 2] = np.nan
    scores = zscore(X, axis=1, nan_policy="omit")
    model = FuzzyCMeans(3, scale="row", missing=missing, random_state=0).fit(X)
    by_hand = FuzzyCMeans(3, missing=missing, random_state=0).fit(scores)
    assert_allclose(model.cluster_centers_, by_hand.cluster_centers_, atol=1e-6)


@pytest.mark.parametrize("missing", ["skip", "partial"])
@pytest.mark.parametrize(("dtype", "factor"), [("f", 1e-25), ("f", 1), ("f", 1e25), ("d", 1e-200)])
def test_a_constant_row_has_no_z_score_and_is_skipped(missing, dtype, factor):
    X = plain.mixture(150, 6, 3, 0.1)[0]
    flat = np.r_[np.zeros((100, 6)), np.full((49, 6), 0.1), [[np.nan] * 5 + [2]]]
    model = FuzzyCMeans(3, scale="row", missing=missing, random_state=0)
    expected = model.fit(X).cluster_centers_
    model.fit((np.r_[X, flat] * factor).astype(dtype))
    assert_allclose(model.cluster_centers_, expected, atol=1e-3)
    assert model.n_skipped_ == 150
    assert (model.labels_[150:] == -1).all()
    with pytest.raises(ValueError, match="no z-score"):
        model.fit(flat)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.r_[X, [[1, 1, 1, 1, 1, np.inf]]])


@pytest.mark.parametrize("scale", ["standard", "robust"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_constant_feature_changes_nothing(iris, scale, dtype):
    X = np.c_[iris, np.full(150, 0.3)].astype(dtype)
    model = KMeans(3, scale=scale, random_state=0).fit(X)
    assert_array_equal(model.labels_, KMeans(3, scale=scale, random_state=0).fit(X[:, :4]).labels_)
    assert_array_equal(model.cluster_centers_[:, 4], X[0, 4])


@pytest.mark.parametrize("Model", [KMeans, FuzzyCMeans])
@pytest.mark.parametrize("n_features", [2, 30])
def test_partial_distances_cluster_rows_with_gaps(Model, n_features):
    X, truth = plain.mixture(3000, n_features, 3, 0.05, seed=3)
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    model = Model(3, missing="partial", random_state=0).fit(X)
    assert plain.worst_miss(model.cluster_centers_, truth) < 0.05
    assert_array_equal(model.labels_ == -1, np.isnan(X).all(axis=1))
