import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import ConditionalCMeans, FuzzyCMeans, MinkowskiCMeans, contexts
from tests import plain


def test_matches_numpy(iris):
    context = np.linspace(0, 1, 150)
    model = plain.textbook(ConditionalCMeans(m=1.7), iris[::50], 1).fit(iris, context=context)
    centers = plain.fcm_step(iris, iris[::50], 1.7, context**1.7)
    cost = plain.squared(iris, centers)
    assert_allclose(model.cluster_centers_, centers)
    assert_allclose(
        model.predict_proba(iris, context=context), plain.memberships(cost, 1.7) * context[:, None]
    )
    assert_allclose(
        [model.objective_, -model.score(iris, context=context)],
        plain.objective(cost, 1.7, context**1.7),
    )
    assert_array_equal(model.labels_, np.r_[-1, cost.argmin(axis=1)[1:]])
    assert_array_equal(model.predict(iris, context=context), model.labels_)


def test_ends_at_a_minimum(iris):
    context = contexts.gaussian(iris[:, 0], 6, 1)
    model = ConditionalCMeans(3).fit(iris, context=context)
    plain.assert_nothing_lower(
        lambda centers: plain.objective(plain.squared(iris, centers), 2, context**2),
        model.cluster_centers_,
    )


def test_special_cases(iris):
    def centers(model, X=iris, **inputs):
        return model.set_params(n_clusters=2, m=2, tol=1e-7).fit(X, **inputs).cluster_centers_

    for context in (None, 0.3):
        assert_allclose(centers(ConditionalCMeans(), context=context), centers(FuzzyCMeans()), 1e-5)
    subset = np.arange(150) >= 50
    assert_allclose(
        centers(ConditionalCMeans(), context=subset), centers(FuzzyCMeans(), iris[50:]), 1e-5
    )
    assert_allclose(
        centers(ConditionalCMeans(p=3), context=subset),
        centers(MinkowskiCMeans(p=3), iris[50:]),
        1e-5,
    )


@pytest.fixture(scope="module")
def seasons():
    """Two groups that lie apart along x on the few cold days, and along y on the warm ones."""
    rng = np.random.default_rng(0)
    heat = rng.uniform(0, 100, 200_000)
    side = rng.choice([-2, 2], len(heat))
    x, y = rng.normal([side * (heat < 2), side * (heat >= 2)], 0.3)
    return xr.Dataset({"x": ("day", x), "y": ("day", y)}), xr.DataArray(heat, dims="day")


def test_finds_structure_that_shows_only_in_a_context(seasons):
    data, heat = seasons
    data = data.assign(cold=contexts.triangular(heat, 0, 0, 2))
    model = ConditionalCMeans(2).fit(data, context="cold")
    assert list(model.feature_names_in_) == ["x", "y"]
    assert_allclose(model.cluster_centers_, [[-2, 0], [2, 0]], atol=0.05)
    assert abs(FuzzyCMeans(2).fit(data[["x", "y"]]).cluster_centers_[:, 0]).max() < 0.1


def test_contexts_share_their_passes(seasons, client, tmp_path):
    data, heat = (x.chunk(day=70_000) for x in seasons)
    sets = {"cold": heat < 2, "warm": contexts.trapezoidal(heat, 2, 10, np.inf, np.inf)}
    models = ConditionalCMeans(2, random_state=0).fit_contexts(data, sets)
    for name, context in sets.items():
        alone = ConditionalCMeans(2, random_state=0).fit(data, context=context)
        assert_allclose(models[name].cluster_centers_, alone.cluster_centers_, atol=1e-4)
        assert models[name].n_passes_ <= alone.n_passes_ + 1
        assert_array_equal(models[name].labels_ >= 0, context > 0)
    models["warm"].to_zarr(data, tmp_path / "warm", context=sets["warm"])
    assert_allclose(
        xr.open_zarr(tmp_path / "warm").membership.sum("cluster"), sets["warm"], atol=1e-6
    )


def test_bad_contexts(iris):
    model = ConditionalCMeans(3).fit(iris)
    for call in (ConditionalCMeans(3).fit, model.predict_proba):
        with pytest.raises(ValueError, match="context must lie between 0 and 1"):
            call(iris, context=iris[:, 0])
    with pytest.raises(ValueError, match="context is zero on every"):
        model.fit(iris, context=0)
    with pytest.raises(TypeError, match="FuzzyCMeans takes no argument 'context'"):
        FuzzyCMeans(3).fit(iris, context=1)


@pytest.mark.parametrize("kind", [np.array, da.from_array, pd.Series, xr.DataArray])
def test_fuzzy_sets_keep_their_inputs_kind(kind):
    x = kind(np.array([0, 1, 2, 3, 5, np.nan]))
    for context, expected in [
        (contexts.triangular(x, 0, 2, 4), [0, 0.5, 1, 0.5, 0, 0]),
        (contexts.trapezoidal(x, -np.inf, -np.inf, 1, 5), [1, 1, 0.75, 0.5, 0, 0]),
        (contexts.trapezoidal(x, 1, 1, 3, 3), [0, 1, 1, 1, 0, 0]),
        (contexts.gaussian(x, 1, 2), np.exp([-1 / 8, 0, -1 / 8, -1 / 2, -2, -np.inf])),
    ]:
        assert type(context) is type(x)
        assert_allclose(context, expected)
    with pytest.raises(ValueError, match="must ascend"):
        contexts.triangular(x, 2, 1, 3)


def test_a_faint_context_is_a_context_like_any_other(iris):
    X = iris.astype("f")
    model = ConditionalCMeans(3, random_state=0).fit(X, context=np.full(150, 1e-25))
    assert_allclose(model.cluster_centers_, FuzzyCMeans(3).fit(X).cluster_centers_, atol=1e-3)
    with pytest.raises(ValueError, match="check that its fuzzy set lies on the data"):
        model.fit(iris, context=contexts.gaussian(iris[:, 0], 45, 1))
