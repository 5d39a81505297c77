"""CSV and TSV, as people save them."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dfuzzy import open_data, open_result
from dfuzzy.io.dataframes.parts import FileTable
from dfuzzy.io.read.formats import pieces
from dfuzzy.io.storage import paths
from tests.files import ROWS, TABLE, fit, size  # noqa: F401

both_sizes = pytest.mark.usefixtures("size")
CLEAN = "name,x,y\nAda,1.5,2000\nBo,2.25,3\nNA,NA,4\n"


def read(tmp_path, text, name="data.csv", **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return open_data(tmp_path / name, **options)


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
        ("0,1,2\n.7,.5,.1\n.1,.2,.3\n.3,.4,.5\n", ["0", "1", "2"]),
        ("7,?\n1,2\n3,4\n", ["0", "1"]),
        ("7,,,\n1,2,4,3\n3,4,2,1\n", ["0", "1", "2", "3"]),
        ("A title\n7,5,1\n1,2,4\n3,4,2\n", ["0", "1", "2"]),
        ("#\tx\ty\n7\t5\n1\t2\n3\t4\n", ["x", "y"]),
        ("gene,0,10,40\na,.7,.5,.1\nb,.1,.2,.3\nc,.3,.4,.5\n", ["0", "10", "40"]),
        ("g1,7.5,5\ng2,1,2\ng3,3,4\n", ["1", "2"]),
        (",x,y\n0,7,5\n1,1,2\n2,3,4\n", ["x", "y"]),
        ('"x","y"\n"1",7,5\n"2",1,2\n"3",3,4\n', ["x", "y"]),
        ("zip,x,day\n01234,7,1.1.2020\n99999,1,2.1.2020\n10000,3,3.1.2020\n", ["x"]),
        ("x\n1,5\n2,5\n3,5\n", ["x"]),
        ("x,x,\n7,5,\n1,2,\n3,4,\n", ["x", "x.1"]),
    ],
)
def test_headers_and_identifiers(text, features, tmp_path):
    table = fit(ROWS).read(read(tmp_path, text), {})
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
        (CLEAN + "Total,3.75,2007\n", "line 5 is labelled 'Total'"),
        (CLEAN + "Total,3.75,2007\nMax,2.25,2000\n", "line 5 is labelled 'Total'"),
        (CLEAN + "Total,3.75,2007\nSource: Fisher,,\n", "line 5 is labelled 'Total'"),
        (CLEAN + "Total,3.75,2007\nMean,1.88,669\n", "line 5 is labelled 'Total'"),
        (CLEAN + "Mean,1.88,669\nTotal,3.75,2007\n", "line 5 is labelled 'Mean'"),
        (CLEAN + "\nMEDIAN:,1.88,4\n", "line 6 is labelled 'MEDIAN:'"),
        (CLEAN + "Std. dev.,0.5,1152\n", "line 5 is labelled 'Std. dev.'"),
        (CLEAN + "\n" + CLEAN, "line 6, column 'x': 'x'"),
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


@pytest.mark.parametrize(
    "first", ["0,1", "site,2019,2020", "gene,0.1,1,10", "oak,7.5,5", "1,2,3", "7.5,high,2"]
)
def test_an_unclear_header_is_settled_by_the_user(first, tmp_path):
    names = first.split(",")
    rows = [[f"g{k}" if names[0].isalpha() else "9", *"427"][: len(names)] for k in range(4)]
    text = "".join(",".join(row) + "\n" for row in [names, *rows])
    with pytest.raises(ValueError, match=r"line 1 of .* with header=True or header=False"):
        read(tmp_path, text)
    named, bare = (read(tmp_path, text, header=header) for header in (True, False))
    assert (list(named), len(named), len(bare)) == (names, 4, 5)


@any_cut
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("name:x:y\nÅda:1.5:2000\nBo:2.25:3\nNA:?:4\n", {"separator": ":"}),
        ("name;x;y\nÅda;1,5;2.000\nBo;2,25;3\nNA;;4\n", {"thousands": "."}),
        ("name;x;y\nÅda;1,5;2\xa0000\nBo;2,25;3\nNA;;4\n", {"thousands": " "}),
        ('name,x,y\nÅda,1.5,"2,000"\nBo,2.25,3\nNA,,4\n', {"thousands": ","}),
        ("name;x;y\nÅda;1.500;2000\nBo;2.250;3\nNA;;4\n", {"decimal": "."}),
        ("name,x,y\nÅda,1.5,2000\nBo,2.25,3\nNA,-,4\n", {"na_values": "-"}),
        ("name,x,y\nÅda,1.5,2000\nBo,2.25,3\nNA,-99.0,4\n", {"na_values": ["n.d.", -99]}),
        (CLEAN.replace("Ada", "Åda"), {"encoding": "cp1252"}),
        (CLEAN.replace("Ada", "Åda").replace("\n", "\r\n"), {"encoding": "utf-16"}),
    ],
)
def test_options_say_how_a_file_is_written(text, options, tmp_path):
    table = read(tmp_path, text.encode(options.get("encoding", "utf-8")), **options)
    table = table.compute() if isinstance(table, FileTable) else table
    assert list(table.name) == ["Åda", "Bo", "NA"]
    assert_array_equal(table[["x", "y"]], [[1.5, 2000], [2.25, 3], [np.nan, 4]])


def test_a_thousands_separator_makes_no_number_of_a_date(tmp_path):
    X = read(tmp_path, column_of(["1.2.2020", "3.4.2020", "5.6.2020"], ";"), thousands=".")
    assert list(result_of(X, tmp_path).code) == ["1.2.2020", "3.4.2020", "5.6.2020"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": "::"}, "one ASCII character"),
        ({"decimal": ",", "thousands": ","}, "both ','"),
        ({"header": 0}, "True or False"),
        ({"encoding": "ansii"}, "unknown encoding"),
        ({"name": "data.parquet", "decimal": ","}, "decimal applies only to CSV"),
    ],
)
def test_bad_options_are_named(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, CLEAN, **options)


@any_cut
def test_a_category_named_like_a_summary_is_no_footer(tmp_path):
    assert fit(read(tmp_path, column_of(["average", "good", "poor", "average"]))).n_samples_ == 4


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
def test_a_stray_word_anywhere_names_its_line(tmp_path):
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
    TABLE.to_csv(tmp_path / "p1.csv", index=False)
    TABLE.drop(columns="b").to_csv(tmp_path / "p2.csv", index=False)
    with pytest.raises(ValueError, match=r"p2.csv has the column 'b'"):
        open_data(tmp_path / "p*.csv")


@given(
    names=st.lists(st.text('a,"\n;', min_size=1, max_size=8), min_size=5, max_size=20),
    piece_bytes=st.integers(8, 80),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_pieces_never_cut_a_row(names, piece_bytes, line_end):
    table = pd.DataFrame({"name": [f"<{name}>" for name in names], "x": range(len(names))})
    table.to_csv(url := "memory://tables/cut.csv", index=False, lineterminator=line_end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", piece_bytes)
        assert open_data(url).values.tolist() == table.values.tolist()
