"""Writing a result: the layers, the model, and the summary that a report is made from."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dfuzzy.estimator import checks
from dfuzzy.estimator.riders import WriteRiders, with_riders
from dfuzzy.estimator.saving import (
    MODEL_ATTRIBUTE,
    center_variables,
    from_plain,
    model_from_text,
    model_text,
    to_plain,
)
from dfuzzy.estimator.streaming import on_small_blocks, stream_layers
from dfuzzy.fitting.layers import Predictor, WriteLayers
from dfuzzy.fitting.rehearsal import Rehearsal
from dfuzzy.fitting.sampling import Draw, Sample
from dfuzzy.fitting.summary import Summary
from dfuzzy.io.read.inputs import is_tabular, opened
from dfuzzy.io.storage.store import ONE_PER_ROW, PRECISIONS, ResultGroup, on_stored_chunks
from dfuzzy.io.table import Table
from dfuzzy.io.write.destination import Destination
from dfuzzy.io.write.layout import Layout, coordinates_of
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.passes import single_pass

if TYPE_CHECKING:
    import xarray

    from dfuzzy.estimator.base import Model

SUMMARY_ATTRIBUTE = "dfuzzy_summary"
_PROJECTED_ROWS = 2000


def write_file(
    model: "Model",
    X: Any,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    memberships: str | None = "float32",
    uncertainty: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    **aligned: Any,
) -> dict[str, Any]:
    """Write a result in the format that the path's ending names, and return its summary.

    The endings are .zarr (or none), .parquet, .csv, .tsv, .tif and .nc. The options are those of
    `Model.to_zarr`, and the summary is what `read_summary` gives.
    """
    from dfuzzy.io.write import outputs

    model._check_fitted()
    kind = outputs.output_format(path, memberships)
    options = (overwrite, memberships, uncertainty, storage_options, sample_weight, aligned)
    if kind == "zarr":
        return write_result(model, X, path, *options)
    X, names = opened(X), _layer_names(model, memberships, uncertainty)
    destination = Destination(path, overwrite, storage_options, X)
    table, result_bytes = _read(model, X, names, aligned, sample_weight)
    outputs.check_samples(table, kind)
    table, blocks = on_small_blocks(table, result_bytes)
    layout = Layout(table, blocks, names, memberships or "float32", len(model.cluster_centers_))
    predictor = model._predictor(table, names)
    with outputs.staged_writer(destination, path, layout, center_variables(model)) as writer:
        jobs = _describing_jobs(table, predictor)
        sums = stream_layers(layout, predictor, jobs, writer)
        attributes = _attributes(model, table, predictor, jobs, sums)
        writer.seal(attributes)
    return dict(from_plain(attributes[SUMMARY_ATTRIBUTE]))


def check_output(
    model: "Model",
    X: Any,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    memberships: str | None = "float32",
    storage_options: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    **aligned: Any,
) -> None:
    """Refuse now, before a fit, what `write_file` would refuse after it."""
    from dfuzzy.io.write import outputs

    kind, X = outputs.output_format(path, memberships), opened(X)
    Destination(path, overwrite, storage_options, X)
    if kind == "geotiff" or not is_tabular(X):  # any other format holds any table
        outputs.check_samples(model._read(X, aligned, sample_weight), kind)


def write_result(
    model: "Model",
    X: Any,
    path: str | os.PathLike[str],
    overwrite: bool,
    memberships: str | None,
    uncertainty: bool,
    storage_options: Mapping[str, Any] | None,
    sample_weight: Any,
    aligned: Mapping[str, Any],
) -> dict[str, Any]:
    """What `Model.to_zarr` does. It returns the summary."""
    from dfuzzy.io.write.outputs import check_samples

    X, names = opened(X), _layer_names(model, memberships, uncertainty)
    destination = Destination(path, overwrite, storage_options, X)
    n_clusters = len(model.cluster_centers_)
    table, result_bytes = _read(model, X, names, aligned, sample_weight)
    check_samples(table, "zarr")
    table, chunk_shape = on_stored_chunks(table, result_bytes)
    predictor, shape = model._predictor(table, names), table.sample_shape

    with destination.staged() as url:
        group = ResultGroup(url, destination.storage_options)
        later = chunk_shape[0] if table.frame.seams else 0
        riders = group.add_variables(center_variables(model), coordinates_of(table).coords, later)
        precision = memberships or "float32"
        writer = group.add_layers(names, precision, table.frame, shape, chunk_shape, n_clusters)
        jobs = _describing_jobs(table, predictor)
        writing = [WriteLayers(predictor, writer), WriteRiders(writer), *jobs]
        table = with_riders(table, riders)
        _, _, *sums = single_pass(table, predictor.preparation, writing, math.prod(chunk_shape))
        attributes = _attributes(model, table, predictor, jobs, sums)
        group.seal(attributes)
    return dict(from_plain(attributes[SUMMARY_ATTRIBUTE]))


def read_summary(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A result's `Summary` sums, with `skipped`, `carried` and, for a table, `projection`."""
    return dict(from_plain(_result_attributes(path, storage_options)[SUMMARY_ATTRIBUTE]))


