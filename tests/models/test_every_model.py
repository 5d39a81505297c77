"""What holds for every algorithm."""

import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import dfuzzy
from tests import plain


def make(name):
    model = getattr(dfuzzy, name)(random_state=0)
    return model.set_params(n_clusters=3) if hasattr(model, "n_clusters") else model


MODELS = [make(name) for name in dfuzzy.ALGORITHMS.values()]
PROTOTYPE_MODELS = [model for model in MODELS if hasattr(model, "n_clusters")]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
every_prototype_model = pytest.mark.parametrize(
    "model", PROTOTYPE_MODELS, ids=lambda model: type(model).__name__
)


merging_is_fine = pytest.mark.filterwarnings("ignore:the centres of clusters .* merged")


def exemptions(model):
    if not isinstance(model, dfuzzy.GustafsonKessel | dfuzzy.GaussianMixture):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": (
            "With 15 rows in 30 dimensions many partitions cost nothing, and the seeds, which "
            "depend on the rows' order, choose. test_weights_equal_repeated_rows fixes the start."
        )
    }


# The checks' data is mostly noise, on which merged centres are a fair warning. Some has four
# distinct rows, which is why the models have three clusters and not eight.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(MODELS, expected_failed_checks=exemptions)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def blobs():
    return plain.mixture(40_000, 3, 3, 0.15, seed=3)[0]


@every_prototype_model
def test_weights_equal_repeated_rows(model, blobs):
    X, weights = blobs[:300], np.arange(300) % 4
    model = plain.textbook(clone(model), X[:3] + 0.01, 5)
    weighted = clone(model).fit(X, sample_weight=weights)
    repeated = model.fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-7)
    assert weighted.objective_ == pytest.approx(repeated.objective_)


@merging_is_fine
@every_prototype_model
def test_plain_iteration_never_raises_the_objective(model, blobs):
    history = plain.textbook(clone(model), blobs[:3], 25).fit(blobs[:500]).history_
    assert (np.diff(history) <= 1e-10 * abs(history[1:])).all()


@merging_is_fine
@every_prototype_model
def test_few_passes_on_a_million_overlapping_rows(model):
    X, _ = plain.mixture(10**6, 4, 6, 0.45, seed=1, dtype="f")
    assert clone(model).set_params(n_clusters=6).fit(X).n_passes_ <= 20


@pytest.mark.parametrize("outlier", [[0, 0, 0], [1e3, 0, 0]])
@pytest.mark.filterwarnings("ignore::dfuzzy.DataWarning", "ignore:the centres of clusters")
@every_model
def test_the_history_ends_at_the_objective(model, blobs, outlier):
    X = np.r_[blobs[:900], [outlier]]
    models = [clone(model)]
    if hasattr(model, "n_clusters"):
        models.append(plain.textbook(clone(model), X[:3], 200))
    for fitted in (model.fit(X) for model in models):
        assert fitted.objective_ == pytest.approx(fitted.history_[-1], rel=1e-4)
        assert fitted.objective_ == pytest.approx(-fitted.score(X))


@every_model
def test_chunks_and_workers_change_nothing(model, blobs, client):
    expected = clone(model).fit(blobs)
    for X in (
        da.from_array(blobs, chunks=(7_001, 2)),
        xr.DataArray(blobs.T.reshape(3, 200, 200), dims=("band", "y", "x")).chunk(y=70, x=110),
    ):
        if isinstance(model, dfuzzy.SpatialCMeans):  # on a grid, the same rows have neighbours
            expected = clone(model).fit(X.compute())
        fitted = clone(model).fit(X)
        assert_allclose(fitted.cluster_centers_, expected.cluster_centers_, atol=1e-6)
        assert fitted.objective_ == pytest.approx(expected.objective_)
        assert_array_equal(np.ravel(fitted.labels_), np.ravel(expected.labels_))


@every_model
def test_float32_tracks_float64(model, blobs):
    single, double = clone(model).fit(blobs.astype("f")), clone(model).fit(blobs)
    assert_allclose(single.cluster_centers_, double.cluster_centers_, atol=1e-3)


@every_model
def test_saving_loses_nothing(model, blobs, tmp_path):
    X = blobs[:2000]
    model = clone(model).set_params(scale="standard").fit(X)
    model.save(tmp_path / "model.zarr")
    model.to_zarr(X, tmp_path / "result.zarr", memberships="float64")
    for loaded in (dfuzzy.load(tmp_path / name) for name in ("model.zarr", "result.zarr")):
        assert loaded.get_params() == model.get_params()
        assert vars(model).keys() - vars(loaded).keys() == {"labels_"}
        assert_array_equal(loaded.history_, model.history_)
        assert_array_equal(loaded.transform(X), model.transform(X))
        assert_array_equal(loaded.predict(X), model.labels_)
    result = xr.open_zarr(tmp_path / "result.zarr")
    assert_array_equal(result.label, model.labels_)
    for layer, method in (("membership", "predict_proba"), ("typicality", "predict_typicality")):
        assert (layer in result) == hasattr(model, method)
        if layer in result:
            assert_array_equal(result[layer], getattr(model, method)(X))


@every_model
def test_skipped_rows_count_for_nothing(model, blobs):
    X = blobs[:1000].copy()
    X[-10:, 1], X[-20:-10, 0] = np.nan, -999
    fitted, expected = clone(model).set_params(nodata=-999).fit(X), clone(model).fit(X[:-20])
    assert_allclose(fitted.cluster_centers_, expected.cluster_centers_, atol=1e-6)
    assert (fitted.n_samples_, fitted.n_skipped_) == (980, 20)
    assert_array_equal(fitted.labels_, np.r_[expected.labels_, [-1] * 20])
    assert np.isnan(fitted.transform(X)[-20:]).all()
    assert dfuzzy.validity(fitted, X) == pytest.approx(dfuzzy.validity(fitted, X[:-20]))


@every_model
def test_renumbering_moves_everything(model, blobs):
    X = blobs[:1000]
    reference = clone(model).fit(X)
    reference.cluster_centers_ = reference.cluster_centers_[[2, 0, 1]]
    model = clone(model).fit(X)
    distances = model.transform(X)
    model.align_to(reference)
    assert_array_equal(model.cluster_centers_, reference.cluster_centers_)
    assert_allclose(model.transform(X), distances[:, [2, 0, 1]])
    assert_array_equal(model.labels_, model.predict(X))
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


@every_model
def test_lazy_labels_are_not_pickled(model, blobs):
    fitted = clone(model).fit(da.from_array(blobs[:1000]))
    assert isinstance(fitted.labels_, da.Array)
    assert not hasattr(pickle.loads(pickle.dumps(fitted)), "labels_")


@every_model
def test_masked_rows_count_for_nothing(model, blobs):
    X, mask = blobs[:1000], np.arange(1000) < 980
    fitted, expected = clone(model).fit(X, mask=mask), clone(model).fit(X[mask])
    assert_allclose(fitted.cluster_centers_, expected.cluster_centers_, atol=1e-6)
    assert_array_equal(fitted.predict(X, mask=mask), np.r_[expected.labels_, [-1] * 20])
