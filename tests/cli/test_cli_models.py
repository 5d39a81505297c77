"""Every model, and the whole way from a file to a report, on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dfuzzy
from dfuzzy import contexts
from tests import plain
from tests.cli.test_cli import run


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(plain.mixture(300, 2, 3, 0.1, seed=3)[0], columns=["x", "y"])
    table[["sx", "sy", "heat"]] = np.random.default_rng(0).random((300, 3)) * [0.1, 0.2, 30]
    table.to_csv("in.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("algorithm", "parameters"),
    [
        ("pcm", {"eta": 0.05, "eta_scale": 2}),
        ("pfcm", {"a": 2, "b": 3, "typicality_exponent": 1.5}),
        ("minkowski", {"p": np.inf, "power": 0.5}),
        ("gk", {"regularization": 0.01}),
        ("kernel", {"sigma": 2}),
        ("meanshift", {"bandwidth": 0.2, "kernel": "gaussian", "min_weight": 5}),
    ],
)
def test_options_reach_the_model(table, algorithm, parameters):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in parameters.items()]
    options += ["--clusters=3"] * (algorithm != "meanshift")
    done = run("fit", "in.csv", "out.zarr", "--algorithm", algorithm, "--features=x,y", *options)
    assert "3 clusters" in done.stdout, done.stderr
    model = dfuzzy.load("out.zarr")
    assert type(model).__name__ == dfuzzy.ALGORITHMS[algorithm]
    assert parameters.items() <= model.get_params().items()


def test_a_context_from_a_column(table):
    context = ["--context=heat", "--context-set=trapezoidal:-inf,-inf,10,20"]
    options = ["--algorithm=conditional", "--clusters=3", "--exclude=sx,sy"]
    run("fit", "in.csv", "out.parquet", *options, *context)
    assert list(dfuzzy.load("out.parquet").feature_names_in_) == ["x", "y"]
    predict = "predict", "out.parquet", "in.csv", "again.csv"
    assert "fitted with --context-set" in run(*predict, "--context=heat").output
    assert "between 0 and 1" in run(*predict, "--context=heat", "--context-set=").output
    run(*predict, *context)
    result, expected = pd.read_csv("again.csv"), contexts.trapezoidal(table.heat, 0, 0, 10, 20)
    assert_allclose(result.filter(like="membership").sum(axis=1), expected, atol=1e-6)
    assert_allclose(result.heat, table.heat)


def test_spreads_from_columns(table):
    options = ["--algorithm=inclusion", "--clusters=3", "--spread=sx,sy", "--exclude=heat"]
    run("fit", "in.csv", "out.zarr", *options)
    expected = dfuzzy.InclusionCMeans(3, random_state=0)
    expected.fit(table[["x", "y"]], spread=table[["sx", "sy"]])
    assert_allclose(dfuzzy.load("out.zarr").cluster_spreads_, expected.cluster_spreads_)
    refused = run("predict", "out.zarr", "in.csv", "again.csv")
    assert "fitted with --spread; give it" in refused.output
    run("predict", "out.zarr", "in.csv", "again.csv", "--spread=")
    assert list(pd.read_csv("again.csv").label) == list(
        dfuzzy.load("out.zarr").predict(table[["x", "y"]])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--context=heat", "--context does not apply to FuzzyCMeans"),
        ("--algorithm=conditional --context=heat", "context must lie between 0 and 1"),
        ("--algorithm=conditional --context-set=gaussian:0,1", "needs --context"),
        ("--algorithm=meanshift", "--clusters does not apply to meanshift"),
        ("--report=page.pdf", "must end in .html"),
    ],
)
def test_mistakes_are_named_and_write_nothing(table, arguments, message):
    refused = run("fit", "in.csv", "out.csv", "--clusters=3", *arguments.split())
    assert message in refused.stderr
    assert not Path("out.csv").exists()


def test_one_command_chooses_fits_and_reports(table):
    options = ["--clusters=auto", "--features=x,y", "--report=page.html", "--json"]
    done = run("fit", "in.csv", "out.csv", *options)
    assert json.loads(done.stdout)["n_clusters"] == 3
    assert "Recommended: 3 clusters" in done.stderr
    assert "silhouette" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("file", "result", "options"),
    [
        ("arcachon_landsat8.tif", "out.tif", "--clusters 7 --scale standard"),
        ("eraint_uvz_1p5deg.nc", "out.nc", "--clusters 6 --scale standard"),
        ("yeast_cdc28_raw.csv", "out.parquet", "--clusters 16 --scale row --missing partial"),
        ("wholesale_customers.csv", "out.zarr", "--clusters auto --exclude Channel,Region"),
        ("gvhd_pos.csv", "out.nc", "--clusters 5"),
        ("x12.csv", "out.parquet", "--clusters 2 --algorithm pfcm"),
    ],
)
def test_real_files_reach_a_report_in_two_commands(real_data, tmp_path, file, result, options):
    fitted = run("fit", real_data / file, tmp_path / result, *options.split())
    assert fitted.exit_code == 0, fitted.stderr
    reported = run("report", tmp_path / result, tmp_path / "page.html")
    assert reported.exit_code == 0, reported.stderr
    assert (tmp_path / "page.html").read_text().count("<img") >= 3


def test_rows_outside_the_context_are_counted_apart(table):
    options = ["--algorithm=conditional", "--clusters=1", "--m=2", "--context=heat"]
    options += ["--context-set=trapezoidal:20,25,inf,inf"]
    inside, outside = (table.heat > 20).sum(), (table.heat <= 20).sum()
    done = run("fit", "in.csv", "out.zarr", *options, "--report=page.html")
    assert f"{inside} clustered, {outside} outside the context, 0 skipped" in done.stdout
    assert "100.0%" in done.stdout
    page = Path("page.html").read_text()
    assert f"Rows clustered</dt><dd>{inside}<" in page
    assert f"Outside the context</dt><dd>{outside}<" in page
    described = json.loads(run("fit", "in.csv", "out.csv", *options, "--json").stdout)
    assert (described["n_samples"], described["n_outside"]) == (inside, outside)
