"""Writing a result: the layers, the model, and the summary that a report is made from."""

import contextlib
import functools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self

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
from dfuzzy.estimator.streaming import PART_BYTES, WriteParts, on_small_blocks, stream_layers
from dfuzzy.fitting.extents import Extents
from dfuzzy.fitting.fitted import Fitted
from dfuzzy.fitting.layers import Predictor, WriteLayers
from dfuzzy.fitting.representatives import Representatives
from dfuzzy.fitting.samples import ScaledSample
from dfuzzy.fitting.sampling import Draw, Sample
from dfuzzy.fitting.summary import Summary, condensed
from dfuzzy.io.grid import regular
from dfuzzy.io.ranks import TOP_LAYERS, top_count
from dfuzzy.io.read.inputs import is_tabular, opened
from dfuzzy.io.scenes import Scenes
from dfuzzy.io.storage.store import ONE_PER_ROW, PRECISIONS, ResultGroup, on_stored_chunks
from dfuzzy.io.table import Table
from dfuzzy.io.write import folders
from dfuzzy.io.write.destination import Destination
from dfuzzy.io.write.layout import Layout, coordinates_of
from dfuzzy.kernels.best import best_clusters
from dfuzzy.kernels.sweep import Preparation
from dfuzzy.runtime.jobs import Job, Sums
from dfuzzy.runtime.passes import Passes

SUMMARY_ATTRIBUTE = "dfuzzy_summary"
_NAMED_ROWS = 3  # of each cluster, in a report
_PROJECTED_ROWS = 2000
_PROJECTED_VALUES = 2**24  # fewer rows are drawn of very wide data


class Applicable(Storable, Protocol):
    """What writing a result asks of a model."""

    verbose: bool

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


class _SupersededError(Exception):
    """Ends a draft that another will replace."""


class Result:
    """A result in the making. It is published when its `with` block ends, and not after an error.

    The layers come first, from a fit's closing pass or from one of their own; then the model.
    """

    _seal: Callable[[Mapping[str, str]], None]

    def __init__(
        self,
        layers: Sequence[str],
        X: Any,
        path: str | os.PathLike[str],
        options: Options,
        kind: str | None = None,
    ) -> None:
        """For a model with these `layers`, by default in the format of the path's ending."""
        from dfuzzy.io.write import outputs

        self._draft = contextlib.ExitStack()
        self.kind = kind or outputs.output_format(path, options.memberships)
        self._write = self._write_parts if outputs.is_folder_of_parts(path) else self._write_file
        self._write = self._write_store if self.kind == "zarr" else self._write
        self._destination = Destination(path, options.overwrite, options.storage_options, X)
        self._path, self._n_top, self._ranked = path, top_count(options.memberships), layers[1]
        self._precision = "float32" if self._n_top else options.memberships or "float32"
        shares = TOP_LAYERS if self._n_top else layers[1:]
        self._names = ["label", *(shares if options.memberships else ())]
        self._names += ["uncertainty"] * bool(options.uncertainty)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._draft.__exit__(*error)

    def row_bytes(self, fitted: Fitted) -> int:
        """The most that the layers of a row take."""
        return 8 * sum(1 if name in ONE_PER_ROW else self._n_lines(fitted) for name in self._names)

    def check(self, table: Table) -> None:
        """Refuse samples that the format cannot hold."""
        from dfuzzy.io.write import outputs

        outputs.check_samples(table, self.kind)

    def write(
        self,
        fitted: Fitted,
        passes: Passes,
        preparation: Preparation | None = None,
        jobs: Sequence[Job] = (),
    ) -> list[Sums]:
        """Write the layers, in place of any earlier ones, and give the results of `jobs`."""
        with contextlib.suppress(_SupersededError), self._draft:
            raise _SupersededError
        table = passes.table
        predictor = fitted.predictor(table, self._names).of_top(self._n_top, self._ranked)
        predictor = replace(predictor, preparation=preparation or predictor.preparation)
        own = _describing_jobs(table, predictor)
        sums = self._write(fitted, passes, predictor, [*own, *jobs])
        self._summary = _summary(table, predictor, own, sums[: len(own)])
        return sums[len(own) :]

    def seal(self, model: Storable) -> dict[str, Any]:
        """Add the model to the layers, and return their summary."""
        self._seal({MODEL_ATTRIBUTE: model_text(model), SUMMARY_ATTRIBUTE: self._summary})
        return dict(from_plain(self._summary))

    def _n_lines(self, fitted: Fitted) -> int:
        return min(self._n_top or fitted.n_clusters, fitted.n_clusters)

    def _write_store(
        self, fitted: Fitted, passes: Passes, predictor: Predictor, jobs: Sequence[Job]
    ) -> list[Sums]:
        table, chunks = on_stored_chunks(passes.table, self.row_bytes(fitted))
        url = self._draft.enter_context(self._destination.staged())
        group = ResultGroup(url, self._destination.storage_options)
        later, self._seal = chunks[0] if table.frame.seams else 0, group.seal
        riders = group.add_variables(center_variables(fitted), coordinates_of(table).coords, later)
        shapes = table.sample_shape, chunks, predictor.n_lines
        store = group.add_layers(self._names, self._precision, table.frame, *shapes)
        jobs = [WriteLayers(predictor, store), WriteRiders(store), *jobs]
        table, length = with_riders(table, riders), math.prod(chunks)
        return passes.run_split(table, predictor.preparation, jobs, store.parts, length)[2:]

    def _write_parts(
        self, fitted: Fitted, passes: Passes, predictor: Predictor, jobs: Sequence[Job]
    ) -> list[Sums]:
        from dfuzzy.io.write.parquet_parts import PartsWriter
        from dfuzzy.io.write.tables import riders_for

        table, length = passes.table, 0
        if table.is_lazy:
            table, blocks = on_small_blocks(table, self.row_bytes(fitted), PART_BYTES)
        else:
            table, shape = on_stored_chunks(table, self.row_bytes(fitted))
            blocks, length = regular(table.sample_shape, shape), math.prod(shape)
        layout = Layout(table, blocks, self._names, self._precision, predictor.n_lines)
        url = self._draft.enter_context(self._destination.staged())
        writer = PartsWriter(url, self._destination.storage_options, layout)
        table = with_riders(table, riders_for(layout, travels=True))
        jobs = [WriteParts(predictor, self._precision, writer), *jobs]
        found, *sums = passes.run_split(table, predictor.preparation, jobs, None, length)
        self._seal = functools.partial(writer.seal, layout, found)
        return sums

    def _write_file(
        self, fitted: Fitted, passes: Passes, predictor: Predictor, jobs: Sequence[Job]
    ) -> list[Sums]:
        from dfuzzy.io.write import outputs

        table, blocks = on_small_blocks(passes.table, self.row_bytes(fitted))
        layout = Layout(table, blocks, self._names, self._precision, predictor.n_lines)
        local = self._draft.enter_context(self._destination.local_file())
        writer = outputs.file_writer(local, self._path, layout, center_variables(fitted))
        self._seal = self._draft.enter_context(contextlib.closing(writer)).seal
        return passes.run_other(lambda: stream_layers(layout, predictor, jobs, writer))


