"""What earlier releases stored still opens. The fixtures are never written again.

A new format gets a new folder beside them.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import dfuzzy
from tests import plain

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def flowers(iris):
    return xr.DataArray(iris, {"feature": list("abcd")}, ("flower", "feature"))


@pytest.mark.parametrize(
    "algorithm",
    [
        "fcm",
        "kmeans",
        "pcm",
        "pfcm",
        "minkowski",
        "gk",
        "kernel",
        "conditional",
        "inclusion",
        "meanshift",
    ],
)
def test_a_saved_model_predicts_what_it_did(algorithm, flowers, tmp_path):
    shutil.unpack_archive(FORMAT_1 / "models.zip", tmp_path)
    model = dfuzzy.load(tmp_path / f"{algorithm}.zarr")
    assert type(model).__name__ == dfuzzy.ALGORITHMS[algorithm]
    assert (model.scale, model.n_samples_) == ("standard", 150)
    assert_allclose(model.transform(flowers[::30, ::-1]), np.load(tmp_path / f"{algorithm}.npy"))


@pytest.mark.parametrize("name", ["result.zarr", "result.parquet", "result.nc"])
def test_a_result_opens_whole(name, flowers, tmp_path):
    result, model = dfuzzy.open_result(FORMAT_1 / name), dfuzzy.load(FORMAT_1 / name)
    assert_array_equal(result.label, model.predict(flowers))
    assert_allclose(result.membership[0], [0.996624, 0.002304, 0.001072], atol=1e-5)
    assert model.objective_ == pytest.approx(60.505711)
    dfuzzy.plot.report(FORMAT_1 / name, tmp_path / "page.html")
    assert "0.783" in (tmp_path / "page.html").read_text()


def test_a_checkpoint_resumes(iris, tmp_path):
    """It was cut off after 6 of 10 plain iterations."""
    shutil.copytree(FORMAT_1 / "checkpoint", tmp_path / "checkpoint")
    model = dfuzzy.FuzzyCMeans(3, m=2, init=iris[::50], accelerate=False, tol=0, max_iter=10)
    expected = model.fit(iris).cluster_centers_
    model.set_params(checkpoint=tmp_path / "checkpoint").fit(iris)
    assert model.n_passes_ == 1 + 4 + 1
    assert_allclose(model.cluster_centers_, expected)


@pytest.mark.parametrize("name", dfuzzy.ALGORITHMS.values())
@pytest.mark.parametrize("n_kept", [0, 2, 99])
def test_a_default_fit_resumes_under_a_later_version(name, n_kept, tmp_path, monkeypatch):
    X, _ = plain.mixture(40_000, 3, 3, 0.3, seed=3)
    model = getattr(dfuzzy, name)(checkpoint=tmp_path, random_state=0)
    first = clone(model.set_params(**{"n_clusters": 3} if name != "MeanShift" else {})).fit(X)
    for file in tmp_path.glob("pass-*"):
        if int(file.stem[5:]) > n_kept:
            file.unlink()
    monkeypatch.setattr(dfuzzy, "__version__", "99")
    later = clone(model).fit(X)
    assert_allclose(later.cluster_centers_, first.cluster_centers_, atol=0.01)
    if n_kept == 99 and name == "FuzzyCMeans":
        assert later.n_passes_ == 3 < first.n_passes_
    again = clone(model).fit(X)  # which replays the later version's own passes
    assert_array_equal(again.cluster_centers_, later.cluster_centers_)
    assert again.n_passes_ == 2


def test_the_best_of_an_earlier_selection_resumes_at_its_own_m(iris, tmp_path, monkeypatch):
    """Release 0.1.0 fitted it at the candidates' m."""
    first = dfuzzy.FuzzyCMeans(2, m=2.0, random_state=0, checkpoint=tmp_path / "best").fit(iris)
    monkeypatch.setattr(dfuzzy, "__version__", "99")
    found = dfuzzy.select(dfuzzy.FuzzyCMeans(checkpoint=tmp_path), iris, [2, 3])
    assert_allclose(found.best.cluster_centers_, first.cluster_centers_, atol=1e-3)


FORMAT_2 = FORMAT_1.with_name("format-2")


@pytest.fixture(scope="module")
def format_2(tmp_path_factory):
    shutil.unpack_archive(FORMAT_2 / "stored.zip", folder := tmp_path_factory.mktemp("format-2"))
    return folder


@pytest.mark.parametrize(
    "name",
    ["noise", "cosine", "pfcm", "minkowski", "gk", "gmm", "gmm-diag", "spatial", "meanshift"],
)
def test_a_model_of_format_2_predicts_what_it_did(name, format_2, iris):
    model, image = dfuzzy.load(format_2 / f"{name}.zarr"), iris.reshape(15, 10, 4)
    with np.load(format_2 / f"{name}.npz") as expected:
        assert_allclose(model.predict_proba(image)[::5], expected["memberships"], atol=1e-9)
        assert model.score(image) == pytest.approx(expected["score"])
        assert model.objective_ == pytest.approx(-expected["score"])


@pytest.mark.parametrize("ending", ["zarr", "parquet", "nc"])
def test_a_result_of_format_2_opens_whole(ending, format_2, iris, tmp_path):
    path = format_2 / f"top2.{ending}"
    result, model = dfuzzy.open_result(path), dfuzzy.load(path)
    assert_array_equal(result.label, model.predict(iris))
    assert np.sum(result.label.values < 0) == model.n_noise_ > 0
    assert_allclose(result.top_membership, model.predict_top(iris, 2)[1], atol=1e-6)
    dfuzzy.plot.report(path, tmp_path / "page.html")
    assert f"Noise</dt><dd>{model.n_noise_}<" in (tmp_path / "page.html").read_text()
