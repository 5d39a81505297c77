"""The summary that a command prints when it is done."""

from typing import Any

import click

_MOST_FEATURES = 8
_MOST_CLUSTERS = 40


def print_summary(model: Any, sizes: Any, n_rows: int, n_skipped: int, fitted: bool) -> None:
    """The model, the rows, and a table of the clusters' sizes and centres."""
    centers, labels = model.cluster_centers_, model._schema.labels
    title = f"{type(model).__name__}: {len(centers)} clusters"
    click.echo(title + (f", m = {model.m_:.4g}" if hasattr(model, "m_") else ""))
    click.echo(f"rows: {n_rows:,} clustered, {n_skipped:,} skipped for missing values")
    if fitted:
        state = "converged" if model.converged_ else "not converged"
        click.echo(f"passes: {model.n_passes_} ({state}), objective {model.objective_:.6g}")
    if len(labels) > _MOST_FEATURES:
        click.echo(
            f"features ({len(labels)}): {', '.join(labels[:60])}" + ", ..." * (len(labels) > 60)
        )
    table = [["cluster", "size", "share", *labels[:_MOST_FEATURES]]]
    for number, (size, center) in enumerate(zip(sizes[:_MOST_CLUSTERS], centers, strict=False)):
        cells = [f"{value:.5g}" for value in center[:_MOST_FEATURES]]
        table.append([str(number), f"{size:,}", f"{size / max(n_rows, 1):.1%}", *cells])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    more = "  ..." * (len(labels) > _MOST_FEATURES)
    click.echo()
    for row in table:
        click.echo("  ".join(map(str.rjust, row, widths)) + more)
    if len(centers) > _MOST_CLUSTERS:
        click.echo(f"... and {len(centers) - _MOST_CLUSTERS} more")
