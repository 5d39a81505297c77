"""Writing a result: the layers, the model, and the summary that a report is made from."""

import contextlib
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.riders import WriteRiders, with_riders
from dfuzzy.estimator.saving import (
    MODEL_ATTRIBUTE,
    Storable,
    center_variables,
    from_plain,
    model_text,
    to_plain,
)
from dfuzzy.estimator.streaming import on_small_blocks, stream_layers
from dfuzzy.fitting.extents import Extents
from dfuzzy.fitting.layers import Predictor, WriteLayers
from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.sampling import Draw, Sample
from dfuzzy.fitting.summary import Summary
from dfuzzy.io.ranks import TOP_LAYERS, top_count
from dfuzzy.io.read.inputs import is_tabular, opened
from dfuzzy.io.scenes import Scenes
from dfuzzy.io.storage.store import ONE_PER_ROW, PRECISIONS, ResultGroup, on_stored_chunks
from dfuzzy.io.table import Table
from dfuzzy.io.write import folders
from dfuzzy.io.write.destination import Destination
from dfuzzy.io.write.layout import Layout, coordinates_of
from dfuzzy.kernels.best import best_clusters
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.passes import single_pass

SUMMARY_ATTRIBUTE = "dfuzzy_summary"
_PROJECTED_ROWS = 2000
_PROJECTED_VALUES = 2**24  # fewer rows are drawn of very wide data


class Applicable(Storable, Protocol):
    """What writing a result asks of a model."""

    @property
    def layers(self) -> tuple[str, ...]:
        """The layers that its results hold."""

    def read(self, X: Any, aligned: Mapping[str, Any], sample_weight: Any, **wishes: Any) -> Table:
        """X as a fit would read it."""

    def read_fitted(
        self, X: Any, aligned: Mapping[str, Any], sample_weight: Any, **wishes: Any
    ) -> Table:
        """X as a table of its features."""


@dataclass(frozen=True)
class Options:
    """The options of `Model.to_zarr`."""

    overwrite: bool = False
    memberships: str | None = "float32"
    uncertainty: bool = False
    storage_options: Mapping[str, Any] | None = None
    sample_weight: Any = None

    def __post_init__(self) -> None:
        if not top_count(self.memberships):
            checks.one_of("memberships", self.memberships, (*PRECISIONS, "top3", None))

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple["Options", dict[str, Any]]:
        """The options among some keywords, and the rest, which are inputs aligned with X."""
        rest = dict(keywords)
        return cls(**{x.name: rest.pop(x.name) for x in fields(cls) if x.name in rest}), rest


def write_result(
    model: Applicable,
    X: Any,
    path: str | os.PathLike[str],
    options: Options,
    aligned: Mapping[str, Any],
    kind: str | None = None,
) -> dict[str, Any]:
    """Write a result, by default in the format of the path's ending, and return its summary."""
    from dfuzzy.io.write import outputs

    if isinstance(X := opened(X), Scenes):
        paths = folders.result_paths(X, path, kind)
        for each in paths.values():  # so that none is written if any is refused
            Destination(each, options.overwrite, options.storage_options, X)
        return folders.total([write_result(model, X[x], paths[x], options, aligned) for x in X])
    fitted, kind = model.fitted, kind or outputs.output_format(path, options.memberships)
    n_top = top_count(options.memberships)
    precision = "float32" if n_top or not options.memberships else options.memberships
    destination = Destination(path, options.overwrite, options.storage_options, X)
    names = ["label", *(TOP_LAYERS if n_top else model.layers[1:] if options.memberships else ())]
    names += ["uncertainty"] * bool(options.uncertainty)
    n_lines = min(n_top or fitted.n_clusters, fitted.n_clusters)
    result_bytes = 8 * sum(1 if name in ONE_PER_ROW else n_lines for name in names)
    table = model.read_fitted(X, aligned, options.sample_weight, result_bytes=result_bytes)
    outputs.check_samples(table, kind)
    predictor = fitted.predictor(table, names).of_top(n_top, model.layers[1])
    jobs, centers = _describing_jobs(table, predictor), center_variables(fitted)
    if kind == "zarr":
        table, chunks = on_stored_chunks(table, result_bytes)
        with destination.staged() as url:
            group = ResultGroup(url, destination.storage_options)
            later = chunks[0] if table.frame.seams else 0
            riders = group.add_variables(centers, coordinates_of(table).coords, later)
            shapes = table.sample_shape, chunks, n_lines
            store = group.add_layers(names, precision, table.frame, *shapes)
            writing = [WriteLayers(predictor, store), WriteRiders(store), *jobs]
            table = with_riders(table, riders)
            _, _, *sums = single_pass(table, predictor.preparation, writing, math.prod(chunks))
            group.seal(attributes := _attributes(model, table, predictor, jobs, sums))
    else:
        table, blocks = on_small_blocks(table, result_bytes)
        layout = Layout(table, blocks, names, precision, n_lines)
        with (
            destination.local_file() as local,
            contextlib.closing(outputs.file_writer(local, path, layout, centers)) as writer,
        ):
            sums = stream_layers(layout, predictor, jobs, writer)
            writer.seal(attributes := _attributes(model, table, predictor, jobs, sums))
    return dict(from_plain(attributes[SUMMARY_ATTRIBUTE]))


