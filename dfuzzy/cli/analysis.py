"""`dfuzzy select` and `dfuzzy report`."""

import json
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import click

import dfuzzy
from dfuzzy.cli import options
from dfuzzy.cli.messages import reporting
from dfuzzy.cli.rows import Roles, fitting_options
from dfuzzy.cli.storage import storage_option, storage_options
from dfuzzy.cli.summary import json_option

_overwrite = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")


def counts(text: str) -> Iterable[int]:
    """Numbers of clusters, as FIRST:LAST, FIRST:LAST:STEP or a comma-separated list."""
    try:
        if ":" not in text:
            return [int(part) for part in text.split(",")]
        first, last, *step = map(int, text.split(":", 2))
        if found := range(first, last + 1, *step):
            return found
    except ValueError:
        pass
    raise ValueError(f"give a rising range, as 2:12 or 10:50:5, or a list, as 3,5,8; got {text!r}")


def fuzzifiers(text: str) -> list[float | str]:
    """Comma-separated values of m."""
    return [options.number_or_word(part.strip()) for part in text.split(",")]


@click.command()
@click.argument("data")
@click.option(
    "--clusters",
    type=counts,
    default="2:12",
    show_default=True,
    metavar="FIRST:LAST",
    help="Numbers of clusters to try, both ends included. Or FIRST:LAST:STEP, or a list: 3,5,8.",
)
@click.option(
    "--m", type=fuzzifiers, metavar="A,B", help="Fuzzifiers to try. Default: one that suits all."
)
@options.reading
@options.of_text
@fitting_options
@options.solving
@options.of_models
@click.option("--plot", metavar="FILE", help="Draw the indices in a .png, .svg or .pdf file.")
@click.option("--table", metavar="FILE", help="Write the table to a .csv file.")
@click.option("--save-model", metavar="PATH", help="Store the recommended model, for `predict`.")
@json_option
@_overwrite
@options.running
@storage_option
def select(
    data: str,
    clusters: Iterable[int],
    m: list[float | str] | None,
    algorithm: str,
    plot: str | None,
    table: str | None,
    save_model: str | None,
    as_json: bool,
    overwrite: bool,
    run_on: str | None,
    quiet: bool,
    storage: tuple[str, ...],
    **parameters: Any,
) -> None:
    """Compare numbers of clusters on DATA, and recommend one."""
    with reporting(quiet):
        from dfuzzy.extras import require_extra
        from dfuzzy.io.write.destination import Destination
        from dfuzzy.io.write.signatures import PLOT_METADATA

        # Refuse now, and not after the work.
        _check_ending("--plot", plot, ".png", ".svg", ".pdf")
        _check_ending("--table", table, ".csv")
        paths = [path for path in (plot, table, save_model) if path]
        for_data, *settings = storage_options(storage, data, *paths)
        outputs = {
            p: Destination(p, overwrite, s, data) for p, s in zip(paths, settings, strict=True)
        }
        if len(outputs) < len(paths):
            raise ValueError("two outputs have the same path; give each its own")
        if plot:
            require_extra("plot", "matplotlib", "jinja2")
        roles, text = Roles.take(parameters), options.take_text(parameters)
        model = options.make_model(algorithm, parameters)
        X = dfuzzy.open_data(data, for_data, **text)
        with options.cluster(run_on):
            roles.leave_out(model, X)
            found = dfuzzy.select(model, X, clusters, m, **roles.keywords(model))
        click.echo(_as_json(found) if as_json else found)
        if save_model:
            setting = outputs[save_model].storage_options
            found.best.save(save_model, overwrite=overwrite, storage_options=setting)
        if table:
            with outputs[table].opened() as file:
                found.table.to_csv(file, index=False)
        if plot:
            with outputs[plot].opened() as file:
                kind = PurePath(plot).suffix[1:]
                found.plot().savefig(file, format=kind, dpi=130, metadata=PLOT_METADATA)
        for path in paths:
            click.echo(f"wrote {path}", err=as_json)


def _check_ending(option: str, path: str | None, *endings: str) -> None:
    if path and PurePath(path).suffix.lower() not in endings:
        raise ValueError(f"{option} must end in {' or '.join(endings)}, got {path!r}")


def _as_json(found: Any) -> str:
    # pandas writes null for infinity, which JSON lacks.
    lines = json.loads(found.table.to_json(orient="records", double_precision=15))
    chosen = {"n_clusters": found.best.n_clusters, "m": getattr(found.best, "m_", None)}
    return json.dumps(chosen | {"rule": found.rule, "reason": found.reason, "table": lines})


@click.command()
@click.argument("result")
@click.argument("page", metavar="REPORT.html")
@click.option("--title", help="The page's heading. Default: from the result's name.")
@_overwrite
@storage_option
def report(
    result: str, page: str, title: str | None, overwrite: bool, storage: tuple[str, ...]
) -> None:
    """Write one self-contained web page about RESULT, from `fit` or `predict`."""
    with reporting():
        for_result, for_page = storage_options(storage, result, page)
        dfuzzy.plot.report(
            result,
            page,
            title=title,
            overwrite=overwrite,
            storage_options=for_page,
            result_options=for_result,
        )
        click.echo(f"wrote {page}")
