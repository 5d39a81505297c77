import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dfuzzy import ConditionalCMeans, FuzzyCMeans, InclusionCMeans, KMeans
from dfuzzy.io import grid
from tests import plain

ROWS = (plain.mixture(1200, 4, 3, 0.2)[0] * 100 + 500).round()
CUBE = xr.DataArray(
    ROWS.T.reshape(4, 30, 40),
    {"band": list("rgbn"), "y": np.arange(30) * 2.0, "x": np.arange(40)},
    name="scene",
)


def fit(X, sample_weight=None, **parameters):
    return FuzzyCMeans(3, random_state=0, **parameters).fit(X, sample_weight=sample_weight)


@pytest.fixture(scope="module")
def expected():
    return fit(ROWS)


def stored(path, **options):
    zarr.create_array(path, data=ROWS.astype("u2"), chunks=(100, 2), **options)
    return path


def written(path, data, **options):
    data.to_zarr(path, consolidated=False, **options)
    return path


def filtered(rows):
    lazy = da.from_array(np.r_[-np.ones((150, 4)), rows], chunks=(100, 4))
    return lazy[lazy[:, 0] >= 0]


INPUTS = {
    "list": lambda path: ROWS.tolist(),
    "uint16": lambda path: ROWS.astype("u2"),
    "fortran": lambda path: np.asfortranarray(ROWS),
    "image": lambda path: ROWS.reshape(30, 40, 4),
    "chunked columns": lambda path: da.from_array(ROWS, (77, 1)),
    "empty chunks": lambda path: da.from_array(ROWS, ((0, 600, 0, 600), 4)),
    "unknown chunks": lambda path: filtered(ROWS),
    "zarr 2": lambda path: stored(path, zarr_format=2),
    "zarr 3": lambda path: zarr.open(stored(path)),
    "sharded": lambda path: str(stored(path, shards=(400, 4))),
    "DataArray": lambda path: CUBE,
    "bands in the middle": lambda path: CUBE.transpose("y", "band", "x").chunk(y=7, band=1),
    "Dataset": lambda path: CUBE.to_dataset("band").chunk(x=11),
    "group": lambda path: written(path, CUBE.drop_vars("band").chunk(band=1, y=8)),
    "group 2": lambda path: zarr.open(
        written(path, CUBE.assign_coords(band=list("abcd")).to_dataset("band"), zarr_format=2)
    ),
}


@pytest.mark.parametrize("on_workers", [False, True])
@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input_gives_the_same_fit(kind, on_workers, expected, tmp_path, request):
    if on_workers:
        request.getfixturevalue("client")
    X = INPUTS[kind](tmp_path / "data.zarr")
    model = fit(X)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
    assert_array_equal(np.asarray(model.labels_).ravel(), expected.labels_)
    assert_array_equal(np.asarray(model.predict(X)).ravel(), expected.labels_)


def test_output_is_like_the_input(expected):
    shares = expected.predict_proba(ROWS)
    lazy = expected.predict_proba(filtered(ROWS))
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), shares)
    labelled = fit(CUBE).predict_proba(CUBE.chunk(y=7))
    assert isinstance(labelled.data, da.Array)
    assert labelled.dims == ("cluster", "y", "x")
    xr.testing.assert_identical(labelled.y, CUBE.y)
    assert_allclose(labelled.values.reshape(3, -1).T, shares)
    assert fit(CUBE.values, feature_dims=0).predict_proba(CUBE.values).shape == (3, 30, 40)


def test_prediction_computes_nothing_early(expected):
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    scene = xr.DataArray(da.zeros((4, 20_000, 20_000), chunks=(1, 512, 512)), dims=CUBE.dims)
    with dask.config.set(scheduler=refuse):
        assert expected.predict_proba(scene).shape == (3, 20_000, 20_000)
        expected.predict(filtered(ROWS))


def test_unknown_chunks_cost_a_pass_and_are_left_unknown(expected):
    X = filtered(ROWS)
    assert fit(X).n_passes_ == expected.n_passes_ + 1
    assert np.isnan(X.shape[0])


