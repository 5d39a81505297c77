"""The noise cluster."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans, PossibilisticCMeans, PossibilisticFuzzyCMeans
from tests import plain
from tests import plain_family as family
from tests.cli.test_cli import run

MODELS = [getattr(dfuzzy, name)(random_state=0) for name in dfuzzy.ALGORITHMS.values()]
MODELS = [model for model in MODELS if "noise" in model.get_params()]
MODELS.append(dfuzzy.MinkowskiCMeans(p=1, power=0.5, random_state=0))
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)

TRUTH = np.array([[0.0, 0.0], [0.0, 10.0], [10.0, 0.0]])
CLEAN = np.random.default_rng(0).normal(TRUTH.repeat(300, axis=0))


def beside_noise(cost, noise_cost):
    return np.c_[cost, np.full(len(cost), noise_cost)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-10)])
@given(m=st.sampled_from([1, 1.5, 1.7, 2]), n_clusters=st.integers(1, 9), seed=st.integers(0, 99))
def test_one_iteration_matches_numpy(dtype, tolerance, m, n_clusters, seed):
    X, truth = plain.mixture(400, 3, n_clusters, 0.3, seed, dtype)
    weights, model = 1 + np.arange(400) % 3, KMeans() if m == 1 else FuzzyCMeans(m=m)
    plain.textbook(model.set_params(noise=0.6), truth, 1).fit(X, sample_weight=weights)
    pulls = plain.pull(beside_noise(plain.squared(X, truth), 0.36), m, weights)
    assert_allclose(model.cluster_centers_, plain.means(X, pulls[:, :-1]), atol=tolerance)
    cost = beside_noise(plain.squared(X, model.cluster_centers_), 0.36)
    assert_allclose(model.objective_, plain.objective(cost, m, weights), rtol=tolerance)
    assert_allclose(model.predict_proba(X), plain.memberships(cost, m)[:, :-1], atol=tolerance)
    assert_array_equal(model.labels_, np.r_[:n_clusters, -1][cost.argmin(axis=1)])
    assert (model.noise_, model.n_noise_) == (0.6, np.sum(model.labels_ < 0))


@pytest.mark.parametrize(
    ("model", "cost", "noise_cost"),
    [
        (FuzzyCMeans(), plain.squared, 9),
        (
            dfuzzy.KernelCMeans(sigma=4),
            lambda X, v: family.kernel_cost(X, v, 4),
            2 - 2 / np.e ** (9 / 16),
        ),
        (dfuzzy.MinkowskiCMeans(p=3), lambda X, v: family.minkowski_cost(X, v, 3, 1), 9),
    ],
)
def test_an_optimiser_finds_nothing_lower(model, cost, noise_cost):
    X, _ = plain.with_outliers()
    model.set_params(n_clusters=3, m=2, noise=3, tol=1e-6).fit(X)

    def objective(centers):
        return plain.objective(beside_noise(cost(X, centers), noise_cost), 2)

    assert model.objective_ == pytest.approx(objective(model.cluster_centers_))
    plain.assert_nothing_lower(objective, model.cluster_centers_)


@every_model
def test_a_very_large_distance_gives_the_plain_model(model):
    if isinstance(model, dfuzzy.KernelCMeans):  # whose cost has a ceiling, in noise as well
        model = clone(model).set_params(sigma=1e5)
    fits = [clone(model).set_params(n_clusters=3, noise=noise).fit(CLEAN) for noise in (1e8, None)]
    assert_allclose(fits[0].cluster_centers_, fits[1].cluster_centers_, atol=5e-3)


@pytest.mark.parametrize("deviation", [1, 8])
@every_model
def test_five_distant_rows_take_no_cluster_from_three_groups(model, deviation):
    groups = np.random.default_rng(0).normal(np.repeat([30, 70, 110], 30_000), deviation)
    X = np.r_[groups, [5000] * 5][:, None]
    model = clone(model).set_params(n_clusters=3, noise="auto").fit(X)
    assert_allclose(model.cluster_centers_[:, 0], [30, 70, 110], atol=0.5)
    assert_array_equal(np.flatnonzero(model.labels_ < 0), 90_000 + np.arange(5))
    assert (model.n_noise_, model.n_skipped_, model.cluster_sizes_.sum()) == (5, 0, 90_000)
    assert np.isfinite(model.predict_proba(X[-5:])).all()
    assert model.diagnostics_ == {}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])
def test_a_scattered_background_costs_no_cluster(kind, seed):
    X, truth = plain.mixture(20_000, 5, 12, 0.05, seed)
    background = np.random.default_rng(seed).uniform(-30, 30, (2000, 5))
    model = kind(12, noise="auto", random_state=0).fit(np.r_[X, background])
    assert plain.worst_miss(model.cluster_centers_, truth) < 0.02
    assert_array_equal(model.labels_ < 0, np.arange(22_000) >= 20_000)


@pytest.mark.parametrize("kind", [PossibilisticFuzzyCMeans, PossibilisticCMeans])
def test_an_outlier_that_moves_away_makes_no_jump(kind):
    fits = [
        kind(3, random_state=0).fit(np.r_[CLEAN, [[-distance, 0]]])
        for distance in np.geomspace(2, 1e6, 190)  # steps of 7%, as from 140 to 150
    ]
    assert np.abs(np.diff([fit.cluster_centers_ for fit in fits], axis=0)).max() < 0.003
    assert np.abs(np.diff(np.log([fit.eta_ for fit in fits]), axis=0)).max() < 0.01


def test_the_textbooks_pfcm_has_every_row():
    X = np.r_[CLEAN, [[-9999, 0]]]
    model = plain.textbook(PossibilisticFuzzyCMeans(m=2), TRUTH, 30)
    with pytest.warns(dfuzzy.DataWarning):
        model.fit(X)
    assert model.noise_ is None
    assert model.objective_ == pytest.approx(
        family.pfcm_objective(X, model.cluster_centers_, model.eta_)
    )


def test_restarts_of_pcm_share_one_eta(iris):
    one, many = (PossibilisticCMeans(2, init="random", n_init=n, random_state=0) for n in (1, 8))
    assert_allclose(many.fit(iris).eta_, one.fit(iris).eta_, rtol=1e-3)


def test_repeated_rows_give_a_usable_distance():
    model = FuzzyCMeans(2, noise="auto").fit(np.repeat([[0.1], [5.3]], 20, axis=0))
    assert_array_equal(model.predict([[0.2], [5], [100]]), [0, 1, -1])


def test_workers_and_stored_models_agree(client, tmp_path):
    X = np.r_[plain.mixture(60_000, 2, 3, 0.1, seed=3)[0], [[99, 99], [np.nan, 0]]]
    model = FuzzyCMeans(3, noise="auto", random_state=0)
    expected = clone(model).fit(X)
    model.fit(da.from_array(X, (7000, 2))).to_zarr(X, tmp_path / "result.zarr")
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-6)
    assert_array_equal(dfuzzy.load(tmp_path / "result.zarr").predict(X), expected.labels_)
    last = dfuzzy.open_result(tmp_path / "result.zarr").isel(row=[-2, -1])
    assert last.label.values.tolist() == [-1, -1]
    assert last.membership.notnull().all("cluster").values.tolist() == [True, False]


def test_the_summary_and_the_report_count_noise(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(np.r_[CLEAN, [[500, 0], [0, -700]]], columns=["x", "y"]).to_csv(
        "in.csv", index=False
    )
    done = run("fit", "in.csv", "a.zarr", "--clusters=3", "--noise=auto", "--report=page.html")
    assert "900 clustered, 2 noise, 0 skipped" in done.stdout
    assert "Noise</dt><dd>2<" in (tmp_path / "page.html").read_text()
    found = json.loads(run("predict", "a.zarr", "in.csv", "b.csv", "--json").stdout)
    assert (found["n_samples"], found["n_noise"], found["n_outside"]) == (900, 2, 0)
    run("fit", "in.csv", "c.zarr", "--clusters=3", "--algorithm=pfcm", "--noise=none")
    assert dfuzzy.load("c.zarr").noise_ is None


@pytest.mark.parametrize("noise", [0, -1, "some", np.inf, True])
def test_a_bad_distance_is_refused(noise, iris):
    with pytest.raises(ValueError, match="noise must be a number greater than 0 or 'auto'"):
        KMeans(3, noise=noise).fit(iris)
