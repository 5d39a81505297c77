"""DataFrames, CSV and Parquet as input."""

import functools
import gzip
import pickle
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask
import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import InclusionCMeans, open_data, open_result
from dfuzzy.io.dataframes.parts import FileTable
from dfuzzy.io.read.formats import pieces
from dfuzzy.io.storage import paths
from tests.files import ROWS, TABLE, fit, size  # noqa: F401

both_sizes = pytest.mark.usefixtures("size")
CLEAN = "name,x,y\nAda,1.5,2000\nBo,2.25,3\nNA,NA,4\n"


@pytest.fixture(scope="module")
def expected():
    return fit(ROWS)


def read(tmp_path, text, name="data.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return open_data(tmp_path / name)


@pytest.fixture(params=["whole", "in pieces"])
def cut_small(request, monkeypatch):
    """Under "in pieces", even a few rows are read lazily, one or two at a time."""
    if request.param == "in pieces":
        monkeypatch.setattr(paths, "SMALL_BYTES", 1)
        monkeypatch.setattr(pieces, "PIECE_BYTES", 12)


any_cut = pytest.mark.usefixtures("cut_small")


def column_of(values, separator=","):
    rows = [("code", "x"), *((value, f"{k * 7 % 11}") for k, value in enumerate(values))]
    return "".join(separator.join(row) + "\n" for row in rows)


def result_of(X, tmp_path, **parameters):
    fit(X, **parameters).to_file(X, tmp_path / "result.csv")
    return pd.read_csv(tmp_path / "result.csv", dtype=str, keep_default_na=False)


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
    assert np.shares_memory(expected._read(table, {}).values, ROWS)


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


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").strip(),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\nBo", '\n\n,,\n  \n"","",""\nBo') + ",,\n,,",
        "Sales in 2020\n\n" + CLEAN,
        "Sales,,\n,,\n" + CLEAN,
        "Exported by,Ada\nRows,3\n\n" + CLEAN,
        ",size,\n" + CLEAN,
        "# exported 2024\n# site, plot, depth\n" + CLEAN,
        "# site, plot, depth, day\n" + CLEAN,
        "Run,12,3\n\n" + CLEAN,
        "# run,12,3\n" + CLEAN,
        CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
        CLEAN.replace("NA,4", "#N/A,4"),
    ],
)
def test_tables_as_spreadsheets_save_them(text, tmp_path):
    table = read(tmp_path, text)
    assert list(table) == ["name", "x", "y"]
    assert list(table.name) == ["Ada", "Bo", "NA"]
    assert_array_equal(table[["x", "y"]], [[1.5, 2000], [2.25, 3], [np.nan, 4]])


