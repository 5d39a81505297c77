"""Summaries, indices and reports of very many clusters, and the rows that a report names."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import dfuzzy
from dfuzzy.analysis.indices import indices
from dfuzzy.analysis.outcome import Outcome
from dfuzzy.cli.main import commands
from dfuzzy.io.write import parquet

ROWS = np.random.default_rng(0).normal(size=(4000, 64)).astype(np.float32)
TEXTS = [f"<b>text</b> {k}." for k in range(len(ROWS))]
TABLE = pa.table({"text": TEXTS, "vector": pa.FixedSizeListArray.from_arrays(ROWS.ravel(), 64)})


@pytest.fixture(scope="module")
def model():
    return dfuzzy.KMeans(400, init=ROWS[:400], tol=0, max_iter=2).fit(TABLE).set_params(init="auto")


@pytest.fixture(scope="module")
def result(model, tmp_path_factory):
    model.to_file(TABLE, path := tmp_path_factory.mktemp("many") / "r.parquet", memberships="top3")
    return path


@pytest.mark.parametrize("noise", [None, 8.0])
def test_the_indices_are_those_of_plain_numpy(noise):
    model = dfuzzy.KMeans(400, init=ROWS[:400], noise=noise, tol=0, max_iter=2).fit(ROWS)
    weights = np.random.default_rng(1).uniform(size=len(ROWS))
    found = dfuzzy.validity(model, ROWS, weights)
    assert (model.n_noise_ > 0) == bool(noise)
    weights = weights * (model.labels_ >= 0)
    own, other = np.sort(model.transform(ROWS.astype(float)), axis=1)[:, :2].T
    gap = pdist(model.cluster_centers_, "sqeuclidean").min()
    assert found["silhouette"] == pytest.approx(np.average(1 - own / other, 0, weights), 1e-5)
    assert found["xie_beni"] == pytest.approx(np.average(own**2, 0, weights) / gap, 1e-5)
    assert found["partition_coefficient"] == pytest.approx(1)


def test_a_result_is_smaller_than_its_input_and_loses_nothing_that_is_shown(model, result):
    assert result.stat().st_size < ROWS.nbytes
    outcome = Outcome.of(result)
    assert_array_equal(outcome.fitted.centers, model.cluster_centers_)
    assert indices(outcome.fitted, outcome.summary) == pytest.approx(dfuzzy.validity(model, TABLE))
    labels, shown = np.asarray(model.labels_), outcome.largest(200)
    expected = [ROWS[labels == cluster].std(axis=0) for cluster in shown]
    assert_allclose(outcome.deviations[shown], expected, atol=1e-3)
    assert np.isnan(np.delete(outcome.deviations, shown, axis=0)).all()
    assert_array_equal(outcome.layers.top_label, model.transform(ROWS).argsort(axis=1)[:, :3])
    assert_array_equal(outcome.layers.top_membership, [[1, 0, 0]] * len(ROWS))


def test_a_long_footer_is_cut_and_joined(model, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_LONGEST_ENTRY", 50_000)
    model.to_file(TABLE, path := tmp_path / "r.parquet", memberships=None)
    assert max(map(len, pq.read_metadata(path).metadata.values())) == 50_000
    assert_array_equal(dfuzzy.load(path).cluster_centers_, model.cluster_centers_)


def listed_rows(page):
    assert "<b>" not in page
    return [int(number) for number in re.findall(r"&lt;b&gt;text&lt;/b&gt; ([0-9]+)\.", page)]


def test_the_report_names_the_largest_clusters_rows(model, result, tmp_path):
    dfuzzy.plot.report(result, tmp_path / "report.html")
    page, found = (tmp_path / "report.html").read_text(), model.representatives(TABLE, 3)
    order = np.argsort(-model.cluster_sizes_, kind="stable")[:200]
    assert listed_rows(page) == list(found.set_index("cluster")["row"][order])
    assert "vector[7]" not in page


@pytest.mark.parametrize("ending", ["csv", "zarr", "nc", "parquet/"])
def test_the_command_lists_the_largest_clusters_and_reports_their_rows(model, ending, tmp_path):
    pq.write_table(TABLE, data := tmp_path / "in.parquet")
    model.save(saved := tmp_path / "model.zarr")
    words = "predict", saved, data, f"{tmp_path}/r.{ending}", "--report", tmp_path / "r.html"
    done = CliRunner().invoke(commands, [*map(str, words), "--memberships", "none"])
    assert "features (64): vector[0] to vector[63]" in done.stdout
    assert re.search(r"and 390 more, of 1 to [0-9]+ rows", done.stdout)
    top = pd.Series(model.cluster_sizes_).idxmax()
    assert re.search(rf"\.\.\.\n +{top} ", done.stdout)
    first = model.representatives(TABLE, 1).set_index("cluster")["row"][top]
    assert listed_rows((tmp_path / "r.html").read_text())[0] == first
