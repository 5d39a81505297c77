from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.special import entr

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans
from tests import plain


def plain_indices(X, centers, m, weights=1.0):
    usable = ~np.isnan(X).all(axis=1)
    X, w = X[usable].astype(float), np.broadcast_to(weights, len(X))[usable]
    squares, c = plain.squared(X, centers), len(centers)
    u = plain.memberships(squares, m)
    offsets = ((centers - w @ np.nan_to_num(X) / (w @ ~np.isnan(X))) ** 2).sum(axis=1)
    scatter, gap = w @ (u**2 * squares).sum(axis=1), pdist(centers).min() ** 2
    own, other = np.sqrt(np.sort(squares)[:, :2]).T
    lead = w * np.diff(np.sort(u)[:, -2:])[:, 0]
    coefficient = w @ (u**2).sum(axis=1) / w.sum()
    return {
        "partition_coefficient": coefficient,
        "modified_partition_coefficient": (c * coefficient - 1) / (c - 1),
        "partition_entropy": w @ entr(u).sum(axis=1) / w.sum(),
        "xie_beni": scatter / w.sum() / gap,
        "fukuyama_sugeno": w @ (u**m * (squares - offsets)).sum(axis=1),
        "kwon": (scatter + offsets.mean()) / gap,
        "silhouette": lead @ (1 - own / other) / lead.sum(),
    }


@pytest.fixture
def rows():
    X, _ = plain.mixture(1003, 5, 4, 0.6)
    return X + 50, np.random.default_rng(1).integers(0, 4, len(X)) / 2


def test_iris_has_the_published_values(iris):
    found = dfuzzy.validity(FuzzyCMeans(3, m=2, tol=1e-8, random_state=0).fit(iris), iris)
    assert found["partition_coefficient"] == pytest.approx(0.783397, abs=1e-6)
    assert found["partition_entropy"] == pytest.approx(0.395492, abs=1e-6)
    assert found["xie_beni"] == pytest.approx(0.136908, abs=1e-6)


@pytest.mark.parametrize("m", [1, 1.7, 2])
@pytest.mark.parametrize("missing", ["skip", "partial"])
@pytest.mark.parametrize(("dtype", "rel"), [("float64", 1e-9), ("float32", 1e-4)])
def test_indices_match_plain_numpy_with_weights_and_gaps(rows, m, missing, dtype, rel):
    X, weights = rows[0].astype(dtype), rows[1]
    X[::7, 1] = X[::11, 3] = X[5] = np.nan
    model = KMeans(4) if m == 1 else FuzzyCMeans(4, m=m)
    model.set_params(missing=missing, random_state=0).fit(X)
    seen = X if missing == "partial" else X + 0 * X.sum(axis=1, keepdims=True)
    expected = plain_indices(seen, model.cluster_centers_, m, weights)
    assert dfuzzy.validity(model, X, weights) == pytest.approx(expected, rel=rel)


def test_indices_are_in_scaled_units(rows):
    X = rows[0] * [1, 10, 100, 1e3, 1e4]
    model = FuzzyCMeans(4, m=2, scale="standard", random_state=0).fit(X)
    expected = plain_indices(X / X.std(axis=0), model.cluster_centers_ / X.std(axis=0), 2)
    assert dfuzzy.validity(model, X) == pytest.approx(expected)


def test_workers_agree_with_memory(rows, client):
    X, weights = rows
    model = FuzzyCMeans(4, random_state=0).fit(X)
    found = dfuzzy.validity(model, da.from_array(X, (130, 2)), da.from_array(weights, 400))
    assert found == pytest.approx(dfuzzy.validity(model, X, weights))


def test_a_context_weighs_rows_as_in_the_fit(rows):
    @dataclass(kw_only=True, repr=False, eq=False)
    class InContext(FuzzyCMeans):
        aligned_inputs = ("context",)

    X, context = rows[0], rows[1] / 2
    model = InContext(4, m=2, random_state=0).fit(X, context=context)
    expected = plain_indices(X, model.cluster_centers_, 2, context**2)
    assert dfuzzy.validity(model, X, context=context) == pytest.approx(expected)


def test_crisp_uniform_and_merged_partitions():
    X = np.array([[0.0], [0], [5], [5]])
    model = FuzzyCMeans(2, m=2, random_state=0).fit(X)
    names = "partition_coefficient", "partition_entropy", "silhouette", "xie_beni"

    def some(X):
        return [dfuzzy.validity(model, X)[name] for name in names]

    assert_allclose(some(X), [1, 0, 1, 0], atol=1e-12)
    assert_allclose(some([[2.5]]), [0.5, np.log(2), 0, 0.125])
    model.cluster_centers_[:] = 1
    assert_allclose(some(X), [0.5, np.log(2), 0, np.inf])


def test_what_has_no_indices_is_refused(iris):
    with pytest.raises(ValueError, match="not fitted"):
        dfuzzy.validity(KMeans(2), iris)
    with pytest.raises(ValueError, match="at least 2 clusters"):
        dfuzzy.validity(KMeans(1).fit(iris), iris)
    model = KMeans(2).fit(iris)
    with pytest.raises(ValueError, match="no usable row"):
        dfuzzy.validity(model, iris * np.nan)
