"""Parquet's types, and the folders around its files."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from dfuzzy import open_data, open_result
from tests.files import TABLE, fit, size  # noqa: F401

pytestmark = pytest.mark.usefixtures("size")


def write(path, table=TABLE):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_parquet(path)


def result_of(X, folder):
    fit(X).to_file(X, folder / "out.parquet")
    return pl.read_parquet(folder / "out.parquet")


@pytest.mark.parametrize("ending", ["parquet", "csv", "zarr"])
def test_views_and_nested_columns_are_carried(ending, tmp_path):
    columns = {
        "name": pa.array(TABLE.name, pa.string_view()),
        "raw": pa.array([b"\x01"] * 600, pa.binary_view()),
        "tags": pa.array([["x"]] * 600),
        "point": pa.array([{"x": 1}] * 600),
    }
    pq.write_table(table := pa.table({**columns, "a": TABLE.a}), path := tmp_path / "in.parquet")
    for number, X in enumerate([path, table]):
        (model := fit(X)).to_file(X, out := tmp_path / f"out{number}.{ending}")
        assert list(model.feature_names_in_) == ["a"]
        result = pd.read_csv(out) if ending == "csv" else open_result(out)
        assert_array_equal(result["name"], TABLE.name)


@pytest.mark.parametrize("path", ["t", "t/*/*/*.parquet", "t/**/*.parquet"])
def test_partition_keys_keep_their_text(path, tmp_path):
    write(tmp_path / "t/zip=01234/year=2020/p.parquet", TABLE[:300])
    write(tmp_path / "t/zip=1234/year=__HIVE_DEFAULT_PARTITION__/p.parquet", TABLE[300:])
    write(tmp_path / "t/_temporary/0/p.parquet")
    (tmp_path / "t/_SUCCESS").touch()
    result = result_of(tmp_path / path, tmp_path)
    assert result["zip"].to_list() == ["01234"] * 300 + ["1234"] * 300
    assert result["year"].to_list() == [2020] * 300 + [None] * 300


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet", "t/a%2Fb=c%20d", "t/a%2Fb=c%20d/p.parquet"])
def test_a_key_is_there_by_every_path(path, tmp_path):
    write(tmp_path / "t/a%2Fb=c%20d/p.parquet")
    assert set(result_of(tmp_path / path, tmp_path)["a/b"]) == {"c d"}


def test_a_key_that_the_files_also_hold_keeps_their_type(tmp_path):
    table = pl.from_pandas(TABLE).with_columns(day=pl.date(2020, 1, 2), code=pl.lit("7"))
    table.write_parquet(tmp_path / "t", partition_by=["day", "code"])
    assert result_of(tmp_path / "t", tmp_path)["day", "code"].equals(table["day", "code"])


def test_a_column_that_only_shares_a_folders_name_is_clustered(tmp_path):
    write(path := tmp_path / "a=1/p.parquet")
    assert list(fit(path).feature_names_in_) == ["a", "b", "c"]


@pytest.mark.parametrize("path", ["t", "t/data", "t/*/*/*.parquet", "."])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused(path, log, kind, tmp_path):
    write(tmp_path / "t/data/k=1/p.parquet")
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).write_text("{}")
    with pytest.raises(ValueError, match=f"/t is a table of {kind}"):
        open_data(tmp_path / path)
