"""`dfuzzy fit` and `dfuzzy predict`."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import dfuzzy
from dfuzzy.cli import options, starts
from dfuzzy.cli.messages import reporting
from dfuzzy.cli.rows import Roles, aligned_options, fitting_options
from dfuzzy.cli.storage import storage_option, storage_options
from dfuzzy.cli.summary import json_option, print_result


def count_or_auto(text: str) -> int | str:
    """A whole number, or "auto"."""
    if text != "auto" and not text.lstrip("-").isdecimal():
        raise ValueError(f"give a whole number or auto, got {text!r}")
    return text if text == "auto" else int(text)


_report = click.option("--report", metavar="FILE", help="Also write a report, as an .html file.")


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.argument("result")
@click.option(
    "--clusters",
    "n_clusters",
    type=count_or_auto,
    metavar="N|auto",
    help="How many clusters to find; auto chooses from 2 to 12.",
)
@click.option(
    "--m", type=options.number_or_word, metavar="M", help="The fuzzifier, above 1. Default: auto."
)
@options.reading
@options.of_text
@fitting_options
@options.solving
@starts.init_option
@options.of_models
@options.writing
@_report
@click.option("--save-model", metavar="PATH", help="Also store the model alone; CSV holds none.")
@options.running
@storage_option
@json_option
@click.option("--dry-run", is_flag=True, help="Print the memory plan, and stop.")
def fit(
    data: tuple[str, ...],
    result: str,
    algorithm: str,
    start_path: str | None,
    memberships: str,
    uncertainty: bool,
    overwrite: bool,
    report: str | None,
    save_model: str | None,
    run_on: str | None,
    quiet: bool,
    storage: tuple[str, ...],
    as_json: bool,
    dry_run: bool,
    **parameters: Any,
) -> None:
    """Cluster DATA, and write labels, memberships and the model to RESULT.

    DATA is a zarr store or a CSV, TSV, Parquet, .npy, NetCDF, NIfTI, PNG or JPEG file, any raster
    that GDAL opens, or several files or a glob. RESULT ends in .zarr, .parquet, .csv, .tsv, .tif,
    .nc or .nii.gz; for scenes of different extents, it is a folder.
    """
    with reporting(quiet):
        from dfuzzy.estimator.base import fit_and_write
        from dfuzzy.estimator.results import check_output, write_file
        from dfuzzy.io.write.destination import Destination

        text = options.take_text(parameters)
        roles, chooses = Roles.take(parameters), parameters["n_clusters"] == "auto"
        paths = data[0], result, save_model, report, start_path
        for_data, for_result, for_model, for_report, for_start = storage_options(storage, *paths)
        if start_path:
            stored = dfuzzy.load(start_path, storage_options=for_start)
            model = starts.model_like(stored, algorithm, parameters)
        else:
            count = {"n_clusters": 2} if chooses else {}
            model = options.make_model(algorithm, parameters | count)
        if not start_path and parameters["n_clusters"] is None and hasattr(model, "n_clusters"):
            raise ValueError("say how many clusters to find, with --clusters N or --clusters auto")
        if dry_run and as_json:
            raise ValueError("--dry-run makes no summary for --json to print; leave one out")
        model.check_parameters()
        X, rows = dfuzzy.open_data(data, for_data, **text), roles.keywords(model)
        writing = _writing(memberships, overwrite, for_result) | rows
        for each in _results(X, result).values():
            _check_apart(each, save_model, report)
        if save_model:
            Destination(save_model, overwrite, for_model, X)
        write_report = _reporter(report, X, overwrite, for_report)
        with options.cluster(run_on):
            roles.leave_out(model, X)
            if start_path:
                starts.start_from(stored, model, X, rows)
            if dry_run or chooses:
                check_output(model, X, result, **writing)
            if dry_run:
                click.echo(model.plan(X, **rows))
                return
            if chooses:
                found = dfuzzy.select(model, X, **rows)
                click.echo(found.reason, err=as_json)
                model = found.best
            write = write_file if chooses else fit_and_write
            summary = write(model, X, result, uncertainty=uncertainty, **writing)
            if save_model:
                model.save(save_model, overwrite=overwrite, storage_options=for_model)
            write_report(model, summary, result, for_result)
        print_result(model, summary, result, as_json, fitted=True)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data", nargs=-1, required=True)
@click.argument("result")
@options.of_text
@aligned_options
@options.writing
@_report
@options.running
@storage_option
@json_option
def predict(
    model_path: str,
    data: tuple[str, ...],
    result: str,
    memberships: str,
    uncertainty: bool,
    overwrite: bool,
    report: str | None,
    run_on: str | None,
    quiet: bool,
    storage: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Apply MODEL, a saved model or an earlier result, to DATA, and write RESULT."""
    with reporting(quiet):
        from dfuzzy.estimator.results import write_file

        paths = model_path, data[0], result, report
        for_model, for_data, for_result, for_report = storage_options(storage, *paths)
        model, X = (
            dfuzzy.load(model_path, storage_options=for_model),
            dfuzzy.open_data(data, for_data, **options.take_text(given)),
        )
        roles = Roles.take(given)
        roles.check_like_fit(model)
        writing = _writing(memberships, overwrite, for_result) | roles.keywords(model)
        for each in _results(X, result).values():
            _check_apart(each, report)
        write_report = _reporter(report, X, overwrite, for_report)
        with options.cluster(run_on):
            summary = write_file(model, X, result, uncertainty=uncertainty, **writing)
            write_report(model, summary, result, for_result)
        print_result(model, summary, result, as_json, fitted=False)


def _reporter(path: str | None, X: Any, overwrite: bool, storage: Any) -> Callable[..., None]:
    """Check now that a report can be written, and give the function that will write it."""
    if path is None:
        return lambda *outcome: None
    from dfuzzy.analysis.outcome import Outcome
    from dfuzzy.estimator.loading import open_result
    from dfuzzy.io.storage.paths import format_of
    from dfuzzy.plot.page import report_destination

    report_destination(path, overwrite, storage, X)

    def write(model: Any, summary: Any, result: str, for_result: Any) -> None:
        stored = {name: x for name, x in _results(X, result).items() if format_of(x) != "text"}
        layers = {name: open_result(x, for_result) for name, x in stored.items()}
        outcome = Outcome(model, summary, layers.pop("", None), layers, X)
        dfuzzy.plot.report(outcome, path, overwrite=overwrite, storage_options=storage)

    return write


def _results(X: Any, result: str) -> dict[str, str]:
    """Each scene's result by its name, or the only one, which has none."""
    from dfuzzy.io.scenes import Scenes
    from dfuzzy.io.write.folders import result_paths

    return result_paths(X, result) if isinstance(X, Scenes) else {"": result}


def _writing(memberships: str, overwrite: bool, storage: Any) -> dict[str, Any]:
    precision = None if memberships == "none" else memberships
    return {"memberships": precision, "overwrite": overwrite, "storage_options": storage}


def _check_apart(*outputs: str | None) -> None:
    for first, second in itertools.permutations(filter(None, outputs), 2):
        if Path(first).resolve().is_relative_to(Path(second).resolve()):
            raise ValueError(
                "--save-model or --report overlaps the result, or the other; choose another path"
            )
