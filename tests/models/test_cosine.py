"""The cosine metric, against plain NumPy."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans

both = pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def directions(n_rows=900, spread=0.15):
    """Five directions in 12 dimensions, with lengths that would drown them."""
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=n_rows)
    rows = unit(rng.normal(0.5, 1, (5, 12)))[truth] + rng.normal(0, spread, (n_rows, 12))
    return rows * rng.lognormal(0, 2, (n_rows, 1)), truth


def plain_step(X, centers, m):
    cost = np.maximum(1 - unit(X) @ unit(centers).T, 1e-300)
    if m == 1:
        pull = np.eye(len(centers))[cost.argmin(axis=1)]
    else:
        shares = (cost.min(axis=1, keepdims=True) / cost) ** (1 / (m - 1))
        pull = (shares / shares.sum(axis=1, keepdims=True)) ** m
    return unit(pull.T @ unit(X)), (pull * cost).sum()


@both
def test_each_iteration_is_the_published_one(kind):
    X, _ = directions()
    centers = X[:5] + X[5:10]
    model = kind(5, metric="cosine", init=centers, accelerate=False, tol=0, max_iter=3)
    model.fit(X)
    for objective in model.history_:
        centers, expected = plain_step(X, centers, getattr(model, "m_", 1))
        assert objective == pytest.approx(expected)
    assert_allclose(model.cluster_centers_, centers, atol=1e-9)


@both
@pytest.mark.parametrize("n_rows", [900, 200_000])
def test_a_default_fit_ends_on_the_sphere_at_a_fixed_point(kind, n_rows):
    X, truth = directions(n_rows)
    model = kind(5, metric="cosine", random_state=0).fit(X.astype(np.float32))
    centers, objective = plain_step(X, model.cluster_centers_, getattr(model, "m_", 1))
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert_allclose(model.cluster_centers_, centers, atol=1e-3)
    assert model.objective_ == pytest.approx(objective, rel=1e-5)
    assert adjusted_rand_score(truth, model.labels_) > 0.9
    assert_allclose(model.transform(X[:99]), 1 - unit(X[:99]) @ model.cluster_centers_.T, atol=1e-9)


@both
def test_a_crowd_of_centres_ends_on_the_sphere(kind, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 160)).astype(np.float16)
    model = kind(130, metric="cosine", random_state=0)
    model.fit_to_file(X, tmp_path / "r.zarr", memberships="top2")
    centers, X = model.cluster_centers_, X.astype(float)
    assert_allclose(np.linalg.norm(centers, axis=1), 1)
    objective = plain_step(X, centers, getattr(model, "m_", 1))[1]
    assert model.objective_ == pytest.approx(objective, rel=1e-5)
    cosines, stored = unit(X) @ centers.T, dfuzzy.open_result(tmp_path / "r.zarr").top_label.values
    assert_allclose(np.take_along_axis(cosines, stored, 1), -np.sort(-cosines)[:, :2], atol=1e-6)


def test_a_checkpoint_gives_the_same_fit(tmp_path):
    model = FuzzyCMeans(5, metric="cosine", checkpoint=tmp_path / "kept")
    centers = model.fit(X := directions()[0]).cluster_centers_
    assert_array_equal(model.fit(X).cluster_centers_, centers)


def test_lengths_do_not_matter_and_zero_rows_are_skipped():
    X, _ = directions()
    model = KMeans(5, metric="cosine", random_state=0).fit(np.r_[X, np.zeros((2, 12))])
    assert model.n_skipped_ == 2
    assert list(model.labels_[-2:]) == [-1, -1]
    for factor, dtype in [(1e-200, float), (1e200, float), (1e25, "f4"), (1e-25, "f4")]:
        assert_array_equal(model.predict((X * factor).astype(dtype)), model.labels_[:-2])


def test_row_scaling_makes_it_correlation():
    X, _ = directions()
    model = KMeans(5, metric="cosine", scale="row", random_state=0).fit(X)
    expected = 1 - np.corrcoef(X[:9], model.cluster_centers_)[:9, 9:]
    assert_allclose(model.transform(X[:9]), expected, atol=1e-9)


@both
def test_noise_is_a_cosine_distance_and_is_stored(kind, tmp_path):
    X, _ = directions()
    model = kind(5, metric="cosine", noise=0.2, random_state=0).fit(X)
    assert model.noise_ == pytest.approx(0.2)
    assert 0 < model.n_noise_ < len(X) / 2
    assert_array_equal(model.labels_ < 0, model.transform(X).min(axis=1) > 0.2)
    model.save(tmp_path / "model.zarr")
    loaded = dfuzzy.load(tmp_path / "model.zarr")
    assert (loaded.metric, loaded.noise_) == ("cosine", model.noise_)
    assert_array_equal(loaded.predict(X), model.labels_)


def test_workers_agree_with_memory(client):
    X, _ = directions()
    model = FuzzyCMeans(5, metric="cosine", random_state=0)
    centers = model.fit(X).cluster_centers_
    assert_allclose(model.fit(da.from_array(X, (300, 12))).cluster_centers_, centers, atol=1e-6)


def test_a_selection_finds_the_directions():
    found = dfuzzy.select(KMeans(metric="cosine", random_state=0), directions()[0], range(3, 8))
    assert found.best.n_clusters == 5
    assert_allclose(np.linalg.norm(found.best.cluster_centers_, axis=1), 1)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"metric": "angle"}, np.eye(3), "metric must be one of"),
        ({"scale": "standard"}, np.eye(3), "would centre the rows"),
        ({"missing": "partial"}, np.eye(3), "has no direction"),
        ({}, np.zeros((3, 3)), "only zeros"),
        ({}, np.diag([1, 1, np.inf]), "infinity, in feature 2"),
    ],
)
def test_what_has_no_direction_is_refused(options, X, message):
    with pytest.raises(ValueError, match=message):
        KMeans(2, **{"metric": "cosine"} | options).fit(X)