def write_file(
    model: Applicable, X: Any, path: str | os.PathLike[str], **keywords: Any
) -> dict[str, Any]:
    """`write_result`, with the keywords of `Model.to_file`."""
    return write_result(model, X, path, *Options.split(keywords))


def check_output(model: Applicable, X: Any, path: str | os.PathLike[str], **keywords: Any) -> None:
    """Refuse now, before a fit, what `write_file` would refuse after it."""
    from dfuzzy.io.write import outputs

    if isinstance(X := opened(X), Scenes):
        for name, each in folders.result_paths(X, path).items():
            check_output(model, X[name], each, **keywords)
        return
    options, aligned = Options.split(keywords)
    kind = outputs.output_format(path, options.memberships)
    Destination(path, options.overwrite, options.storage_options, X)
    if kind in ("geotiff", "nifti") or not is_tabular(X):  # any other format holds any table
        outputs.check_samples(model.read(X, aligned, options.sample_weight), kind)


def _describing_jobs(table: Table, predictor: Predictor) -> list[Job]:
    jobs: list[Job] = [Summary(predictor.rule, predictor.state)]
    jobs += filter(None, [Extents.of(table, predictor)])
    if len(table.sample_shape) == 1:  # grids are shown as maps
        size = min(_PROJECTED_ROWS, _PROJECTED_VALUES // table.width)
        jobs.append(Draw(size, 0, predictor.rule.context))
    return jobs


def _attributes(
    model: Storable, table: Table, predictor: Predictor, jobs: Sequence[Job], sums: Sequence[Sums]
) -> dict[str, str]:
    """The model and the summary as JSON, from the results of `_describing_jobs`."""
    skipped = table.n_rows - sums[0]["rows"][0]
    described: dict[str, Any] = {**sums[0], "skipped": skipped, "carried": table.frame.carried}
    if isinstance(extents := jobs[-1], Extents):
        described |= extents.described(sums[-1], sums[0]["sizes"])
    if isinstance(draw := jobs[-1], Draw) and len(sample := draw.sample(sums[-1])):
        described["projection"] = _projection(predictor, sample, table.schema.n_features)
    return {MODEL_ATTRIBUTE: model_text(model), SUMMARY_ATTRIBUTE: json.dumps(to_plain(described))}


def _projection(predictor: Predictor, sample: Sample, n_features: int) -> dict[str, np.ndarray]:
    """Some rows and the centres on the rows' first two principal axes, in scaled units."""
    rows, rule = ScaledSample(sample, predictor.preparation), predictor.rule
    points, sweep = rows.points[:, :n_features].astype(float), rows.sweep()
    cost = rule.costs(sweep, predictor.state)
    labels = sweep.collect(rule.layer("label", sweep, cost), None, rule.labelled_rows(sweep, cost))
    shares = sweep.collect(best_clusters(sweep, rule.shares(sweep, cost), cost, 1)[1])
    sweep.run()
    mean = points.mean(axis=0)
    _, lengths, axes = np.linalg.svd(points - mean, full_matrices=False)
    digits = 4 - int(np.log10(lengths[0] / len(points) ** 0.5 or 1))
    return {
        "points": ((points - mean) @ axes[:2].T).round(digits),
        "centers": (predictor.state[:, :n_features] - mean) @ axes[:2].T,
        "explained": lengths[:2] ** 2 / ((lengths**2).sum() or 1),
        "labels": labels[0],
        "strengths": shares[0].astype(float).round(3),
    }
