"""DataFrames, CSV and Parquet as input."""

import functools
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import InclusionCMeans, open_data, open_result
from dfuzzy.io.dataframes.parts import FileTable
from tests.files import ROWS, TABLE, fit, size  # noqa: F401

both_sizes = pytest.mark.usefixtures("size")


@pytest.fixture(scope="module")
def expected():
    return fit(ROWS)


def test_a_dataframe_gives_its_index_back(expected):
    table = TABLE.set_index("name").assign(day=pd.Timestamp("2020-01-01"), kind="x")
    model = fit(table)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    pd.testing.assert_series_equal(
        model.labels_, pd.Series(expected.labels_, table.index, name="label")
    )
    shares = model.predict_proba(table[["c", "kind", "a", "b"]].rename(columns={"a": "A"}))
    assert shares.index.equals(table.index)
    assert_allclose(shares, expected.predict_proba(ROWS))
    with pytest.raises(ValueError, match="no column 'b'; it has 'a', 'c'"):
        model.predict(table[["a", "c"]])


def test_a_plain_dataframe_is_not_copied(expected):
    table = pd.DataFrame(ROWS, columns=list("abc"), copy=False)
    assert np.shares_memory(expected.read(table, {}).values, ROWS)


def test_nullable_columns_and_named_weights():
    table = TABLE.assign(a=TABLE.a.round(), w=np.arange(600) % 3).convert_dtypes()
    table.loc[:9, "a"] = pd.NA
    model = fit(table, "w")
    rows = np.c_[ROWS[:, 0].round(), ROWS[:, 1:]]
    assert model.n_skipped_ == 10
    weighted = fit(rows[10:], np.arange(10, 600) % 3)
    assert_allclose(model.cluster_centers_, weighted.cluster_centers_, rtol=1e-4)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_stray_word_in_an_object_column_is_named(lazy):
    table = TABLE.astype({"b": object})
    table.loc[555, "b"] = "high"
    with pytest.raises(ValueError, match="row 555, column 'b': 'high' is not a plain number"):
        fit(dd.from_pandas(table, 3) if lazy else table)


def test_a_dask_dataframe_stays_lazy(expected, client):
    table = TABLE.assign(w=1.0).set_axis(np.arange(600) * 2)
    padded = pd.concat([table.head(300).assign(a=-1.0).set_axis(np.arange(-300, 0)), table])
    lazy = dd.from_pandas(padded, 4).query("a > 0")  # its first partition is empty
    model = fit(lazy, "w")
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        labels, shares = model.predict(lazy), model.predict_proba(lazy)
    joined = lazy.assign(predicted=labels, fitted=model.labels_).compute()
    assert_array_equal(joined.predicted, expected.labels_)
    assert_array_equal(joined.fitted, expected.labels_)
    assert shares.compute().index.equals(table.index)


def test_a_dask_series_of_weights_is_matched_by_its_index(client):
    weights = pd.Series(np.arange(600.0) ** 4)
    lazy, lazy_weights = dd.from_pandas(TABLE, 3), dd.from_pandas(weights, 3)
    expected = fit(ROWS, weights.to_numpy()).cluster_centers_
    for column in (lazy_weights.map_partitions(lambda x: x[::-1]), lazy_weights.values):
        assert_allclose(fit(lazy, column).cluster_centers_, expected, rtol=1e-5)
    with pytest.raises(ValueError, match=r"another index than X, and lacks the label .*\.values"):
        fit(lazy, dd.from_pandas(weights[::-1], 3, sort=False))
    with pytest.raises(ValueError, match="has 2 partitions and X has 3; partition them alike"):
        fit(lazy, dd.from_pandas(weights, 2))


def test_a_dask_dataframe_of_spreads_is_matched_by_its_index():
    spreads = pd.DataFrame(np.random.default_rng(0).random(ROWS.shape), columns=list("abc"))
    lazy = dd.from_pandas(spreads, 3).map_partitions(lambda x: x.iloc[::-1, ::-1])
    model = InclusionCMeans(3, random_state=0)
    expected = model.fit(ROWS, spread=spreads.to_numpy()).objective_
    assert_allclose(model.fit(dd.from_pandas(TABLE, 3), spread=lazy).objective_, expected)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("order", [np.s_[::-1], np.random.default_rng(0).permutation(600)])
def test_a_series_is_not_matched_to_the_wrong_index_of_a_parquet_file(order, tmp_path):
    table = TABLE.assign(w=np.arange(600.0)).iloc[order]
    table.to_parquet(path := tmp_path / "rows.parquet")
    for weights in (table.w, table.w.sort_index(), dd.read_parquet(path).w):
        with pytest.raises(ValueError, match="row numbers or the index stored in its file"):
            fit(path, weights, features=["a"])
    assert_allclose(
        fit(path, table.w.values, features=["a"]).objective_,
        fit(path, "w", features=["a"]).objective_,
    )


def split(folder, ending, write):
    shuffled = TABLE[["name", "c", "a", "b"]]
    for number, part in {2: TABLE[:100], 10: shuffled[100:450], 11: TABLE[450:]}.items():
        write(part, folder / f"p{number}{ending}")
    return folder / f"p*{ending}"


def csv(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


def parquet(table, path):
    table.to_parquet(path, row_group_size=70)
    return path


FILES = {
    "csv": lambda folder: csv(TABLE, folder / "data [1].CSV"),
    "gzip": lambda folder: csv(TABLE, folder / "data.tsv.gz", sep="\t"),
    "csv glob": lambda folder: split(folder, ".csv.gz", csv),
    "parquet": lambda folder: parquet(TABLE, folder / "data.parquet"),
    "parquet glob": lambda folder: split(folder, ".pq", parquet),
    "parquet folder": lambda folder: split(folder, ".parquet", parquet).parent,
}


@pytest.mark.parametrize("kind", FILES)
def test_files_give_the_same_fit(kind, size, expected, tmp_path, client):  # noqa: F811
    X = open_data(FILES[kind](tmp_path))
    assert isinstance(X, pd.DataFrame if size == "small" else FileTable)
    model = fit(X)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
    (labels,) = dask.compute(model.labels_)
    assert_array_equal(labels, expected.labels_)
    assert_array_equal(labels.index, np.arange(600))


@both_sizes
@pytest.mark.parametrize("write", [csv, parquet])
def test_urls(write, expected):
    url = f"memory://tables/data.{write.__name__}"
    with fsspec.open(url, "wb") as stream:
        write(TABLE, stream)
    assert_allclose(fit(url).cluster_centers_, expected.cluster_centers_, rtol=1e-5)


def test_a_plain_web_server(expected, tmp_path):
    csv(TABLE, tmp_path / "data.csv")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = fit(f"http://127.0.0.1:{server.server_port}/data.csv?signature=1")
        server.shutdown()
    assert_array_equal(model.labels_, expected.labels_)


@both_sizes
@pytest.mark.parametrize("ending", ["csv", "zarr", "nc"])
def test_carried_bytes_are_written_in_hexadecimal(ending, tmp_path):
    table = TABLE.assign(shape=[b"\xff\x01", None] * 300)
    for number, X in enumerate([table, parquet(table, tmp_path / "data.parquet")]):
        fit(X).to_file(X, path := tmp_path / f"result{number}.{ending}")
        result = pd.read_csv(path, keep_default_na=False) if ending == "csv" else open_result(path)
        assert list(result["shape"].values) == ["ff01", ""] * 300


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    path = parquet(TABLE, tmp_path / "data.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"dfuzzy\[parquet\]"):
        open_data(path)