def write_result(
    model: Applicable,
    X: Any,
    path: str | os.PathLike[str],
    options: Options,
    aligned: Mapping[str, Any],
    kind: str | None = None,
) -> dict[str, Any]:
    """Write a fitted model's result, and return its summary."""
    if isinstance(X := opened(X), Scenes):
        paths = folders.result_paths(X, path, kind)
        for each in paths.values():  # so that none is written if any is refused
            Destination(each, options.overwrite, options.storage_options, X)
        return folders.total([write_result(model, X[x], paths[x], options, aligned) for x in X])
    fitted = model.fitted
    with Result(model.layers, X, path, options, kind) as result:
        # A store is written a chunk at a time, however large the blocks are.
        result_bytes = 0 if result.kind == "zarr" else result.row_bytes(fitted)
        table = model.read_fitted(X, aligned, options.sample_weight, result_bytes=result_bytes)
        result.check(table)
        with Passes(table, model.verbose, keep=False) as passes:
            result.write(fitted, passes)
        return result.seal(model)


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
        jobs.append(Representatives(predictor.rule, predictor.state, _NAMED_ROWS))
        jobs.append(Draw(size, 0, predictor.rule.context))
    return jobs


def _summary(table: Table, predictor: Predictor, jobs: Sequence[Job], sums: Sequence[Sums]) -> str:
    """The summary as JSON, from the results of `_describing_jobs`."""
    skipped = table.n_rows - sums[0]["rows"][0]
    described: dict[str, Any] = {**sums[0], "skipped": skipped, "carried": table.frame.carried}
    if isinstance(extents := jobs[-1], Extents):
        described |= extents.described(sums[-1], sums[0]["sizes"])
    if isinstance(draw := jobs[-1], Draw) and len(sample := draw.sample(sums[-1])):
        described |= condensed(sums[0])  # not of grids, whose summaries are added up by scene
        central = sums[-2]
        is_listed = np.isin(central["cluster"], described.get("detailed", central["cluster"]))
        described["representatives"] = {x: central[x][is_listed] for x in ("cluster", "position")}
        described["projection"] = _projection(predictor, sample, table.schema.n_features)
    return json.dumps(to_plain(described))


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