@pytest.mark.parametrize("as_dataset", [False, True])
def test_features_match_by_name(as_dataset, expected):
    def form(cube):
        return cube.to_dataset("band") if as_dataset else cube.rename("other")

    model = fit(CUBE.to_dataset("band") if as_dataset else CUBE)
    more = xr.concat([CUBE, CUBE.sel(band=["r"]).assign_coords(band=["s"])], "band")
    assert_array_equal(
        model.predict(form(more.sel(band=list("nsbrg")))).values.ravel(), expected.labels_
    )
    with pytest.raises(ValueError, match=r"no (variable 'g'|feature 'band=g')"):
        model.predict(form(CUBE.sel(band=list("rbn"))))


def test_features_pick_variables_bands_or_columns():
    centers = fit(ROWS[:, [3, 0]]).cluster_centers_
    for X, features in [(CUBE, ["n", "r"]), (CUBE.to_dataset("band"), ["n", "r"]), (ROWS, [3, 0])]:
        model = fit(X, features=features)
        assert_allclose(model.cluster_centers_, centers)
        assert_array_equal(model.predict(X), model.labels_)


def test_variables_and_dimensions_combine():
    levels = CUBE[:3].rename(band="level").assign_coords(level=[200, 500, 850])
    data = xr.Dataset({"wind": levels, "rain": CUBE[3].drop_vars("band").T})
    model = fit(data, feature_dims="level")
    assert list(model.feature_names_in_[2:]) == ["wind[level=850]", "rain"]
    assert_allclose(model.cluster_centers_, fit(ROWS).cluster_centers_)
    with pytest.raises(ValueError, match=r"different dimensions.*wind\(level, y, x\)"):
        fit(data)


def test_unclear_feature_dims_list_the_choices():
    with pytest.raises(ValueError, match="feature_dims to some of 'time', 'y', 'x'"):
        fit(CUBE.rename(band="time"))
    with pytest.raises(ValueError, match="no dimension 'bnad'; it has 'band', 'y', 'x'"):
        fit(CUBE, feature_dims="bnad")
    assert fit(CUBE[0], feature_dims=()).labels_.shape == (30, 40)


@pytest.mark.parametrize("lazy", [False, True])
def test_weights_broadcast_by_name(lazy):
    by_row = np.cos(np.deg2rad(CUBE.y))
    centers = fit(ROWS, by_row.values.repeat(40)).cluster_centers_
    cube = CUBE.chunk(y=7) if lazy else CUBE
    assert_allclose(fit(cube, by_row).cluster_centers_, centers)
    assert_allclose(fit(cube, by_row[::-1].chunk(y=4)).cluster_centers_, centers)
    assert_allclose(fit(cube.to_dataset().assign(area=by_row), "area").cluster_centers_, centers)


def test_the_cosine_of_a_pole_is_no_negative_weight():
    area = np.cos(np.deg2rad(np.linspace(-90, 90, len(ROWS), dtype="f")))
    assert area.min() < 0
    assert_allclose(fit(ROWS, area).cluster_centers_, fit(ROWS, area.clip(0)).cluster_centers_)
    with pytest.raises(ValueError, match="not negative"):
        fit(ROWS, area - 1e-3)


def test_nodata_comes_from_masks_attributes_or_the_parameter(tmp_path):
    X = ROWS.astype("u2")
    X[:300, 1] = 0
    centers = fit(X[300:]).cluster_centers_
    masked = np.ma.masked_equal(X, 0)
    declared = zarr.create_array(tmp_path / "a", data=X, attributes={"nodata": 0})
    labelled = xr.DataArray(X, dims=("row", "band"), attrs={"_FillValue": 0})
    for model in (*map(fit, (masked, da.from_array(masked), declared, labelled)), fit(X, nodata=0)):
        assert model.n_skipped_ == 300
        assert_allclose(model.cluster_centers_, centers, rtol=1e-4)
    assert fit(zarr.create_array(tmp_path / "b", data=X, fill_value=0)).n_skipped_ == 0