@pytest.mark.parametrize(
    ("text", "features"),
    [
        ("7,5\n1,2\n3,4\n", ["0", "1"]),
        ("7.1,5,oak\n1,2,oak\n3,4,elm\n", ["0", "1"]),
        ("0,1\n7,5\n1,2\n3,4\n", ["0", "1"]),
        ("site,2019,2020\na,7,5\nb,1,2\nc,3,4\n", ["2019", "2020"]),
        ("gene,0,10,40\na,.7,.5,.1\nb,.1,.2,.3\nc,.3,.4,.5\n", ["0", "10", "40"]),
        ("gene,0.1,1,10\na,.7,.5,.1\nb,.1,.2,.3\nc,.3,.4,.5\n", ["0.1", "1", "10"]),
        ("a,1.1,1.2,1.3\nb,.1,.2,.3\nc,.3,.4,.5\n", ["1", "2", "3"]),
        ("a,7.5,5\nb,1,2\nc,3,4\n", ["1", "2"]),
        (",x,y\n0,7,5\n1,1,2\n2,3,4\n", ["x", "y"]),
        ('"x","y"\n"1",7,5\n"2",1,2\n"3",3,4\n', ["x", "y"]),
        ("zip,x,day\n01234,7,1.1.2020\n99999,1,2.1.2020\n10000,3,3.1.2020\n", ["x"]),
        ("x\n1,5\n2,5\n3,5\n", ["x"]),
        ("x,x,\n7,5,\n1,2,\n3,4,\n", ["x", "x.1"]),
    ],
)
def test_headers_and_identifiers(text, features, expected, tmp_path):
    table = expected._read(read(tmp_path, text), {})
    assert (table.n_rows, table.schema.names) == (3, features)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "a header but no rows"),
        (CLEAN + 'Cy,"1,200.5",5\n', "line 5, column 'x': '1,200.5'"),
        ("x,y\n$5,1\n$6,2\n", r"line 2, column 'x': '\$5'"),
        (CLEAN.replace("\nAda", "\n,kg,m\nAda"), "line 2, column 'x': 'kg'"),
        (CLEAN + "Source: a survey\n", "line 5 has only one cell"),
        ("site,7,19\na,1,2\nb,3,4\n", "whether line 1 of .* is a header or a row"),
        (CLEAN + "Total,3.75,2007\n", "line 5 holds the columns' totals"),
        (CLEAN + "Total,3.75,2007\nMax,2.25,2000\n", "line 5 holds the columns' totals"),
        (CLEAN + "Total,3.75,2007\nSource: Fisher,,\n", "line 5 holds the columns' totals"),
        (CLEAN + "Total,3.75,2007\nMean,1.88,669\n", "line 5 holds the columns' totals"),
        (CLEAN + "Mean,1.88,669\nTotal,3.75,2007\n", "line 5 holds the columns' means"),
        ("x,y\n1,1\n1,2\n9,8\n9,9\n20,20\n", "line 6 holds the columns' totals"),
        (",0.5,1,2,8\na,.7,.5,.1,.2\nb,.1,.2,.3,.4\n", "whether line 1 of .* is a header"),
        ("dose,0,0.5,1\na,.7,.5,.1\nb,.1,.2,.3\n", "whether line 1 of .* is a header"),
        ("dose,0.1,0.5,2.5\ng1,.7,.5,.1\ng2,.1,.2,.3\n", "whether line 1 of .* is a header"),
        (column_of(["45.000", "52.300", "1.020"], ";"), "line 2, .*'45.000' may have a thousands"),
        (column_of(["950", "980", "1.020", "45.000"], ";"), "line 4, .*'1.020' may have a thous"),
        (column_of(["1", "-", "-", "-", "9"]), "line 3, column 'code': '-'"),
        (column_of(["<LOD", "n.d.", "<LOD", "0.2"]), "line 2, column 'code': '<LOD'"),
        (column_of(["absent", "3", "absent", "absent", "2"]), "line 2, column 'code': 'absent'"),
        (column_of(["12", "5", "007", "130"]), "line 4, column 'code': '007' looks like a code"),
        (column_of(["120"] * 20 + ["007"]), "line 22, column 'code': '007' looks like a code"),
        (CLEAN + "Cy,-Inf,5\n", "line 5, column 'x': '-inf'"),
        (CLEAN.replace("Ada", "Ada,Lovelace,Ms"), "line 2 has 5 cells"),
        (CLEAN + '"Cy,1,2\n', "line 5 has a quote"),
        (CLEAN.replace("Bo", "Bö").encode("cp1252"), "not UTF-8"),
        ("name,kind\nAda,x\n", "no column of numbers"),
    ],
)
@any_cut
def test_bad_tables_name_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fit(read(tmp_path, text))


@any_cut
@pytest.mark.parametrize(
    "codes",
    [
        ["1.1", "1.10", "2.5", "2"],
        ["89014103211118510720", "89014103211118510721", "89014103211118510722", ""],
        ["9007199254740993", "", "1", "0.5"],
        ["4915112345", "12", "13", "+4915112345"],
        ["1", "2", "3", "12E3"],
        ["12", "5", "007", "130"],
    ],
)
def test_carried_numbers_come_out_as_written(codes, tmp_path):
    X = read(tmp_path, column_of(codes))
    assert list(result_of(X, tmp_path, features=["x"]).code) == codes
    fit(X, features=["x"]).to_file(X, tmp_path / "result.zarr")
    assert list(open_result(tmp_path / "result.zarr").code.values) == codes


@any_cut
def test_infinity_may_be_the_nodata_value(tmp_path):
    assert fit(read(tmp_path, column_of(["1", "Inf", "2", "9"])), nodata=np.inf).n_skipped_ == 1


def test_carried_decimal_commas_become_points(tmp_path):
    X = read(tmp_path, column_of(["-1,50", "2", "3,5"], ";"))
    assert list(result_of(X, tmp_path, features=["x"]).code) == ["-1.50", "2", "3.5"]


