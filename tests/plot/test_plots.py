import re
import tracemalloc
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import entr

import dfuzzy
from dfuzzy import FuzzyCMeans, KMeans, plot
from dfuzzy.analysis.outcome import Outcome
from dfuzzy.plot.style import colors
from tests.cli.test_cli import run


@pytest.fixture
def store(tmp_path):
    def stored(model, X, **how):
        model.set_params(random_state=0).fit(X).to_zarr(X, tmp_path / "result.zarr", **how)
        return tmp_path / "result.zarr"

    return stored


@pytest.fixture(scope="module")
def model(iris):
    return FuzzyCMeans(3, random_state=0).fit(iris)


def scene():
    """Two bands, high in the first three rows, with one cell missing."""
    values = np.random.default_rng(0).normal(size=(8, 12, 2))
    values[:3] += 8
    values[5, 5] = np.nan
    return values


def corners(figure):
    """The colours that a reader sees near the map's top left and bottom right."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = figure.axes[0].transAxes.transform([(0.1, 0.9), (0.9, 0.1)]).astype(int).T
    return pixels[y, x]


def drawn(figure):
    return figure.axes[0].images[0].get_array().filled(np.nan)


@pytest.mark.parametrize(
    ("dims", "coords", "top_left", "aspect"),
    [
        (("a", "b"), {}, 0, 1),
        (("y", "x"), {"y": [0.5, 1.5], "x": [0.5, 1.5]}, 0, 1),
        (("y", "x"), {"y": [900, 870], "x": [10, 40]}, 0, 1),
        (("y", "x"), {"y": [870, 900], "x": [10, 40]}, 2, 1),
        (("lat", "lon"), {"lat": [0, 1], "lon": [0, 1]}, 2, 1),
        (("lat", "lon"), {"lat": [1, -1], "lon": [179, -179]}, 0, 1),
        (("lon", "lat"), {"lat": [59, 61], "lon": [0, 3]}, 1, 2),
    ],
)
def test_north_is_up_and_images_start_at_the_top(model, dims, coords, top_left, aspect):
    layers = xr.Dataset({"label": (dims, [[0, 1], [2, -1]])}, coords)
    figure = plot.label_map(Outcome(model, None, layers))
    assert_allclose(corners(figure)[0], colors(3)[top_left], atol=0.01)
    assert figure.axes[0].get_aspect() == pytest.approx(aspect, abs=1e-3)
    if top_left == 0:
        assert_array_equal(corners(figure)[1], [1, 1, 1])


def test_uneven_coordinates_keep_their_places(model):
    layers = xr.Dataset({"label": (("y", "x"), [[0, 1, 2]])}, {"y": [7], "x": [0, 1, 100]})
    assert_allclose(corners(plot.label_map(Outcome(model, None, layers))), colors(3)[1:], atol=0.01)


@pytest.mark.parametrize(
    "how", [{}, {"memberships": "uint8"}, {"memberships": None, "uncertainty": True}]
)
def test_uncertainty_comes_from_whichever_layer_there_is(store, how):
    model = FuzzyCMeans(2)
    result = store(model, scene(), **how)
    expected = entr(model.predict_proba(scene())).sum(axis=2) / np.log(2)
    assert_allclose(drawn(plot.uncertainty_map(result)), expected, atol=0.025)


def test_typicality_and_context(model):
    def mapped(name):
        values = [[[0.2, 0.2], [0.9, 0], [0, 0]]]
        layers = {"label": (("y", "x"), [[0, 0, -1]]), name: (("y", "x", "cluster"), values)}
        return drawn(plot.uncertainty_map(Outcome(model, None, xr.Dataset(layers))))[0]

    assert_allclose(mapped("typicality"), [0.8, 0.1, 1])
    assert_allclose(mapped("membership"), [1, 0, np.nan])


def test_further_dimensions_are_labelled_slices(model):
    labels = np.broadcast_to(np.arange(20) % 3, (4, 5, 20))
    times = {"time": pd.date_range("2020-01-01", periods=20)}
    outcome = Outcome(model, None, xr.Dataset({"label": (("y", "x", "time"), labels)}, times))
    figure = plot.label_map(outcome)
    assert figure.get_suptitle() == "Showing 6 of 20 slices"
    assert figure.axes[5].get_title() == "time = 2020-01-20"
    figure = plot.label_map(outcome, at={"time": 2})
    assert figure.axes[0].get_title() == "time = 2020-01-03"
    assert (drawn(figure) == 2).all()
    with pytest.raises(ValueError, match="positions within"):
        plot.label_map(outcome, at={"level": 0})


def test_a_large_map_is_never_whole_in_memory(model):
    shares = da.ones((3, 9000, 9000), chunks=(3, 1000, 1000), dtype="f4").map_blocks(np.array)
    layers = {"label": (("y", "x"), shares[0]), "membership": (("cluster", "y", "x"), shares)}
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        figure = plot.uncertainty_map(Outcome(model, None, xr.Dataset(layers)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < shares.nbytes / 8
    assert_allclose(drawn(figure), np.ones((1000, 1000)), rtol=1e-6)
    assert "1 cell in 9" in figure.get_suptitle()


def test_profiles_and_sizes_are_those_of_the_rows(store, iris):
    X = iris * [1, 1, 1, 1000] + 7
    X[::9, 1] = np.nan
    model = FuzzyCMeans(3, scale="standard", missing="partial")
    result = store(model, X)
    deviations = np.array([np.nanstd(X[model.labels_ == i], axis=0) for i in range(3)])
    for feature, ax in enumerate(plot.profiles(result).axes):
        ends = np.array(ax.collections[0].get_segments())[:, :, 1]
        assert_allclose(ends.mean(axis=1), model.cluster_centers_[:, feature])
        assert_allclose(np.ptp(ends, axis=1) / 2, deviations[:, feature])
    (ax,) = plot.sizes(result).axes
    assert_allclose([bar.get_height() for bar in ax.patches[:3]], np.bincount(model.labels_) / 150)
    fuzzy = np.array(ax.collections[0].get_segments())[:, 0, 1]
    assert_allclose(fuzzy, model.predict_proba(X).mean(axis=0))


def test_a_model_alone_gives_what_it_can(model):
    for center, ax in zip(model.cluster_centers_, plot.profiles(model).axes, strict=True):
        assert_allclose(ax.lines[-1].get_ydata(), center)
    assert plot.convergence(model).axes[0].lines[0].get_ydata()[-1] == model.objective_
    for needs_more in (plot.projection, plot.label_map):
        with pytest.raises(ValueError, match="stored result"):
            needs_more(model)


def sections(page):
    return re.findall("<h2>(.*)</h2>", page.read_text())


def test_a_report_stands_alone_and_keeps_names_as_text(store, iris, tmp_path):
    names = ["<script>alert(1)</script>", r"$\oops$", "温度 & {{ 1 }}", 'a"\n' * 60]
    result = store(
        FuzzyCMeans(3), xr.Dataset({n: ("row", x) for n, x in zip(names, iris.T, strict=True)})
    )
    page = tmp_path / "report.html"
    assert run("report", result, page, "--title", "<b>Iris").exit_code == 0
    text = page.read_text("utf-8")
    assert not re.search(r"<script|<b>|<link|href=|url\(|src=\"(?!data:image/png)", text)
    assert "&lt;script&gt;alert(1)" in text
    assert "温度 &amp; {{ 1 }}" in text
    assert "<th>Partition coefficient</th><td>0.7834</td>" in text
    assert text.count("<img") == 4
    assert sections(page)[:2] == ["Representatives", "Projection"]
    assert "--overwrite" in run("report", result, page).stderr
    assert "must end in .html" in run("report", result, tmp_path / "report.pdf").stderr
    assert page.read_text("utf-8") == text


@pytest.mark.parametrize(
    ("model", "X", "how", "optional"),
    [
        (FuzzyCMeans(2), scene(), {}, {"Map", "Uncertainty", "Validity"}),
        (FuzzyCMeans(2), scene(), {"memberships": None}, {"Map", "Validity"}),
        (KMeans(1), np.arange(9.0)[:, None], {}, {"Representatives", "Projection"}),
    ],
)
def test_a_report_has_the_sections_that_suit_it(store, tmp_path, model, X, how, optional):
    plot.report(store(model, X, **how), tmp_path / "a.html")
    always = {"Profiles", "Centres", "Sizes", "Convergence", "Settings"}
    assert set(sections(tmp_path / "a.html")) == always | optional


def test_a_report_without_layers_or_usable_rows(model, iris, tmp_path):
    model.to_zarr(iris * np.nan, tmp_path / "empty.zarr")
    outcome = replace(Outcome.of(tmp_path / "empty.zarr"), layers=None)
    dfuzzy.plot.report(outcome, tmp_path / "a.html")
    assert "Skipped for gaps</dt><dd>150" in (tmp_path / "a.html").read_text()
    assert "Validity" not in sections(tmp_path / "a.html")
