"""Dask DataFrames whose rows come in another order at each computation, as after a shuffle."""

import random

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import ConditionalCMeans, InclusionCMeans, open_result
from tests.files import ROWS, TABLE, fit, size  # noqa: F401

ABC = list("abc")
WHOLE = TABLE.assign(
    row_id=np.arange(600),
    w=np.linspace(0.1, 1, 600),
    at=pd.date_range("2020", periods=600, freq="h"),
    flag=np.arange(600) % 3 == 0,
    count=pd.array([7, None] * 300, "Int64"),
    **{f"s{x}": np.linspace(0, 2, 600) for x in ABC},
)


def unsettled(keep_index=False):
    def shuffle(part):
        part = part.sample(frac=1, random_state=random.SystemRandom().getrandbits(32))
        return part if keep_index else part.reset_index(drop=True)

    return dd.from_pandas(WHOLE, 3).map_partitions(shuffle, clear_divisions=not keep_index)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("ending", ["zarr", "parquet", "nc", "csv"])
def test_a_stored_label_stays_with_its_row(ending, model, tmp_path, monkeypatch):
    monkeypatch.setattr("dfuzzy.io.grid._SMALL_BYTES", 3000)  # blocks cut the partitions
    model.to_file(unsettled(), path := tmp_path / f"out.{ending}")
    result = pd.read_csv(path, parse_dates=["at"]) if ending == "csv" else open_result(path)
    rows = np.asarray(result["row_id"])
    assert_array_equal(np.sort(rows), np.arange(600))
    assert_array_equal(result["label"], model.labels_[rows])
    for name in ("name", "at", "flag"):
        assert_array_equal(result[name], WHOLE[name][rows])
    assert_array_equal(result["count"], np.where(rows % 2, np.nan, 7))


def test_a_lazy_label_stays_with_its_row(client):
    X = unsettled()
    model = fit(X, features=ABC)
    shares = model.predict_proba(X)
    joined = X.assign(fitted=model.labels_, label=model.predict(X), share=shares[1])
    joined = joined[["row_id", "fitted", "label", "share"]].compute().sort_values("row_id")
    assert_array_equal(joined.fitted, model.predict(ROWS))
    assert_array_equal(joined.label, model.predict(ROWS))
    assert_allclose(joined.share, model.predict_proba(ROWS)[:, 1])


@pytest.mark.parametrize("columns", [ABC, [*ABC, "name"]])
@pytest.mark.parametrize("step", ["sort", "merge"])
def test_choosing_columns_makes_no_second_shuffle(step, columns, model):
    X = dd.from_pandas(TABLE[columns].round(), 3)
    keys = dd.from_pandas(TABLE[["a"]].round().drop_duplicates(), 2)
    X = X.sort_values("a") if step == "sort" else X.merge(keys, on="a", broadcast=False)
    chosen = X.assign(label=model.predict(X))[["b", "label"]]

    def shuffles(frame):
        return sum(type(x).__name__ == "DiskShuffle" for x in frame.optimize(fuse=False).walk())

    assert shuffles(chosen) == shuffles(X) > 0


@pytest.mark.parametrize("form", ["name", "dask", "pandas", "array"])
def test_a_context_stays_with_its_row(form):
    X = unsettled(keep_index=form in ("pandas", "array"))
    model = ConditionalCMeans(3, random_state=0).fit(TABLE, context=WHOLE.w)
    context = {"name": "w", "dask": X.w, "pandas": WHOLE.w[::-1], "array": np.full(600, 0.5)}[form]
    joined = X.assign(share=model.predict_proba(X, context=context)[0]).compute()
    expected = model.predict_proba(TABLE, context=context if form == "array" else WHOLE.w)
    assert_allclose(joined.sort_values("row_id").share, expected[0])


@pytest.mark.parametrize("spread", [0.5, ["sa", "sb", "sc"]])
def test_a_spread_stays_with_its_row(spread):
    model = InclusionCMeans(3, random_state=0, features=ABC).fit(WHOLE, spread=spread)
    X = unsettled()
    joined = X.assign(share=model.predict_proba(X, spread=spread)[0]).compute()
    expected = model.predict_proba(WHOLE, spread=spread)
    assert_allclose(joined.sort_values("row_id").share, expected[0])


def test_a_weight_stays_with_its_row(model):
    X, weights = unsettled(keep_index=True), WHOLE.w**4
    for given in (weights, X.w**4):
        assert_allclose(model.score(X, sample_weight=given), model.score(TABLE, None, weights))


def test_a_partition_that_changes_its_length_is_refused(model, tmp_path):
    lengths = iter(range(600, 0, -1))
    X = dd.from_pandas(TABLE, 1).map_partitions(lambda x: x[: next(lengths)], meta=TABLE[:0])
    with pytest.raises(ValueError, match="had 600 rows and now has 599; persist"):
        model.to_file(X, tmp_path / "out.csv")