def test_a_table_in_memory_needs_no_file_and_keeps_its_edits(tmp_path):
    X = read(tmp_path, "a,b,c,x\n1.10,1.10,1.5,1\n1.1,1.1,2.5,2\n2.20,2.20,3.5,8\n3,3,4.5,9\n")
    (tmp_path / "data.csv").unlink()
    X.to_parquet(tmp_path / "copy.parquet")
    assert pickle.loads(pickle.dumps(X)).equals(X)
    X = X.assign(b=X.b * 2)[::-1]
    fit(X, features=["x"]).to_file(X, tmp_path / "result.parquet")
    result = pd.read_parquet(tmp_path / "result.parquet")
    assert list(result.a) == ["3", "2.20", "1.1", "1.10"]
    assert list(result.b) == [6, 4.4, 2.2, 2.2]
    assert list(result.c) == [4.5, 3.5, 2.5, 1.5]


@any_cut
@pytest.mark.parametrize(
    "codes",
    [
        ["99999", "10000", "01234", "20000"],
        ["08", "09", "10", "11", "100"],
        ["030123", "0401234567", "110", "08912345"],
        ["oak", "-", "elm", "7", "ash"],
        ["ok", "ok", "ok", "7"],
        ["89014103211118510720", "89014103211118510721", "18014103211118510722"],
    ],
)
def test_text_and_codes_are_carried_unasked(codes, tmp_path):
    result = result_of(read(tmp_path, column_of(codes)), tmp_path)
    assert [code.lstrip("'") for code in result.code] == codes


@any_cut
@pytest.mark.parametrize("last", ["0.125", "2.5", "1234.125"])
def test_one_clear_decimal_point_settles_the_others(last, tmp_path):
    table = read(tmp_path, column_of(["950", "1.020", "45.000", last], ";"))
    table = table.compute() if isinstance(table, FileTable) else table
    assert list(table.code) == [950, 1.02, 45, float(last)]


@any_cut
@pytest.mark.parametrize("separator", ",;\t")
def test_empty_rows_are_ignored_and_a_row_of_gaps_keeps_its_place(separator, tmp_path):
    text = "a,b\n1,1\nNA,\n9,9\n\n" + ",\n" * 13 + "1,2\n5,5\n" + ",\n" * 13
    result = result_of(read(tmp_path, text.replace(",", separator)), tmp_path)
    kept = result[result.label != "-1"]
    assert (len(result), list(kept.row)) == (5, ["0", "2", "3", "4"])
    assert list(kept.label.astype(int)) == list(fit([[1, 1], [9, 9], [1, 2], [5, 5]]).labels_)


@both_sizes
@pytest.mark.parametrize("ending", ["csv", "zarr", "nc"])
def test_carried_bytes_are_written_in_hexadecimal(ending, tmp_path):
    table = TABLE.assign(shape=[b"\xff\x01", None] * 300)
    for number, X in enumerate([table, parquet(table, tmp_path / "data.parquet")]):
        fit(X).to_file(X, path := tmp_path / f"result{number}.{ending}")
        result = pd.read_csv(path, keep_default_na=False) if ending == "csv" else open_result(path)
        assert list(result["shape"].values) == ["ff01", ""] * 300


@both_sizes
def test_a_stray_word_anywhere_names_its_line(expected, tmp_path):
    table = TABLE.astype({"b": object}).assign(name="two\nlines")
    table.loc[590, "b"] = "ca. 5"
    path = tmp_path / "data.csv.gz"
    path.write_bytes(gzip.compress(b"Title\n\n" + table.to_csv(index=False).encode()))
    with pytest.raises(ValueError, match=r"data.csv.gz, line 1184, column 'b': 'ca. 5'"):
        fit(path)
    assert fit(path, features=["a", "c"]).n_samples_ == 600


def test_a_cut_gzip_and_unlike_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no whole gzip file"):
        read(tmp_path, gzip.compress(CLEAN.encode())[:-9], "cut.csv.gz")
    csv(TABLE, tmp_path / "p1.csv")
    csv(TABLE.drop(columns="b"), tmp_path / "p2.csv")
    with pytest.raises(ValueError, match=r"p2.csv has the column 'b'"):
        open_data(tmp_path / "p*.csv")


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    path = parquet(TABLE, tmp_path / "data.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"dfuzzy\[parquet\]"):
        open_data(path)


@given(
    names=st.lists(st.text('a,"\n;', min_size=1, max_size=8), min_size=5, max_size=20),
    piece_bytes=st.integers(8, 80),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_pieces_never_cut_a_row(names, piece_bytes, line_end):
    table = pd.DataFrame({"name": [f"<{name}>" for name in names], "x": range(len(names))})
    url = csv(table, "memory://tables/cut.csv", lineterminator=line_end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", piece_bytes)
        assert open_data(url).values.tolist() == table.values.tolist()
