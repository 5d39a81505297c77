"""Options that several commands share, and the objects that they stand for."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import click

import dfuzzy

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def group(*options: Decorator) -> Decorator:
    """Several options as one decorator."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def names(text: str) -> list[str | int]:
    """Comma-separated names; numbers stand for axes or positions too."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    return [
        int(part) if part.removeprefix("-").isdecimal() and str(int(part)) == part else part
        for part in parts
    ]


def number_or_word(text: str) -> float | str:
    """A number, or a word such as "auto" for the model to judge."""
    try:
        return float(text)
    except ValueError:
        return text


reading = group(
    click.option(
        "--features", type=names, metavar="A,B", help="Variables, columns or bands to use."
    ),
    click.option(
        "--feature-dims",
        type=names,
        metavar="A,B",
        help='Dimensions (or axes) that are features; "" if each value is a sample.',
    ),
    click.option(
        "--scale",
        type=click.Choice(["standard", "robust", "row"]),
        help="Put the features on one scale, or z-score each row.",
    ),
    click.option(
        "--missing",
        type=click.Choice(["skip", "partial"]),
        help="Skip rows with gaps (the default), or cluster them by the values they have.",
    ),
    click.option("--nodata", type=float, help="A value that marks a gap."),
)


def _mark(text: str) -> str:
    return "\t" if text in (r"\t", "tab") else text


_TEXT_OPTIONS = ("header", "separator", "decimal", "thousands", "na_values", "encoding")
of_text = group(
    click.option("--header/--no-header", default=None, help="CSV: whether names head the rows."),
    click.option("--separator", type=_mark, metavar="X", help="CSV: what parts the cells, or tab."),
    click.option("--decimal", metavar="X", help="CSV: the decimal mark."),
    click.option("--thousands", metavar="X", help="CSV: the thousands separator."),
    click.option("--na-values", type=names, metavar="A,B", help="CSV: more cells that are gaps."),
    click.option("--encoding", metavar="NAME", help="CSV: such as cp1252. Default: UTF-8."),
)


def take_text(given: dict[str, Any]) -> dict[str, Any]:
    """Remove the options `of_text` from a command's, as keywords for `open_data`."""
    taken = {name: given.pop(name) for name in _TEXT_OPTIONS}
    return {name: value for name, value in taken.items() if value is not None}


solving = group(
    click.option(
        "--algorithm", type=click.Choice(list(dfuzzy.ALGORITHMS)), default="fcm", show_default=True
    ),
    click.option(
        "--noise",
        type=number_or_word,
        metavar="auto|none|DISTANCE",
        help="Give rows this far from every centre to a noise cluster, with the label -1.",
    ),
    click.option("--n-init", type=int, help="Restarts, which share their passes."),
    click.option("--max-iter", type=int, help="The most iterations to make."),
    click.option("--tol", type=float, help="Distance to the fixed point, in standard deviations."),
    click.option("--seed", "--random-state", "random_state", default=0, show_default=True),
    click.option("--checkpoint", metavar="FOLDER", help="Keep progress here, and resume from it."),
)


def numbers(text: str) -> float | list[float]:
    """One number, or several with commas between."""
    return [float(part) for part in text.split(",")] if "," in text else float(text)


of_models = group(
    click.option("--metric", type=click.Choice(["euclidean", "cosine"]), help="fcm, kmeans."),
    click.option("--eta", type=numbers, metavar="X,..", help="pcm, pfcm: the clusters' reach."),
    click.option("--eta-scale", type=float, help="pcm, pfcm: a factor on eta."),
    click.option("--a", type=float, help="pfcm: the weight of memberships."),
    click.option("--b", type=float, help="pfcm: the weight of typicalities."),
    click.option("--typicality-exponent", type=float, help="pfcm: above 1."),
    click.option("--p", type=float, help="minkowski, conditional: the norm, from 1 to inf."),
    click.option("--power", type=float, help="minkowski, conditional: in (0, 1]."),
    click.option("--covariance", type=click.Choice(["full", "diag"]), help="gmm."),
    click.option("--regularization", type=float, help="gk, gmm: a floor for the covariances."),
    click.option("--sigma", type=float, help="kernel: the kernel's width."),
    click.option("--inclusion-weight", type=float, help="inclusion: the reward for inclusion."),
    click.option("--window", type=int, help="spatial: the window's side in cells. Default: 3."),
    click.option("--alpha", type=number_or_word, metavar="auto|X", help="spatial: its weight."),
    click.option("--neighbors", type=click.Choice(["median", "mean"]), help="spatial."),
    click.option("--spatial-dims", type=names, metavar="A,B", help="spatial: where it extends."),
    click.option("--bandwidth", type=float, help="meanshift: the kernel's width."),
    click.option("--kernel", type=click.Choice(["flat", "gaussian"]), help="meanshift."),
    click.option("--min-weight", type=float, help="meanshift: the lightest mode that counts."),
)


def _storage_of_memberships(text: str) -> str:
    from dfuzzy.io.ranks import top_count

    if text not in ("float32", "float64", "uint8", "none") and not top_count(text):
        raise ValueError(f"give float32, float64, uint8, none or the like of top3, got {text!r}")
    return text


writing = group(
    click.option(
        "--memberships",
        type=_storage_of_memberships,
        metavar="float32|float64|uint8|topN|none",
        default="float32",
        show_default=True,
        help="How to store memberships; uint8 packs them into a byte each, and top3 keeps "
        "only each row's three best clusters.",
    ),
    click.option("--uncertainty", is_flag=True, help="Add a layer with each row's uncertainty."),
    click.option("--overwrite", is_flag=True, help="Replace an existing output."),
)

running = group(
    click.option(
        "--run-on",
        metavar="ADDRESS|FILE",
        help="A Dask scheduler's address, or a cluster's YAML file. Default: local threads.",
    ),
    click.option("--quiet", is_flag=True, help="Show no progress."),
)


def make_model(algorithm: str, options: Mapping[str, Any]) -> Any:
    """The model of an algorithm, with those of its options that were given."""
    model = getattr(dfuzzy, dfuzzy.ALGORITHMS[algorithm])()
    given = {name: value for name, value in options.items() if value is not None}
    refuse_others(given, model.get_params(), algorithm)
    return model.set_params(**given | ({"noise": None} if given.get("noise") == "none" else {}))


def refuse_others(given: Mapping[str, Any], known: Any, algorithm: str) -> None:
    """Refuse options that an algorithm would not use."""
    for name in given:
        if name not in known:
            option = name.replace("n_clusters", "clusters").replace("_", "-")
            raise ValueError(f"--{option} does not apply to {algorithm}; leave it out")


def cluster(run_on: str | None) -> contextlib.AbstractContextManager[Any]:
    """Where the work runs, for a `with` block."""
    return dfuzzy.connect(run_on) if run_on else contextlib.nullcontext()
