"""Lazy time coordinates, into every format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import dfuzzy
from tests.files import BANDS, ROWS, fit

HOURS = pd.date_range("2020", periods=600, freq="h")
GAP = np.arange(600) % 300 == 0
TIMES = {
    "hours": HOURS,
    "nanoseconds": HOURS.as_unit("ns") + pd.Timedelta(1, "ns"),
    "gaps": HOURS.where(~GAP),
    "durations": (HOURS - HOURS[0]).where(~GAP),
    **{
        calendar: xr.date_range(start, periods=600, freq="25h", calendar=calendar, use_cftime=True)
        for calendar, start in {
            "360_day": "2020-02-30",
            "noleap": "0001-01-01",
            "julian": "1900-02-29",
            "standard": "1500-01-01",
        }.items()
    },
}


@pytest.mark.filterwarnings("ignore:Unable to decode time axis", "ignore:Consolidated metadata")
@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet", "csv"])
@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_lazy_times_are_kept(times, ending, tmp_path):
    eager = xr.Dataset({"v": (("obs", "feature"), ROWS)}, {"time": ("obs", times.values)})
    eager.to_zarr(tmp_path / "in.zarr", encoding={"time": {"chunks": 250}})
    X, model = xr.open_zarr(tmp_path / "in.zarr"), fit(eager)
    assert X.time.chunks
    model.to_file(X, path := tmp_path / f"r.{ending}")
    if ending in ("zarr", "nc"):
        for result in (dfuzzy.open_result(path), xr.open_dataset(path)):
            xr.testing.assert_equal(result.time, eager.time)
    else:
        stored = (pd.read_csv if ending == "csv" else pd.read_parquet)(path).time
        parse = {"M": pd.to_datetime, "m": pd.to_timedelta}.get(times.dtype.kind)
        expected = times if parse else list(map(str, times))
        np.testing.assert_array_equal(parse(stored) if parse else stored, expected)


@pytest.mark.parametrize("ending", ["zarr", "nc", "parquet", "csv", "tif"])
@pytest.mark.parametrize("times", [HOURS, TIMES["360_day"]], ids=["standard", "360_day"])
def test_a_scene_with_lazy_times(times, ending, tmp_path):
    grid = {"y": -np.arange(20.0), "x": np.arange(30.0)}
    seen = xr.Variable(("y", "x"), times.values.reshape(20, 30)).chunk(y=7)
    X = xr.DataArray(BANDS, grid | {"seen": seen, "start": seen[0, 0]}, ("band", "y", "x"))
    model = fit(X)
    model.to_file(X, path := tmp_path / f"r.{ending}")
    result = pd.read_csv(path) if ending == "csv" else dfuzzy.open_result(path)
    np.testing.assert_array_equal(np.ravel(result.label), np.ravel(model.labels_))
    if ending in ("zarr", "nc"):
        xr.testing.assert_equal(result.seen, X.seen)
