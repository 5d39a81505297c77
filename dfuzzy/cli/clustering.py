"""`dfuzzy fit` and `dfuzzy predict`."""

from typing import Any

import click

import dfuzzy
from dfuzzy.cli import options
from dfuzzy.cli.messages import reporting
from dfuzzy.cli.summary import print_summary


@click.command()
@click.argument("data")
@click.argument("result")
@click.option("--clusters", "n_clusters", type=int, help="How many clusters to find.")
@click.option(
    "--m", type=options.number_or_word, metavar="M", help="The fuzzifier, above 1. Default: auto."
)
@options.reading
@options.solving
@options.writing
@options.running
@click.option("--dry-run", is_flag=True, help="Print the memory plan, and stop.")
def fit(
    data: str,
    result: str,
    algorithm: str,
    weights: str | None,
    memberships: str,
    uncertainty: bool,
    overwrite: bool,
    run_on: str | None,
    quiet: bool,
    dry_run: bool,
    **parameters: Any,
) -> None:
    """Cluster DATA, and write labels, memberships and the model to RESULT."""
    with reporting(quiet):
        from dfuzzy.data.destination import Destination

        model = options.make_model(algorithm, parameters)
        if parameters["n_clusters"] is None and hasattr(model, "n_clusters"):
            raise ValueError("say how many clusters to find, with --clusters")
        model._check_parameters()
        Destination(result, overwrite, source=data)  # refuse now, and not after the fit
        X = dfuzzy.open_data(data)
        with options.cluster(run_on):
            if dry_run:
                click.echo(model.plan(X, weights))
                return
            model.fit(X, sample_weight=weights)
            _write(model, X, result, memberships, uncertainty, overwrite, sample_weight=weights)
        print_summary(model, model.cluster_sizes_, model.n_samples_, model.n_skipped_, fitted=True)
        click.echo(f"\nwrote {result}")


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.argument("result")
@options.writing
@options.running
def predict(
    model_path: str,
    data: str,
    result: str,
    memberships: str,
    uncertainty: bool,
    overwrite: bool,
    run_on: str | None,
    quiet: bool,
) -> None:
    """Apply MODEL, a saved model or an earlier result, to DATA, and write RESULT."""
    with reporting(quiet):
        from dfuzzy.models.results import read_summary

        model, X = dfuzzy.load(model_path), dfuzzy.open_data(data)
        with options.cluster(run_on):
            _write(model, X, result, memberships, uncertainty, overwrite)
        summary = read_summary(result)
        print_summary(model, summary["sizes"], summary["rows"][0], summary["skipped"], fitted=False)
        click.echo(f"\nwrote {result}")


def _write(
    model: Any, X: Any, path: str, memberships: str, uncertainty: bool, overwrite: bool, **rows: Any
) -> None:
    precision = None if memberships == "none" else memberships
    model.to_zarr(
        X, path, overwrite=overwrite, memberships=precision, uncertainty=uncertainty, **rows
    )
