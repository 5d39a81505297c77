"""Passes for files: the layers come to this process in order, or workers store them as parts."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dfuzzy.estimator.riders import riders_of, with_riders
from dfuzzy.fitting.layers import Predictor
from dfuzzy.io import grid
from dfuzzy.io.table import Place, Table
from dfuzzy.io.write.layout import Layout, Region, Writer
from dfuzzy.kernels.sweep import Block, Preparation, Sweep
from dfuzzy.runtime.jobs import Job, Sums, merge_results, run_jobs
from dfuzzy.runtime.passes import single_pass

BLOCK_BYTES = 16 * 2**20  # of results
PART_BYTES = 64 * 2**20  # of results that a worker stores as one file
BATCH_BYTES = 128 * 2**20  # of results that wait for the writer


def on_small_blocks(table: Table, result_bytes: int, size: int = 0) -> tuple[Table, grid.Grid]:
    """The table in blocks whose results a writer can hold several copies of."""
    whole = tuple((size,) for size in table.sample_shape)
    blocks = table.on_samples(table.values.chunks) if table.is_lazy else whole
    blocks = grid.divided(blocks, result_bytes, grid.Sizing(1, size or BLOCK_BYTES))
    is_cut = table.is_lazy and blocks != table.on_samples(table.values.chunks)
    return table.regridded(blocks) if is_cut else table, blocks


def stream_layers(
    layout: Layout, predictor: Predictor, jobs: Sequence[Job], writer: Writer
) -> list[Sums]:
    """Write every block's layers, and return the results of the other jobs."""
    table = with_riders(layout.table, writer.riders)
    totals: list[Sums] = []
    collecting = [_Collect(predictor, layout.precision), *jobs]
    for batch in _batches(layout):
        layers, *sums = _run(table, batch, predictor.preparation, collecting)
        totals = merge_results(jobs, [totals, sums]) if totals else sums
        for region in batch:
            first = np.ravel_multi_index([part.start for part in region], table.sample_shape)
            shape = [part.stop - part.start for part in region]
            block = {x: layers.pop(f"{x}:{first}").reshape(-1, *shape) for x in layout.names}
            writer.write(region, block | {x: layers.pop(f"{x}:{first}") for x in writer.riders})
    return totals


@dataclass(frozen=True)
class _Collect(Job):
    """Each block's layers and riders, under the position of its first row."""

    predictor: Predictor
    precision: str

    def bind(self, sweep: Sweep) -> Sums:
        return self.predictor.bind(sweep)

    def finish(self, block: Block, sums: Sums) -> Sums:
        dtype = "float64" if self.precision == "float64" else "float32"
        layers = {k: x.astype(dtype, copy=False) for k, x in sums.items() if x.dtype.kind == "f"}
        layers = sums | layers | riders_of(block)
        return {f"{k}:{block.run_starts[0]}": x for k, x in layers.items()}

    def merge(self, first: Sums, second: Sums) -> Sums:
        return first | second


@dataclass(frozen=True)
class WriteParts(_Collect):
    """Store each block's layers and riders as a file, from wherever the block is."""

    writer: Any  # a `PartsWriter`, whose module needs pyarrow

    def finish(self, block: Block, sums: Sums) -> Sums:
        layers = {k.rpartition(":")[0]: x for k, x in super().finish(block, sums).items()}
        return dict(self.writer.write(int(block.run_starts[0]), layers))

    def merge(self, first: Sums, second: Sums) -> Sums:
        return first | {"gaps": first["gaps"] + second["gaps"]}


@dataclass(frozen=True)
class _Batch(Table):
    """Some blocks of a lazy table, which keep their places in the whole."""

    blocks: Sequence[tuple[Place, tuple[Any, ...], int]] = field(default=())

    def chunks(self) -> Iterator[tuple[Place, tuple[Any, ...], int]]:
        return iter(self.blocks)


def _batches(layout: Layout) -> Iterator[list[Region]]:
    """The blocks in C order, as many at a time as fit, and ending at a seam if there are any."""
    edges = [itertools.pairwise(np.cumsum((0, *lengths)).tolist()) for lengths in layout.grid]
    regions = itertools.product(*([slice(*pair) for pair in axis] for axis in edges))
    block_bytes = math.prod(grid.largest(layout.grid)) * len(layout.lines) * 8
    count = max(BATCH_BYTES // block_bytes, 1) if layout.table.is_lazy else 1
    seams = layout.table.frame.seams
    while batch := list(itertools.islice(regions, count)):
        while seams and batch[-1][0].stop not in seams:
            batch.append(next(regions))
        yield batch


def _run(
    table: Table, batch: Sequence[Region], preparation: Preparation, jobs: Sequence[Job]
) -> list[Sums]:
    """One pass over some blocks."""
    origins = [tuple(part.start for part in region) for region in batch]
    if not table.is_lazy:
        (region,) = batch
        values = table.values[table.on_axes(region, slice(None))]
        block = table.place(origins[0]).block(values, *(x[region] for x in table.columns.values()))
        return run_jobs(block, preparation, jobs)
    # Cut down to the box around the batch, so that a pass does not prepare the whole graph.
    corner = np.min(origins, axis=0).tolist()
    ends = np.max([[part.stop for part in region] for region in batch], axis=0).tolist()
    box = tuple(map(slice, corner, ends))
    part = replace(
        table,
        values=table.values[table.on_axes(box, slice(None))],
        columns={name: column[box] for name, column in table.columns.items()},
    )
    wanted, blocks = set(origins), []
    for place, keys, size in part.chunks():
        if (origin := tuple(np.add(place.origin, corner).tolist())) in wanted:
            blocks.append((table.place(origin), keys, size))
    return single_pass(_Batch(**vars(part), blocks=blocks), preparation, jobs)
