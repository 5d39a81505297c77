"""The summary that a command prints when it is done."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import click

_MOST_FEATURES = 8
_MOST_CLUSTERS = 40
_FEW_CLUSTERS = 10  # the largest, which stand for more than that
_MOST_NAMES = 60

json_option = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")


def print_result(
    model: Any, summary: Mapping[str, Any], path: str, as_json: bool, fitted: bool
) -> None:
    """What was written to `path`, for people or for scripts."""
    from dfuzzy.analysis.measures import measured
    from dfuzzy.io.storage.paths import shown

    sizes, n_rows, n_skipped = summary["sizes"], int(summary["rows"][0]), int(summary["skipped"])
    n_noise = int(summary["noise"][0])
    if not as_json:
        print_summary(
            model,
            sizes,
            (n_rows, n_noise, n_skipped),
            fitted,
            summary["carried"],
            measured(summary),
        )
        click.echo(f"\nwrote {shown(path)}")
        return
    described = {
        "result": shown(path),
        "model": type(model).__name__,
        "n_clusters": len(model.cluster_centers_),
        "m": getattr(model, "m_", None),
        "noise": model.noise_,
        "features": _feature_labels(model),
        "carried": summary["carried"],
        "sizes": sizes,
        "areas": summary.get("areas"),
        "volumes": summary.get("volumes"),
        "n_samples": sizes.sum(),
        "n_noise": n_noise,
        "n_outside": n_rows - sizes.sum() - n_noise,
        "n_skipped": n_skipped,
        "centers": model.cluster_centers_,
    }
    for name in ("objective", "converged", "n_iter", "n_passes", "diagnostics") if fitted else ():
        described[name] = getattr(model, f"{name}_")
    click.echo(json.dumps(described, default=lambda value: value.tolist()))


def print_summary(
    model: Any,
    sizes: Any,
    counts: tuple[int, int, int],
    fitted: bool,
    carried: Sequence[str] = (),
    extents: tuple[str, Any] | None = None,
) -> None:
    """The model, the usable, noise and skipped rows, and the clusters' sizes and centres."""
    n_rows, n_noise, n_skipped = counts
    centers, labels = model.cluster_centers_, _feature_labels(model)
    title = f"{type(model).__name__}: {len(centers)} clusters"
    settings = [
        x for x in ("m", "alpha", "sigma", "bandwidth", "noise") if getattr(model, f"{x}_", None)
    ]
    click.echo(title + "".join(f", {name} = {getattr(model, f'{name}_'):.4g}" for name in settings))
    n_clustered = int(sizes.sum())
    n_outside = n_rows - n_clustered - n_noise
    others = f"{n_noise:,} noise, " * bool(model.noise_)
    others += f"{n_outside:,} outside the context, " * bool(n_outside)
    click.echo(
        f"rows: {n_clustered:,} clustered, {others}{n_skipped:,} skipped for gaps or by a mask"
    )
    if fitted:
        state = "converged" if model.converged_ else "not converged"
        click.echo(f"passes: {model.n_passes_} ({state}), objective {model.objective_:.6g}")
    if model.fitted.schema.names or len(labels) > _MOST_FEATURES:
        _print_names("features", labels)
    if carried:
        _print_names("carried, not clustered", carried)
    table = [["cluster", "size", "share", *map(_printable, labels[:_MOST_FEATURES])]]
    is_long = len(centers) > _MOST_CLUSTERS
    listed = (-sizes).argsort(kind="stable")[:_FEW_CLUSTERS] if is_long else range(len(centers))
    for number in listed:
        size, cells = sizes[number], [f"{x:.5g}" for x in centers[number, :_MOST_FEATURES]]
        table.append([str(number), f"{size:,}", f"{size / max(n_clustered, 1):.1%}", *cells])
    if extents:
        title, numbers = extents
        for row, cell in zip(
            table,
            [title, *(f"{x:,.0f}" if x >= 1e4 else f"{x:,.5g}" for x in numbers)],
            strict=False,
        ):
            row.insert(3, cell)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    more = "  ..." * (len(labels) > _MOST_FEATURES)
    click.echo()
    for row in table:
        click.echo("  ".join(map(str.rjust, row, widths)) + more)
    if is_long:
        rest = sorted(sizes)[:-_FEW_CLUSTERS]
        spread = f"{rest[0]:,} to {rest[-1]:,} rows (median {rest[len(rest) // 2]:,})"
        click.echo(f"... and {len(rest):,} more, of {spread}")


def _feature_labels(model: Any) -> list[str]:
    """The features' names, or their positions in the input."""
    from dfuzzy.io.request import as_list

    if model.fitted.schema.names or model.features is None:
        return list(model.fitted.schema.labels)
    return [str(position) for position in as_list(model.features)]


def _print_names(title: str, names: Sequence[str]) -> None:
    shown = []
    for _, same in itertools.groupby(names, lambda name: re.sub(r"\[[0-9]+\]$", "[]", name)):
        run = list(map(_printable, same))
        shown += [f"{run[0]} to {run[-1]}"] if len(run) > _MOST_FEATURES else run
    more = ", ..." * (len(shown) > _MOST_NAMES)
    click.echo(f"{title} ({len(names)}): {', '.join(shown[:_MOST_NAMES])}{more}")


def _printable(name: str) -> str:
    """A name from a file, without line breaks or a terminal's control codes."""
    return name if name.isprintable() else repr(name)
