"""Which columns are features, and how they are found again, in every kind of table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import dfuzzy
from dfuzzy.io.dataframes.ids import Span
from tests.files import ROWS, TABLE, fit, size  # noqa: F401

SHUFFLED = np.random.default_rng(0).permutation(600)


def stored(write, name):
    def make(table, folder):
        write(table, folder / name)
        return folder / name

    return make


KINDS = {
    "pandas": lambda table, folder: table,
    "polars": lambda table, folder: pl.from_pandas(table),
    "arrow": lambda table, folder: pa.Table.from_pandas(table),
    "dask": lambda table, folder: dd.from_pandas(table, 3),
    "csv": stored(lambda table, path: table.to_csv(path, index=False), "a.csv"),
    "parquet": stored(lambda table, path: table.to_parquet(path, row_group_size=70), "a.parquet"),
}


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


@pytest.mark.parametrize(
    ("library", "types"),
    [(pl.from_pandas, (pl.Series, pl.DataFrame)), (pa.table, (pa.ChunkedArray, pa.Table))],
)
def test_polars_and_arrow_match_by_name_and_come_back(library, types, model, tmp_path):
    long = pd.array([2**60 + 1, None] * 300, "Int64")
    X = library(TABLE.assign(long=long, kind=pd.Categorical(["x", "y"] * 300)).iloc[:, ::-1])
    labels, shares = model.predict(X), model.predict_proba(X)
    assert (type(labels), type(shares)) == types
    assert_array_equal(labels, model.labels_)
    assert_allclose(shares["2"], model.predict_proba(ROWS)[:, 2])
    own, other = (fit(X, features=list("abc")) for _ in range(2))
    other.cluster_centers_ = other.cluster_centers_[::-1]
    assert_array_equal(own.align_to(other).labels_, 2 - model.labels_)
    assert isinstance(own.labels_, types[0])
    model.to_file(X, tmp_path / "out.parquet")
    result = pl.read_parquet(tmp_path / "out.parquet")
    assert result["long"].to_list() == [2**60 + 1, None] * 300
    assert (result["name"].to_list(), result["kind"][1]) == (list(TABLE.name), "y")
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(X.drop("b"))


def test_nulls_of_polars_are_gaps():
    table = pl.DataFrame({"a": [1.0, None, 3, 4, 9], "b": [1, 2, None, 7, 3], "c": [True] * 5})
    assert_array_equal(fit(table).labels_ == -1, [False, True, True, False, False])


class Annotated:
    """Like AnnData, each of whose items is another."""

    shape = (9, 2)

    def __len__(self):
        return 9

    def __getitem__(self, key):
        pytest.fail("walked through")


@pytest.mark.parametrize(
    ("X", "remedy"),
    [
        (Annotated(), "Annotated; pass its numbers"),
        ({"a": [1, 2]}, "dict; pass its numbers"),
        (pl.LazyFrame({"a": [1.0]}), "collect it"),
        (pa.record_batch({"a": [1.0]}), "collect it"),
        (dd.from_pandas(TABLE, 1).a, "to_frame"),
    ],
)
def test_unknown_objects_are_refused(X, remedy):
    with pytest.raises(TypeError, match=remedy):
        fit(X)


def test_a_repeated_name_never_matches_the_wrong_feature(model, tmp_path):
    twice = pd.DataFrame(ROWS, columns=list("aab"))
    assert_array_equal(fit(twice).predict(twice), model.labels_)
    with pytest.raises(ValueError, match="'a' is wanted more than once"):
        fit(twice).predict(TABLE)
    with pytest.raises(ValueError, match="more than one column 'a'"):
        fit(twice).predict(twice.iloc[:, ::-1])
    with pytest.raises(ValueError, match="'AB' is wanted more than once"):
        fit(TABLE.rename(columns={"a": "Ab", "b": "aB"})).predict(TABLE.assign(AB=1.0))
    twice.assign(c=1.0).to_csv(tmp_path / "a.csv", index=False)
    for X in (twice.assign(c=1.0), tmp_path / "a.csv"):
        with pytest.raises(ValueError, match="more than one column 'a'"):
            model.predict(X)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("kind", KINDS)
def test_ids_are_carried(kind, tmp_path):
    ids = {
        "n": np.arange(600),
        "line": SHUFFLED + 10_001,
        "spelt": SHUFFLED.astype(str),
        "CustomerID": SHUFFLED * 7,
        "id of shop": SHUFFLED % 9,
        "ORDER_ID": np.where(SHUFFLED, SHUFFLED * 3.0, np.nan),
    }
    nearly = np.where(SHUFFLED == 300, 301, SHUFFLED)
    measured = {"lipid": SHUFFLED * 7, "tube_id": SHUFFLED / 8, "nearly": nearly}
    X = KINDS[kind](TABLE.assign(**ids, **measured), tmp_path)
    assert list(fit(X).feature_names_in_) == [*"abc", *measured]


def test_an_id_is_clustered_if_it_is_named_and_stays_so(tmp_path):
    table = TABLE.assign(id=range(600))
    (model := fit(table, features=["id", "a"])).save(tmp_path / "model.zarr")
    assert_array_equal(dfuzzy.load(tmp_path / "model.zarr").predict(table), model.labels_)
    unnamed = fit(table[["a", "id"]].to_numpy())
    assert_array_equal(unnamed.predict(table[["a", "id"]]), unnamed.labels_)
    assert fit(pd.DataFrame({0: range(600), 1: ROWS[:, 0]})).n_features_in_ == 2
    with pytest.raises(ValueError, match="'id', identify its rows"):
        fit(table[["name", "id"]])


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.integers(-(2**62), 2**62))
def test_spans_tell_consecutive_numbers(values, start):
    column = pd.Series(values) + start
    span = Span.of(column[:2]) + Span.of(column[2:])
    assert span.counts(len(values)) == (np.diff(sorted(values)) == 1).all()
