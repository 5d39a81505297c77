"""Columns of lists as features."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import dfuzzy
from dfuzzy import KMeans
from dfuzzy.cli.main import commands
from dfuzzy.io.read.formats import parquet
from dfuzzy.io.storage import paths

VALUES = np.random.default_rng(0).integers(-99, 99, (300, 6))
FORMS = ["arrow", "chunks", "polars", "objects", "file", "large file", "dask"]


def table_of(vectors, kind="float32", size=-1):
    lists = pa.array(vectors, pa.list_(pa.int64())).cast(pa.list_(pa.type_for_alias(kind)))
    numbers = np.arange(len(lists))
    lists = lists.cast(pa.list_(lists.type.value_type, size))
    return pa.table({"key": numbers * 7, "vector": lists, "text": [f"t{k}" for k in numbers]})


@pytest.fixture
def as_form(tmp_path, monkeypatch):
    def convert(table, form):
        path = tmp_path / "in.parquet"
        pq.write_table(table, path, row_group_size=170)
        if form == "large file":  # whose row groups are read in parts, a few rows at a time
            monkeypatch.setattr(paths, "SMALL_BYTES", 100)
            monkeypatch.setattr(parquet, "LARGEST_PART_BYTES", 2000)
            monkeypatch.setattr(parquet, "_BATCH_BYTES", 500)
        return {
            "arrow": lambda: table,
            "chunks": lambda: pa.concat_tables([table[:50], table[50:]]),
            "polars": lambda: pl.from_arrow(table),
            "objects": table.to_pandas,
            "dask": lambda: dd.read_parquet(path, split_row_groups=True),
        }.get(form, lambda: path)()

    return convert


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("kind", "size"), [("float32", -1), ("float16", 6), ("int8", -1)])
def test_the_one_column_of_lists_is_the_default_and_stays_narrow(as_form, form, kind, size):
    table = KMeans().read(as_form(table_of(VALUES.tolist(), kind, size), form), {})
    assert_array_equal(table.values, VALUES)
    assert table.schema.names == [f"vector[{k}]" for k in range(6)]
    assert table.frame.carried == ["key", "text"]
    expected = "float16" if (form, kind) == ("dask", "int8") else kind
    if (form, kind) != ("polars", "float16") or hasattr(pl, "Float16"):
        assert table.values.dtype == np.asarray(table.values).dtype == expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_nulls_are_gaps(as_form, form, kind):
    vectors, expected = VALUES.tolist(), VALUES.astype(float)
    vectors[0] = vectors[200] = vectors[9][2] = None
    expected[0] = expected[200] = expected[9, 2] = np.nan
    assert_array_equal(KMeans().read(as_form(table_of(vectors, kind), form), {}).values, expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("row", "odd"), [(0, [1, 2]), (123, [])])
def test_ragged_lists_are_refused_by_row(as_form, form, row, odd):
    vectors = VALUES.tolist()
    vectors[row] = odd
    place = f"in.parquet, row {row + 1}" if form == "large file" else f"row {row}"
    with pytest.raises(ValueError, match=f"{place}, column 'vector': a list of length {len(odd)}"):
        KMeans(2).fit(as_form(table_of(vectors), form))


@pytest.mark.parametrize("odd", ["none", 5, [1, "x"], [[1], [2]]])
def test_other_objects_among_lists_are_refused(odd):
    frame = pd.DataFrame({"vector": [[1, 2], (3, 4.5), odd]}, ["a", "b", "c"])
    with pytest.raises(ValueError, match="row c, column 'vector'"):
        KMeans(2).fit(frame)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_finds_its_vectors_again(as_form, form, tmp_path):
    KMeans(4, random_state=0).fit(table_of(VALUES.tolist())).save(tmp_path / "model.zarr")
    model = dfuzzy.load(tmp_path / "model.zarr")
    X = as_form(table_of(VALUES.tolist()).append_column("other", [[[1.0]] * 300]), form)
    assert_array_equal(model.predict(X), model.predict(VALUES))
    with pytest.raises(ValueError, match="has 6 features, but there are 7 in 'vector'"):
        model.predict(table_of([[1] * 7]))
    with pytest.raises(ValueError, match="no column 'vector';"):
        model.predict(pd.DataFrame({"a": [1.0]}))


def test_a_model_of_an_array_takes_vectors():
    model = KMeans(4, random_state=0).fit(VALUES)
    assert_array_equal(model.predict(table_of(VALUES.tolist())), model.labels_)


def test_features_choose_among_lists_and_numbers():
    table = table_of(VALUES.tolist()).append_column("other", [[[1.0, 2.0]] * 300])
    with pytest.raises(ValueError, match="'vector', 'other' all hold lists"):
        KMeans(2).fit(table)
    model = KMeans(2, features=["other", "key", "vector"])
    read = model.read(table, {})
    assert_array_equal(read.values, np.c_[[[1, 2]] * 300, np.arange(300) * 7, VALUES])
    assert read.schema.names[:4] == ["other[0]", "other[1]", "key", "vector[0]"]
    assert KMeans(features="key").read(table, {}).frame.carried == ["vector", "text", "other"]


def test_lists_of_text_are_carried():
    table = pa.table({"tags": [["a"], ["b", "c"]], "x": [0.5, 1.5]})
    for X in (table, table.to_pandas()):
        assert KMeans().read(X, {}).schema.names == ["x"]


def test_lists_that_dask_made_text_of_are_refused():
    frame = table_of(VALUES.tolist()).to_pandas()
    with pytest.raises(ValueError, match="'vector' holds lists as text"):
        KMeans(2).fit(dd.from_pandas(frame, 2))
    with dask.config.set({"dataframe.convert-string": False}):
        assert KMeans(2).fit(dd.from_pandas(frame, 2)).n_features_in_ == 6


def test_one_arrow_array_is_not_copied():
    values = VALUES.astype(np.float16)
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(values.ravel(), 6)})
    assert np.shares_memory(KMeans().read(table, {}).values, values)


def test_workers_take_vectors_from_parquet_to_parquet(as_form, client, tmp_path):
    path = as_form(table_of(VALUES.tolist(), "float16"), "large file")
    model = KMeans(4, metric="cosine", random_state=0).fit(path)
    model.to_file(path, tmp_path / "out.parquet", memberships="top2")
    result = pd.read_parquet(tmp_path / "out.parquet")
    assert_array_equal(result["key"], np.arange(300) * 7)
    assert_array_equal(result["label"], model.predict(VALUES.astype(np.float16)))


def test_the_command_can_exclude_the_lists(as_form, tmp_path):
    path = as_form(table_of(VALUES.tolist()), "file")
    words = ["fit", str(path), str(tmp_path / "out.parquet"), "--clusters", "2"]
    done = CliRunner().invoke(commands, [*words, "--exclude", "vector"])
    assert "features (1): key" in done.output
