"""`dfuzzy fit` and `dfuzzy predict`."""

from pathlib import Path
from typing import Any

import click

import dfuzzy
from dfuzzy.cli import options
from dfuzzy.cli.messages import reporting
from dfuzzy.cli.storage import storage_option, storage_options
from dfuzzy.cli.summary import json_option, print_result

exclude_option = click.option(
    "--exclude", type=options.names, metavar="A,B", help="Variables, columns or bands to leave out."
)


@click.command()
@click.argument("data")
@click.argument("result")
@click.option("--clusters", "n_clusters", type=int, help="How many clusters to find.")
@click.option(
    "--m", type=options.number_or_word, metavar="M", help="The fuzzifier, above 1. Default: auto."
)
@options.reading
@exclude_option
@options.solving
@options.writing
@click.option("--save-model", metavar="PATH", help="Also store the model alone; CSV holds none.")
@options.running
@storage_option
@json_option
@click.option("--dry-run", is_flag=True, help="Print the memory plan, and stop.")
def fit(
    data: str,
    result: str,
    algorithm: str,
    weights: str | None,
    exclude: list[str | int] | None,
    memberships: str,
    uncertainty: bool,
    overwrite: bool,
    save_model: str | None,
    run_on: str | None,
    quiet: bool,
    storage: tuple[str, ...],
    as_json: bool,
    dry_run: bool,
    **parameters: Any,
) -> None:
    """Cluster DATA, and write labels, memberships and the model to RESULT.

    DATA is a zarr store or a CSV, TSV, Parquet, .npy, NetCDF, GeoTIFF, PNG or JPEG file; put a
    glob in quotes. RESULT ends in .zarr, .parquet, .csv, .tsv, .tif or .nc.
    """
    with reporting(quiet):
        from dfuzzy.data.outputs import destination_for
        from dfuzzy.models.results import check_output, write_file

        model = options.make_model(algorithm, parameters)
        if parameters["n_clusters"] is None and hasattr(model, "n_clusters"):
            raise ValueError("say how many clusters to find, with --clusters")
        if dry_run and as_json:
            raise ValueError("--dry-run makes no summary for --json to print; leave one out")
        model._check_parameters()
        for_data, for_result, for_model = storage_options(storage, data, result, save_model)
        X = dfuzzy.open_data(data, for_data)
        writing = _writing(memberships, overwrite, for_result)
        writing["sample_weight"] = weights
        if save_model:
            _check_apart(save_model, result)
            destination_for(save_model, X, overwrite, for_model)
        with options.cluster(run_on):
            leave_out(model, X, exclude, weights)
            check_output(model, X, result, **writing)
            if dry_run:
                click.echo(model.plan(X, weights))
                return
            model.fit(X, sample_weight=weights)
            if save_model:
                model.save(save_model, overwrite=overwrite, storage_options=for_model)
            summary = write_file(model, X, result, uncertainty=uncertainty, **writing)
        print_result(model, summary, result, as_json, fitted=True)


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.argument("result")
@options.writing
@options.running
@storage_option
@json_option
def predict(
    model_path: str,
    data: str,
    result: str,
    memberships: str,
    uncertainty: bool,
    overwrite: bool,
    run_on: str | None,
    quiet: bool,
    storage: tuple[str, ...],
    as_json: bool,
) -> None:
    """Apply MODEL, a saved model or an earlier result, to DATA, and write RESULT."""
    with reporting(quiet):
        from dfuzzy.models.results import write_file

        for_model, for_data, for_result = storage_options(storage, model_path, data, result)
        model = dfuzzy.load(model_path, storage_options=for_model)
        X, writing = dfuzzy.open_data(data, for_data), _writing(memberships, overwrite, for_result)
        with options.cluster(run_on):
            summary = write_file(model, X, result, uncertainty=uncertainty, **writing)
        print_result(model, summary, result, as_json, fitted=False)


def leave_out(model: Any, X: Any, exclude: list[str | int] | None, *others: str | None) -> None:
    """Turn `--exclude` into the model's features. `others` name weights, contexts or spreads."""
    from dfuzzy.data.excluding import features_without
    from dfuzzy.data.request import Request
    from dfuzzy.engine.memory import current_machines

    if exclude:
        request = Request(
            lambda: current_machines().sizing(),
            model.features,
            model.feature_dims,
            reserved=[name for name in others if name],
        )
        model.features = features_without(X, exclude, request)


def _writing(memberships: str, overwrite: bool, storage: Any) -> dict[str, Any]:
    precision = None if memberships == "none" else memberships
    return {"memberships": precision, "overwrite": overwrite, "storage_options": storage}


def _check_apart(model_path: str, result: str) -> None:
    first, second = (Path(path).resolve() for path in (model_path, result))
    if first.is_relative_to(second) or second.is_relative_to(first):
        raise ValueError("--save-model overlaps the result; choose another path")
