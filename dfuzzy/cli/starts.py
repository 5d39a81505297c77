"""`--init`: fitting again from where a stored model ended."""

from collections.abc import Mapping
from typing import Any

import click
from click.core import ParameterSource

import dfuzzy
from dfuzzy.cli import options

init_option = click.option(
    "--init",
    "start_path",
    metavar="MODEL",
    help="Start from the centres of a saved model or a result, and keep its cluster numbers. "
    "Its settings are the defaults.",
)
_OF_ONE_FIT = ("init", "n_init", "checkpoint", "verbose")


def model_like(stored: Any, algorithm: str, given: Mapping[str, Any]) -> Any:
    """A model with the options that were given, and otherwise the stored one's settings."""
    count = len(stored.cluster_centers_)
    if given["n_clusters"] not in (None, count):
        raise ValueError(f"the model of --init has {count} clusters; leave --clusters out")
    if click.get_current_context().get_parameter_source("algorithm") == ParameterSource.DEFAULT:
        algorithm = {name: key for key, name in dfuzzy.ALGORITHMS.items()}[type(stored).__name__]
    known = options.make_model(algorithm, {}).get_params()
    options.refuse_others({"init": stored}, known, algorithm)
    settings = {k: x for k, x in stored.get_params().items() if k in known and k not in _OF_ONE_FIT}
    unset = {name: value for name, value in settings.items() if given.get(name) is None}
    model = options.make_model(algorithm, {**given, "n_clusters": count}).set_params(**unset)
    if (model.scale == "row") != (stored.scale == "row"):
        raise ValueError("only one of the models has --scale row, so their centres differ in kind")
    return model


def start_from(stored: Any, model: Any, X: Any, rows: Mapping[str, Any]) -> None:
    """Give a model the stored centres, with their features in the order in which it reads X."""
    from dfuzzy.io.request import listing, locate

    aligned = {name: value for name, value in rows.items() if name != "sample_weight"}
    ours = model.read(X, aligned, rows["sample_weight"], needs_lengths=False).schema
    theirs, centers = stored.fitted.schema, stored.cluster_centers_
    are_named = ours.names and theirs.names
    if not (
        set(ours.names) <= set(theirs.names) if are_named else ours.n_features == len(centers.T)
    ):
        raise ValueError(
            f"the model of --init has the features {listing(theirs.labels)}, and the data "
            f"{listing(ours.labels)}; choose the model's with --features"
        )
    model.init = centers[:, locate(ours.names, theirs.names, "feature")] if are_named else centers