def open_result(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> "xarray.Dataset":
    """A zarr, Parquet, GeoTIFF or NetCDF result as a lazy Dataset, in the input's shape."""
    from dfuzzy.io.write.outputs import open_layers

    attributes = _result_attributes(path, storage_options)
    result: xarray.Dataset = open_layers(path, storage_options)
    if "centers" not in result:
        result = result.assign(center_variables(model_from_text(attributes[MODEL_ATTRIBUTE])))
    return result.assign_attrs({x: attributes[x] for x in (MODEL_ATTRIBUTE, SUMMARY_ATTRIBUTE)})


def _result_attributes(path: Any, storage_options: Mapping[str, Any] | None) -> dict[str, Any]:
    from dfuzzy.io.write.outputs import read_attributes

    attributes = read_attributes(path, storage_options)
    if SUMMARY_ATTRIBUTE not in attributes:
        raise ValueError(f"{path} is no result; make one with `dfuzzy fit` or `dfuzzy predict`")
    return attributes


def _layer_names(model: "Model", memberships: str | None, uncertainty: bool) -> list[str]:
    checks.one_of("memberships", memberships, (*PRECISIONS, None))
    return [*(model.layers if memberships else ["label"]), *["uncertainty"] * bool(uncertainty)]


def _read(
    model: "Model", X: Any, names: Sequence[str], aligned: Mapping[str, Any], sample_weight: Any
) -> tuple[Table, int]:
    """The table, and the bytes that these layers add to each row."""
    n_clusters = len(model.cluster_centers_)
    result_bytes = 8 * sum(1 if name in ONE_PER_ROW else n_clusters for name in names)
    return model._read_fitted(X, aligned, sample_weight, result_bytes=result_bytes), result_bytes


def _describing_jobs(table: Table, predictor: Predictor) -> list[Job]:
    jobs: list[Job] = [Summary(predictor.rule, predictor.state)]
    if len(table.sample_shape) == 1:  # grids are shown as maps
        jobs.append(Draw(_PROJECTED_ROWS, 0, predictor.rule.context))
    return jobs


def _attributes(
    model: "Model", table: Table, predictor: Predictor, jobs: Sequence[Job], sums: Sequence[Sums]
) -> dict[str, str]:
    """The model and the summary as JSON, from the results of `_describing_jobs`."""
    skipped = table.n_rows - sums[0]["rows"][0]
    described: dict[str, Any] = {**sums[0], "skipped": skipped, "carried": table.frame.carried}
    if isinstance(draw := jobs[-1], Draw) and len(sample := draw.sample(sums[-1])):
        described["projection"] = _projection(predictor, sample, model.n_features_in_)
    return {MODEL_ATTRIBUTE: model_text(model), SUMMARY_ATTRIBUTE: json.dumps(to_plain(described))}


def _projection(predictor: Predictor, sample: Sample, n_features: int) -> dict[str, np.ndarray]:
    """Some rows and the centres on the rows' first two principal axes, in scaled units."""
    points = Rehearsal(sample, predictor.preparation, None).points[:, :n_features].astype(float)
    sweep = Sweep(sample.block, predictor.preparation)
    cost = predictor.rule.costs(sweep, predictor.state)
    labels = sweep.collect(predictor.rule.labels(sweep, cost))
    shares = sweep.collect(predictor.rule.shares(sweep, cost))
    sweep.run()
    mean = points.mean(axis=0)
    _, lengths, axes = np.linalg.svd(points - mean, full_matrices=False)
    digits = 4 - int(np.log10(lengths[0] / len(points) ** 0.5 or 1))
    return {
        "points": ((points - mean) @ axes[:2].T).round(digits),
        "centers": (predictor.state[:, :n_features] - mean) @ axes[:2].T,
        "explained": lengths[:2] ** 2 / ((lengths**2).sum() or 1),
        "labels": labels[0],
        "strengths": shares.max(axis=0).astype(float).round(3),
    }
