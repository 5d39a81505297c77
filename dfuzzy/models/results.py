"""Writing a result: the layers, the model, and the summary that a report is made from."""

import json
import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dfuzzy.data.store import PRECISIONS, ResultGroup, on_stored_chunks, read_attributes
from dfuzzy.engine.jobs import Job
from dfuzzy.engine.layers import Predictor, WriteLayers
from dfuzzy.engine.passes import single_pass
from dfuzzy.engine.rehearsal import Rehearsal
from dfuzzy.engine.sampling import Draw, Sample
from dfuzzy.engine.summary import Summary
from dfuzzy.kernels.sweep import Sweep
from dfuzzy.models import checks
from dfuzzy.models.saving import MODEL_ATTRIBUTE, center_variables, from_plain, model_text, to_plain

if TYPE_CHECKING:
    from dfuzzy.models.base import Model

SUMMARY_ATTRIBUTE = "dfuzzy_summary"
_PROJECTED_ROWS = 2000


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
) -> None:
    """What `Model.to_zarr` does."""
    from dfuzzy.data.destination import Destination

    checks.one_of("memberships", memberships, (*PRECISIONS, None))
    destination = Destination(path, overwrite, storage_options, source=X)
    names = [*(model.layers if memberships else ["label"]), *["uncertainty"] * bool(uncertainty)]
    n_clusters = len(model.cluster_centers_)
    result_bytes = 8 * (1 + n_clusters * (len(model.layers) - 1) * bool(memberships))
    table = model._read_fitted(X, aligned, sample_weight, result_bytes=result_bytes)
    table, chunk_shape = on_stored_chunks(table, result_bytes)
    predictor, shape = model._predictor(table, names), table.sample_shape

    with destination.staged() as url:
        group = ResultGroup(url, destination.storage_options)
        group.add_variables(center_variables(model), table.frame.coordinates(table))
        precision = memberships or "float32"
        writer = group.add_layers(names, precision, table.frame, shape, chunk_shape, n_clusters)
        jobs: list[Job] = [WriteLayers(predictor, writer), Summary(predictor.rule, predictor.state)]
        draw = Draw(_PROJECTED_ROWS, 0, predictor.rule.context)
        jobs += [draw] if len(shape) == 1 else []  # grids are shown as maps
        _, summary, *drawn = single_pass(table, predictor.preparation, jobs, math.prod(chunk_shape))
        described: dict[str, Any] = summary | {"skipped": table.n_rows - summary["rows"][0]}
        if drawn and len(sample := draw.sample(drawn[0])):
            described["projection"] = _projection(predictor, sample, model.n_features_in_)
        summary_text = json.dumps(to_plain(described))
        group.seal({MODEL_ATTRIBUTE: model_text(model), SUMMARY_ATTRIBUTE: summary_text})


def read_summary(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A result's `Summary` sums, with `skipped` and, for a table, `projection`."""
    attributes = read_attributes(path, storage_options)
    if SUMMARY_ATTRIBUTE not in attributes:
        raise ValueError(f"{path} is no result; make one with `dfuzzy fit` or `dfuzzy predict`")
    return dict(from_plain(attributes[SUMMARY_ATTRIBUTE]))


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
