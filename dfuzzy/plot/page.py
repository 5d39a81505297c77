"""The report: one HTML file with its pictures inside."""

import base64
import os
import warnings
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np
from matplotlib.colors import to_hex

import dfuzzy
from dfuzzy.analysis.indices import INDICES, MEMBERSHIP_INDICES, has_weight, indices
from dfuzzy.analysis.measures import measured
from dfuzzy.analysis.outcome import Outcome, Source
from dfuzzy.fitting.summary import DETAILED
from dfuzzy.io.write.destination import Destination
from dfuzzy.plot import centers, charts, maps
from dfuzzy.plot.listing import listing
from dfuzzy.plot.style import colors

_MOST_COLUMNS = 100  # of the table of centres
_MOST_SCENES = 6
_UNREPORTED = ("checkpoint", "verbose", "features", "n_clusters")


def report(
    result: Source,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    result_options: Mapping[str, Any] | None = None,
) -> None:
    """Write a page about a result, which needs no network and runs no script.

    `storage_options` are those of a remote `path`, and `result_options` of a remote `result`.
    """
    is_stored = isinstance(result, str | os.PathLike)
    destination = report_destination(
        path, overwrite, storage_options, result if is_stored else None
    )
    if title is None:  # without any secret that a URL may hold
        name = PurePath(str(result).split("?")[0]).name.rpartition("@")[2]
        title = f"Clusters in {name}" if is_stored else "Clusters"
    page = _render(Outcome.of(result, result_options), title)
    with destination.opened() as file:
        file.write(page.encode())


def report_destination(
    path: str | os.PathLike[str],
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
    source: Any,
) -> Destination:
    """Where a report goes; an unsuitable path is refused."""
    destination = Destination(path, overwrite, storage_options, source)
    if PurePath(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"a report's path must end in .html, got {os.fspath(path)!r}")
    return destination


def _render(outcome: Outcome, title: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dfuzzy.plot", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "count": "{:,}".format, "percent": _percent}
    model, summary = outcome.model, outcome.summary
    n_rows = summary["rows"][0] if summary else model.n_samples_
    shown, palette = outcome.largest(DETAILED), colors(outcome.n_clusters)
    return environment.get_template("report.html").render(
        title=title,
        version=dfuzzy.__version__,
        model=model,
        algorithm=type(model).__name__,
        outcome=outcome,
        outside=n_rows - outcome.sizes.sum() - outcome.n_noise,
        skipped=summary["skipped"] if summary else model.n_skipped_,
        features=outcome.fitted.schema.labels[:_MOST_COLUMNS],
        colors={cluster: to_hex(palette[cluster]) for cluster in shown},
        extents=measured(summary),
        scenes=list(outcome.scenes)[:_MOST_SCENES],
        pictures=_pictures(outcome),
        listing=listing(outcome),
        indices=_indices(outcome),
        parameters={
            name: "given" if isinstance(value, np.ndarray) else value
            for name, value in model.get_params().items()
            if value is not None and name not in _UNREPORTED
        },
    )


def _pictures(outcome: Outcome) -> dict[str, str]:
    """The pictures that suit this result, in base 64."""
    makers: list[Any] = [charts.sizes, charts.convergence]
    makers += [] if outcome.has_vectors else [centers.profiles]
    if outcome.is_grid:
        is_uncertain = not outcome.is_crisp and maps.uncertainty_source(outcome.layers)
        makers += [maps.label_map] + [maps.uncertainty_map] * bool(is_uncertain)
    elif outcome.summary and "projection" in outcome.summary:
        makers.append(charts.projection)
    with warnings.catch_warnings():
        # The page's table has the names that matplotlib's font cannot draw.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawn = {make.__name__: make(outcome)._repr_png_() for make in makers}
        for name, layers in list(outcome.scenes.items())[:_MOST_SCENES]:
            scene: Any = maps.label_map(Outcome(outcome.model, layers=layers))
            drawn[f"scene {name}"] = scene._repr_png_()
    return {name: base64.b64encode(png).decode() for name, png in drawn.items()}


def _indices(outcome: Outcome) -> list[tuple[Any, float]]:
    if outcome.n_clusters < 2 or not outcome.summary or not has_weight(outcome.summary):
        return []
    return [
        (INDICES[name], value)
        for name, value in indices(outcome.fitted, outcome.summary).items()
        if not (outcome.is_crisp and name in MEMBERSHIP_INDICES)
    ]


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 or not share else f"{100 * share:.2g}%"


def _number(value: float) -> str:
    """Four digits or more, with an exponent only for the very large and the very small."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
