"""Optima that are of no use are named, with a remedy that works. Clean data gets no word."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_sample_image, load_wine, make_blobs

import dfuzzy
from dfuzzy import DataWarning, FuzzyCMeans, GaussianMixture, GustafsonKessel, KMeans
from tests import plain
from tests.cli.test_cli import run

every_kind = pytest.mark.parametrize("kind", [KMeans, FuzzyCMeans])
BLOBS = plain.mixture(3000, 3, 3, 0.15, seed=3)[0] + 5


def diagnosed(model, X, cause, words):
    with pytest.warns(DataWarning, match=words):
        model.set_params(random_state=0).fit(X)
    assert list(model.diagnostics_) == [cause]
    return model


@every_kind
@pytest.mark.parametrize("n_rows", [300, 300_000])
def test_a_few_distant_rows(kind, n_rows):
    rng = np.random.default_rng(0)
    X = np.r_[plain.mixture(n_rows, 3, 3, 0.15, seed=3)[0], rng.normal(5000, 9, (3, 3))]
    model = diagnosed(kind(3), X, "outliers", 'cluster 2 has only 3 distant rows.*noise="auto"')
    assert model.set_params(noise="auto").fit(X).n_noise_ == 3


@every_kind
@pytest.mark.parametrize(("value", "columns"), [(0, slice(None)), (255, slice(None)), (-9999, 1)])
def test_an_undeclared_fill_value(kind, value, columns):
    X = BLOBS.copy()
    X[:700, columns] = value
    model = diagnosed(kind(3), X, "nodata", f"set nodata={value}$")
    assert model.set_params(nodata=value).fit(X).n_skipped_ == 700


@every_kind
def test_a_feature_that_drowns_the_others(kind):
    wine = load_wine(as_frame=True).data
    model = diagnosed(kind(3), wine, "scale", "'proline' has 99.8% of the variance")
    assert not model.set_params(scale="standard").fit(wine).diagnostics_


@pytest.mark.parametrize("kind", [GustafsonKessel, GaussianMixture])
def test_too_few_rows_for_a_covariance(kind):
    X, _ = make_blobs(60, 25, centers=3, random_state=0)
    diagnosed(kind(3), X, "covariance", "too few rows for a covariance of 25 features")


CLEAN = {
    "iris": lambda: (load_iris().data, 3),
    "digits": lambda: (load_digits().data, 10),
    "photograph": lambda: (load_sample_image("china.jpg"), 8),
    "apart along one feature": lambda: (make_blobs(900, centers=[[0, 0], [1e3, 0]])[0], 2),
    "a small distant group": lambda: (make_blobs([5000, 40], centers=[[0, 0], [99, 99]])[0], 2),
    "a flag": lambda: (np.c_[BLOBS, np.arange(3000) % 2 * 9], 6),
    "repeats": lambda: (np.repeat([[0, 0], [5, 5], [9, 0]], 50, axis=0), 3),
    "counts": lambda: (np.random.default_rng(0).poisson([0.5, 1, 2], (3000, 3)), 5),
}


@every_kind
@pytest.mark.parametrize("name", CLEAN)
def test_clean_data_gets_none(kind, name):
    X, n_clusters = CLEAN[name]()
    assert kind(n_clusters, random_state=0).fit(X).diagnostics_ == {}


def test_the_command_the_selection_and_the_report_say_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(np.r_[BLOBS, np.zeros((500, 3))], columns=list("abc")).to_csv(
        "in.csv", index=False
    )
    with pytest.warns(DataWarning):
        model = FuzzyCMeans(4, random_state=0).fit("in.csv")
    model.to_zarr("in.csv", "a.zarr")
    assert dfuzzy.load("a.zarr").diagnostics_ == model.diagnostics_
    dfuzzy.plot.report("a.zarr", "page.html")
    assert "set nodata=0" in (tmp_path / "page.html").read_text()
    with pytest.warns(DataWarning):
        assert "set nodata=0" in dfuzzy.select(model, "in.csv", [3, 4]).reason


def test_the_command_names_its_own_option(tmp_path):
    np.save(tmp_path / "in.npy", np.r_[BLOBS, np.zeros((500, 3))])
    assert (
        "set --nodata 0"
        in run("fit", tmp_path / "in.npy", tmp_path / "a.csv", "--clusters=4").stderr
    )
