import json

import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans
from tests import plain
from tests.cli.test_cli import run


def blobs(n_rows, n_features, n_clusters, imbalance=1):
    """Gaussians of deviation 1 whose nearest two are 6 apart."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(n_clusters, n_features))
    chances = np.geomspace(1, imbalance, n_clusters)
    rows = rng.choice(centers * 6 / pdist(centers).min(), n_rows, p=chances / chances.sum())
    return rows + rng.normal(size=rows.shape)


@pytest.mark.parametrize(("name", "truth"), [("s1", 15), ("s2", 15), ("a1", 20), ("unbalance", 8)])
def test_the_true_number_on_benchmarks(real_data, name, truth):
    X = np.loadtxt(real_data / f"sipu/{name}.data.gz")
    assert dfuzzy.select(FuzzyCMeans(random_state=0), X, range(2, 26)).best.n_clusters == truth


@pytest.mark.parametrize("kind", [FuzzyCMeans, KMeans])
@pytest.mark.parametrize(
    ("n_rows", "n_features", "truth", "imbalance"),
    [(1500, 1, 3, 1), (1500, 2, 7, 1), (1500, 4, 6, 20), (1500, 32, 5, 20), (200, 60, 2, 1)],
)
def test_the_true_number_on_mixtures(kind, n_rows, n_features, truth, imbalance):
    X = blobs(n_rows, n_features, truth, imbalance)
    assert dfuzzy.select(kind(random_state=0), X, range(2, 10)).best.n_clusters == truth


def test_each_line_is_that_of_a_fit_alone(iris):
    model, weights = FuzzyCMeans(random_state=0), 1 + np.arange(150) % 3
    found = dfuzzy.select(model, iris, [4, 2, 3], [1.5, 2], weights)
    assert not hasattr(model, "cluster_centers_")
    assert found.table[["m", "n_clusters"]].values.tolist() == [
        [m, c] for m in (1.5, 2) for c in (2, 3, 4)
    ]
    for line in found.table.to_dict("records"):
        alone = FuzzyCMeans(line["n_clusters"], m=line["m"], random_state=0)
        alone.fit(iris, sample_weight=weights)
        expected = dfuzzy.validity(alone, iris, weights) | {"objective": alone.objective_}
        assert {name: line[name] for name in expected} == pytest.approx(expected)
        assert line["recommended"] == (found.best.get_params() == alone.get_params())
    assert found.table.recommended.sum() == 1
    assert_array_equal(found.best.labels_, found.best.predict(iris))


def test_auto_gives_all_candidates_one_safe_m_and_the_best_its_own():
    found = dfuzzy.select(FuzzyCMeans(random_state=0), load_digits().data, [2, 6, 10])
    assert found.table.m.nunique() == 1
    assert found.table.m[0] < 1.5
    assert found.table.notes.tolist() == [""] * 3
    X = blobs(600, 10, 3)
    found = dfuzzy.select(FuzzyCMeans(random_state=0), X)
    assert found.best.m_ == FuzzyCMeans(3, random_state=0).fit(X).m_ > found.table.m.max()


@pytest.mark.parametrize("kind", [FuzzyCMeans, KMeans, dfuzzy.GaussianMixture])
@pytest.mark.parametrize(("n_rows", "n_features"), [(200, 2), (3000, 1), (3000, 5), (300, 40)])
def test_one_blob_shows_no_sign_of_groups(kind, n_rows, n_features):
    X = np.random.default_rng(n_rows).normal(size=(n_rows, n_features)) * np.geomspace(
        1, 3, n_features
    )
    found = dfuzzy.select(kind(random_state=0), X, range(2, 8))
    assert found.best.n_clusters == 2
    assert "no sign of groups" in found.reason


def test_a_range_that_is_too_short_is_said():
    grid = np.mgrid[:7, :7].reshape(2, -1).T * 8
    X = np.random.default_rng(0).normal(grid.repeat(100, axis=0))
    assert "too short: about 48 clusters" in dfuzzy.select(KMeans(random_state=0), X).reason
    assert "range" not in dfuzzy.select(KMeans(random_state=0), blobs(1500, 3, 5)).reason


def test_mixtures_are_ranked_by_bic():
    rng = np.random.default_rng(0)  # a cross, and a blob beside it
    X = np.r_[
        rng.normal(0, [6, 0.3], (400, 2)),
        rng.normal(0, [0.3, 6], (400, 2)),
        rng.normal(9, 1, (400, 2)),
    ]
    found = dfuzzy.select(dfuzzy.GaussianMixture(random_state=0), X, range(2, 7))
    assert found.best.n_clusters == 3
    assert found.table.bic.min() == pytest.approx(found.best.bic(X))
    assert "BIC" in found.rule
    assert found.table.silhouette.between(-1, 1).all()
    assert list(found.plot().axes[0].lines[0].get_ydata()) == list(found.table.bic)


def test_collapsed_candidates_are_noted_and_passed_over():
    X, model = load_digits().data[:600], FuzzyCMeans(random_state=0)
    found = dfuzzy.select(model, X, [6, 10], m=[1.1, 3])
    assert found.table.notes.str.contains("merged").tolist() == [False, False, True, True]
    assert found.best.m_ == 1.1
    with pytest.warns(ConvergenceWarning, match="too high"):
        assert "every candidate has notes" in dfuzzy.select(model, X, [6, 10], m=3).reason


def test_few_rows_limit_the_candidates():
    found = dfuzzy.select(FuzzyCMeans(), plain.X12[:10])
    assert found.best.n_clusters == 2
    assert found.table.n_clusters.max() == 10
    assert "too few distinct rows" in found.reason
    with pytest.raises(ValueError, match="distinct rows"):
        dfuzzy.select(KMeans(), np.ones((20, 2)))


@pytest.mark.filterwarnings("ignore::dfuzzy.DataWarning")
@pytest.mark.parametrize("kind", [FuzzyCMeans, KMeans])
@pytest.mark.parametrize("strays", [[[300] * 4], [[-9999, 0, 0, 0], [0, 0, 5000, 0]]])
def test_stray_rows_hide_no_group(kind, strays, iris):
    for X, truth in ((blobs(3000, 4, 5), 5), (iris, 2)):
        found = dfuzzy.select(kind(random_state=0), np.r_[X, strays], range(2, 10))
        assert found.best.n_clusters == truth + len(strays)
        assert f"only {len(strays)} distant row" in found.reason
        assert 'set noise="auto"' in found.reason
        found = dfuzzy.select(kind(noise="auto", random_state=0), np.r_[X, strays], range(2, 10))
        assert (found.best.n_clusters, found.best.n_noise_) == (truth, len(strays))


@pytest.mark.parametrize("n_strays", [1, 5])
def test_a_resistant_model_counts_no_strays(n_strays):
    X = blobs(100_000, 3, 4)
    X[np.random.default_rng(0).choice(len(X), n_strays)] = -9999
    found = dfuzzy.select(dfuzzy.KernelCMeans(random_state=0), X, range(2, 8))
    assert found.best.n_clusters == 4
    assert found.table.separation[found.table.recommended].item() > 2.5


def test_the_edge_of_the_range_is_pointed_out():
    assert "wider range" in dfuzzy.select(KMeans(random_state=0), blobs(500, 8, 4), [2, 4]).reason


class CountingStore(zarr.storage.WrapperStore):
    reads = 0

    async def get(self, key, *arguments, **more):
        CountingStore.reads += key.startswith("c/")
        return await super().get(key, *arguments, **more)


@pytest.mark.parametrize("kind", [FuzzyCMeans, KMeans])
def test_eleven_candidates_read_a_streamed_store_at_most_twice_as_often(kind, tmp_path):
    X = blobs(120_000, 3, 5).astype(np.float32)
    zarr.create_array(tmp_path, data=X, chunks=(30_000, 3))
    stored = zarr.open_array(
        CountingStore(zarr.storage.LocalStore(tmp_path, read_only=True)), mode="r"
    )
    with pytest.MonkeyPatch.context() as patch, dask.config.set({"dfuzzy.memory-limit": "64MB"}):
        patch.setattr("dfuzzy.runtime.memory._LEAST_WORKING_BYTES", 2**20)  # keeps the data small
        assert not kind(5).plan(stored).n_resident
        CountingStore.reads = 0
        alone = kind(5, random_state=0).fit(stored)
        of_one, CountingStore.reads = CountingStore.reads, 0
        found = dfuzzy.select(kind(random_state=0), stored, range(2, 13))
    assert of_one >= 4 * alone.n_passes_
    assert of_one < CountingStore.reads <= 2 * of_one
    assert found.best.converged_
    assert_allclose(found.best.cluster_centers_, alone.cluster_centers_, atol=0.1)


def test_workers_give_the_table_of_memory(client):
    X, model = blobs(40_000, 2, 3), FuzzyCMeans(m=2, random_state=0)
    lazy = dfuzzy.select(model, dask.array.from_array(X, (9000, 2)), [2, 3])
    pd.testing.assert_frame_equal(lazy.table, dfuzzy.select(model, X, [2, 3]).table)
    assert dask.is_dask_collection(lazy.best.labels_)


def test_a_checkpoint_is_resumed(iris, tmp_path):
    model = FuzzyCMeans(checkpoint=tmp_path / "progress")
    first, again = (dfuzzy.select(model, iris, [2, 3]) for _ in range(2))
    pd.testing.assert_frame_equal(first.table, again.table)
    assert again.best.n_passes_ < first.best.n_passes_


@pytest.mark.parametrize(
    ("model", "grid", "message"),
    [
        (KMeans(), {"m": [2]}, "KMeans has no m"),
        (KMeans(2, init=np.eye(2, 4)), {}, "array for init"),
        (KMeans(), {"n_clusters": range(1, 5)}, "at least 2"),
        (KMeans(), {"n_clusters": [2.5]}, "whole number"),
        (KMeans(), {"n_clusters": []}, "from 1 to 500 candidates"),
        (KMeans(), {"n_clusters": range(2, 10**12)}, "from 1 to 500 candidates"),
        (FuzzyCMeans(), {"m": [2, 0.5]}, "greater than 1"),
    ],
)
def test_a_bad_grid_is_refused(iris, model, grid, message):
    with pytest.raises(ValueError, match=message):
        dfuzzy.select(model, iris, **grid)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zarr.create_array("rows.zarr", data=blobs(400, 3, 4))
    return tmp_path


def test_the_command_writes_what_is_asked_for(folder):
    outputs = "--plot", "a.png", "--table", "a.csv", "--save-model", "a.zarr"
    printed = run("select", "rows.zarr", "--clusters", "2:6", "--m", "1.5,2", "--json", *outputs)
    answer = json.loads(printed.stdout)
    assert (answer["n_clusters"], answer["m"]) == (4, 2)
    table = pd.read_csv("a.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(table, pd.DataFrame(answer["table"]))
    assert table.n_clusters.tolist() == [2, 3, 4, 5, 6] * 2
    assert dfuzzy.load("a.zarr").cluster_centers_.shape == (4, 3)
    assert Image.open("a.png").format == "PNG"
    assert "Recommended: 4 clusters" in run("select", "rows.zarr", "--algorithm", "kmeans").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--table", "old.csv"), "--overwrite"),
        (("--plot", "a.txt"), "must end in .png"),
        (("--save-model", "rows.zarr", "--overwrite"), "overlaps the input"),
        (("--clusters", "9:3"), "rising range"),
        (("--clusters", "many"), "rising range"),
    ],
)
def test_the_command_refuses_before_any_work(folder, options, message):
    (folder / "old.csv").write_text("kept")
    refused = run("select", "rows.zarr", *options)
    assert refused.exit_code
    assert message in refused.stderr
    assert "pass 1" not in refused.stderr
    assert (folder / "old.csv").read_text() == "kept"