def test_nodata_is_compared_in_the_datas_precision():
    X = ROWS.astype("f")
    X[0, 0] = -9999.9
    assert fit(X, nodata=-9999.9).n_skipped_ == 1


def test_sums_do_not_drift():
    X = da.full((30_000_000, 1), 0.3, dtype="f", chunks=(4_000_000, 1))
    model = KMeans(1).fit(X)
    assert model.cluster_centers_[0, 0] == np.float32(0.3)
    assert model.cluster_sizes_.dtype == np.int64
    assert model.cluster_sizes_[0] == model.n_samples_ == 30_000_000


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        (np.r_[ROWS, [[0, 0, np.inf, 0]]], None, "infinity, in feature 2"),
        (np.full((5, 2), np.nan), None, "every row has NaN or nodata"),
        (da.zeros((0, 3)), None, "X is empty"),
        (da.zeros((5, 3), dtype=complex), None, "real numbers"),
        (ROWS * 1e200, None, "does not fit float64"),
        (ROWS, -np.ones(1200), "sample_weight must be finite and not negative"),
        (ROWS, np.r_[np.nan, np.ones(1199)], "sample_weight must be finite"),
        (ROWS, np.zeros(1200), "sample_weight is zero"),
        (ROWS, np.ones(7), r"shape \(1200,\), got \(7,\)"),
        (CUBE, CUBE, "sample_weight varies along 'band'"),
    ],
)
def test_bad_input_is_named(X, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(X, weights)


@given(
    shape=st.lists(st.integers(1, 3000), min_size=1, max_size=3),
    step=st.integers(1, 3000),
    largest=st.integers(2**20, 2**28),
)
def test_blocks_cover_the_data_and_fit(shape, step, largest):
    sizing = grid.Sizing(4, largest)
    blocks = grid.divided(
        grid.grouped(grid.regular(shape, [step] * len(shape)), 64, sizing), 64, sizing
    )
    assert list(map(sum, blocks)) == shape
    assert np.prod(grid.largest(blocks)) * 64 <= largest


@pytest.mark.parametrize("form", ["pandas", "lazy table", "lazy weights"])
def test_a_series_is_matched_to_a_table_by_its_index(form):
    X, weights = pd.DataFrame({"x": [0.0, 10.0]}), pd.Series([1.0, 0.0, 5.0])[::-1]
    X = dd.from_pandas(X, 2) if form == "lazy table" else X
    weights = dd.from_pandas(weights, 2, sort=False) if form == "lazy weights" else weights
    assert KMeans(1).fit(X, sample_weight=weights).cluster_centers_.item() == 0


def test_contexts_and_spreads_are_matched_by_their_index():
    X = pd.DataFrame({"x": [0.0, 1.0, 10.0, 11.0]}, list("abcd"))
    model = ConditionalCMeans(1, m=2).fit(X, context=(X.x < 5)[::-1])
    assert_allclose(model.cluster_centers_, 0.5)
    straight, turned = (
        InclusionCMeans(2, m=2, random_state=0).fit(X, spread=x) for x in (X / 10, X[::-1] / 10)
    )
    assert_array_equal(turned.cluster_spreads_, straight.cluster_spreads_)


@pytest.mark.parametrize(
    ("own", "other", "fault"),
    [("ab", "ac", "lacks the label 'b'"), ("ab", "aab", "repeated"), ("aa", "ab", "repeated")],
)
def test_an_index_that_cannot_be_matched_is_refused(own, other, fault):
    X = pd.DataFrame({"x": [0.0, 10.0]}, list(own))
    with pytest.raises(ValueError, match=f"{fault}.*pass .values"):
        KMeans(1).fit(X, sample_weight=pd.Series(1.0, list(other)))
    assert KMeans(1).fit(X, sample_weight=X.x).cluster_centers_.item() == 10


@pytest.mark.parametrize("X", [ROWS, CUBE, CUBE.to_dataset("band"), pd.DataFrame(ROWS)])
def test_an_empty_list_of_features_is_named(X):
    with pytest.raises(ValueError, match="features is empty"):
        fit(X, features=[])
